/* What a keeper does with a task's files once it has ended. */
#include "base/draft.h"
#include "base/fs.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/tar.h"
#include "base/text.h"
#include "stage/files.h"
#include "stage/landing.h"
#include "stage/results.h"
#include "stage/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct harvest {
    const struct cox_task *task;
    struct cox_root source;  /* where the task ran */
    struct cox_root workdir; /* where results go */
    struct cox_strv globs;
    bool *matched;            /* for each glob */
    struct cox_map staged;    /* the fingerprints of the inputs */
    struct cox_error failure; /* the first; one file that fails does not hold back the rest */
    struct cox_error remark;
    bool unmatched, left_behind;
};

static void note_failure(struct harvest *harvest, const struct cox_error *err)
{
    if (!harvest->failure.code)
        harvest->failure = *err;
}

static int write_to_draft(void *arg, const void *data, size_t size, struct cox_error *err)
{
    return cox_draft_write(arg, data, size, err);
}

static int fill_archive(const struct harvest *harvest, struct cox_draft *draft,
                        struct cox_error *err)
{
    struct cox_walk selection = {.globs = &harvest->globs, .matched = harvest->matched};
    cox_stage_avoid_home(&selection, harvest->task);
    char *prefix = cox_strdupf("task-%u", harvest->task->number);
    struct cox_tar_writer *writer = cox_tar_writer_create(true, write_to_draft, draft);
    int result = cox_tar_add_tree(writer, &selection, harvest->source.fd, ".", prefix, err);
    if (result == 0)
        result = cox_tar_finish(writer, err);
    cox_tar_writer_destroy(writer);
    free(prefix);
    return result < 0 ? -1 : cox_draft_commit(draft, 0600, NULL, true, err);
}

static int write_archive(const struct harvest *harvest, struct cox_error *err)
{
    const struct cox_task *task = harvest->task;
    char *name = cox_results_archive_name(task);
    char *path = task->manner > COX_DIRECT ? cox_task_spool(task->scratch_dir, task->run, "tar.zst")
                                           : cox_path_join(task->job_dir, name);
    char *dir_path = cox_path_dir(path);
    struct cox_root dir = {.fd = -1};
    struct cox_draft draft = {.fd = -1};
    int result = cox_dir_make(dir_path, 0700, err);
    if (result == 0)
        result = cox_root_open(&dir, dir_path, err);
    if (result == 0)
        result = cox_draft_open(&draft, dir.fd, cox_path_base(path), path, err);
    if (result == 0)
        result = fill_archive(harvest, &draft, err);
    cox_draft_close(&draft);
    cox_root_close(&dir);
    free(dir_path);
    free(name);
    free(path);
    return result < 0 ? cox_error_prefix(err, "--archive") : 0;
}

/* The depth is the real one, since a link that came back earlier may have led to the place. */
static bool stays_inside(const struct harvest *harvest, const struct cox_place *place,
                         const char *from_top, const char *target)
{
    if (from_top)
        return !*from_top || cox_link_stays_inside(from_top, 0);
    char *self = cox_strdupf("/proc/self/fd/%d", place->dir);
    char *dir = cox_link_target(AT_FDCWD, self);
    const char *below = dir ? cox_root_relative(&harvest->workdir, dir) : NULL;
    size_t depth = below && *below;
    for (const char *at = below; at && *at; at++)
        depth += *at == '/';
    free(dir);
    free(self);
    return cox_link_stays_inside(target, depth);
}

static int return_link(struct harvest *harvest, const struct cox_walk_entry *entry,
                       const struct cox_place *place, const char *shown, struct cox_error *err)
{
    char *target = cox_link_target(entry->dir, entry->name);
    if (!target)
        return cox_fail_errno(err, "cannot read '%s'", entry->path);
    const char *in_scratch = cox_root_relative(&harvest->source, target);
    char *moved = in_scratch ? cox_path_join(harvest->workdir.path, in_scratch) : NULL;
    int result = 0;
    if (!harvest->task->spec->confined || stays_inside(harvest, place, in_scratch, target))
        result = cox_link_replace(place->dir, place->name, moved ? moved : target, shown, err);
    else if (!harvest->remark.message[0])
        cox_fail(&harvest->remark, 0,
                 "the link '%.200s' did not come back, since it leads outside, to '%.200s'",
                 entry->path, target);
    free(moved);
    free(target);
    return result;
}

/* On one file system a result is moved, which takes neither time nor space. A directory that
 * hands down its group needs a new file for that. */
static bool move_file(const struct cox_walk_entry *entry, const struct cox_place *place)
{
    struct stat parent;
    if (fstat(place->dir, &parent) < 0 || parent.st_dev != entry->status.st_dev ||
        parent.st_mode & S_ISGID)
        return false;
    int fd = openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool moved = fsync(fd) == 0 && renameat(entry->dir, entry->name, place->dir, place->name) == 0;
    close(fd);
    if (moved)
        cox_dir_sync(place->dir);
    return moved;
}

static int place_result(struct harvest *harvest, const struct cox_walk_entry *entry,
                        const char *path, struct cox_error *err)
{
    mode_t mode = entry->status.st_mode;
    struct cox_place place;
    int flags = COX_MAKE_PARENTS | (S_ISDIR(mode) ? COX_FOLLOW : 0);
    if (cox_root_locate(&harvest->workdir, path, flags, &place, err) < 0)
        return -1;
    char *shown = cox_path_join(harvest->workdir.path, path);
    int result = 0;
    if (S_ISDIR(mode))
        result = cox_place_make_dir(&place, mode, shown, err);
    else if (S_ISLNK(mode))
        result = return_link(harvest, entry, &place, shown, err);
    else if (!move_file(entry, &place))
        result = cox_stage_copy(entry, &place, shown, true, err);
    free(shown);
    close(place.dir);
    return result;
}

static int return_entry(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    struct harvest *harvest = arg;
    if (!cox_stage_is_result(&harvest->staged, entry))
        return 0;
    char *path = S_ISDIR(entry->status.st_mode)
                     ? cox_strdup(entry->path)
                     : cox_results_claim(harvest->task, &harvest->workdir, entry->path,
                                         &harvest->remark, err);
    if (!path || place_result(harvest, entry, path, err) < 0) {
        cox_error_prefix(err, "cannot bring back '%s'", entry->path);
        note_failure(harvest, err);
    }
    free(path);
    return 0;
}

static int return_results(struct harvest *harvest, const char *workdir, struct cox_error *err)
{
    struct cox_walk walk = {.visit = return_entry,
                            .arg = harvest,
                            .globs = &harvest->globs,
                            .matched = harvest->matched};
    if (cox_stage_read_record(harvest->source.path, &harvest->staged, err) < 0 ||
        cox_dir_make(workdir, 0777, err) < 0 || cox_root_open(&harvest->workdir, workdir, err) < 0)
        return -1;
    return cox_walk_run(&walk, harvest->source.fd, ".", err);
}

/* Of a task on several hosts, any one may hold the match. */
static void check_globs(struct harvest *harvest)
{
    for (size_t i = 0; i < harvest->globs.count && !harvest->failure.code; i++) {
        harvest->unmatched |= !harvest->matched[i];
        if (!harvest->matched[i] && !harvest->task->spans_hosts)
            cox_fail(&harvest->failure, ENOENT, "--out '%s' matches no file",
                     harvest->globs.items[i]);
    }
}

static int find_result(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    (void)err;
    struct harvest *harvest = arg;
    harvest->left_behind |=
        !S_ISDIR(entry->status.st_mode) && cox_stage_is_result(&harvest->staged, entry);
    return 0;
}

/* After a failure, even a mistyped --out, scratch may hold the only copy of days of work. */
static void clear_scratch(struct harvest *harvest)
{
    struct cox_error err;
    struct cox_error *failure = &harvest->failure;
    struct cox_walk walk = {.visit = find_result, .arg = harvest};
    bool keep = (failure->code || harvest->unmatched) &&
                (cox_walk_run(&walk, harvest->source.fd, ".", &err) < 0 || harvest->left_behind);
    if (keep && failure->code)
        cox_fail(failure, failure->code, "%.400s; the task's files are kept in '%s'",
                 failure->message, harvest->source.path);
    else if (keep)
        cox_fail(&harvest->remark, 0, "what --out did not select is kept in '%s' on %s",
                 harvest->source.path, harvest->task->host);
    else if (cox_stage_remove(harvest->source.path, &err) < 0)
        harvest->remark = err;
}

static void run_harvest(struct harvest *harvest, const char *workdir, bool from_scratch)
{
    const struct cox_task *task = harvest->task;
    struct cox_error err;
    bool archive = task->spec->archive && (from_scratch || !task->part);
    cox_results_globs(task, &harvest->globs);
    harvest->matched = cox_alloc(harvest->globs.count + 1, sizeof(*harvest->matched));
    if (archive && write_archive(harvest, &err) < 0)
        note_failure(harvest, &err);
    if (task->manner == COX_STAGED) /* the server fetches the rest */
        return;
    if (from_scratch && return_results(harvest, workdir, &err) < 0)
        note_failure(harvest, &err);
    if (archive || from_scratch)
        check_globs(harvest);
    if (from_scratch)
        clear_scratch(harvest);
}

int cox_stage_out(const struct cox_task *task, const char *scratch_dir, struct cox_error *err)
{
    if (task->manner == COX_STAGED && !task->spec->archive)
        return 0;
    umask(task->spec->inherited.umask & 077);
    char *workdir = cox_task_workdir(task);
    struct harvest harvest = {.task = task, .workdir = {.fd = -1}};
    if (cox_root_open(&harvest.source, scratch_dir ? scratch_dir : workdir, &harvest.failure) == 0)
        run_harvest(&harvest, workdir, scratch_dir != NULL);
    *err = harvest.failure.code ? harvest.failure : harvest.remark;
    cox_root_close(&harvest.source);
    cox_root_close(&harvest.workdir);
    cox_strv_free(&harvest.globs);
    cox_map_free(&harvest.staged);
    free(harvest.matched);
    free(workdir);
    return harvest.failure.code ? -1 : 0;
}
