/* A volunteer's results reach the working directory only if --out selects them, and never as links,
 * through which a later write could be led to another file. The rest go *aside*, into the job's own
 * directory. No host's link may lead out of the directory that it is put in. */
#include "stage/landing.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "stage/files.h"
#include "stage/results.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MAX_DEPTH = 256, LARGE_BYTES = 1 << 20 };

struct result {
    char *path, *target;
    bool from_top; /* the target is from the top of scratch */
    mode_t mode;
    int64_t size_bytes;
    struct timespec modified;
};

bool cox_path_is_plain(const char *path)
{
    for (const char *part = path;; part += strcspn(part, "/") + 1) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") >= length)
            return false;
        if (!part[length])
            return true;
    }
}

/* A ".." after a name could climb from wherever a link of that name leads. */
bool cox_link_stays_inside(const char *target, size_t depth)
{
    bool named = false;
    if (*target == '/' || !*target)
        return false;
    for (const char *part = target; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        bool up = length == 2 && cox_starts_with(part, "..");
        if (up && (named || depth-- == 0))
            return false;
        named |= !up && !(length == 1 && *part == '.');
        part += length;
    }
    return true;
}

void cox_landing_open(struct cox_landing *landing, const struct cox_consignment *consignment,
                      const struct cox_task *task, struct cox_talk *talk)
{
    *landing = (struct cox_landing){.consignment = consignment,
                                    .task = task,
                                    .talk = talk,
                                    .workdir = {.fd = -1},
                                    .aside = {.fd = -1}};
    cox_results_globs(task, &landing->globs);
}

void cox_landing_close(struct cox_landing *landing)
{
    cox_strv_free(&landing->globs);
    cox_root_close(&landing->workdir);
    cox_root_close(&landing->aside);
}

/* Takes `path`. */
static int need_root(struct cox_root *root, char *path, mode_t mode, struct cox_error *err)
{
    int result = 0;
    if (root->fd < 0) {
        cox_root_close(root);
        result = cox_dir_make(path, mode, err) < 0 ? -1 : cox_root_open(root, path, err);
    }
    free(path);
    return result;
}

/* How far below the root a place really is. False if it is $COX_HOME or lies in that. */
static bool measure(const struct cox_landing *landing, const struct cox_root *root,
                    const struct cox_place *place, size_t *depth)
{
    struct stat home = {0};
    struct stat top = {0};
    if (root == &landing->workdir)
        stat(landing->consignment->home_dir, &home);
    fstat(root->fd, &top);
    bool allowed = !place->exists || !cox_same_file(&place->status, &home);
    int dir = fcntl(place->dir, F_DUPFD_CLOEXEC, 0);
    struct stat here;
    for (*depth = 0; allowed; ++*depth) {
        allowed = *depth < MAX_DEPTH && fstat(dir, &here) == 0 && !cox_same_file(&here, &home);
        if (allowed && cox_same_file(&here, &top))
            break;
        int parent = openat(dir, "..", O_PATH | O_CLOEXEC);
        close(dir);
        dir = parent;
    }
    if (dir >= 0)
        close(dir);
    return allowed;
}

/* Directories are made one at a time, each once its own place is known to be allowed. */
static int locate(const struct cox_landing *landing, const struct cox_root *root, const char *path,
                  int flags, struct cox_place *place, size_t *depth, struct cox_error *err)
{
    int result = cox_root_locate(root, path, flags, place, err);
    if (result < 0 && err->code == ENOENT && strchr(path, '/')) {
        char *parent = cox_path_dir(path);
        result = locate(landing, root, parent, COX_FOLLOW, place, depth, err);
        if (result == 0) {
            result = cox_place_make_dir(place, 0777, parent, err);
            close(place->dir);
        }
        free(parent);
        result = result < 0 ? -1 : cox_root_locate(root, path, flags, place, err);
    }
    if (result < 0 || measure(landing, root, place, depth))
        return result;
    close(place->dir);
    return cox_fail(err, EACCES, "that is where Coxswain keeps its own state");
}

/* So that a file which cannot fit is not sent again and again while the task waits for room. */
static int check_room(int dir, int64_t size_bytes, const char *shown, struct cox_error *err)
{
    struct statvfs disk;
    if (size_bytes < LARGE_BYTES || fstatvfs(dir, &disk) < 0 || !disk.f_blocks ||
        disk.f_bfree * disk.f_frsize >= (uint64_t)size_bytes)
        return 0;
    errno = ENOSPC;
    return cox_fail_errno(err, "cannot write '%s'", shown);
}

static int receive_file(struct cox_landing *landing, const struct result *file, int dir,
                        const char *name, const char *shown, struct cox_error *err)
{
    if (check_room(dir, file->size_bytes, shown, err) < 0)
        return -1;
    struct cox_draft draft;
    int result = cox_draft_open(&draft, dir, name, shown, err);
    for (int64_t left = file->size_bytes; result == 0 && left;) {
        const char *data = NULL;
        ssize_t size = cox_talk_hear_data(landing->talk, &data, err);
        if (size > left)
            result = cox_talk_fail(landing->talk, err);
        else if (size == 0)
            result = cox_fail(err, EIO, "only a part of it arrived");
        else
            result = size < 0 ? -1 : cox_draft_write(&draft, data, (size_t)size, err);
        left -= size;
    }
    if (result == 0)
        result = cox_draft_commit(&draft, file->mode & 0777, &file->modified, true, err);
    cox_draft_close(&draft);
    return result;
}

static int make_link(struct cox_landing *landing, const struct result *link,
                     const struct cox_place *place, size_t depth, const char *shown,
                     struct cox_error *err)
{
    struct cox_buf target = {0};
    for (size_t i = 0; link->from_top && i < depth; i++)
        cox_buf_add_str(&target, "../");
    cox_buf_add_str(&target, *link->target ? link->target : ".");
    int result = 0;
    if (cox_link_stays_inside(target.data, depth))
        result = cox_link_replace(place->dir, place->name, target.data, shown, err);
    else if (!landing->remark.message[0])
        cox_fail(&landing->remark, 0,
                 "the link '%.200s' did not come back, since it leads outside, to '%.200s'",
                 link->path, link->target);
    cox_buf_free(&target);
    return result;
}

static int place_in(struct cox_landing *landing, const struct cox_root *root, const char *path,
                    const struct result *file, struct cox_error *err)
{
    struct cox_place place;
    size_t depth = 0;
    if (locate(landing, root, path, S_ISDIR(file->mode) ? COX_FOLLOW : 0, &place, &depth, err) < 0)
        return -1;
    char *shown = cox_path_join(root->path, path);
    int result = 0;
    if (S_ISDIR(file->mode))
        result = cox_place_make_dir(&place, file->mode, shown, err);
    else if (S_ISLNK(file->mode))
        result = make_link(landing, file, &place, depth, shown, err);
    else
        result = receive_file(landing, file, place.dir, place.name, shown, err);
    free(shown);
    close(place.dir);
    return result;
}

static int place_result(struct cox_landing *landing, const struct result *file,
                        struct cox_error *err)
{
    const struct cox_task *task = landing->task;
    bool selected = cox_stage_selects(&landing->globs, file->path);
    bool goes_home = landing->consignment->trusted ? selected || !landing->globs.count
                                                   : selected && !S_ISLNK(file->mode);
    struct cox_root *root = goes_home ? &landing->workdir : &landing->aside;
    if (need_root(root, goes_home ? cox_task_workdir(task) : cox_task_aside(task),
                  goes_home ? 0777 : 0700, err) < 0)
        return -1;
    char *path = S_ISDIR(file->mode) || !(goes_home || task->spans_hosts)
                     ? cox_strdup(file->path)
                     : cox_results_claim(task, root, file->path, &landing->remark, err);
    int result = path ? place_in(landing, root, path, file, err) : -1;
    free(path);
    return result;
}

int cox_landing_result(struct cox_landing *landing, const json_t *note, struct cox_error *err)
{
    struct result file = {
        .path = cox_json_dup(note, "path"),
        .target = cox_json_dup(note, "target"),
        .from_top = cox_json_bool(note, "from_top"),
        .mode = (mode_t)cox_json_int(note, "mode", 0),
        .size_bytes = cox_json_int(note, "size", -1),
        .modified = {cox_json_int(note, "modified_s", 0), cox_json_int(note, "modified_ns", 0)}};
    /* A stranger does not choose who else may write our files. */
    if (!landing->consignment->trusted)
        file.mode &= ~(mode_t)landing->task->spec->inherited.umask;
    bool sound = file.path && strlen(file.path) < PATH_MAX && file.size_bytes >= 0 &&
                 (S_ISREG(file.mode) || S_ISDIR(file.mode) || (S_ISLNK(file.mode) && file.target));
    int result = 0;
    if (!sound)
        result = cox_talk_fail(landing->talk, err);
    else if (!cox_path_is_plain(file.path))
        result = cox_fail(err, EACCES, "it is not a path inside the task's directory");
    else
        result = place_result(landing, &file, err);
    if (result < 0 && !landing->talk->broken)
        cox_error_prefix(err, "cannot bring back '%.200s'", file.path);
    free(file.path);
    free(file.target);
    return result;
}

int cox_landing_archive(struct cox_landing *landing, int64_t size_bytes, struct cox_error *err)
{
    const struct cox_task *task = landing->task;
    struct result archive = {
        .mode = 0600, .size_bytes = size_bytes, .modified = {.tv_nsec = UTIME_NOW}};
    char *name = cox_results_archive_name(task);
    char *shown = cox_path_join(task->job_dir, name);
    struct cox_root job_dir;
    int result = cox_root_open(&job_dir, task->job_dir, err);
    if (result == 0)
        result = receive_file(landing, &archive, job_dir.fd, name, shown, err);
    cox_root_close(&job_dir);
    free(shown);
    free(name);
    return result < 0 ? cox_error_prefix(err, "--archive") : 0;
}
