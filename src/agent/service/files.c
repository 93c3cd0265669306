/* list, stat, remove and disk. */
#include "agent/service/request.h"
#include "base/clock.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/walk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { MAX_ENTRIES = 10000, COUNTING_MS = 300, STAT_BLOCK_BYTES = 512 };

static const char *type_name(mode_t mode)
{
    if (S_ISREG(mode))
        return "file";
    if (S_ISDIR(mode))
        return "dir";
    return S_ISLNK(mode) ? "link" : "other";
}

json_t *cox_service_describe(int dir, const char *name, const struct stat *status)
{
    json_t *entry = json_object();
    char *target = S_ISLNK(status->st_mode) ? cox_link_target(dir, name) : NULL;
    cox_json_set_str(entry, "name", name);
    cox_json_set_str(entry, "type", type_name(status->st_mode));
    cox_json_set_int(entry, "size", status->st_size);
    cox_json_set_int(entry, "mode", status->st_mode & 07777);
    cox_json_set_real(entry, "modified_at",
                      (double)status->st_mtim.tv_sec + (double)status->st_mtim.tv_nsec / 1e9);
    cox_json_set_str(entry, "target", target);
    free(target);
    return entry;
}

/* Where a place is, below the root as the job knows it. */
static char *full_path(const struct cox_root *root, const struct cox_place *place)
{
    char *link = cox_strdupf("/proc/self/fd/%d", place->dir);
    char *dir = cox_link_target(AT_FDCWD, link);
    const char *relative = dir ? cox_root_relative(root, dir) : NULL;
    struct cox_buf path = {0};
    cox_buf_add_str(&path, root->path);
    if (relative && *relative)
        cox_buf_addf(&path, "/%s", relative);
    if (!cox_streq(place->name, "."))
        cox_buf_addf(&path, "/%s", place->name);
    free(dir);
    free(link);
    return cox_buf_take(&path);
}

int cox_serve_stat(struct cox_service_request *request, struct cox_error *err)
{
    struct cox_place place;
    int flags = COX_EXISTING | (cox_query_flag(request, "follow") ? COX_FOLLOW : 0);
    if (cox_service_locate(request, flags, &place, err) < 0)
        return -1;
    json_t *entry = cox_service_describe(place.dir, place.name, &place.status);
    char *path = full_path(&request->root, &place);
    cox_json_set_str(entry, "path", path);
    cox_json_set_str(entry, "id", cox_file_id(place.dir, place.name, AT_SYMLINK_NOFOLLOW).text);
    free(path);
    close(place.dir);
    return cox_service_reply(request, entry, err);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Returns whether any had to go. */
static bool keep_first(struct cox_strv *names)
{
    bool too_many = names->count > MAX_ENTRIES;
    if (names->count)
        qsort(names->items, names->count, sizeof(*names->items), compare_names);
    while (names->count > MAX_ENTRIES)
        cox_strv_remove(names, names->count - 1);
    return too_many;
}

/* Append the first entries that sort after `after`. Returns whether there are more. */
static bool list_directory(DIR *dir, const char *after, json_t *entries)
{
    struct cox_strv names = {0};
    bool truncated = false;
    for (const struct dirent *found; (found = readdir(dir));) {
        const char *name = found->d_name;
        if (cox_streq(name, ".") || cox_streq(name, "..") ||
            cox_ends_with(name, COX_DRAFT_SUFFIX) || (after && strcmp(name, after) <= 0))
            continue;
        cox_strv_add(&names, name);
        if (names.count / 2 == MAX_ENTRIES)
            truncated |= keep_first(&names);
    }
    truncated |= keep_first(&names);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        const char *name = names.items[i];
        if (fstatat(dirfd(dir), name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            json_array_append_new(entries, cox_service_describe(dirfd(dir), name, &status));
    }
    cox_strv_free(&names);
    return truncated;
}

static int fill_listing(const struct cox_service_request *request, const struct cox_place *place,
                        json_t *listing, struct cox_error *err)
{
    json_t *entries = json_object_get(listing, "entries");
    if (!S_ISDIR(place->status.st_mode))
        return json_array_append_new(entries,
                                     cox_service_describe(place->dir, place->name, &place->status));
    int fd = openat(place->dir, place->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return cox_fail_errno(err, "cannot list '%s' in '%s'", request->path, request->root.path);
    char *after = cox_query_dup(request, "after");
    cox_json_set_bool(listing, "truncated", list_directory(dir, after, entries));
    free(after);
    closedir(dir);
    return 0;
}

int cox_serve_list(struct cox_service_request *request, struct cox_error *err)
{
    struct cox_place place;
    if (cox_service_locate(request, COX_FOLLOW | COX_EXISTING, &place, err) < 0)
        return -1;
    json_t *listing = json_pack("{s:o,s:o,s:[],s:b}", "root", cox_json_str(request->root.path),
                                "path", cox_json_str(request->path), "entries", "truncated", false);
    int result = fill_listing(request, &place, listing, err);
    close(place.dir);
    if (result == 0)
        return cox_service_reply(request, listing, err);
    json_decref(listing);
    return -1;
}

static int remove_tree(const struct cox_service_request *request, const struct cox_place *place,
                       struct cox_error *err)
{
    /* Through the descriptor, so that no directory above can be swapped for a link meanwhile. */
    char *path = cox_strdupf("/proc/self/fd/%d/%s", place->dir, place->name);
    int result = 0;
    if (cox_service_fence_below(request, path))
        result = cox_fail(err, EACCES, "'%s' holds Coxswain's own state", request->path);
    else if (cox_tree_remove(path, err) < 0)
        result = cox_fail(err, err->code, "cannot remove all of '%s': %s", request->path,
                          strerror(err->code));
    free(path);
    return result;
}

static int remove_place(const struct cox_service_request *request, const struct cox_place *place,
                        struct cox_error *err)
{
    bool is_dir = S_ISDIR(place->status.st_mode);
    if (cox_streq(place->name, "."))
        return cox_fail(err, EINVAL, "the working directory, '.' and '..' are never removed");
    if (is_dir && cox_query_flag(request, "recursive"))
        return remove_tree(request, place, err);
    if (unlinkat(place->dir, place->name, is_dir ? AT_REMOVEDIR : 0) == 0)
        return 0;
    cox_fail_errno(err, "cannot remove '%s'", request->path);
    if (err->code == ENOTEMPTY)
        cox_error_hint(err, "`cox rm -r` removes a directory with all that is in it");
    return -1;
}

int cox_serve_remove(struct cox_service_request *request, struct cox_error *err)
{
    struct cox_place place;
    if (cox_service_locate(request, COX_EXISTING, &place, err) < 0)
        return -1;
    int result = remove_place(request, &place, err);
    close(place.dir);
    return result < 0 ? -1 : cox_service_reply(request, json_object(), err);
}

struct tally {
    int64_t used_bytes, deadline_ms;
    struct cox_map linked; /* inodes with several names, which count once */
};

static int count_entry(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    struct tally *tally = arg;
    const struct stat *status = &entry->status;
    if (S_ISREG(status->st_mode) && status->st_nlink > 1) {
        if (cox_map_get(&tally->linked, (int64_t)status->st_ino))
            return 0;
        cox_map_put(&tally->linked, (int64_t)status->st_ino, tally);
    }
    tally->used_bytes += status->st_blocks * STAT_BLOCK_BYTES;
    return cox_monotonic_ms() < tally->deadline_ms ? 0 : cox_fail(err, ETIME, "out of time");
}

int cox_serve_disk(struct cox_service_request *request, struct cox_error *err)
{
    struct statvfs space;
    if (fstatvfs(request->root.fd, &space) < 0)
        return cox_fail_errno(err, "cannot measure '%s'", request->root.path);
    struct tally tally = {.deadline_ms = cox_monotonic_ms() + COUNTING_MS};
    struct cox_walk walk = {.visit = count_entry, .arg = &tally, .skip_unreadable = true};
    cox_service_fence_walk(request, &walk);
    bool partial = cox_walk_run(&walk, request->root.fd, ".", err) < 0;
    cox_map_free(&tally.linked);

    json_t *reply = json_object();
    cox_json_set_int(reply, "used_bytes", tally.used_bytes);
    cox_json_set_bool(reply, "partial", partial);
    cox_json_set_int(reply, "free_bytes", (int64_t)(space.f_bavail * space.f_frsize));
    return cox_service_reply(request, reply, err);
}
