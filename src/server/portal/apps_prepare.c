#include "server/portal/apps_prepare.h"

#include "base/embed.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/warning.h"
#include "server/prepare.h"
#include "stage/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The program alone may be read, since its directory may be the owner's home. */
static void add_program(struct cox_spec *spec)
{
    char **word = spec->programs->argv.items;
    if (strchr(*word, '/') && **word != '/') { /* or the job's own files could stand in for it */
        char *whole = cox_path_join(spec->workdir, *word);
        free(*word);
        *word = whole;
    }
    char *found = **word == '/'
                      ? cox_strdup(*word)
                      : cox_stage_find_program(*word, cox_env_get(&spec->env, "PATH"), NULL);
    if (found)
        cox_strv_take(&spec->readable, found);
}

int cox_apps_prepare(const struct cox_app_order *order, struct cox_submission *submission,
                     struct cox_error *err)
{
    if (cox_prepare(order->submission, submission, err) < 0)
        return -1;
    add_program(submission->spec);
    cox_app_order_apply(order, submission->spec);
    cox_strv_free(&submission->warnings); /* they are for whoever wrote the entry */
    return 0;
}

static int check_program(const struct cox_app *app, const struct cox_strv *queues,
                         struct cox_strv *warnings, struct cox_error *err)
{
    const char *word = app->command.items[0];
    struct cox_app_order order;
    struct cox_submission submission = {0};
    cox_app_order_fill(&order, app, queues, NULL);
    int result = cox_prepare(order.submission, &submission, err);
    for (size_t i = 0; i < submission.warnings.count; i++) {
        const char *warning = submission.warnings.items[i];
        const char *flags = strstr(warning, "; --"); /* which an entry does not have */
        cox_strv_take(warnings, flags ? cox_strdupf("%.*s; start = once or each-rank chooses",
                                                    (int)(flags - warning), warning)
                                      : cox_strdup(warning));
    }
    if (result < 0 && err->code == ENOENT && !strchr(word, '/'))
        cox_error_hint(err,
                       "write ./%s for a program beside the entry, or give its whole path; a job's "
                       "PATH is %s",
                       word, cox_env_get(&order.env, "PATH"));
    cox_submission_free(&submission);
    cox_app_order_free(&order);
    return result;
}

static int check_apart(const char *path, const char *real, const char *own, struct cox_error *err)
{
    char *real_own = realpath(own, NULL);
    const char *dir = real_own ? real_own : own;
    bool overlaps = cox_path_within(dir, real) || cox_path_within(real, dir);
    free(real_own);
    if (!overlaps)
        return 0;
    cox_fail(err, EINVAL, "'%s' would show members the server's own files, in '%s'", path, own);
    return cox_error_hint(err, "name only the directories that the program needs");
}

/* With `warnings` it may be missing, since what is only read may be on other hosts alone. */
static int check_path(const char *path, const struct cox_strv *own_dirs, struct cox_strv *warnings,
                      struct cox_error *err)
{
    char *real = access(path, R_OK) == 0 ? realpath(path, NULL) : NULL;
    if (!real) {
        cox_fail_errno(err, "cannot read '%s'", path);
        if (warnings)
            cox_warn(warnings, "%s; a job finds it only on a host that has it", err->message);
        return warnings ? 0 : -1;
    }
    int result = 0;
    for (size_t i = 0; result == 0 && i < own_dirs->count; i++)
        result = check_apart(path, real, own_dirs->items[i], err);
    free(real);
    return result;
}

/* Returns the line of the first fault, or 0. */
static int check_paths(const struct cox_app *app, const struct cox_strv *own_dirs,
                       struct cox_strv *warnings, struct cox_error *err)
{
    for (size_t i = 0; i < app->files.count; i++) {
        if (check_path(app->files.items[i], own_dirs, NULL, err) < 0)
            return app->panel_file && i + 1 == app->files.count ? app->panel_line : app->files_line;
    }
    for (size_t i = 0; i < app->read.count; i++) {
        if (check_path(app->read.items[i], own_dirs, warnings, err) < 0)
            return app->read_line;
    }
    return 0;
}

int cox_apps_check_files(const struct cox_entry *entry, const struct cox_strv *queues,
                         const struct cox_strv *own_dirs, struct cox_strv *warnings,
                         struct cox_error *err)
{
    int line = check_program(entry->app, queues, warnings, err) < 0
                   ? entry->app->command_line
                   : check_paths(entry->app, own_dirs, warnings, err);
    if (!line)
        return 0;
    err->code = EINVAL;
    return cox_error_prefix(err, "%.200s, line %d", entry->file, line);
}

char *cox_apps_unpack_demo(const char *name, const char *home_dir, struct cox_entry *entry,
                           struct cox_error *err)
{
    char *program = cox_strdupf("examples/%s", name);
    char *file = cox_strdupf("%s.ini", program);
    char *demos = cox_path_join(home_dir, "demos");
    const struct cox_embedded *text = cox_embedded_find(file);
    char *path = text ? cox_embedded_unpack(program, demos, err) : NULL;
    char *dir = path ? cox_path_dir(path) : NULL;
    if (text) {
        entry->file = cox_strdup(cox_path_base(file));
        cox_buf_add(&entry->text, text->data, text->size);
    } else {
        cox_fail(err, EINVAL, "the demos are jacobi and md, and not '%.40s'", name);
    }
    free(path);
    free(demos);
    free(file);
    free(program);
    return dir;
}
