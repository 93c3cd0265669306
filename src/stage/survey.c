/* A place is *the same* if both hosts have one kernel, and that gives it the same device and inode.
 * Only then may the host write output itself: over a network file system we would see it late, and
 * appends from several hosts would overwrite one another. A working directory need only be
 * *shared*, which the host proves by reading a secret that we have just written there. */
#include "stage/survey.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "model/host_env.h"
#include "stage/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_INPUTS_LOOKED_AT = 64 };

struct views {
    struct cox_strv paths;
    json_t *ours, *theirs; /* answers to the same look */
};

static json_t *look_at(const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) < 0 || access(path, S_ISDIR(status.st_mode) ? X_OK : F_OK) < 0)
        return json_null();
    return json_pack("{s:I, s:I, s:I, s:b}", "device", (json_int_t)status.st_dev, "inode",
                     (json_int_t)status.st_ino, "changed_ns",
                     (json_int_t)status.st_ctime * 1000000000 + status.st_ctim.tv_nsec, "writable",
                     access(path, W_OK) == 0);
}

json_t *cox_survey_answer_look(const json_t *question)
{
    const json_t *paths = json_object_get(question, "paths");
    json_t *seen = json_array();
    for (size_t i = 0; i < json_array_size(paths); i++) {
        char *path = cox_json_to_str(json_array_get(paths, i));
        json_array_append_new(seen, look_at(path));
        free(path);
    }
    char *boot = cox_stage_boot_id();
    json_t *answer = json_pack("{s:o, s:o}", "boot", cox_json_str(boot), "seen", seen);
    free(boot);
    return answer;
}

json_t *cox_survey_answer_proof(const json_t *question)
{
    char *path = cox_json_dup(question, "path");
    char *secret = path ? cox_file_first_line(path) : NULL;
    json_t *answer = json_pack("{s:o}", "secret", cox_json_str(secret));
    free(secret);
    free(path);
    return answer;
}

/* Add a path, which it takes, or the nearest thing above it that exists. Returns its index. */
static size_t add_place(struct views *views, char *path)
{
    while (access(path, F_OK) < 0 && strlen(path) > 1) {
        char *parent = cox_path_dir(path);
        free(path);
        path = parent;
    }
    cox_strv_take(&views->paths, path);
    return views->paths.count - 1;
}

/* All that the host would read or write if it did everything itself. */
static void add_own_places(struct views *views, const struct cox_task *task)
{
    const struct cox_spec *spec = task->spec;
    if (spec->scratch || spec->archive)
        add_place(views, cox_strdup(task->job_dir));
    for (enum cox_output stream = COX_STDOUT; stream <= COX_STDERR; stream++) {
        struct cox_output_plan plan = cox_task_output(task, stream);
        if (plan.path && !cox_streq(plan.path, "/dev/null"))
            add_place(views, cox_strdup(plan.path));
        if (plan.shared)
            add_place(views, cox_strdup(plan.shared));
        cox_output_plan_free(&plan);
    }
    for (size_t i = 0; spec->scratch && i < COX_MIN(spec->in_files.count, MAX_INPUTS_LOOKED_AT);
         i++)
        add_place(views, cox_task_path(task, spec->in_files.items[i]));
}

static const json_t *seen_by(const json_t *answer, size_t index)
{
    const json_t *seen = json_array_get(json_object_get(answer, "seen"), index);
    return json_is_object(seen) ? seen : NULL;
}

static bool agree_on(const struct views *views, size_t index, const char *field)
{
    return json_equal(json_object_get(seen_by(views->ours, index), field),
                      json_object_get(seen_by(views->theirs, index), field));
}

/* A directory that we can write in is no use to a host that cannot. */
static bool is_usable(const struct views *views, size_t index)
{
    const json_t *theirs = seen_by(views->theirs, index);
    return theirs && (cox_json_bool(theirs, "writable") ||
                      !cox_json_bool(seen_by(views->ours, index), "writable"));
}

static bool is_same(const struct views *views, size_t index)
{
    const char *boot = cox_json_word(views->ours, "boot");
    return boot && *boot && cox_streq(boot, cox_json_word(views->theirs, "boot")) &&
           agree_on(views, index, "device") && agree_on(views, index, "inode") &&
           is_usable(views, index);
}

/* Returns 1 if the host has read the secret, 0 if not, 2 if it cannot be written, or -1. */
static int ask_for_proof(struct cox_talk *talk, const char *dir, struct cox_error *err)
{
    char name[COX_KEY_SIZE];
    char secret[COX_KEY_SIZE];
    cox_key_generate(name);
    cox_key_generate(secret);
    char *path = cox_strdupf("%s/.%s" COX_DRAFT_SUFFIX, dir, name);
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    bool written = fd >= 0 && cox_write_all(fd, secret, strlen(secret)) == 0;
    written = fd >= 0 && close(fd) == 0 && written;
    int result = 2;
    if (written) {
        json_t *answer = cox_talk_ask(
            talk, json_pack("{s:s, s:o}", "ask", "proof", "path", cox_json_str(path)), err);
        result = answer ? cox_key_equal(secret, cox_json_word(answer, "secret")) : -1;
        json_decref(answer);
    }
    if (fd >= 0)
        unlink(path);
    free(path);
    return result;
}

/* Returns 1, 0 or -1. Where we cannot write, its inode and its time to the nanosecond must do. */
static int is_shared(struct cox_talk *talk, const struct views *views, size_t index,
                     struct cox_error *err)
{
    if (is_same(views, index) || !is_usable(views, index))
        return is_usable(views, index);
    int proved = ask_for_proof(talk, views->paths.items[index], err);
    if (proved != 2)
        return proved;
    return agree_on(views, index, "inode") && agree_on(views, index, "changed_ns");
}

int cox_survey_host(struct cox_talk *talk, const struct cox_task *task, struct cox_survey *survey,
                    struct cox_error *err)
{
    const struct cox_spec *spec = task->spec;
    struct views views = {0};
    size_t workdir = add_place(&views, cox_task_workdir(task));
    add_own_places(&views, task);
    size_t input = views.paths.count;
    cox_strv_take(&views.paths, spec->input ? cox_task_path(task, spec->input) : cox_strdup(""));
    size_t variables = views.paths.count;
    for (const char *const *name = cox_directory_variables; *name; name++) {
        const char *value = cox_env_get(&spec->env, *name);
        cox_strv_add(&views.paths, value ? value : "");
    }

    json_t *question = json_pack("{s:s, s:o}", "ask", "look", "paths", cox_json_strv(&views.paths));
    views.ours = cox_survey_answer_look(question);
    views.theirs = cox_talk_ask(talk, question, err);
    int shared = views.theirs ? is_shared(talk, &views, workdir, err) : -1;
    bool direct = shared > 0;
    for (size_t i = spec->scratch ? workdir : workdir + 1; i < input; i++)
        direct = direct && is_same(&views, i);
    *survey = (struct cox_survey){.manner = shared > 0 && !spec->scratch ? COX_SPOOLED : COX_STAGED,
                                  .shares_workdir = shared > 0,
                                  .has_input = is_same(&views, input)};
    survey->manner = direct ? COX_DIRECT : survey->manner;
    for (size_t i = variables; i < views.paths.count; i++) {
        if (seen_by(views.ours, i) && !is_usable(&views, i))
            cox_strv_add(&survey->lacking, cox_directory_variables[i - variables]);
    }
    json_decref(views.ours);
    json_decref(views.theirs);
    cox_strv_free(&views.paths);
    return shared < 0 ? -1 : 0;
}
