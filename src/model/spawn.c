/* The server prepares a child as it does any job, from the files that it sees itself. So names that
 * mean something only on the parent's host are first turned back into those that they came from. */
#include "model/spawn.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/words.h"
#include "model/job_id.h"
#include "model/launch_env.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct cox_option cox_spawn_own_options[] = {
    {.name = "capture", .help = "keep its standard output for `cox result`, and out of the job's"},
    {.name = "app", .value = "NAME", .help = "an entry of the catalogue; FIELD=VALUE... follow"},
    {.name = "allocation", .value = "N", .help = "run on CPUs that have been allocated"},
    {0},
};

static const char one_task[] = "a spawn makes one task; spawn again for each";
static const char not_a_job[] = "give it to the job as a whole";

static const struct {
    const char *key, *hint;
} unfit_options[] = {
    {"array", one_task},
    {"sweep", one_task},
    {"each_line", one_task},
    {"max_running", one_task},
    {"max_failures", one_task},
    {"dependency", "wait for the other task first"},
    {"pty", "only the job's first task can have the terminal"},
    {"dry_run", "`cox run --dry-run` checks a command outside a job"},
    {"notify", not_a_job},
    {"notify_on", not_a_job},
    {"mail_type", not_a_job},
    {"mail_user", not_a_job},
    {"replay", not_a_job},
};

/* None of these names a file, a variable or a queue. */
static const char *const harmless_options[] = {
    "ntasks",    "cpus_per_task", "mem",       "mem_per_cpu", "gpus",     "gpus_per_node",
    "gres",      "oversubscribe", "nice",      "nodes",       "nodelist", "ntasks_per_node",
    "exclude",   "constraint",    "exclusive", "lost_after",  "time",     "signal",
    "grace",     "hold",          "retries",   "unbuffered",  "job_name", "once",
    "each_rank", "wrap"};

static int read_words(const json_t *given, struct cox_strv *words, struct cox_error *err)
{
    char *text = cox_json_to_str(given);
    int result = 0;
    if (text)
        result = cox_words_split(text, words, err);
    else if (given && !json_is_null(given) && !cox_json_to_strv(given, words))
        result = cox_fail(err, EINVAL, "'options' must be text, or an array of words");
    free(text);
    return result;
}

static json_t *read_options(const json_t *given, struct cox_error *err)
{
    if (json_is_object(given))
        return json_pack("{s:o}", "options", json_copy((json_t *)given));
    struct cox_strv words = {0};
    json_t *submission =
        read_words(given, &words, err) == 0
            ? cox_options_parse(words.items, words.count, cox_spawn_own_options, err)
            : NULL;
    cox_strv_free(&words);
    if (json_object_size(submission) < 2)
        return submission;
    json_decref(submission);
    cox_fail(err, EINVAL, "the options have a word that is no option; the program is given apart");
    return NULL;
}

static int refuse_option(const char *key, const char *why, struct cox_error *err)
{
    char name[48];
    snprintf(name, sizeof(name), "%s", key);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    return cox_fail(err, EINVAL, "--%s %s", name, why);
}

json_t *cox_spawn_read(const json_t *request, struct cox_error *err)
{
    json_t *submission = read_options(json_object_get(request, "options"), err);
    for (size_t i = 0; submission && i < COX_COUNT(unfit_options); i++) {
        if (json_object_get(json_object_get(submission, "options"), unfit_options[i].key)) {
            refuse_option(unfit_options[i].key, "is not for a spawned task", err);
            cox_error_hint(err, "%s", unfit_options[i].hint);
            json_decref(submission);
            return NULL;
        }
    }
    static const char *const commands[] = {"argv", "programs"};
    for (size_t i = 0; submission && i < COX_COUNT(commands); i++) {
        const json_t *value = json_object_get(request, commands[i]);
        if (value && !json_is_null(value))
            json_object_set_new(submission, commands[i], json_deep_copy(value));
    }
    return submission;
}

/* What follows the parent's scratch directory in a path that lies in it, or NULL. */
static const char *within_scratch(const struct cox_task *parent, const char *path)
{
    char name[64];
    size_t length = (size_t)snprintf(name, sizeof(name), "/%" PRId64 ".%u-%" PRId64,
                                     cox_id_context(parent->job), parent->number, parent->run);
    const char *at = *path == '/' ? strstr(path, name) : NULL;
    if (!at || (at[length] && at[length] != '/'))
        return NULL;
    return at + length + (at[length] == '/');
}

/* A new string, or NULL if it is not in scratch. */
static char *out_of_scratch(const struct cox_task *parent, const char *path)
{
    const char *rest = within_scratch(parent, path);
    char *workdir = rest ? cox_task_workdir(parent) : NULL;
    if (!rest || !*rest)
        return workdir;
    char *origin = cox_path_join(workdir, rest);
    free(workdir);
    return origin;
}

/* As the server finds it from any directory. */
static char *own_program(const struct cox_task *parent, size_t index)
{
    char *word = cox_task_expand(parent, parent->spec->programs[index].argv.items[0]);
    if (!strchr(word, '/') && (index || !parent->spec->script.size))
        return word;
    char *workdir = cox_task_workdir(parent);
    char *path = cox_path_join(workdir, word + (cox_starts_with(word, "./") ? 2 : 0));
    free(workdir);
    free(word);
    return path;
}

/* Whether `word` is the keeper's copy of a saved script, or the host's of a program. */
static bool is_copy_of(const char *word, const char *program, bool is_script)
{
    char *ending = cox_strdupf(".d/%s%s", is_script ? "script/" : "", cox_path_base(program));
    bool same =
        *word == '/' && cox_ends_with(word, ending) && (is_script || strstr(word, "/inputs/"));
    free(ending);
    return same;
}

/* The name that the server knows a file by, as a new string; or NULL if that is `word`. */
static char *origin_of(const struct cox_task *parent, const char *word)
{
    for (size_t i = 0; *word == '/' && i < parent->spec->program_count; i++) {
        char *program = own_program(parent, i);
        if (is_copy_of(word, program, !i && parent->spec->script.size))
            return program;
        free(program);
    }
    return out_of_scratch(parent, word);
}

/* The index of the parent's program that `word` names from its working directory, or -1. */
static int find_own_program(const struct cox_task *parent, const char *word)
{
    char *workdir = cox_task_workdir(parent);
    char *path = strchr(word, '/')
                     ? cox_path_join(workdir, word + (cox_starts_with(word, "./") ? 2 : 0))
                     : cox_strdup(word);
    int found = -1;
    for (size_t i = 0; found < 0 && i < parent->spec->program_count; i++) {
        char *program = own_program(parent, i);
        found = cox_streq(program, path) ? (int)i : -1;
        free(program);
    }
    free(path);
    free(workdir);
    return found;
}

/* An argument that lay in scratch becomes relative, since the child may get a scratch directory of
 * its own. A saved script goes with it, since its file may have changed or never have been. */
static void respell(json_t *submission, json_t *argv, const struct cox_task *parent, bool at_top)
{
    const struct cox_buf *script = &parent->spec->script;
    for (size_t i = 0; i < json_array_size(argv); i++) {
        char *word = cox_json_to_str(json_array_get(argv, i));
        const char *rest = word && at_top ? within_scratch(parent, word) : NULL;
        char *origin = rest ? cox_strdupf("./%s", rest) : word ? origin_of(parent, word) : NULL;
        if (origin)
            json_array_set_new(argv, i, cox_json_str(origin));
        if (word && script->size && !i && argv == json_object_get(submission, "argv") &&
            (origin || at_top) && find_own_program(parent, origin ? origin : word) == 0)
            json_object_set_new(submission, "script", cox_json_bytes(script->data, script->size));
        free(origin);
        free(word);
    }
}

/* The server must not read, or send, a file that an untrusted host has named. So any program but
 * the parent's own is left to be found on the child's host. */
static void shield(json_t *submission, json_t *argv, const struct cox_task *parent)
{
    json_t *options = json_object_get(submission, "options");
    char *word = cox_json_to_str(json_array_get(argv, 0));
    if (word && !json_object_get(options, "job_name"))
        cox_json_set_str(options, "job_name", *cox_path_base(word) ? cox_path_base(word) : NULL);
    if (word && find_own_program(parent, word) < 0) {
        json_array_insert_new(argv, 0, json_string("--"));
        json_array_insert_new(argv, 0, json_string("/usr/bin/env"));
    }
    free(word);
}

static void settle_programs(json_t *submission, const struct cox_parent *parent, bool at_top)
{
    const json_t *programs = json_object_get(submission, "programs");
    for (size_t i = 0; i <= json_array_size(programs); i++) {
        json_t *argv = json_object_get(i ? json_array_get(programs, i - 1) : submission, "argv");
        respell(submission, argv, &parent->task, at_top);
        if (parent->fence)
            shield(submission, argv, &parent->task);
    }
}

static int check_harmless(const json_t *options, struct cox_error *err)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)options, key, value) {
        size_t i = 0;
        while (i < COX_COUNT(harmless_options) && !cox_streq(key, harmless_options[i]))
            i++;
        if (i < COX_COUNT(harmless_options))
            continue;
        refuse_option(key, "is not for a task on a volunteer's host", err);
        err->code = EACCES;
        return cox_error_hint(err, "its children have its pool, its files and its variables");
    }
    return 0;
}

static void inherit_text(json_t *options, const char *key, const char *text)
{
    if (text && !json_object_get(options, key))
        cox_json_set_str(options, key, text);
}

static void inherit_options(json_t *options, const struct cox_parent *parent)
{
    const struct cox_spec *spec = parent->task.spec;
    if (!json_object_get(options, "partition") &&
        (parent->fence || !json_object_get(options, "nodelist"))) {
        inherit_text(options, "partition", cox_spec_queue_name(spec));
        inherit_text(options, "exclude", spec->excluded);
        inherit_text(options, "constraint", spec->constraint);
    }
    char priority[16];
    snprintf(priority, sizeof(priority), "%d", spec->priority);
    inherit_text(options, "priority", spec->priority ? priority : NULL);
    if (spec->oversubscribe)
        cox_json_set_bool(options, "oversubscribe", true);
    if (spec->unbuffered)
        cox_json_set_bool(options, "unbuffered", true);
    if (spec->scratch)
        cox_json_set_bool(options, "scratch", true);
}

/* Without the parent's key and its other variables, all its children share one stored copy. */
static json_t *passed_on(const json_t *env)
{
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(env); i++) {
        json_t *entry = json_array_get(env, i);
        if (!json_is_string(entry) || !cox_env_is_of_task(json_string_value(entry)))
            json_array_append(kept, entry);
    }
    return kept;
}

/* `birth` is NULL unless MPI_Comm_spawn makes the child. It is never inherited. */
static void set_birth(json_t *env, const char *birth)
{
    static const char prefix[] = COX_MPI_BIRTH_VARIABLE "=";
    for (size_t i = json_array_size(env); i-- > 0;) {
        const char *entry = json_string_value(json_array_get(env, i));
        if (entry && cox_starts_with(entry, prefix))
            json_array_remove(env, i);
    }
    char *entry = birth ? cox_strdupf("%s%s", prefix, birth) : NULL;
    if (entry)
        json_array_append_new(env, cox_json_str(entry));
    free(entry);
}

int cox_spawn_complete(json_t *submission, const json_t *request, const struct cox_parent *parent,
                       struct cox_error *err)
{
    const struct cox_spec *spec = parent->task.spec;
    json_t *options = json_object_get(submission, "options");
    if (parent->fence && check_harmless(options, err) < 0)
        return -1;
    char *birth = cox_json_dup(request, "mpi_birth"); /* which only the child's keepers read */
    if (parent->fence)
        request = NULL; /* its host's directory and variables count for nothing */
    inherit_options(options, parent);

    char *workdir = cox_task_workdir(&parent->task);
    char *cwd = cox_json_dup(request, "cwd");
    char *origin = cwd ? out_of_scratch(&parent->task, cwd) : NULL;
    const char *dir = origin ? origin : cwd ? cwd : workdir;
    cox_json_set_str(submission, "cwd", dir);
    settle_programs(submission, parent,
                    cox_streq(dir, workdir) && !json_object_get(options, "chdir"));
    free(origin);
    free(cwd);
    free(workdir);

    const json_t *env = json_object_get(request, "env");
    json_t *variables = json_is_array(env) ? passed_on(env) : cox_json_strv(&spec->env);
    set_birth(variables, birth);
    free(birth);
    json_object_set_new(submission, "env", variables);
    json_object_set_new(submission, "inherited", cox_inherited_to_json(&spec->inherited));
    cox_json_set_str(submission, "user", spec->user);
    cox_json_set_str(submission, "mode", "run");
    cox_json_set_bool(submission, "separate_stderr", true);
    cox_json_set_bool(submission, "ignore_directives",
                      parent->fence || json_object_get(submission, "script"));
    return 0;
}

/* The child's number and name must not change what they mean. */
static void inherit_patterns(struct cox_strv *patterns, const struct cox_strv *parents,
                             const struct cox_task *parent)
{
    for (size_t i = 0; i < parents->count; i++) {
        char *text = cox_task_expand_file(parent, parents->items[i]);
        if (*text)
            cox_pattern_add_literally(patterns, text);
        free(text);
    }
}

static void inherit_exported(struct cox_strv *names, const struct cox_strv *parents)
{
    size_t own = names->count;
    for (size_t i = 0; i < parents->count; i++) {
        size_t k = 0;
        while (k < own && !cox_streq(names->items[k], parents->items[i]))
            k++;
        if (k == own)
            cox_strv_add(names, parents->items[i]);
    }
}

int cox_spawn_finish(struct cox_spec *spec, const struct cox_parent *parent, struct cox_error *err)
{
    const struct cox_spec *elder = parent->task.spec;
    if (spec->kind != COX_PLAIN || spec->dependencies.count || spec->dependencies.singleton ||
        spec->replay_of || spec->pty) {
        cox_fail(err, EINVAL, "a directive of '%s' asks for what only a job can have",
                 spec->programs->argv.items[0]);
        return cox_error_hint(err, "a spawned task is no array, and depends on no job");
    }
    char *workdir = cox_task_workdir(&parent->task);
    if (!spec->in_files.count && cox_streq(spec->workdir, workdir))
        inherit_patterns(&spec->in_files, &elder->in_files, &parent->task);
    free(workdir);
    if (parent->fence)
        inherit_patterns(&spec->out_globs, &elder->out_globs, &parent->task);
    inherit_exported(&spec->exported, &elder->exported);
    return 0;
}

static int read_values(const struct cox_strv *words, json_t *values, struct cox_error *err)
{
    for (size_t i = 0; i < words->count; i++) {
        char *value = words->items[i];
        const char *name = strsep(&value, "=");
        if (!value || json_object_get(values, name) ||
            json_object_set_new(values, name, cox_json_str(value)) < 0)
            return cox_fail(err, EINVAL,
                            value ? "'%.64s' is given twice, or is no field's name"
                                  : "'%.64s' is not FIELD=VALUE",
                            name);
    }
    return 0;
}

json_t *cox_spawn_app_request(const json_t *submission, struct cox_error *err)
{
    json_t *options = json_object_get(submission, "options");
    if (json_object_size(options)) {
        refuse_option(json_object_iter_key(json_object_iter(options)), "does not go with --app",
                      err);
        cox_error_hint(err, "the entry's form has what may be chosen, as in ranks=4");
        return NULL;
    }
    const json_t *argv = json_object_get(submission, "argv");
    struct cox_strv words = {0};
    json_t *request = json_pack("{s:{}}", "values");
    int result =
        (argv && !cox_json_to_strv(argv, &words)) || json_object_get(submission, "programs")
            ? cox_fail(err, EINVAL, "--app takes words of the form FIELD=VALUE")
            : read_values(&words, json_object_get(request, "values"), err);
    cox_strv_free(&words);
    if (result == 0)
        return request;
    json_decref(request);
    return NULL;
}
