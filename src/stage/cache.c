/* Files are not synced, so after a reboot the cache starts empty, unless it is shared. A file's
 * time is when it was last used. Locks are bytes of one file: the first for the whole cache, and
 * the rest by hash. */
#include "stage/cache.h"

#include "base/digest.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "stage/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

enum { BLOCK_BYTES = 4096, MAX_FILES = 200000, STAMP_BYTES = 64 };

static const char shared_stamp[STAMP_BYTES] = "1 shared";
static const int64_t largest_default_bytes = (int64_t)20 << 30;

static int64_t key_of(const char *hash)
{
    char head[16];
    snprintf(head, sizeof(head), "%.15s", hash);
    return (int64_t)strtoull(head, NULL, 16);
}

static void remove_entry(const struct cox_cache *cache, const char *name)
{
    char *path = cox_path_join(cache->path, name);
    cox_tree_remove(path, &(struct cox_error){0});
    free(path);
}

static int remove_unless_lock(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    (void)err;
    if (!cox_streq(entry->name, "lock"))
        remove_entry(arg, entry->name);
    return COX_WALK_SKIP;
}

static int check_boot(struct cox_cache *cache, struct cox_error *err)
{
    char wanted[STAMP_BYTES] = {0};
    char found[STAMP_BYTES] = {0};
    char *boot = cox_stage_boot_id();
    snprintf(wanted, sizeof(wanted), "1 %s", boot);
    free(boot);
    cox_stage_lock(cache->lock_fd, 0, F_WRLCK);
    int result = 0;
    bool stamped = pread(cache->lock_fd, found, sizeof(found), 0) == sizeof(found);
    cache->shared |= stamped && memcmp(found, shared_stamp, sizeof(found)) == 0;
    if (cache->shared)
        memcpy(wanted, shared_stamp, sizeof(wanted));
    if (!stamped || memcmp(found, wanted, sizeof(found)) != 0) {
        struct cox_walk walk = {.visit = remove_unless_lock, .arg = cache};
        result = cox_walk_run(&walk, cache->dir, ".", err);
        if (result == 0 && pwrite(cache->lock_fd, wanted, sizeof(wanted), 0) < 0)
            result = cox_fail_errno(err, "cannot write in '%s'", cache->path);
    }
    cox_stage_lock(cache->lock_fd, 0, F_UNLCK);
    return result;
}

static int open_cache(struct cox_cache *cache, const char *scratch_dir, bool shared,
                      struct cox_error *err)
{
    *cache = (struct cox_cache){scratch_dir, cox_task_cached(scratch_dir, NULL), -1, -1, shared};
    if (cox_dir_make(cache->path, 0700, err) < 0)
        return -1;
    cache->dir = open(cache->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (cache->dir >= 0)
        cache->lock_fd = openat(cache->dir, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (cache->lock_fd < 0)
        return cox_fail_errno(err, "cannot write in '%s'", cache->path);
    return check_boot(cache, err);
}

int cox_cache_open(struct cox_cache *cache, const char *scratch_dir, struct cox_error *err)
{
    return open_cache(cache, scratch_dir, false, err);
}

int cox_cache_share(const char *scratch_dir, struct cox_error *err)
{
    struct cox_cache cache;
    int result = open_cache(&cache, scratch_dir, true, err);
    cox_cache_close(&cache);
    return result;
}

void cox_cache_close(struct cox_cache *cache)
{
    if (cache->dir >= 0)
        close(cache->dir);
    if (cache->lock_fd >= 0)
        close(cache->lock_fd);
    free(cache->path);
    *cache = (struct cox_cache){.dir = -1, .lock_fd = -1};
}

bool cox_cache_has(const struct cox_cache *cache, const char *hash, int64_t size_bytes)
{
    struct stat status;
    cox_stage_lock(cache->lock_fd, 0, F_RDLCK); /* a trim has seen the new time, or is over */
    bool has = fstatat(cache->dir, hash, &status, 0) == 0 && status.st_size == size_bytes &&
               utimensat(cache->dir, hash, NULL, 0) == 0;
    cox_stage_lock(cache->lock_fd, 0, F_UNLCK);
    return has;
}

void cox_cache_reserve(const struct cox_cache *cache, const char *hash)
{
    cox_stage_lock(cache->lock_fd, key_of(hash) + 1, F_WRLCK);
}

void cox_cache_release(const struct cox_cache *cache, const char *hash)
{
    cox_stage_lock(cache->lock_fd, key_of(hash) + 1, F_UNLCK);
}

int cox_cache_receive(const struct cox_cache *cache, const char *hash, struct cox_talk *talk,
                      struct cox_error *err)
{
    struct cox_draft draft;
    struct cox_digest *digest = cox_digest_create();
    int result = cox_draft_open(&draft, cache->dir, hash, cache->path, err);
    const char *data = NULL;
    for (ssize_t size; result == 0 && (size = cox_talk_hear_data(talk, &data, err)) != 0;) {
        result = size < 0 ? -1 : cox_draft_write(&draft, data, (size_t)size, err);
        if (result == 0)
            cox_digest_add(digest, data, (size_t)size);
    }
    char actual[COX_HASH_SIZE];
    cox_digest_read(digest, actual);
    if (result == 0 && !cox_streq(actual, hash))
        result = cox_fail(err, EBUSY, "it changed while it was being copied");
    if (result == 0)
        result = cox_draft_commit(&draft, 0500, NULL, cache->shared, err);
    cox_draft_close(&draft);
    free(digest);
    return result;
}

int cox_cache_name(const struct cox_cache *cache, const char *hash, const char *name,
                   struct cox_error *err)
{
    char *dir = cox_strdupf("%s/%s.d", cache->path, hash);
    char *path = cox_path_join(dir, name);
    char *target = cox_strdupf("../%s", hash);
    int result = cox_dir_make(dir, 0700, err);
    /* A hard link gives `ps` and /proc/self/exe the program's own name. */
    if (result == 0 && linkat(cache->dir, hash, AT_FDCWD, path, 0) < 0 && errno != EEXIST)
        result = cox_link_replace(AT_FDCWD, path, target, path, err);
    free(target);
    free(path);
    free(dir);
    return result;
}

int cox_cache_visit(const char *scratch_dir, const char *manifest, cox_manifest_visitor *visit,
                    void *arg, struct cox_error *err)
{
    char *path = cox_task_cached(scratch_dir, manifest);
    struct cox_buf text = {0};
    int result = cox_file_read(path, COX_MAX_MANIFEST_BYTES, &text, err);
    if (result == 0)
        result = cox_manifest_visit(&text, visit, arg, err);
    cox_buf_free(&text);
    free(path);
    return result;
}

struct held {
    char hash[COX_HASH_SIZE];
    int64_t size_bytes, used_ms;
};

static int note_held(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    (void)err;
    const struct stat *status = &entry->status;
    struct held held = {.size_bytes = status->st_size + BLOCK_BYTES,
                        .used_ms = status->st_mtime * 1000 + status->st_mtim.tv_nsec / 1000000};
    if (cox_is_hash(entry->name)) {
        memcpy(held.hash, entry->name, sizeof(held.hash));
        cox_buf_add(arg, &held, sizeof(held));
    }
    return COX_WALK_SKIP;
}

static int by_use(const void *a, const void *b)
{
    int64_t difference = ((const struct held *)a)->used_ms - ((const struct held *)b)->used_ms;
    return (difference > 0) - (difference < 0);
}

static int pin(void *arg, const struct cox_manifest_entry *entry, struct cox_error *err)
{
    (void)err;
    if (S_ISREG(entry->mode))
        cox_map_put(arg, key_of(entry->content), arg);
    return 0;
}

/* Tasks get copies of what comes, so the disk needs room for it twice. */
static int64_t excess_of(const struct cox_cache *cache, const struct cox_cache_trim *trim,
                         int64_t held_bytes)
{
    struct statvfs disk;
    if (fstatvfs(cache->dir, &disk) < 0 || !disk.f_blocks)
        disk = (struct statvfs){.f_frsize = 1, .f_blocks = INT64_MAX, .f_bavail = INT64_MAX};
    int64_t limit_bytes = trim->limit_bytes;
    if (!limit_bytes)
        limit_bytes = COX_MIN((int64_t)(disk.f_blocks * disk.f_frsize / 4), largest_default_bytes);
    return COX_MAX(held_bytes + trim->coming_bytes - limit_bytes,
                   2 * trim->coming_bytes - (int64_t)(disk.f_bavail * disk.f_frsize));
}

static void evict(const struct cox_cache *cache, const struct cox_cache_trim *trim,
                  struct held *held, size_t count, int64_t excess_bytes)
{
    struct cox_map pinned = {0};
    for (size_t i = 0; i < trim->pinned->count; i++) {
        const char *manifest = trim->pinned->items[i];
        cox_map_put(&pinned, key_of(manifest), &pinned);
        cox_cache_visit(cache->scratch_dir, manifest, pin, &pinned, &(struct cox_error){0});
    }
    qsort(held, count, sizeof(*held), by_use);
    int64_t spared_ms = (time(NULL) - trim->spare_s) * 1000;
    size_t left = count;
    for (size_t i = 0; i < count && held[i].used_ms < spared_ms; i++) {
        if ((excess_bytes <= 0 && left <= MAX_FILES) || cox_map_get(&pinned, key_of(held[i].hash)))
            continue;
        char *names = cox_strdupf("%s.d", held[i].hash);
        remove_entry(cache, names);
        remove_entry(cache, held[i].hash);
        free(names);
        excess_bytes -= held[i].size_bytes;
        left--;
    }
    cox_map_free(&pinned);
}

void cox_cache_trim(const struct cox_cache *cache, const struct cox_cache_trim *trim)
{
    struct cox_buf list = {0};
    struct cox_walk walk = {.visit = note_held, .arg = &list};
    cox_stage_lock(cache->lock_fd, 0, F_WRLCK);
    cox_walk_run(&walk, cache->dir, ".", &(struct cox_error){0});
    struct held *held = (void *)list.data;
    size_t count = list.size / sizeof(*held);
    int64_t held_bytes = 0;
    for (size_t i = 0; i < count; i++)
        held_bytes += held[i].size_bytes;
    int64_t excess_bytes = excess_of(cache, trim, held_bytes);
    if (count && (excess_bytes > 0 || count > MAX_FILES))
        evict(cache, trim, held, count, excess_bytes);
    cox_stage_lock(cache->lock_fd, 0, F_UNLCK);
    cox_buf_free(&list);
}
