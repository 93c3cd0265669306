/* `mpirun` may mean Open MPI's or MPICH's, and their options hardly clash, so every name takes
 * both sets. An option has one dash or two, and some are followed by two words. */
#include "cli/launcher.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    HELP = COX_STEP_LAST_SETTING + 1,
    VERSION,
    EXPORT, /* Open MPI's -x */
    MCA,
    MAP_BY,
    UNBOUND,
    NO_ENV,
    ONE_PER_HOST,
    HOST_FILE
};

static const struct mpirun_option {
    const char *names; /* joined by blanks */
    int values;
    int meaning; /* a cox_step_setting, or one of the above */
} options[] = {
    {"n np c", 1, COX_STEP_RANKS},
    {"N ppn npernode perhost", 1, COX_STEP_RANKS_PER_HOST},
    {"pernode", 0, ONE_PER_HOST},
    {"H host hosts", 1, COX_STEP_HOST_SLOTS},
    {"bynode rr", 0, COX_STEP_CYCLIC},
    {"cpus-per-proc cpus-per-rank", 1, COX_STEP_CPUS_PER_RANK},
    {"timeout", 1, COX_STEP_TIME},
    {"x", 1, EXPORT},
    {"genv", 2, COX_STEP_ENV},
    {"env", 2, COX_STEP_PROGRAM_ENV},
    {"genvlist envlist", 1, COX_STEP_EXPORT},
    {"genvnone envnone", 0, NO_ENV},
    {"mca gmca omca pmixmca", 2, MCA},
    {"wdir wd", 1, COX_STEP_PROGRAM_DIR},
    {"gwdir", 1, COX_STEP_DIR},
    {"bind-to binding", 1, COX_STEP_BINDING},
    {"bind-to-none", 0, UNBOUND},
    {"map-by", 1, MAP_BY},
    {"oversubscribe", 0, COX_STEP_OVERSUBSCRIBE},
    {"l prepend-rank tag-output", 0, COX_STEP_LABEL},
    {"hostfile machinefile default-hostfile f", 1, HOST_FILE},
    {"h help", 0, HELP},
    {"V version info", 0, VERSION},

    {"allow-run-as-root bind-to-core bycore byslot disable-hostname-propagation "
     "enable-x disable-x envall genvall noprefix nooversubscribe q quiet use-hwthread-cpus v "
     "verbose",
     0, COX_STEP_NO_EFFECT},
    {"bootstrap bootstrap-exec demux iface launcher launcher-exec prefix rank-by rmk tmpdir usize",
     1, COX_STEP_NO_EFFECT},
    {"prtemca", 2, COX_STEP_NO_EFFECT},

    {"bind-to-socket bysocket disable-auto-cleanup display-allocation display-map "
     "merge-stderr-to-stdout nolocal print-all-exitcodes report-bindings timestamp-output",
     0, COX_STEP_IGNORED},
    {"cpu-list cpu-set display membind npersocket output path prepend-pattern rankfile rf stdin", 1,
     COX_STEP_IGNORED},

    {"app configfile errfile-pattern outfile-pattern output-filename tune am", 1, COX_STEP_REFUSED},
};

static const char help[] =
    "usage: mpirun [OPTIONS] PROGRAM [ARG...] [: [OPTIONS] PROGRAM [ARG...]]...\n"
    "\n"
    "Coxswain's mpirun starts a step on the slots of the job that it runs in. It takes the\n"
    "options of both Open MPI and MPICH, and starts programs of either.\n"
    "\n"
    "  -n, -np N               ranks to start (as many as the job asked for)\n"
    "  -ppn, -npernode N       ranks on each host\n"
    "  --host NAME[:N],...     which of the job's hosts to use; also --hostfile FILE\n"
    "  --map-by node           spread the ranks over the hosts, instead of filling each\n"
    "  -x NAME[=VALUE]         set a variable; also -genv and -env NAME VALUE\n"
    "  --mca NAME VALUE        set a parameter of Open MPI\n"
    "  -wdir DIR               the working directory\n"
    "  --map-by slot:PE=N      CPUs for each rank\n"
    "  --bind-to none          let each rank use all of the step's CPUs\n"
    "  --oversubscribe         allow more ranks than CPUs\n"
    "  --timeout SECONDS       time limit of the step\n"
    "  -l, --tag-output        put the rank before each line\n"
    "\n"
    "example: mpirun -np 4 ./solver wing.cfg\n";

static const struct mpirun_option *find_option(const char *name, size_t length)
{
    for (size_t i = 0; i < COX_COUNT(options); i++) {
        for (const char *at = options[i].names; *at; at += strspn(at, " ")) {
            size_t size = strcspn(at, " ");
            if (size == length && strncmp(at, name, size) == 0)
                return &options[i];
            at += size;
        }
    }
    return NULL;
}

/* Of "ppr:4:node:PE=2:OVERSUBSCRIBE", the counts, the hosts and the modifier matter. */
static int map_by(struct cox_step_request *request, const char *name, const char *value,
                  struct cox_error *err)
{
    struct cox_strv parts = {0};
    char *copy = cox_strdup(value);
    char *rest = NULL;
    for (char *part = strtok_r(copy, ":,", &rest); part; part = strtok_r(NULL, ":,", &rest))
        cox_strv_add(&parts, part);
    free(copy);

    int result = 0;
    if (parts.count && strcasecmp(parts.items[0], "node") == 0)
        result = cox_step_request_set(request, COX_STEP_CYCLIC, name, value, err);
    if (parts.count >= 3 && strcasecmp(parts.items[0], "ppr") == 0)
        result =
            strcasecmp(parts.items[2], "node") == 0
                ? cox_step_request_set(request, COX_STEP_RANKS_PER_HOST, name, parts.items[1], err)
                : cox_step_request_set(request, COX_STEP_IGNORED, name, value, err);
    for (size_t i = 0; i < parts.count && result == 0; i++) {
        if (strncasecmp(parts.items[i], "pe=", 3) == 0)
            result = cox_step_request_set(request, COX_STEP_CPUS_PER_RANK, name, parts.items[i] + 3,
                                          err);
        request->oversubscribe |= strcasecmp(parts.items[i], "oversubscribe") == 0;
    }
    cox_strv_free(&parts);
    return result;
}

static bool is_true(const char *value)
{
    return cox_streq(value, "1") || cox_streq(value, "true") || cox_streq(value, "yes");
}

/* `pair` is NAME=VALUE. */
static int set_mca(struct cox_step_request *request, const char *name, const char *pair,
                   struct cox_error *err)
{
    char *entry = cox_strdupf("%s_MCA_%s", strstr(name, "pmix") ? "PMIX" : "OMPI", pair);
    int result = cox_step_request_set(request, COX_STEP_ENV, name, entry, err);
    free(entry);
    return result;
}

/* The files that we give a job list just the job's own slots. */
static bool is_our_host_file(const char *path)
{
    return cox_streq(path, getenv("PBS_NODEFILE")) || cox_streq(path, getenv("COX_HOST_FILE"));
}

static int set_timeout(struct cox_step_request *request, const char *name, const char *value,
                       struct cox_error *err)
{
    int64_t seconds = 0;
    if (!cox_parse_int(value, 0, INT32_MAX, &seconds))
        return cox_fail(err, EINVAL, "%s must be a number of seconds, not '%.80s'", name, value);
    request->time_limit_ms = seconds * 1000;
    return 0;
}

/* Two values have been joined by "=". */
static int apply(struct cox_step_request *request, int meaning, const char *name, const char *value,
                 struct cox_error *err)
{
    switch (meaning) {
    case HELP:
        request->answer = help;
        return 0;
    case VERSION:
        request->answer = "mpirun (Coxswain) " COX_VERSION "\n";
        return 0;
    case MCA:
        return set_mca(request, name, value, err);
    case MAP_BY:
        return map_by(request, name, value, err);
    case COX_STEP_TIME:
        return set_timeout(request, name, value, err);
    case UNBOUND:
        request->unbound = true;
        return 0;
    case ONE_PER_HOST:
        request->ranks_per_host = 1;
        return 0;
    case NO_ENV:
        request->export_none = true;
        return 0;
    case EXPORT: /* what is given for the first program holds for all */
        meaning = request->program_count ? COX_STEP_PROGRAM_ENV : COX_STEP_ENV;
        break;
    case HOST_FILE:
        meaning = is_our_host_file(value) ? COX_STEP_NO_EFFECT : COX_STEP_HOST_FILE;
        break;
    }
    return cox_step_request_set(request, (enum cox_step_setting)meaning, name, value, err);
}

/* Read the option at the start of `words`, which ends with NULL. Returns how many it takes. */
static int read_option(struct cox_step_request *request, char *const *words, struct cox_error *err)
{
    const char *word = words[0];
    size_t dashes = word[1] == '-' ? 2 : 1;
    size_t end = strcspn(word, "=");
    const struct mpirun_option *option = find_option(word + dashes, end - dashes);
    if (!option || (word[end] && !option->values)) {
        cox_fail(err, EINVAL, "unknown option '%.80s'", word);
        return cox_error_hint(err, "this is Coxswain's mpirun; mpirun --help lists its options");
    }

    int used = 1;
    const char *first = word[end] ? word + end + 1 : NULL;
    if (option->values && !first)
        first = words[used++];
    bool needs_second = first && option->values == 2 && !strchr(first, '=');
    const char *second = needs_second ? words[used++] : NULL;
    if ((option->values && !first) || (needs_second && !second))
        return cox_fail(err, EINVAL, "%.80s needs %s", word,
                        option->values == 2 ? "a name and a value" : "a value");

    char *name = cox_memdup(word, end);
    char *value = second ? cox_strdupf("%s=%s", first, second) : cox_strdup(first);
    int result = apply(request, option->meaning, name, value, err);
    free(value);
    free(name);
    return result < 0 ? -1 : used;
}

/* Hydra starts any number of ranks unasked, and Open MPI has a parameter to that effect. */
static bool oversubscribes(const char *launcher, const struct cox_step_request *request)
{
    static const char parameter[] = "OMPI_MCA_rmaps_base_oversubscribe";
    return cox_ends_with(launcher, ".mpich") || cox_ends_with(launcher, ".hydra") ||
           is_true(getenv(parameter)) || is_true(cox_env_get(&request->env, parameter));
}

int cox_mpirun_parse(int argc, char **argv, struct cox_step_request *request, struct cox_error *err)
{
    for (int at = 1; at <= argc; at++) {
        while (at < argc && argv[at][0] == '-' && !request->answer) {
            if (cox_streq(argv[at], "--")) {
                at++;
                break;
            }
            int used = read_option(request, argv + at, err);
            if (used < 0)
                return -1;
            at += used;
        }
        if (request->answer)
            return 0;
        int first = at;
        while (at < argc && !cox_streq(argv[at], ":"))
            at++;
        if (at == first)
            return cox_fail(err, EINVAL, "no program was named");
        cox_step_request_add_program(request, argv + first, (size_t)(at - first));
    }
    request->oversubscribe |= oversubscribes(argv[0], request);
    return 0;
}
