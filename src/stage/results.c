/* Tasks of a sweep, and the parts of a task, finish in any order and in separate processes. Before
 * one puts a result in place, it claims the path by making a link in JOB_DIR/.claims, which only
 * one of them can do. The others put their task's number or their host into the name. */
#include "stage/results.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void cox_results_globs(const struct cox_task *task, struct cox_strv *globs)
{
    const struct cox_strv *patterns = &task->spec->out_globs;
    char *workdir = cox_task_workdir(task);
    size_t length = strlen(workdir);
    for (size_t i = 0; i < patterns->count; i++) {
        char *glob = cox_task_expand_file(task, patterns->items[i]);
        bool in_workdir = cox_starts_with(glob, workdir) && glob[length] == '/';
        cox_strv_add(globs, in_workdir ? glob + length + 1 : glob);
        free(glob);
    }
    free(workdir);
}

/* Who has `path`, which is `self` if no other came first, as a new string; or NULL. */
static char *claim(const struct cox_task *task, const char *full_path, const char *self,
                   struct cox_error *err)
{
    char hash[COX_HASH_SIZE];
    cox_hash(full_path, strlen(full_path), hash);
    char *dir = cox_path_join(task->job_dir, ".claims");
    char *link = cox_strdupf("%s/%.32s", dir, hash);
    char *owner = NULL;
    if (cox_dir_make(dir, 0700, err) == 0) {
        if (symlink(self, link) == 0)
            owner = cox_strdup(self);
        else if (errno != EEXIST || !(owner = cox_link_target(AT_FDCWD, link)))
            cox_fail_errno(err, "cannot write in '%s'", dir);
    }
    free(link);
    free(dir);
    return owner;
}

/* out/field.tar.gz becomes out/field.task3.tar.gz, or out/field.node2.tar.gz */
static char *other_path(const struct cox_task *task, const char *path)
{
    const char *extension = strchrnul(cox_path_base(path) + 1, '.');
    struct cox_buf other = {0};
    cox_buf_add(&other, path, (size_t)(extension - path));
    if (task->spec->kind != COX_PLAIN || task->spec->depth)
        cox_buf_addf(&other, ".task%u", task->number);
    if (task->spans_hosts || task->spec->kind == COX_PLAIN)
        cox_buf_addf(&other, ".%s", task->host);
    cox_buf_add_str(&other, extension);
    return cox_buf_take(&other);
}

char *cox_results_claim(const struct cox_task *task, const struct cox_root *root, const char *path,
                        struct cox_error *remark, struct cox_error *err)
{
    if (task->spec->kind == COX_PLAIN && !task->spans_hosts)
        return cox_strdup(path);
    char *self = task->part ? cox_strdupf("%u.%u", task->number, task->part)
                            : cox_strdupf("%u", task->number);
    char *full = cox_path_join(root->real_path, path);
    char *owner = claim(task, full, self, err);
    char *chosen = NULL;
    if (owner)
        chosen = cox_streq(owner, self) ? cox_strdup(path) : other_path(task, path);
    if (chosen && !cox_streq(chosen, path) && !remark->message[0]) {
        unsigned long number = strtoul(owner, NULL, 10);
        if (number == task->number)
            cox_fail(remark, 0, "'%s' came back as '%s', since another host brought that name",
                     path, chosen);
        else
            cox_fail(remark, 0, "'%s' came back as '%s', since task %lu has that name", path,
                     chosen, number);
    }
    free(owner);
    free(full);
    free(self);
    return chosen;
}

char *cox_results_archive_name(const struct cox_task *task)
{
    return task->part ? cox_strdupf("%u.%s.tar.zst", task->number, task->host)
                      : cox_strdupf("%u.tar.zst", task->number);
}
