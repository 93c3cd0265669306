/* A directory is named USER.BYTES.REQUEST.RANDOM, which is all that a new server needs to know. */
#include "server/portal/apps_uploads.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/units.h"
#include "server/portal/apps.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DIRS_OF_A_USER = 1000 };

struct cox_uploads {
    struct cox_server *server;
    char *path;
    TAILQ_HEAD(, cox_upload_dir) dirs; /* the oldest first */
};

struct holding {
    int64_t dirs, size_bytes;
};

static struct cox_upload_dir *add(struct cox_uploads *uploads, const char *name, int64_t user,
                                  int64_t size_bytes)
{
    struct cox_upload_dir *dir = cox_alloc(1, sizeof(*dir));
    *dir = (struct cox_upload_dir){
        .path = cox_path_join(uploads->path, name), .user = user, .size_bytes = size_bytes};
    TAILQ_INSERT_TAIL(&uploads->dirs, dir, link);
    return dir;
}

static void remove_tree(void *path)
{
    struct cox_error err;
    if (cox_tree_remove(path, &err) < 0)
        cox_log("%s", err.message);
}

void cox_uploads_drop(struct cox_uploads *uploads, struct cox_upload_dir *dir)
{
    TAILQ_REMOVE(&uploads->dirs, dir, link);
    cox_workers_submit(uploads->server->workers, remove_tree, free, dir->path);
    free(dir);
}

static void restore(struct cox_uploads *uploads, const char *name)
{
    char *copy = cox_strdup(name);
    char *rest = copy;
    int64_t user = 0;
    int64_t size_bytes = 0;
    bool valid = cox_parse_int(strsep(&rest, "."), 0, INT64_MAX, &user) && rest &&
                 cox_parse_int(strsep(&rest, "."), 0, COX_MAX_UPLOAD_BYTES, &size_bytes) && rest;
    if (valid) {
        struct cox_upload_dir *dir = add(uploads, name, user, size_bytes);
        dir->job = cox_job_of_request(uploads->server, strsep(&rest, "."));
        if (!dir->job)
            cox_uploads_drop(uploads, dir);
    }
    free(copy);
}

struct cox_uploads *cox_uploads_load(struct cox_server *server)
{
    struct cox_uploads *uploads = cox_alloc(1, sizeof(*uploads));
    uploads->server = server;
    uploads->path = cox_path_join(server->home.dir, "uploads");
    TAILQ_INIT(&uploads->dirs);
    DIR *listing = opendir(uploads->path);
    for (struct dirent *entry; listing && (entry = readdir(listing));)
        restore(uploads, entry->d_name);
    if (listing)
        closedir(listing);
    return uploads;
}

void cox_uploads_destroy(struct cox_uploads *uploads)
{
    for (struct cox_upload_dir *dir = TAILQ_FIRST(&uploads->dirs), *next; dir; dir = next) {
        next = TAILQ_NEXT(dir, link);
        free(dir->path);
        free(dir);
    }
    free(uploads->path);
    free(uploads);
}

static bool is_needed(const struct cox_uploads *uploads, const struct cox_upload_dir *dir)
{
    return !dir->job || cox_map_get(&uploads->server->jobs, dir->job);
}

static struct holding holding_of(const struct cox_uploads *uploads, int64_t user, bool only_needed)
{
    struct holding held = {0};
    const struct cox_upload_dir *dir = NULL;
    TAILQ_FOREACH (dir, &uploads->dirs, link) {
        if (dir->user == user && (!only_needed || is_needed(uploads, dir)))
            held = (struct holding){held.dirs + 1, held.size_bytes + dir->size_bytes};
    }
    return held;
}

int64_t cox_uploads_needed_bytes(const struct cox_uploads *uploads, int64_t user)
{
    return holding_of(uploads, user, true).size_bytes;
}

static bool has_room(struct holding held, int64_t size_bytes)
{
    return held.dirs < MAX_DIRS_OF_A_USER && held.size_bytes + size_bytes <= COX_MAX_UPLOAD_BYTES;
}

int cox_uploads_check_room(const struct cox_uploads *uploads, int64_t user, int64_t size_bytes,
                           struct cox_error *err)
{
    struct holding held = holding_of(uploads, user, true);
    if (has_room(held, size_bytes))
        return 0;
    return cox_fail(err, EDQUOT,
                    "unfinished jobs may have %s of input files for each user, in up to %d jobs; "
                    "yours have %s in %lld, and this one brings %s",
                    cox_size_label(COX_MAX_UPLOAD_BYTES).text, MAX_DIRS_OF_A_USER,
                    cox_size_label(held.size_bytes).text, (long long)held.dirs,
                    cox_size_label(size_bytes).text);
}

struct cox_upload_dir *cox_uploads_reserve(struct cox_uploads *uploads, int64_t user,
                                           int64_t size_bytes, const char *request)
{
    struct holding held = holding_of(uploads, user, false);
    struct cox_upload_dir *next = TAILQ_FIRST(&uploads->dirs);
    for (struct cox_upload_dir *old; (old = next) && !has_room(held, size_bytes);) {
        next = TAILQ_NEXT(old, link);
        if (old->user != user || is_needed(uploads, old))
            continue;
        held = (struct holding){held.dirs - 1, held.size_bytes - old->size_bytes};
        cox_uploads_drop(uploads, old);
    }
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    char *name =
        cox_strdupf("%lld.%lld.%s.%.8s", (long long)user, (long long)size_bytes, request, key);
    struct cox_upload_dir *dir = add(uploads, name, user, size_bytes);
    free(name);
    return dir;
}

bool cox_uploads_kept(const struct cox_uploads *uploads, int64_t job)
{
    const struct cox_upload_dir *dir = TAILQ_FIRST(&uploads->dirs);
    while (dir && dir->job != job)
        dir = TAILQ_NEXT(dir, link);
    return dir;
}

void cox_uploads_release(const struct cox_server *server, const int64_t jobs[], size_t count)
{
    struct cox_uploads *uploads = cox_apps_uploads(server);
    struct cox_upload_dir *next = TAILQ_FIRST(&uploads->dirs);
    struct cox_map gone = {0};
    for (size_t i = 0; next && i < count; i++)
        cox_map_put(&gone, jobs[i], uploads);
    for (struct cox_upload_dir *dir; (dir = next);) {
        next = TAILQ_NEXT(dir, link);
        if (cox_map_get(&gone, dir->job))
            cox_uploads_drop(uploads, dir);
    }
    cox_map_free(&gone);
}
