/* One table says how the plain fields of a spec are stored. A field that is zero is left out, and
 * one that is missing reads as zero, so old records stay readable as fields are added. */
#include "model/spec.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>

enum field_type { TEXT, LIST, FLAG, INT, SIGNED, UINT16, UINT32, INT64 };

#define FIELD(name, type)                                                                          \
    {                                                                                              \
#name, offsetof(struct cox_spec, name), type                                               \
    }

static const struct field {
    const char *key;
    size_t offset;
    enum field_type type;
} fields[] = {
    FIELD(name, TEXT),
    FIELD(user, TEXT),
    FIELD(queue, TEXT),
    FIELD(pools, TEXT),
    FIELD(admitted_to, TEXT),
    FIELD(priority, SIGNED),
    FIELD(hosts, TEXT),
    FIELD(excluded, TEXT),
    FIELD(constraint, TEXT),
    FIELD(graph, FLAG),
    FIELD(once, FLAG),
    FIELD(slurm, FLAG),
    FIELD(pbs, FLAG),
    FIELD(nodes, UINT32),
    FIELD(max_nodes, UINT32),
    FIELD(ranks_per_node, UINT32),
    FIELD(nodes_line, TEXT),
    FIELD(cpus_per_rank, UINT32),
    FIELD(gpus, UINT32),
    FIELD(mem_bytes, INT64),
    FIELD(gpus_divided, FLAG),
    FIELD(mem_divided, FLAG),
    FIELD(oversubscribe, FLAG),
    FIELD(exclusive, FLAG),
    FIELD(time_limit_ms, INT64),
    FIELD(warn_signal, INT),
    FIELD(warn_before_ms, INT64),
    FIELD(warn_script_only, FLAG),
    FIELD(grace_ms, INT64),
    FIELD(columns, LIST),
    FIELD(retries, UINT32),
    FIELD(lost_after_ms, INT64),
    FIELD(max_failures, UINT32),
    FIELD(hold, FLAG),
    FIELD(submit_dir, TEXT),
    FIELD(workdir, TEXT),
    FIELD(stdin_attached, FLAG),
    FIELD(input, TEXT),
    FIELD(pty, FLAG),
    FIELD(pty_rows, UINT16),
    FIELD(pty_columns, UINT16),
    FIELD(unbuffered, FLAG),
    FIELD(output, TEXT),
    FIELD(error, TEXT),
    FIELD(merge, FLAG),
    FIELD(append, FLAG),
    FIELD(output_shared, FLAG),
    FIELD(error_shared, FLAG),
    FIELD(exported, LIST),
    FIELD(in_files, LIST),
    FIELD(out_globs, LIST),
    FIELD(scratch, FLAG),
    FIELD(archive, FLAG),
    FIELD(trace, FLAG),
    FIELD(trace_limit_bytes, INT64),
    FIELD(paused, FLAG),
    FIELD(replay_of, TEXT),
    FIELD(replay, TEXT),
    FIELD(app, TEXT),
    FIELD(confined, FLAG),
    FIELD(readable, LIST),
    FIELD(network, FLAG),
    FIELD(depth, UINT32),
    FIELD(parent, UINT32),
    FIELD(parent_attempt, UINT32),
    FIELD(allocation, UINT32),
    FIELD(holder, INT64),
    FIELD(provisional, FLAG),
    FIELD(captured, FLAG),
    FIELD(fence, TEXT),
};

static const char *const limit_names[RLIM_NLIMITS] = {
    [RLIMIT_CPU] = "cpu",           [RLIMIT_FSIZE] = "fsize",
    [RLIMIT_DATA] = "data",         [RLIMIT_STACK] = "stack",
    [RLIMIT_CORE] = "core",         [RLIMIT_RSS] = "rss",
    [RLIMIT_NPROC] = "nproc",       [RLIMIT_NOFILE] = "nofile",
    [RLIMIT_MEMLOCK] = "memlock",   [RLIMIT_AS] = "as",
    [RLIMIT_LOCKS] = "locks",       [RLIMIT_SIGPENDING] = "sigpending",
    [RLIMIT_MSGQUEUE] = "msgqueue", [RLIMIT_NICE] = "nice",
    [RLIMIT_RTPRIO] = "rtprio",     [RLIMIT_RTTIME] = "rttime"};

enum { SIGNAL_COUNT = 64 };
enum { LOST_AFTER_WITH_RETRIES_MS = 2 * 60 * 1000, LOST_AFTER_MS = 24 * 60 * 60 * 1000 };

static json_t *nonzero(int64_t number)
{
    return number ? json_integer(number) : NULL;
}

/* NULL for a field that is zero. */
static json_t *field_to_json(const struct field *field, const struct cox_spec *spec)
{
    const void *slot = (const char *)spec + field->offset;
    switch (field->type) {
    case TEXT:
        return *(char *const *)slot ? cox_json_str(*(char *const *)slot) : NULL;
    case LIST:
        return ((const struct cox_strv *)slot)->count ? cox_json_strv(slot) : NULL;
    case FLAG:
        return *(const bool *)slot ? json_true() : NULL;
    case INT:
    case SIGNED:
        return nonzero(*(const int *)slot);
    case UINT16:
        return nonzero(*(const uint16_t *)slot);
    case UINT32:
        return nonzero(*(const uint32_t *)slot);
    case INT64:
        return nonzero(*(const int64_t *)slot);
    }
    return NULL;
}

static bool field_from_json(const struct field *field, const json_t *value, struct cox_spec *spec)
{
    void *slot = (char *)spec + field->offset;
    int64_t number = json_is_integer(value) ? json_integer_value(value) : -1;
    switch (field->type) {
    case TEXT:
        *(char **)slot = cox_json_to_str(value);
        return *(char **)slot;
    case LIST:
        return cox_json_to_strv(value, slot);
    case FLAG:
        *(bool *)slot = json_is_true(value);
        return json_is_boolean(value);
    case INT:
        *(int *)slot = (int)number;
        return number >= 0 && number <= INT32_MAX;
    case SIGNED:
        *(int *)slot = (int)number;
        return json_is_integer(value) && number >= INT32_MIN && number <= INT32_MAX;
    case UINT16:
        *(uint16_t *)slot = (uint16_t)number;
        return number >= 0 && number <= UINT16_MAX;
    case UINT32:
        *(uint32_t *)slot = (uint32_t)number;
        return number >= 0 && number <= UINT32_MAX;
    case INT64:
        *(int64_t *)slot = number;
        return number >= 0;
    }
    return false;
}

json_t *cox_spec_to_json(const struct cox_spec *spec)
{
    json_t *json = json_object();
    cox_json_set_int(json, "version", COX_SPEC_VERSION);
    cox_json_set_int(json, "kind", spec->kind);
    for (size_t i = 0; i < COX_COUNT(fields); i++) {
        json_t *value = field_to_json(&fields[i], spec);
        if (value)
            json_object_set_new_nocheck(json, fields[i].key, value);
    }
    json_t *programs = json_array();
    for (size_t i = 0; i < spec->program_count; i++) {
        const struct cox_program *program = &spec->programs[i];
        json_array_append_new(programs,
                              json_pack("{s:o,s:I}", "argv", cox_json_strv(&program->argv), "ranks",
                                        (json_int_t)program->ranks));
    }
    json_object_set_new_nocheck(json, "programs", programs);
    json_object_set_new_nocheck(json, "inherited", cox_inherited_to_json(&spec->inherited));

    struct cox_buf text = {0};
    cox_array_format(&spec->array, &text);
    cox_json_set_str(json, "array", text.size ? text.data : "0");
    cox_buf_truncate(&text, 0);
    cox_dependencies_format(&spec->dependencies, &text);
    if (text.size)
        cox_json_set_str(json, "dependencies", text.data);
    cox_buf_free(&text);
    return json;
}

static int damaged(struct cox_error *err, const char *key)
{
    return cox_fail(err, EINVAL, "the field '%s' of the job's record is missing or damaged", key);
}

static bool read_programs(const json_t *programs, struct cox_spec *spec)
{
    spec->program_count = json_array_size(programs);
    spec->programs = cox_alloc(spec->program_count, sizeof(*spec->programs));
    for (size_t i = 0; i < spec->program_count; i++) {
        const json_t *item = json_array_get(programs, i);
        struct cox_program *program = &spec->programs[i];
        int64_t ranks = cox_json_int(item, "ranks", 0);
        if (!cox_json_to_strv(json_object_get(item, "argv"), &program->argv) ||
            !program->argv.count || ranks < 1 || ranks > COX_MAX_RANKS - spec->ranks)
            return false;
        program->ranks = (uint32_t)ranks;
        spec->ranks += program->ranks;
    }
    return spec->program_count > 0;
}

static int read_spec(const json_t *json, struct cox_spec *spec, struct cox_error *err)
{
    if (cox_json_int(json, "version", 0) > COX_SPEC_VERSION)
        return cox_fail(err, EPROTO, "the job was submitted by a newer version of cox");
    for (size_t i = 0; i < COX_COUNT(fields); i++) {
        const json_t *value = json_object_get(json, fields[i].key);
        if (value && !field_from_json(&fields[i], value, spec))
            return damaged(err, fields[i].key);
    }
    if (!spec->name || !spec->workdir || !spec->submit_dir)
        return damaged(err, spec->name ? "workdir" : "name");
    if (!spec->cpus_per_rank)
        return damaged(err, "cpus_per_rank");
    if (!read_programs(json_object_get(json, "programs"), spec))
        return damaged(err, "programs");
    int64_t kind = cox_json_int(json, "kind", -1);
    if (kind < COX_PLAIN || kind > COX_SWEEP)
        return damaged(err, "kind");
    spec->kind = (enum cox_kind)kind;
    const char *array = cox_json_word(json, "array");
    if (!array || cox_array_parse(array, &spec->array, err) < 0)
        return damaged(err, "array");

    char *dependencies = cox_json_dup(json, "dependencies");
    int result = dependencies ? cox_dependencies_parse(dependencies, &spec->dependencies, err) : 0;
    free(dependencies);
    if (result < 0)
        return damaged(err, "dependencies");
    return cox_inherited_from_json(json_object_get(json, "inherited"), &spec->inherited, err);
}

struct cox_spec *cox_spec_from_json(const json_t *json, struct cox_error *err)
{
    struct cox_spec *spec = cox_alloc(1, sizeof(*spec));
    if (read_spec(json, spec, err) == 0)
        return spec;
    cox_spec_destroy(spec);
    return NULL;
}

void cox_spec_destroy(struct cox_spec *spec)
{
    if (!spec)
        return;
    for (size_t i = 0; i < COX_COUNT(fields); i++) {
        void *slot = (char *)spec + fields[i].offset;
        if (fields[i].type == TEXT)
            free(*(char **)slot);
        else if (fields[i].type == LIST)
            cox_strv_free(slot);
    }
    for (size_t i = 0; i < spec->program_count; i++)
        cox_strv_free(&spec->programs[i].argv);
    free(spec->programs);
    free(spec->unfit);
    cox_buf_free(&spec->script);
    cox_strv_free(&spec->env);
    cox_array_free(&spec->array);
    cox_dependencies_free(&spec->dependencies);
    free(spec);
}

/* Rounded up, so that no host is left with none. */
static int64_t portion(int64_t amount, uint32_t ranks, uint32_t all)
{
    return ranks == all ? amount : amount / all * ranks + (amount % all * ranks + all - 1) / all;
}

const char *cox_spec_queue_name(const struct cox_spec *spec)
{
    if (spec->admitted_to)
        return spec->admitted_to;
    return spec->pools ? spec->pools : "local";
}

void cox_spec_set_queue(struct cox_spec *spec, const char *names, const char *pools)
{
    cox_str_replace(&spec->admitted_to, cox_streq(names, pools) ? NULL : names);
    cox_str_replace(&spec->pools, cox_streq(pools, "local") ? NULL : pools);
}

int64_t cox_spec_mem_for(const struct cox_spec *spec, uint32_t ranks)
{
    return spec->mem_divided ? portion(spec->mem_bytes, ranks, spec->ranks) : spec->mem_bytes;
}

uint32_t cox_spec_gpus_for(const struct cox_spec *spec, uint32_t ranks)
{
    return spec->gpus_divided ? (uint32_t)portion(spec->gpus, ranks, spec->ranks) : spec->gpus;
}

void cox_spec_fold_hosts(struct cox_spec *spec)
{
    uint32_t hosts = COX_MAX(spec->nodes, 1);
    if (!spec->mem_divided)
        spec->mem_bytes = COX_MIN(spec->mem_bytes, (INT64_C(1) << 60) / hosts) * hosts;
    if (!spec->gpus_divided)
        spec->gpus *= hosts;
    spec->mem_divided = spec->mem_bytes > 0;
    spec->gpus_divided = spec->gpus > 0;
    spec->nodes = spec->max_nodes = spec->ranks_per_node = 0;
}

int64_t cox_spec_lost_after_ms(const struct cox_spec *spec)
{
    if (spec->lost_after_ms)
        return spec->lost_after_ms;
    return spec->retries ? LOST_AFTER_WITH_RETRIES_MS : LOST_AFTER_MS;
}

int64_t cox_spec_trace_limit(const struct cox_spec *spec)
{
    return spec->trace_limit_bytes ? spec->trace_limit_bytes : (int64_t)1 << 30;
}

static json_t *signals_to_json(uint64_t mask)
{
    json_t *numbers = json_array();
    for (int number = 1; number <= SIGNAL_COUNT; number++) {
        if (mask >> (number - 1) & 1)
            json_array_append_new(numbers, json_integer(number));
    }
    return numbers;
}

static bool signals_from_json(const json_t *numbers, uint64_t *mask)
{
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        json_int_t number = json_integer_value(json_array_get(numbers, i));
        if (number < 1 || number > SIGNAL_COUNT)
            return false;
        *mask |= UINT64_C(1) << (number - 1);
    }
    return !numbers || json_is_array(numbers);
}

static json_t *bound_to_json(uint64_t bound)
{
    return bound > INT64_MAX ? json_null() : json_integer((json_int_t)bound);
}

static bool bound_from_json(const json_t *value, uint64_t *bound)
{
    *bound = json_is_null(value) ? RLIM_INFINITY : (uint64_t)json_integer_value(value);
    return json_is_null(value) || (json_is_integer(value) && json_integer_value(value) >= 0);
}

json_t *cox_inherited_to_json(const struct cox_inherited *inherited)
{
    json_t *limits = json_object();
    for (size_t i = 0; i < RLIM_NLIMITS; i++) {
        const struct cox_limit *limit = &inherited->limits[i];
        if (limit->set && limit_names[i])
            json_object_set_new_nocheck(
                limits, limit_names[i],
                json_pack("[oo]", bound_to_json(limit->soft), bound_to_json(limit->hard)));
    }
    return json_pack("{s:i,s:i,s:o,s:o,s:o}", "umask", (int)inherited->umask, "nice",
                     inherited->nice, "ignored_signals",
                     signals_to_json(inherited->ignored_signals), "blocked_signals",
                     signals_to_json(inherited->blocked_signals), "limits", limits);
}

static bool limits_from_json(const json_t *limits, struct cox_inherited *inherited)
{
    for (size_t i = 0; i < RLIM_NLIMITS; i++) {
        const json_t *pair = limit_names[i] ? json_object_get(limits, limit_names[i]) : NULL;
        struct cox_limit *limit = &inherited->limits[i];
        limit->set = pair;
        if (pair && (!bound_from_json(json_array_get(pair, 0), &limit->soft) ||
                     !bound_from_json(json_array_get(pair, 1), &limit->hard)))
            return false;
    }
    return !limits || json_is_object(limits);
}

int cox_inherited_from_json(const json_t *json, struct cox_inherited *inherited,
                            struct cox_error *err)
{
    int64_t umask = cox_json_int(json, "umask", 022);
    int64_t nice = cox_json_int(json, "nice", 0);
    *inherited = (struct cox_inherited){.umask = (uint32_t)umask, .nice = (int)nice};
    if (umask < 0 || umask > 0777)
        return cox_fail(err, EINVAL, "the inherited 'umask' must be a number from 0 to 511");
    if (nice < -20 || nice > 19)
        return cox_fail(err, EINVAL, "the inherited 'nice' must be a number from -20 to 19");
    if (!signals_from_json(json_object_get(json, "ignored_signals"), &inherited->ignored_signals) ||
        !signals_from_json(json_object_get(json, "blocked_signals"), &inherited->blocked_signals))
        return cox_fail(err, EINVAL, "inherited signals must be arrays of numbers from 1 to %d",
                        SIGNAL_COUNT);
    if (!limits_from_json(json_object_get(json, "limits"), inherited))
        return cox_fail(err, EINVAL,
                        "each inherited limit must be [soft, hard], with null for no limit");
    return 0;
}

void cox_spec_command(const struct cox_spec *spec, struct cox_buf *out)
{
    for (size_t i = 0; i < spec->program_count; i++) {
        const struct cox_strv *argv = &spec->programs[i].argv;
        if (i)
            cox_buf_add_str(out, " : ");
        for (size_t k = 0; k < argv->count; k++) {
            if (k)
                cox_buf_add_char(out, ' ');
            cox_text_shell_quote(out, argv->items[k]);
        }
    }
}
