/* Slurm reads its options with getopt_long, so scripts bundle letters and shorten names; we read
 * them the same way. */
#include "cli/launcher.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/spec.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MULTI_PROG_BYTES = 1 << 20, FIRST_INDEX = 256 };
enum { FLAG = no_argument, VALUE = required_argument, MAYBE = optional_argument };
enum { HELP = COX_STEP_LAST_SETTING + 1, VERSION, MULTI_PROG, INPUT };

static const struct srun_option {
    const char *name;
    char letter;
    int takes;
    int meaning; /* a cox_step_setting, or one of the above */
} options[] = {
    {"ntasks", 'n', VALUE, COX_STEP_RANKS},
    {"nodes", 'N', VALUE, COX_STEP_HOSTS},
    {"ntasks-per-node", 0, VALUE, COX_STEP_RANKS_PER_HOST},
    {"tasks-per-node", 0, VALUE, COX_STEP_RANKS_PER_HOST},
    {"nodelist", 'w', VALUE, COX_STEP_HOST_LIST},
    {"nodefile", 'F', VALUE, COX_STEP_HOST_FILE},
    {"exclude", 'x', VALUE, COX_STEP_EXCLUDED},
    {"relative", 'r', VALUE, COX_STEP_FIRST_HOST},
    {"distribution", 'm', VALUE, COX_STEP_DISTRIBUTION},
    {"cpus-per-task", 'c', VALUE, COX_STEP_CPUS_PER_RANK},
    {"time", 't', VALUE, COX_STEP_TIME},
    {"export", 0, VALUE, COX_STEP_EXPORT},
    {"chdir", 'D', VALUE, COX_STEP_DIR},
    {"input", 'i', VALUE, INPUT},
    {"output", 'o', VALUE, COX_STEP_OUTPUT},
    {"error", 'e', VALUE, COX_STEP_ERROR},
    {"open-mode", 0, VALUE, COX_STEP_OPEN_MODE},
    {"cpu-bind", 0, VALUE, COX_STEP_BINDING},
    {"cpu_bind", 0, VALUE, COX_STEP_BINDING},
    {"overcommit", 'O', FLAG, COX_STEP_OVERSUBSCRIBE},
    {"oversubscribe", 's', FLAG, COX_STEP_OVERSUBSCRIBE},
    {"overlap", 0, FLAG, COX_STEP_OVERLAP},
    {"label", 'l', FLAG, COX_STEP_LABEL},
    {"unbuffered", 'u', FLAG, COX_STEP_UNBUFFERED},
    {"multi-prog", 0, FLAG, MULTI_PROG},
    {"help", 'h', FLAG, HELP},
    {"usage", 0, FLAG, HELP},
    {"version", 'V', FLAG, VERSION},

    {"account", 'A', VALUE, COX_STEP_NO_EFFECT},
    {"comment", 0, VALUE, COX_STEP_NO_EFFECT},
    {"constraint", 'C', VALUE, COX_STEP_NO_EFFECT},
    {"exact", 0, FLAG, COX_STEP_NO_EFFECT},
    {"exclusive", 0, MAYBE, COX_STEP_NO_EFFECT},
    {"job-name", 'J', VALUE, COX_STEP_NO_EFFECT},
    {"kill-on-bad-exit", 'K', MAYBE, COX_STEP_NO_EFFECT},
    {"mpi", 0, VALUE, COX_STEP_NO_EFFECT},
    {"network", 0, VALUE, COX_STEP_NO_EFFECT},
    {"partition", 'p', VALUE, COX_STEP_NO_EFFECT},
    {"preserve-env", 'E', FLAG, COX_STEP_NO_EFFECT},
    {"propagate", 0, MAYBE, COX_STEP_NO_EFFECT},
    {"qos", 'q', VALUE, COX_STEP_NO_EFFECT},
    {"quiet", 'Q', FLAG, COX_STEP_NO_EFFECT},
    {"reservation", 0, VALUE, COX_STEP_NO_EFFECT},
    {"resv-ports", 0, MAYBE, COX_STEP_NO_EFFECT},
    {"slurmd-debug", 0, VALUE, COX_STEP_NO_EFFECT},
    {"verbose", 'v', FLAG, COX_STEP_NO_EFFECT},
    {"wait", 'W', VALUE, COX_STEP_NO_EFFECT},

    {"bcast", 0, MAYBE, COX_STEP_IGNORED},
    {"cores-per-socket", 0, VALUE, COX_STEP_IGNORED},
    {"cpu-freq", 0, VALUE, COX_STEP_IGNORED},
    {"cpus-per-gpu", 0, VALUE, COX_STEP_IGNORED},
    {"gpu-bind", 0, VALUE, COX_STEP_IGNORED},
    {"gpus", 'G', VALUE, COX_STEP_IGNORED},
    {"gpus-per-node", 0, VALUE, COX_STEP_IGNORED},
    {"gpus-per-task", 0, VALUE, COX_STEP_IGNORED},
    {"gres", 0, VALUE, COX_STEP_IGNORED},
    {"gres-flags", 0, VALUE, COX_STEP_IGNORED},
    {"hint", 0, VALUE, COX_STEP_IGNORED},
    {"immediate", 'I', MAYBE, COX_STEP_IGNORED},
    {"jobid", 0, VALUE, COX_STEP_IGNORED},
    {"mem", 0, VALUE, COX_STEP_IGNORED},
    {"mem-bind", 0, VALUE, COX_STEP_IGNORED},
    {"mem-per-cpu", 0, VALUE, COX_STEP_IGNORED},
    {"mem-per-gpu", 0, VALUE, COX_STEP_IGNORED},
    {"no-kill", 'k', MAYBE, COX_STEP_IGNORED},
    {"ntasks-per-core", 0, VALUE, COX_STEP_IGNORED},
    {"ntasks-per-gpu", 0, VALUE, COX_STEP_IGNORED},
    {"ntasks-per-socket", 0, VALUE, COX_STEP_IGNORED},
    {"profile", 0, VALUE, COX_STEP_IGNORED},
    {"pty", 0, FLAG, COX_STEP_IGNORED},
    {"signal", 0, VALUE, COX_STEP_IGNORED},
    {"sockets-per-node", 0, VALUE, COX_STEP_IGNORED},
    {"threads-per-core", 0, VALUE, COX_STEP_IGNORED},
    {"whole", 0, FLAG, COX_STEP_IGNORED},

    {"epilog", 0, VALUE, COX_STEP_REFUSED},
    {"het-group", 0, VALUE, COX_STEP_REFUSED},
    {"prolog", 0, VALUE, COX_STEP_REFUSED},
    {"task-epilog", 0, VALUE, COX_STEP_REFUSED},
    {"task-prolog", 0, VALUE, COX_STEP_REFUSED},
};

static const char help[] =
    "usage: srun [OPTIONS] PROGRAM [ARG...] [: [-n N] PROGRAM [ARG...]]...\n"
    "\n"
    "Coxswain's srun starts a step on the slots of the job that it runs in.\n"
    "\n"
    "  -n, --ntasks N          ranks to start (as many as the job asked for)\n"
    "  -N, --nodes MIN[-MAX]   how many of the job's hosts to use (all)\n"
    "      --ntasks-per-node N ranks on each host\n"
    "  -w, --nodelist HOSTS    use these hosts; -x HOSTS avoids them\n"
    "  -r, --relative N        skip the job's first N hosts\n"
    "  -c, --cpus-per-task N   CPUs for each rank\n"
    "  -t, --time TIME         time limit of the step\n"
    "  -D, --chdir DIR         the working directory\n"
    "  -i, -o, -e FILE         standard input, output and error; %t is the rank, %N the host\n"
    "  -l, --label             put the rank before each line\n"
    "  -u, --unbuffered        make C and C++ programs write at once\n"
    "  -O, --overcommit        allow more ranks than CPUs\n"
    "      --overlap           share CPUs with other steps, instead of waiting\n"
    "      --cpu-bind none     let each rank use all of the step's CPUs\n"
    "      --export LIST       variables: ALL, NONE, or ALL,NAME=VALUE...\n"
    "      --multi-prog FILE   a program for each range of ranks\n"
    "\n"
    "example: srun -n 4 ./solver wing.cfg\n";

struct parser {
    struct option longs[COX_COUNT(options) + 1];
    struct cox_buf letters;
    struct cox_step_request *request;
    bool multi_prog;
};

static void prepare_getopt(struct parser *parser)
{
    cox_buf_add_str(&parser->letters, "+:");
    for (size_t i = 0; i < COX_COUNT(options); i++) {
        const struct srun_option *option = &options[i];
        parser->longs[i] = (struct option){option->name, option->takes, NULL, FIRST_INDEX + (int)i};
        if (option->letter)
            cox_buf_addf(&parser->letters, "%c%.*s", option->letter, option->takes, "::");
    }
}

static const struct srun_option *find_option(int code)
{
    if (code >= FIRST_INDEX)
        return &options[code - FIRST_INDEX];
    for (size_t i = 0; i < COX_COUNT(options); i++) {
        if (options[i].letter == code)
            return &options[i];
    }
    return NULL;
}

static int apply(struct parser *parser, int meaning, const char *name, const char *value,
                 struct cox_error *err)
{
    struct cox_step_request *request = parser->request;
    switch (meaning) {
    case HELP:
        request->answer = help;
        return 0;
    case VERSION:
        request->answer = "srun (Coxswain) " COX_VERSION "\n";
        return 0;
    case MULTI_PROG:
        parser->multi_prog = true;
        return 0;
    case INPUT: /* only rank 0 reads it, whoever is named */
        if (cox_streq(value, "0"))
            return 0;
        meaning = cox_streq(value, "all") ? COX_STEP_IGNORED : COX_STEP_INPUT;
        break;
    }
    return cox_step_request_set(request, (enum cox_step_setting)meaning, name, value, err);
}

static int refuse_option(int code, const char *word, struct cox_error *err)
{
    if (code == ':')
        return cox_fail(err, EINVAL, "%.80s needs a value", word);
    if (optopt > 0 && optopt < FIRST_INDEX)
        cox_fail(err, EINVAL, "unknown option '-%c'", optopt);
    else
        cox_fail(err, EINVAL, "unknown or ambiguous option '%.80s'", word);
    return cox_error_hint(err, "this is Coxswain's srun; srun --help lists its options");
}

/* Returns the index of the program. */
static int read_options(struct parser *parser, int argc, char **argv, struct cox_error *err)
{
    optind = 0;
    int code = 0;
    while ((code = getopt_long(argc, argv, parser->letters.data, parser->longs, NULL)) != -1) {
        const struct srun_option *option = find_option(code);
        if (!option)
            return refuse_option(code, argv[optind - 1], err);
        char *name =
            code < FIRST_INDEX ? cox_strdupf("-%c", code) : cox_strdupf("--%s", option->name);
        int result = apply(parser, option->meaning, name, optarg, err);
        free(name);
        if (result < 0)
            return -1;
    }
    return optind;
}

static uint32_t job_number(const char *variable)
{
    const char *text = getenv(variable);
    int64_t number = 0;
    return text && cox_parse_int(text, 1, COX_MAX_RANKS, &number) ? (uint32_t)number : 1;
}

static int read_multi_prog(struct cox_step_request *request, char *const *argv,
                           struct cox_error *err)
{
    uint32_t hosts = cox_job_host_count();
    if (request->hosts.most)
        hosts = COX_MIN(hosts, request->hosts.most);
    uint32_t ranks = request->next.ranks;
    if (!ranks)
        ranks = (uint32_t)COX_MIN((uint64_t)request->ranks_per_host * hosts, COX_MAX_RANKS);
    if (!ranks)
        ranks = COX_MAX(job_number("COX_CPUS") / job_number("COX_CPUS_PER_RANK"), 1U);
    struct cox_buf text = {0};
    int result = cox_file_read(argv[0], MAX_MULTI_PROG_BYTES, &text, err);
    if (result == 0 && cox_multi_prog_parse(cox_buf_str(&text), ranks, argv + 1, request, err) < 0)
        result = cox_error_prefix(err, "'%s'", argv[0]);
    cox_buf_free(&text);
    return result;
}

/* argv[0] is our name, or the colon before a further program. */
static int read_programs(struct parser *parser, int argc, char **argv, struct cox_error *err)
{
    while (argc > 0) {
        int first = read_options(parser, argc, argv, err);
        if (first < 0 || parser->request->answer)
            return first < 0 ? -1 : 0;
        int end = first;
        while (end < argc && !cox_streq(argv[end], ":"))
            end++;
        if (end == first)
            return cox_fail(err, EINVAL, "no program was named");
        if (parser->multi_prog)
            return read_multi_prog(parser->request, argv + first, err);
        cox_step_request_add_program(parser->request, argv + first, (size_t)(end - first));
        argc -= end;
        argv += end;
    }
    return 0;
}

int cox_srun_parse(int argc, char **argv, struct cox_step_request *request, struct cox_error *err)
{
    struct parser parser = {.request = request};
    request->hosts.spread = true;
    prepare_getopt(&parser);
    int result = read_programs(&parser, argc, argv, err);
    cox_buf_free(&parser.letters);
    return result;
}
