#include "model/task.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "model/placeholder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PADDING = 10, SLURM_INDEX_DIGITS = 6 };

static const int64_t slurm_no_index = 4294967294; /* what Slurm writes for %a outside an array */

static bool is_whole_job(const struct cox_task *task)
{
    return task->spec->kind == COX_PLAIN && !task->spec->depth;
}

char *cox_task_slurm_id(const struct cox_task *task)
{
    if (is_whole_job(task))
        return cox_strdupf("%" PRId64, task->job);
    /* Scripts name scratch directories by this, and do arithmetic on it. */
    int digits = snprintf(NULL, 0, "%u", cox_array_highest(&task->spec->array));
    return cox_strdupf("%" PRId64 "%0*u", cox_id_context(task->job),
                       COX_MAX(digits, SLURM_INDEX_DIGITS), task->number);
}

static void add_unique_id(const struct cox_task *task, int width, struct cox_buf *out)
{
    if (is_whole_job(task)) {
        cox_buf_addf(out, "%0*" PRId64, width, task->job);
    } else if (task->spec->slurm) {
        char *id = cox_task_slurm_id(task);
        cox_buf_add_str(out, id);
        free(id);
    } else {
        cox_buf_addf(out, "%0*" PRId64 "_%u", width, cox_id_context(task->job), task->number);
    }
}

/* A name stays one part of a path. */
static void add_name(const char *name, struct cox_buf *out)
{
    for (; name && *name; name++)
        cox_buf_add(out, *name == '/' ? "_" : name, 1);
}

/* A removed user's jobs are kept under NAME~ID, and their files must still be found. */
static void add_user(const char *user, struct cox_buf *out)
{
    char *name = user ? cox_memdup(user, strcspn(user, "~")) : NULL;
    add_name(name, out);
    free(name);
}

/* Append what the pattern at `at`, such as %4a, stands for. Returns its length, or 0 if unknown. */
static size_t add_pattern(const struct cox_task *task, const char *at, struct cox_buf *out)
{
    size_t digits = strspn(at + 1, "0123456789");
    unsigned long asked = digits ? strtoul(at + 1, NULL, 10) : 0;
    int width = (int)COX_MIN(asked, MAX_PADDING);
    bool no_index = is_whole_job(task) && task->spec->slurm;
    switch (at[1 + digits]) {
    case '%':
        cox_buf_add_char(out, '%');
        break;
    case 'j':
    case 'J':
        add_unique_id(task, width, out);
        break;
    case 'A':
        cox_buf_addf(out, "%0*" PRId64, width, cox_id_context(task->job));
        break;
    case 'a':
        cox_buf_addf(out, "%0*" PRId64, width, no_index ? slurm_no_index : task->number);
        break;
    case 'n':
    case 't':
        cox_buf_addf(out, "%0*d", width, 0); /* as for a batch script: all ranks share the file */
        break;
    case 'x':
        add_name(task->spec->name, out);
        break;
    case 'u':
        add_user(task->spec->user, out);
        break;
    case 'N':
        add_name(task->host, out);
        break;
    default:
        return 0;
    }
    return digits + 2;
}

static size_t add_value(const struct cox_task *task, const char *text, const char *at,
                        struct cox_buf *out)
{
    size_t column = 0;
    size_t length = cox_placeholder_at(text, at, &task->spec->columns, &column);
    if (!length || !task->values || column >= task->values->count)
        return 0;
    cox_buf_add_str(out, task->values->items[column]);
    return length;
}

/* `marks` are the characters that may start something to replace. */
static char *expand(const struct cox_task *task, const char *text, const char *marks)
{
    struct cox_buf out = {0};
    for (const char *at = text;;) {
        size_t plain = strcspn(at, marks);
        cox_buf_add(&out, at, plain);
        at += plain;
        if (!*at)
            return cox_buf_take(&out);
        size_t length = *at == '%' ? add_pattern(task, at, &out) : add_value(task, text, at, &out);
        if (!length)
            cox_buf_add_char(&out, *at++);
        at += length;
    }
}

char *cox_task_expand(const struct cox_task *task, const char *text)
{
    return task->spec->columns.count ? expand(task, text, "{") : cox_strdup(text);
}

char *cox_task_expand_file(const struct cox_task *task, const char *pattern)
{
    return expand(task, pattern, "{%");
}

void cox_pattern_add_literally(struct cox_strv *patterns, const char *text)
{
    struct cox_buf pattern = {0};
    for (; *text; text++)
        cox_buf_add(&pattern, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
    cox_strv_take(patterns, cox_buf_take(&pattern));
}

char *cox_task_workdir(const struct cox_task *task)
{
    const struct cox_spec *spec = task->spec;
    /* Only what -D added is a pattern: braces in the submitter's own directory are its name. */
    size_t own = spec->submit_dir ? strlen(spec->submit_dir) : 0;
    if (!own || strncmp(spec->workdir, spec->submit_dir, own) != 0 ||
        (spec->workdir[own] && spec->workdir[own] != '/'))
        return cox_task_expand(task, spec->workdir);
    if (!spec->workdir[own])
        return cox_strdup(spec->workdir);
    char *added = cox_task_expand(task, spec->workdir + own + 1);
    char *dir = cox_path_join(spec->submit_dir, added); /* a value may be an absolute path */
    free(added);
    return dir;
}

char *cox_task_path(const struct cox_task *task, const char *pattern)
{
    char *dir = cox_task_workdir(task);
    char *name = cox_task_expand_file(task, pattern);
    char *path = cox_path_join(dir, name);
    free(name);
    free(dir);
    return path;
}

bool cox_task_programs_vary(const struct cox_spec *spec)
{
    for (size_t i = 0; i < spec->program_count; i++) {
        if (cox_has_placeholder(spec->programs[i].argv.items[0], &spec->columns))
            return true;
    }
    return false;
}

char *cox_task_aside(const struct cox_task *task)
{
    return cox_strdupf("%s/%u.files", task->job_dir, task->number);
}

char *cox_task_trace(const struct cox_task *task)
{
    if (task->manner > COX_DIRECT)
        return cox_task_spool(task->scratch_dir, task->run, "cox");
    return cox_strdupf("%s/%u.trace-%u.cox", task->job_dir, task->number, task->attempt);
}

char *cox_task_journal(const struct cox_task *task)
{
    if (task->manner > COX_DIRECT)
        return cox_task_spool(task->scratch_dir, task->run, "journal");
    return cox_strdupf("%s/%u.journal-%u", task->job_dir, task->number, task->attempt);
}

char *cox_task_keepsake(const struct cox_task *task)
{
    if (task->manner > COX_DIRECT)
        return cox_task_spool(task->scratch_dir, task->run, "live");
    return cox_strdupf("%s/%u.live-%u", task->job_dir, task->number, task->attempt);
}

char *cox_task_scratch(const struct cox_task *task)
{
    return cox_strdupf("%s/%" PRId64 ".%u-%" PRId64, task->scratch_dir, cox_id_context(task->job),
                       task->number, task->run);
}

char *cox_task_spool(const char *scratch_dir, int64_t run, const char *extension)
{
    return cox_strdupf("%s/spool/%" PRId64 ".%s", scratch_dir, run, extension);
}

char *cox_task_cached(const char *scratch_dir, const char *name)
{
    return cox_strdupf("%s/inputs%s%s", scratch_dir, name ? "/" : "", name ? name : "");
}

char *cox_task_run_dir(const struct cox_task *task)
{
    return task->spec->scratch ? cox_task_scratch(task) : cox_task_workdir(task);
}

char *cox_task_input(const struct cox_task *task)
{
    const char *hash = cox_json_word(task->cargo, "input");
    return hash ? cox_task_cached(task->scratch_dir, hash) : cox_task_path(task, task->spec->input);
}

char *cox_task_program(const struct cox_task *task, size_t index)
{
    char *sent = cox_json_to_str(json_array_get(json_object_get(task->cargo, "programs"), index));
    if (!sent)
        return cox_task_expand(task, task->spec->programs[index].argv.items[0]);
    if (cox_starts_with(sent, "./"))
        return sent;
    char *path = cox_task_cached(task->scratch_dir, sent);
    free(sent);
    return path;
}

static char *default_path(const struct cox_task *task, enum cox_output stream)
{
    const char *extension = stream == COX_STDOUT ? "out" : "err";
    if (task->attempt > 1)
        return cox_strdupf("%s/%u.%u.%s", task->job_dir, task->number, task->attempt, extension);
    return cox_strdupf("%s/%u.%s", task->job_dir, task->number, extension);
}

struct cox_output_plan cox_task_output(const struct cox_task *task, enum cox_output stream)
{
    const struct cox_spec *spec = task->spec;
    if (stream == COX_STDERR && spec->merge)
        return (struct cox_output_plan){0};
    const char *pattern = stream == COX_STDOUT ? spec->output : spec->error;
    if (cox_streq(pattern, "/dev/null"))
        return (struct cox_output_plan){.path = cox_strdup(pattern)};
    if (task->manner > COX_DIRECT)
        return (struct cox_output_plan){
            .path =
                cox_task_spool(task->scratch_dir, task->run, stream == COX_STDOUT ? "out" : "err"),
            .lazy = true,
            .truncate = true};

    struct cox_output_plan plan = {.truncate = task->attempt <= 1 && !spec->append};
    char *chosen = pattern ? cox_task_path(task, pattern) : NULL;
    if (chosen && !(stream == COX_STDOUT ? spec->output_shared : spec->error_shared)) {
        plan.path = chosen;
        return plan;
    }
    plan.path = default_path(task, stream);
    plan.lazy = true;
    plan.shared = chosen;
    return plan;
}

void cox_output_plan_free(struct cox_output_plan *plan)
{
    free(plan->path);
    free(plan->shared);
    *plan = (struct cox_output_plan){0};
}
