/* A job that runs in ~ has $COX_HOME below it, with the token and every other job's output. That is
 * fenced off for all. A guarded caller is also kept from the rest of what we keep on the host. */
#include "agent/service/request.h"

#include "base/fs.h"
#include "base/mem.h"
#include "link/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_file(struct cox_fence *fence, const struct stat *status)
{
    fence->files = cox_realloc(fence->files, fence->count + 1, sizeof(*status));
    fence->files[fence->count++] = *status;
}

/* Takes `path`, which may be NULL. If it is a link, both that and its target are fenced. */
static void add(struct cox_fence *fence, char *path)
{
    struct stat status;
    if (path && lstat(path, &status) == 0) {
        add_file(fence, &status);
        if (S_ISLNK(status.st_mode) && stat(path, &status) == 0)
            add_file(fence, &status);
        char *real = realpath(path, NULL);
        cox_strv_take(&fence->paths, real ? real : cox_strdup(path));
    }
    free(path);
}

void cox_service_fence_build(struct cox_service_request *request)
{
    static const char *const ours[] = {"config_path", "scratch_dir", "cache_dir"};
    struct cox_fence *fence = &request->fence;
    add(fence, cox_json_dup(request->json, "home_dir"));
    if (!request->guarded)
        return;
    for (size_t i = 0; i < COX_COUNT(ours); i++)
        add(fence, cox_json_dup(request->json, ours[i]));
    const json_t *own_dirs = json_object_get(request->json, "own_dirs");
    for (size_t i = 0; i < json_array_size(own_dirs); i++)
        add(fence, cox_json_to_str(json_array_get(own_dirs, i)));
    add(fence, cox_runtime_user_dir(&(struct cox_error){0}));
}

void cox_service_fence_free(struct cox_service_request *request)
{
    cox_strv_free(&request->fence.paths);
    free(request->fence.files);
}

void cox_service_fence_walk(const struct cox_service_request *request, struct cox_walk *walk)
{
    walk->fenced = request->fence.files;
    walk->fenced_count = request->fence.count;
}

bool cox_service_fence_below(const struct cox_service_request *request, const char *path)
{
    const struct cox_strv *paths = &request->fence.paths;
    char *real = realpath(path, NULL);
    bool found = false;
    for (size_t i = 0; real && i < paths->count; i++)
        found |= cox_path_within(paths->items[i], real);
    free(real);
    return found;
}

static bool is_fenced_file(const struct cox_fence *fence, const struct stat *status)
{
    for (size_t i = 0; i < fence->count; i++) {
        if (cox_same_file(status, &fence->files[i]))
            return true;
    }
    return false;
}

/* What lies above the job's directory does not count: a member's own is in $COX_HOME. */
static bool is_fenced(const struct cox_service_request *request, const struct cox_place *place)
{
    const struct cox_fence *fence = &request->fence;
    struct stat top;
    struct stat here;
    if (fstat(request->root.fd, &top) < 0)
        return true;
    bool found = place->exists && is_fenced_file(fence, &place->status);
    int dir = fcntl(place->dir, F_DUPFD_CLOEXEC, 0);
    for (struct stat below = {0}; !found && fence->count; below = here) {
        found = fstat(dir, &here) < 0 || is_fenced_file(fence, &here);
        if (cox_same_file(&here, &top) || cox_same_file(&here, &below))
            break;
        int parent = openat(dir, "..", O_PATH | O_CLOEXEC);
        close(dir);
        dir = parent;
    }
    if (dir >= 0)
        close(dir);
    return found;
}

static int locate(const struct cox_service_request *request, const char *path, int flags,
                  struct cox_place *place, struct cox_error *err)
{
    if (cox_root_locate(&request->root, path, flags & ~COX_MAKE_PARENTS, place, err) < 0)
        return -1;
    if (!is_fenced(request, place))
        return 0;
    close(place->dir);
    return cox_fail(err, EACCES, "'%s' is Coxswain's own state, not a file of the job",
                    *request->path ? request->path : request->root.path);
}

/* Look at each directory on the way, which tells also whether a name that is missing lies behind
 * the fence. With `make`, a missing one is made once its place is known to be allowed. */
static int approach(const struct cox_service_request *request, bool make, struct cox_error *err)
{
    const char *path = request->path;
    const char *inside = *path == '/' ? cox_root_relative(&request->root, path) : path;
    int result = 0;
    for (const char *end = inside; result == 0 && end && (end = strchr(end, '/'));) {
        char *parent = cox_memdup(path, (size_t)(end - path));
        end += strspn(end, "/");
        struct cox_place place;
        if (*end && (result = locate(request, parent, COX_FOLLOW, &place, err)) == 0) {
            if (make && !place.exists)
                result = cox_place_make_dir(&place, 0777, parent, err);
            close(place.dir);
        }
        free(parent);
    }
    return result;
}

int cox_service_locate(const struct cox_service_request *request, int flags,
                       struct cox_place *place, struct cox_error *err)
{
    if (locate(request, request->path, flags, place, err) == 0)
        return 0;
    if (err->code != ENOENT)
        return -1;
    struct cox_error why;
    bool make = flags & COX_MAKE_PARENTS;
    if (approach(request, make, &why) == 0)
        return make ? locate(request, request->path, flags, place, err) : -1;
    if (make || why.code == EACCES)
        *err = why;
    return -1;
}
