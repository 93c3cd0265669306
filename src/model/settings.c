#include "model/settings.h"

#include "base/fs.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/choice.h"
#include "model/export.h"
#include "model/options.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAME_BYTES = 255, MAX_STAGED_FILES = 10000, DEFAULT_WARNING_MS = 60000 };

int cox_count_parse(const char *text, uint32_t min, uint32_t max, uint32_t *count,
                    struct cox_error *err)
{
    int64_t number = 0;
    if (!cox_parse_int(text, min, max, &number))
        return cox_fail(err, EINVAL, "'%.80s' is not a whole number from %u to %u", text, min, max);
    *count = (uint32_t)number;
    return 0;
}

/* A duration whose bare number is seconds. */
static int parse_seconds(const char *text, int64_t *duration_ms, struct cox_error *err)
{
    bool bare = *text && !text[strspn(text, "0123456789.")];
    char *spelled = cox_strdupf("%s%s", text, bare ? "s" : "");
    int result = cox_duration_parse(spelled, duration_ms, err);
    free(spelled);
    return result;
}

static int set_text(char **slot, const char *text, size_t limit_bytes, struct cox_error *err)
{
    if (strlen(text) > limit_bytes)
        return cox_fail(err, E2BIG, "'%.40s...' is over the limit of %zu bytes", text, limit_bytes);
    cox_str_replace(slot, text);
    return 0;
}

static int set_nodes(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    cox_str_replace(&settings->spec->nodes_line, NULL);
    settings->spec->max_nodes = 0;
    const char *dash = strchr(text + 1, '-');
    char *least = cox_memdup(text, dash ? (size_t)(dash - text) : strlen(text));
    int result = cox_count_parse(least, 1, COX_MAX_HOSTS, &settings->nodes, err);
    free(least);
    if (result < 0 || !dash)
        return result;
    return cox_count_parse(dash + 1, settings->nodes, COX_MAX_HOSTS, &settings->spec->max_nodes,
                           err);
}

static int set_ntasks(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_count_parse(text, 1, COX_MAX_RANKS, &settings->ntasks, err);
}

static int set_per_node(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    settings->per_node_foreign = settings->foreign;
    return cox_count_parse(text, 1, COX_MAX_RANKS, &settings->ntasks_per_node, err);
}

static int set_cpus(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_count_parse(text, 1, COX_MAX_CPUS, &settings->spec->cpus_per_rank, err);
}

static int set_mem(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    settings->mem_per = COX_PER_HOST;
    return cox_size_parse(text, &settings->spec->mem_bytes, err);
}

static int set_mem_per_cpu(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    settings->mem_per = COX_PER_CPU;
    return cox_size_parse(text, &settings->spec->mem_bytes, err);
}

/* [TYPE:]N. A host's GPUs are all alike to us. */
static int set_gpus(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    const char *colon = strrchr(text, ':');
    settings->gpus_per = COX_PER_TASK;
    return cox_count_parse(colon ? colon + 1 : text, 0, COX_MAX_GPUS, &settings->spec->gpus, err);
}

static int set_gpus_per_node(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    int result = set_gpus(settings, text, err);
    settings->gpus_per = COX_PER_HOST;
    return result;
}

/* gpu[:TYPE][:N] */
static int set_gres(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    bool none = cox_streq(text, "none");
    if (!none &&
        ((!cox_streq(text, "gpu") && !cox_starts_with(text, "gpu:")) || strchr(text, ','))) {
        cox_fail(err, EINVAL, "'%.80s' is not a request for GPUs", text);
        return cox_error_hint(err, "write gpu:N or gpu:TYPE:N; there are no other kinds");
    }
    const char *count = strrchr(text, ':');
    if (!count || (count == text + 3 && count[1 + strspn(count + 1, "-0123456789")]))
        count = none ? "0" : "1";
    return set_gpus_per_node(settings, count, err);
}

static int set_partition(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_text(&settings->spec->queue, text, MAX_NAME_BYTES, err);
}

static int set_hosts(char **slot, const char *text, struct cox_error *err)
{
    struct cox_strv names = {0};
    int result = cox_hostlist_expand(text, &names, err);
    cox_strv_free(&names);
    cox_str_replace(slot, text);
    return result;
}

static int set_nodelist(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_hosts(&settings->spec->hosts, text, err);
}

static int set_exclude(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_hosts(&settings->spec->excluded, text, err);
}

static int set_constraint(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    cox_str_replace(&settings->spec->constraint, text);
    return cox_constraint_check(text, err);
}

static int set_nice(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    int64_t nice = 0;
    if (!cox_parse_int(text, -20, 19, &nice))
        return cox_fail(err, EINVAL, "'%.80s' is not a whole number from -20 to 19", text);
    settings->spec->inherited.nice = (int)nice;
    return 0;
}

static int set_priority(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    int64_t priority = COX_MAX_PRIORITY;
    if (strcasecmp(text, "top") != 0 &&
        !cox_parse_int(text, -COX_MAX_PRIORITY, COX_MAX_PRIORITY, &priority))
        return cox_fail(err, EINVAL, "'%.80s' is neither TOP nor a whole number from %d to %d",
                        text, -COX_MAX_PRIORITY, COX_MAX_PRIORITY);
    settings->spec->priority = (int)priority;
    return 0;
}

static int set_time(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_duration_parse(text, &settings->spec->time_limit_ms, err);
}

/* [B:]SIGNAL[@SECONDS]. Slurm's R: concerns reservations, and means nothing here. */
static int set_signal(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    struct cox_spec *spec = settings->spec;
    size_t flags = strspn(text, "BbRr");
    flags = text[flags] == ':' ? flags + 1 : 0;
    spec->warn_script_only = strcspn(text, "Bb") < flags;
    spec->warn_before_ms = DEFAULT_WARNING_MS;
    const char *at = strchr(text, '@');
    char *name = cox_memdup(text + flags, strcspn(text + flags, "@"));
    int result = cox_signal_parse(name, &spec->warn_signal, err);
    free(name);
    return result == 0 && at ? parse_seconds(at + 1, &spec->warn_before_ms, err) : result;
}

static int set_grace(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return parse_seconds(text, &settings->spec->grace_ms, err);
}

static int set_dependency(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    cox_dependencies_free(&settings->spec->dependencies);
    return cox_dependencies_parse(text, &settings->spec->dependencies, err);
}

static int set_retries(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_count_parse(text, 0, COX_MAX_RETRIES, &settings->spec->retries, err);
}

static int set_lost_after(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    if (cox_duration_parse(text, &settings->spec->lost_after_ms, err) < 0)
        return -1;
    if (settings->spec->lost_after_ms >= 1000)
        return 0;
    cox_fail(err, EINVAL, "'%.80s' is not a time of one second or more", text);
    return cox_error_hint(err, "write it as 30s, 10m or 7d");
}

static int set_trace_limit(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    int64_t *limit_bytes = &settings->spec->trace_limit_bytes;
    if (cox_size_parse(text, limit_bytes, err) < 0)
        return -1;
    settings->spec->trace = true;
    if (*limit_bytes >= 64 << 10 && *limit_bytes <= (int64_t)1 << 40)
        return 0;
    return cox_fail(err, EINVAL, "'%.80s' is not a size from 64K to 1T", text);
}

static int set_replay(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    (void)err;
    cox_str_replace(&settings->spec->replay_of, text);
    return 0;
}

static int set_array(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    cox_array_free(&settings->spec->array);
    settings->max_running = strchr(text, '%') ? 0 : settings->max_running;
    return cox_array_parse(text, &settings->spec->array, err);
}

static int set_sweep(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    settings->each_line = false;
    return set_text(&settings->sweep_file, text, PATH_MAX, err);
}

static int set_each_line(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    settings->each_line = true;
    return set_text(&settings->sweep_file, text, PATH_MAX, err);
}

static int set_max_running(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_count_parse(text, 1, COX_MAX_TASKS, &settings->max_running, err);
}

static int set_max_failures(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_count_parse(text, 0, COX_MAX_TASKS, &settings->spec->max_failures, err);
}

static int set_output(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_text(&settings->spec->output, text, PATH_MAX, err);
}

static int set_error(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_text(&settings->spec->error, text, PATH_MAX, err);
}

static int set_input(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_text(&settings->spec->input, text, PATH_MAX, err);
}

static int set_open_mode(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    settings->spec->append = cox_streq(text, "append");
    if (!settings->spec->append && !cox_streq(text, "truncate"))
        return cox_fail(err, EINVAL, "'%.80s' is neither append nor truncate", text);
    return 0;
}

static int set_chdir(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    char *dir = cox_path_join(settings->spec->submit_dir, text);
    int result = set_text(&settings->spec->workdir, dir, PATH_MAX, err);
    free(dir);
    return result;
}

static int add_file(struct cox_strv *files, const char *text, struct cox_error *err)
{
    if (files->count == MAX_STAGED_FILES)
        return cox_fail(err, E2BIG, "it is given more than %d times", MAX_STAGED_FILES);
    cox_strv_add(files, text);
    return 0;
}

static int set_in(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return add_file(&settings->spec->in_files, text, err);
}

static int set_out(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return add_file(&settings->spec->out_globs, text, err);
}

static int set_name(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_text(&settings->spec->name, text, MAX_NAME_BYTES, err);
}

static int set_export(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    struct cox_strv nothing = {0};
    struct cox_strv trial = {0};
    int result = cox_export_apply(text, &nothing, &trial, err);
    cox_strv_free(&trial);
    cox_str_replace(&settings->export, text);
    return result;
}

static int set_wrap(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return set_text(&settings->wrap, text, COX_MAX_WORD_BYTES, err);
}

static int set_notify(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_notice_wishes_add(&settings->notices, text, err);
}

static int set_notify_on(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_occasions_parse(text, &settings->notices.occasions, err);
}

static int set_mail_type(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_occasions_parse_slurm(text, &settings->notices.mail_occasions, err);
}

static int set_mail_user(struct cox_settings *settings, const char *text, struct cox_error *err)
{
    return cox_notice_wishes_mail(&settings->notices, text, err);
}

static const struct {
    const char *key;
    int (*set)(struct cox_settings *settings, const char *text, struct cox_error *err);
} setters[] = {
    {"ntasks", set_ntasks},
    {"nodes", set_nodes},
    {"ntasks_per_node", set_per_node},
    {"cpus_per_task", set_cpus},
    {"mem", set_mem},
    {"mem_per_cpu", set_mem_per_cpu},
    {"gpus", set_gpus},
    {"gpus_per_node", set_gpus_per_node},
    {"gres", set_gres},
    {"partition", set_partition},
    {"nodelist", set_nodelist},
    {"exclude", set_exclude},
    {"constraint", set_constraint},
    {"nice", set_nice},
    {"priority", set_priority},
    {"time", set_time},
    {"signal", set_signal},
    {"grace", set_grace},
    {"dependency", set_dependency},
    {"retries", set_retries},
    {"lost_after", set_lost_after},
    {"array", set_array},
    {"sweep", set_sweep},
    {"each_line", set_each_line},
    {"max_running", set_max_running},
    {"max_failures", set_max_failures},
    {"output", set_output},
    {"error", set_error},
    {"input", set_input},
    {"open_mode", set_open_mode},
    {"chdir", set_chdir},
    {"in", set_in},
    {"out", set_out},
    {"job_name", set_name},
    {"export", set_export},
    {"wrap", set_wrap},
    {"trace_limit", set_trace_limit},
    {"replay", set_replay},
    {"notify", set_notify},
    {"notify_on", set_notify_on},
    {"mail_type", set_mail_type},
    {"mail_user", set_mail_user},
};

/* --dry-run is not here: it is the server's business. */
static void set_flag(struct cox_settings *settings, const char *key, bool on)
{
    struct cox_spec *spec = settings->spec;
    const struct {
        const char *key;
        bool *flag;
    } flags[] = {{"exclusive", &spec->exclusive},
                 {"oversubscribe", &spec->oversubscribe},
                 {"hold", &spec->hold},
                 {"pty", &spec->pty},
                 {"unbuffered", &spec->unbuffered},
                 {"scratch", &spec->scratch},
                 {"archive", &spec->archive},
                 {"paused", &spec->paused},
                 {"trace", &spec->trace}};
    for (size_t i = 0; i < COX_COUNT(flags); i++) {
        if (cox_streq(key, flags[i].key))
            *flags[i].flag = on;
    }
    if (on && cox_streq(key, "once"))
        settings->start = COX_START_ONCE;
    if (on && cox_streq(key, "each_rank"))
        settings->start = COX_START_EACH_RANK;
}

int cox_settings_set(struct cox_settings *settings, const char *key, const char *text,
                     struct cox_error *err)
{
    for (size_t i = 0; i < COX_COUNT(setters); i++) {
        if (!cox_streq(key, setters[i].key))
            continue;
        /* The first link of a chain of jobs is often given an empty dependency. */
        if (!text || (!*text && setters[i].set != set_dependency))
            return cox_fail(err, EINVAL, "the value is empty");
        return setters[i].set(settings, text, err);
    }
    set_flag(settings, key, text);
    return 0;
}

static int apply_value(struct cox_settings *settings, const char *key, const json_t *value,
                       struct cox_error *err)
{
    char *text = cox_json_to_str(value);
    if (json_is_integer(value))
        text = cox_strdupf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value))
        text = cox_strdupf("%.15g", json_real_value(value));
    int result = text ? cox_settings_set(settings, key, text, err)
                      : cox_fail(err, EINVAL, "the value must be text or a number");
    free(text);
    return result;
}

static int apply_option(struct cox_settings *settings, const struct cox_option *option,
                        const char *key, const json_t *value, struct cox_error *err)
{
    if (json_is_null(value))
        return 0;
    if (!option->value && !json_is_boolean(value))
        return cox_fail(err, EINVAL, "the value must be true or false");
    if (!option->value)
        return cox_settings_set(settings, key, json_is_true(value) ? "" : NULL, err);
    if (!option->repeats || !json_is_array(value))
        return apply_value(settings, key, value, err);
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (apply_value(settings, key, json_array_get(value, i), err) < 0)
            return -1;
    }
    return 0;
}

static bool is_given(const json_t *options, const char *key)
{
    const json_t *value = json_object_get(options, key);
    return value && !json_is_null(value) && !json_is_false(value);
}

static int check_rivals(const json_t *options, struct cox_error *err)
{
    static const char *const rivals[][2] = {{"mem", "mem_per_cpu"},    {"gpus", "gres"},
                                            {"gpus", "gpus_per_node"}, {"gres", "gpus_per_node"},
                                            {"once", "each_rank"},     {"sweep", "each_line"}};
    for (size_t i = 0; i < COX_COUNT(rivals); i++) {
        if (is_given(options, rivals[i][0]) && is_given(options, rivals[i][1]))
            return cox_fail(err, EINVAL, "give either --%s or --%s, not both", rivals[i][0],
                            cox_option_by_key(rivals[i][1], err)->name);
    }
    return 0;
}

int cox_settings_apply(struct cox_settings *settings, const json_t *options, struct cox_error *err)
{
    if (options && !json_is_null(options) && !json_is_object(options))
        return cox_fail(err, EINVAL, "'options' must be an object");
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)options, key, value) {
        const struct cox_option *option = cox_option_by_key(key, err);
        if (!option)
            return -1;
        if (apply_option(settings, option, key, value, err) < 0)
            return cox_error_prefix(err, "--%s", option->name);
    }
    return check_rivals(options, err);
}

int cox_settings_check(const json_t *options, struct cox_error *err)
{
    struct cox_settings trial = {.spec = cox_alloc(1, sizeof(struct cox_spec))};
    trial.spec->submit_dir = cox_strdup("/");
    int result = cox_settings_apply(&trial, options, err);
    cox_spec_destroy(trial.spec);
    cox_settings_free(&trial);
    return result;
}

/* As under Slurm, -w with no count asks for all of its hosts. A sweep's tasks share them out. */
static size_t hosts_asked_for(const struct cox_settings *settings)
{
    struct cox_strv names = {0};
    if (!settings->nodes && settings->spec->kind == COX_PLAIN)
        cox_spec_named_hosts(settings->spec, &names);
    size_t count = COX_MAX(names.count, COX_MAX(settings->nodes, 1));
    cox_strv_free(&names);
    return count;
}

static int resolve_ranks(struct cox_settings *settings, struct cox_error *err)
{
    struct cox_spec *spec = settings->spec;
    uint64_t ranks = settings->ntasks;
    if (spec->program_count > 1 && ranks)
        return cox_fail(err, EINVAL, "with several programs, each has its own -n");
    if (spec->program_count > 1) {
        for (size_t i = 0; i < spec->program_count; i++)
            ranks += spec->programs[i].ranks;
    } else if (!ranks) {
        ranks = hosts_asked_for(settings) * COX_MAX(settings->ntasks_per_node, 1);
    }
    if (ranks > COX_MAX_RANKS || ranks * spec->cpus_per_rank > COX_MAX_CPUS)
        return cox_fail(err, E2BIG, "%" PRIu64 " CPUs for one task are over the limit of %d",
                        ranks * spec->cpus_per_rank, COX_MAX_CPUS);
    spec->ranks = (uint32_t)ranks;
    if (spec->program_count == 1)
        spec->programs[0].ranks = spec->ranks;
    return 0;
}

static int resolve_nodes(struct cox_settings *settings, struct cox_error *err)
{
    struct cox_spec *spec = settings->spec;
    uint32_t per_node =
        settings->ntasks_per_node ? settings->ntasks_per_node : spec->ranks_per_node;
    uint32_t most = COX_MAX(settings->nodes, spec->max_nodes);
    bool too_few = most && per_node && (uint64_t)most * per_node < spec->ranks;
    if (too_few && !settings->per_node_foreign && !spec->nodes_line)
        return cox_fail(err, EINVAL, "%u ranks do not fit on %u host%s with --ntasks-per-node %u",
                        spec->ranks, most, cox_plural(most), per_node);
    spec->nodes = COX_MIN(settings->nodes, spec->ranks);
    spec->ranks_per_node = settings->per_node_foreign && (too_few || !most) ? 0 : per_node;
    if (spec->nodes_line && too_few && !settings->per_node_foreign)
        spec->nodes = spec->max_nodes = 0;
    if (!spec->nodes)
        cox_str_replace(&spec->nodes_line, NULL);
    return 0;
}

static int64_t multiplier(const struct cox_settings *settings, enum cox_per per)
{
    const struct cox_spec *spec = settings->spec;
    if (per == COX_PER_CPU)
        return (int64_t)spec->ranks * spec->cpus_per_rank;
    return per == COX_PER_RANK ? spec->ranks : 1;
}

int cox_settings_resolve(struct cox_settings *settings, struct cox_error *err)
{
    struct cox_spec *spec = settings->spec;
    if (resolve_ranks(settings, err) < 0 || resolve_nodes(settings, err) < 0)
        return -1;
    int64_t gpus = spec->gpus * multiplier(settings, settings->gpus_per);
    if (gpus > COX_MAX_GPUS)
        return cox_fail(err, E2BIG, "%" PRId64 " GPUs for one task are over the limit of %d", gpus,
                        COX_MAX_GPUS);
    spec->gpus = (uint32_t)gpus;
    int64_t shares = multiplier(settings, settings->mem_per);
    if ((double)spec->mem_bytes * (double)shares > 0x1p60)
        return cox_fail(err, E2BIG, "the memory of one task is over the limit of 1024 PiB");
    spec->mem_bytes *= shares;
    if (settings->gpus_per != COX_PER_UNSAID)
        spec->gpus_divided = settings->gpus_per != COX_PER_HOST;
    if (settings->mem_per != COX_PER_UNSAID)
        spec->mem_divided = settings->mem_per != COX_PER_HOST;
    if (settings->max_running)
        spec->array.throttle = settings->max_running;
    return 0;
}

void cox_settings_free(struct cox_settings *settings)
{
    free(settings->export);
    free(settings->sweep_file);
    free(settings->wrap);
    cox_notice_wishes_free(&settings->notices);
    *settings = (struct cox_settings){0};
}
