/* Takes turns with a proposal (model/proposal.h), doing the I/O that the model may not. */
#include "server/prepare.h"

#include "base/account.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/export.h"
#include "model/graph_job.h"
#include "model/script.h"
#include "model/task.h"
#include "model/warning.h"
#include "server/afar.h"
#include "server/notify/delivery.h"
#include "server/prepare_files.h"
#include "stage/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SAMPLE_BYTES = 1024, LARGE_SCRIPT_HEAD_BYTES = 64 << 10 };

/* Where a program was found. */
struct place {
    char *path;        /* absolute; NULL if it was not found, or not looked for */
    char *search_path; /* the PATH that led to it, or NULL */
    char *dir;         /* what a relative name was taken from */
};

static void free_place(struct place *place)
{
    free(place->path);
    free(place->search_path);
    free(place->dir);
}

static const char *path_of(const struct cox_strv *env)
{
    const char *path = cox_env_get(env, "PATH");
    return path ? path : COX_PLAIN_PATH;
}

static bool is_executable_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static void search(const char *name, const char *search_path, const char *dir, struct place *place)
{
    char *copy = cox_strdup(search_path);
    for (char *rest = copy; rest && !place->path;) {
        char *entry = cox_path_join(dir, strsep(&rest, ":"));
        char *path = cox_path_join(entry, name);
        if (is_executable_file(path))
            *place = (struct place){cox_strdup(path), cox_strdup(search_path), cox_strdup(dir)};
        free(path);
        free(entry);
    }
    free(copy);
}

static void look_in(const char *name, const char *dir, struct place *place)
{
    while (cox_starts_with(name, "./") && name[2] != '/')
        name += 2;
    char *path = cox_path_join(dir, name);
    if (!place->path && (access(path, F_OK) == 0 || errno == EACCES))
        *place = (struct place){.path = cox_strdup(path), .dir = cox_strdup(dir)};
    free(path);
}

static void search_paths(const struct cox_proposal *proposal, const char *name, struct place *place)
{
    const struct cox_spec *spec = proposal->spec;
    if (proposal->settings.export) {
        struct cox_strv exported = {0};
        struct cox_error checked_before;
        cox_export_apply(proposal->settings.export, &spec->env, &exported, &checked_before);
        search(name, path_of(&exported), spec->workdir, place);
        cox_strv_free(&exported);
    }
    search(name, path_of(&spec->env), spec->workdir, place);
}

static void warn_if_hidden(struct cox_proposal *proposal, const char *name, const char *found)
{
    char *local = cox_path_join(proposal->spec->submit_dir, name);
    struct stat here;
    struct stat there;
    if (stat(local, &here) == 0 && S_ISREG(here.st_mode) && stat(found, &there) == 0 &&
        (here.st_ino != there.st_ino || here.st_dev != there.st_dev))
        cox_warn(&proposal->submission->warnings,
                 "'%s' is %s; for the file in this directory, write ./%s", name, found, name);
    free(local);
}

/* As a shell would, and then without the "./". With -D, srun looks in that directory and sbatch in
 * the submitter's, so each of our commands tries both, starting as its model does. */
static struct place locate(struct cox_proposal *proposal, const char *name)
{
    const struct cox_spec *spec = proposal->spec;
    struct place place = {0};
    if (!strchr(name, '/'))
        search_paths(proposal, name, &place);
    if (place.path && !proposal->attached)
        warn_if_hidden(proposal, name, place.path);
    look_in(name, proposal->attached ? spec->workdir : spec->submit_dir, &place);
    look_in(name, proposal->attached ? spec->submit_dir : spec->workdir, &place);
    return place;
}

static int not_found(const struct cox_spec *spec, const char *name, struct cox_error *err)
{
    if (strchr(name, '/'))
        cox_fail(err, ENOENT, "cannot run '%s': No such file or directory", name);
    else
        cox_fail(err, ENOENT, "cannot run '%s': command not found", name);
    if (strpbrk(name, " |;"))
        return cox_error_hint(err, "to run a line of shell, use --wrap");
    if (name[strcspn(name, "=/")] == '=')
        return cox_error_hint(err, "set a variable before `cox`, or put `env` before it");
    if (*name == '/')
        return -1;
    return cox_error_hint(err, "it is %snot in '%s'", strchr(name, '/') ? "" : "not on PATH, and ",
                          spec->workdir);
}

static int cannot_read(const char *name, struct cox_error *err)
{
    if (errno != ESPIPE)
        return cox_fail(err, ENOEXEC, "cannot run '%s': %s", name, strerror(errno));
    return cox_fail(err, ENOEXEC, "cannot run '%s': it is a pipe or a device, not a file", name);
}

static int require_execute_bit(const char *name, const char *path, struct cox_error *err)
{
    if (is_executable_file(path))
        return 0;
    cox_fail(err, ENOEXEC, "cannot run '%s': Permission denied, as it is not executable", name);
    return cox_error_hint(err, "chmod +x %s", name);
}

/* What we lack, another host may have installed. It is checked there before the job starts. */
static int program_missing(struct cox_proposal *proposal, const char *name, struct cox_error *err)
{
    const struct cox_spec *spec = proposal->spec;
    bool elsewhere = (spec->hosts && !cox_streq(spec->hosts, "localhost")) ||
                     (spec->queue && !cox_streq(spec->queue, "local"));
    if (!elsewhere || !name || (*name != '/' && strpbrk(name, "/ |;=")))
        return cox_prepare_missing(proposal, err);
    if (!proposal->attached)
        cox_warn(&proposal->submission->warnings,
                 "'%s' is not on this host; it must be on the one that runs the job", name);
    return 0;
}

static int check_interpreter(struct cox_proposal *proposal, struct cox_error *err)
{
    char *interpreter = cox_script_interpreter(cox_buf_str(&proposal->spec->script));
    char *path = cox_path_join(proposal->spec->workdir, interpreter ? interpreter : "");
    int result = 0;
    if (!is_executable_file(path)) {
        cox_fail(err, ENOENT,
                 "cannot run '%s': its #! line names '%s', which is not a program here",
                 proposal->spec->programs->argv.items[0], interpreter ? interpreter : "");
        result = program_missing(proposal, interpreter, err);
    }
    free(path);
    free(interpreter);
    return result;
}

/* Too large to save, as a self-extracting one is: its head is read, and it runs in place. */
static int read_large_script(struct cox_proposal *proposal, const char *path, struct cox_buf *text,
                             struct cox_error *err)
{
    const char *name = proposal->spec->programs->argv.items[0];
    struct cox_label limit = cox_size_label(COX_MAX_SCRIPT_BYTES);
    const char *last_line = memrchr(text->data, '\n', text->size);
    size_t head = last_line ? (size_t)(last_line - text->data) : 0;
    bool runs = cox_starts_with(text->data, "#!") && is_executable_file(path) &&
                text->data[strcspn(text->data, "\r\n")] == '\n';
    if (!runs) {
        cox_fail(err, E2BIG, "'%s' is over the limit of %s for a script that is saved", name,
                 limit.text);
        return cox_error_hint(err,
                              "with a #! line, Unix line ends and chmod +x it can run in place");
    }
    cox_warn(&proposal->submission->warnings,
             "'%s' is over %s, so it is not saved: leave it as it is "
             "until the job has ended",
             name, limit.text);
    cox_buf_truncate(text, head);
    cox_buf_add_char(text, '\0'); /* marks it as a payload, which is never repaired */
    return cox_proposal_add_script(proposal, text, err);
}

/* Look into the program at `place`. Only a job's first program can be a saved script. */
static int inspect(struct cox_proposal *proposal, size_t index, const struct place *place,
                   struct cox_buf *text, bool *in_place, struct cox_error *err)
{
    const char *name = proposal->spec->programs[index].argv.items[0];
    int64_t size = 0;
    if (cox_prepare_read(place->path, SAMPLE_BYTES, text, &size) < 0)
        return errno == EACCES && is_executable_file(place->path) ? 0 : cannot_read(name, err);
    if (index > 0 || cox_script_is_binary(text))
        return require_execute_bit(name, place->path, err);

    bool large = size > COX_MAX_SCRIPT_BYTES;
    cox_buf_truncate(text, 0);
    if (cox_prepare_read(place->path, large ? LARGE_SCRIPT_HEAD_BYTES : COX_MAX_SCRIPT_BYTES, text,
                         &size) < 0)
        return cannot_read(name, err);
    if ((large ? read_large_script(proposal, place->path, text, err)
               : cox_proposal_add_script(proposal, text, err)) < 0)
        return -1;
    *in_place = large || (!proposal->repaired && is_executable_file(place->path) &&
                          (proposal->attached || place->search_path));
    return 0;
}

static int find_program(struct cox_proposal *proposal, size_t index, struct place *place,
                        bool *in_place, struct cox_error *err)
{
    const struct cox_spec *spec = proposal->spec;
    const char *name = spec->programs[index].argv.items[0];
    bool sweep = proposal->settings.sweep_file;
    if (cox_stage_is_launcher(name) || (sweep && strchr(name, '{')))
        return 0;
    *place = locate(proposal, name);
    if (!place->path && sweep && *name != '/' && strchr(spec->workdir, '{'))
        return 0; /* each task may have its own */
    if (!place->path) {
        not_found(spec, name, err);
        return program_missing(proposal, name, err);
    }
    struct cox_buf text = {0};
    int result = inspect(proposal, index, place, &text, in_place, err);
    cox_buf_free(&text);
    return result;
}

/* Spell the program's name so that the task, with its own directory and PATH, finds the same. */
static void respell(const struct cox_spec *spec, const struct place *place, char **name)
{
    if (!place->path || **name == '/' || cox_streq(place->search_path, path_of(&spec->env)))
        return;
    if (place->search_path || !cox_streq(place->dir, spec->workdir)) {
        cox_str_replace(name, place->path);
    } else if (!strchr(*name, '/')) {
        char *local = cox_strdupf("./%s", *name);
        free(*name);
        *name = local;
    }
}

static int read_inline(const json_t *request, const char *key, size_t limit_bytes,
                       struct cox_buf *text, struct cox_error *err)
{
    if (!cox_json_to_buf(json_object_get(request, key), text))
        return cox_fail(err, EINVAL, "'%s' must be text", key);
    if (text->size > limit_bytes)
        return cox_fail(err, E2BIG, "'%s' is over the limit of %s", key,
                        cox_size_label((int64_t)limit_bytes).text);
    return 0;
}

static bool has_field(const json_t *request, const char *key)
{
    return json_object_get(request, key) && !json_is_null(json_object_get(request, key));
}

static int add_inline_script(struct cox_proposal *proposal, const json_t *request,
                             struct cox_error *err)
{
    struct cox_buf text = {0};
    int result = read_inline(request, "script", COX_MAX_SCRIPT_BYTES, &text, err);
    if (result == 0)
        result = cox_proposal_add_script(proposal, &text, err);
    cox_buf_free(&text);
    return result;
}

static int read_sweep_file(const struct cox_proposal *proposal, struct cox_buf *text,
                           struct cox_error *err)
{
    const char *name = proposal->settings.sweep_file;
    char *path = cox_path_join(proposal->spec->submit_dir, name);
    int64_t size = 0;
    int result = cox_prepare_read(path, 0, text, &size);
    if (result == 0 && size <= COX_MAX_SWEEP_BYTES)
        result = cox_prepare_read(path, COX_MAX_SWEEP_BYTES, text, &size);
    if (result < 0)
        cox_fail(err, EINVAL, "cannot read '%s': %s", name,
                 errno == ESPIPE ? "it is a pipe or a device, not a file" : strerror(errno));
    else if (size > COX_MAX_SWEEP_BYTES)
        result = cox_fail(err, E2BIG, "'%s' is over the limit of %s for a sweep", name,
                          cox_size_label(COX_MAX_SWEEP_BYTES).text);
    free(path);
    return result;
}

static int add_sweep(struct cox_proposal *proposal, const json_t *request, struct cox_error *err)
{
    bool given = has_field(request, "sweep_text");
    if (!proposal->settings.sweep_file)
        return given ? cox_fail(err, EINVAL, "'sweep_text' needs the option sweep or each_line")
                     : 0;
    struct cox_buf text = {0};
    int result = given ? read_inline(request, "sweep_text", COX_MAX_SWEEP_BYTES, &text, err)
                       : read_sweep_file(proposal, &text, err);
    if (result == 0)
        result = cox_proposal_add_sweep(proposal, &text, err);
    cox_buf_free(&text);
    return result;
}

/* `bash job.sh` is a habit from the terminal, and hides the script from us. */
static void look_into_shell_file(struct cox_proposal *proposal)
{
    const struct cox_strv *argv = &proposal->spec->programs->argv;
    if (argv->count < 2 || !cox_is_shell(argv->items[0]) || *argv->items[1] == '-')
        return;
    char *path = cox_path_join(proposal->spec->workdir, argv->items[1]);
    struct cox_buf text = {0};
    int64_t size = 0;
    if (cox_prepare_read(path, LARGE_SCRIPT_HEAD_BYTES, &text, &size) == 0)
        cox_proposal_note_shell_file(proposal, cox_buf_str(&text));
    cox_buf_free(&text);
    free(path);
}

static int add_graph(struct cox_proposal *proposal, const json_t *request, struct cox_error *err)
{
    struct cox_buf text = {0};
    int result = read_inline(request, "graph_text", COX_MAX_SCRIPT_BYTES, &text, err);
    if (result == 0)
        result = cox_graph_job_make(proposal->spec, proposal->options, &text, err);
    cox_buf_free(&text);
    if (result < 0 || cox_proposal_finish(proposal, err) < 0)
        return -1;
    return cox_prepare_check_files(proposal, err);
}

static int complete(struct cox_proposal *proposal, const json_t *request, struct place places[],
                    struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    bool inline_script = has_field(request, "script");
    bool in_place = false;
    if (has_field(request, "graph_text"))
        return add_graph(proposal, request, err);
    if (inline_script && add_inline_script(proposal, request, err) < 0)
        return -1;
    for (size_t i = inline_script; i < spec->program_count; i++) {
        if (find_program(proposal, i, &places[i], &in_place, err) < 0)
            return -1;
    }
    look_into_shell_file(proposal);
    if (add_sweep(proposal, request, err) < 0 || cox_proposal_finish(proposal, err) < 0 ||
        cox_prepare_check_files(proposal, err) < 0 ||
        (proposal->is_script && check_interpreter(proposal, err) < 0))
        return -1;
    if (in_place)
        cox_buf_free(&spec->script);
    for (size_t i = 0; i < spec->program_count; i++)
        respell(spec, &places[i], &spec->programs[i].argv.items[0]);
    return 0;
}

/* For a client with no environment of its own, such as the console. */
static struct cox_strv minimal_env(void)
{
    struct cox_strv own = {0};
    struct cox_strv env = {0};
    struct cox_error impossible;
    cox_strv_add_all(&own, environ);
    cox_export_apply("LANG", &own, &env, &impossible);
    cox_strv_free(&own);
    return env;
}

static int locate_notice_commands(struct cox_submission *submission, struct cox_error *err)
{
    const struct cox_spec *spec = submission->spec;
    const struct cox_strv *targets = &submission->notices.targets;
    for (size_t i = 0; i < targets->count; i++) {
        if (cox_target_kind_of(targets->items[i]) == COX_TO_COMMAND &&
            cox_delivery_locate(&targets->items[i], spec->submit_dir, path_of(&spec->env), err) < 0)
            return cox_error_prefix(err, "--notify");
    }
    return 0;
}

int cox_prepare(const json_t *request, struct cox_submission *submission, struct cox_error *err)
{
    struct cox_strv env = minimal_env();
    const char *home = cox_env_get(&env, "HOME");
    const char *user = cox_env_get(&env, "USER");
    struct cox_defaults defaults = {.dir = home ? home : "/",
                                    .user = user ? user : cox_account_name(),
                                    .env = &env,
                                    .shell =
                                        access("/bin/bash", X_OK) == 0 ? "/bin/bash" : "/bin/sh"};
    bool moved = false;
    json_t *adapted =
        cox_json_bool(request, "afar") ? cox_request_from_afar(request, &env, &moved) : NULL;
    request = adapted ? adapted : request;
    struct cox_proposal proposal;
    int result = cox_proposal_open(&proposal, request, &defaults, submission, err);
    if (result == 0 && moved && !json_object_get(json_object_get(request, "options"), "chdir"))
        cox_warn(&submission->warnings,
                 "the server's machine lacks your directory, so the job starts in '%s'; -D names "
                 "another",
                 defaults.dir);
    if (result == 0) {
        struct place *places = cox_alloc(proposal.spec->program_count, sizeof(*places));
        result = complete(&proposal, request, places, err);
        for (size_t i = 0; i < proposal.spec->program_count; i++)
            free_place(&places[i]);
        free(places);
    }
    if (result == 0)
        result = locate_notice_commands(submission, err);
    cox_proposal_close(&proposal);
    json_decref(adapted);
    if (result < 0)
        cox_submission_free(submission);
    cox_strv_free(&env);
    return result;
}
