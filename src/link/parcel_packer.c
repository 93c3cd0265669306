/* All is listed before anything is sent. So a copy into its own source, as on a file system that
 * the hosts share, comes to an end, and a missing source is named before any host is touched. */
#include "link/parcel.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"
#include "base/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

enum { COMPRESSION_LEVEL = -1 }; /* quicker than most networks, and nearly free to undo */

struct item {
    char *source, *path;
    mode_t mode;
};

struct cox_packer {
    struct item *items;
    size_t count, capacity, next;
    int64_t total_bytes, done_bytes, frames;
    int fd;             /* of the item before `next`, while it is being sent */
    int64_t left_bytes; /* of that file */
    ZSTD_CCtx *compressor;
    char chunk[COX_PARCEL_CHUNK_BYTES];
};

struct listing {
    struct cox_packer *packer;
    const char *source, *path;
    struct cox_strv *left_out;
};

/* Takes both names. */
static void list(const struct listing *listing, char *source, char *path, const struct stat *status)
{
    struct cox_packer *packer = listing->packer;
    if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode) && !S_ISLNK(status->st_mode)) {
        cox_strv_take(listing->left_out, source);
        free(path);
        return;
    }
    if (packer->count == packer->capacity) {
        packer->capacity = 2 * packer->capacity + 16;
        packer->items = cox_realloc(packer->items, packer->capacity, sizeof(struct item));
    }
    packer->items[packer->count++] = (struct item){source, path, status->st_mode};
    packer->total_bytes += S_ISREG(status->st_mode) ? status->st_size : 0;
}

static int visit(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    (void)err;
    const struct listing *listing = arg;
    list(listing, cox_path_join(listing->source, entry->path),
         cox_path_join(listing->path, entry->path), &entry->status);
    return 0;
}

static char *last_name(const char *source)
{
    char *trimmed = cox_strdup(source);
    for (size_t size = strlen(trimmed); size && trimmed[size - 1] == '/'; size--)
        trimmed[size - 1] = '\0';
    const char *base = cox_path_base(trimmed);
    char *name = cox_strdup(!*base || cox_streq(base, "..") ? "." : base);
    free(trimmed);
    return name;
}

static int list_source(struct listing *listing, struct cox_error *err)
{
    struct stat status;
    if (stat(listing->source, &status) < 0 || access(listing->source, R_OK) < 0)
        return cox_fail_errno(err, "cannot read '%s'", listing->source);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return cox_fail(err, EINVAL, "'%s' is neither a file nor a directory", listing->source);
    list(listing, cox_strdup(listing->source), cox_strdup(listing->path), &status);
    if (!S_ISDIR(status.st_mode))
        return 0;
    char *inside = cox_path_join(listing->source, ".");
    struct cox_walk walk = {.visit = visit, .arg = listing};
    int result = cox_walk_run(&walk, AT_FDCWD, inside, err);
    free(inside);
    return result < 0 ? cox_error_prefix(err, "in '%s'", listing->source) : 0;
}

struct cox_packer *cox_packer_create(const struct cox_strv *sources, struct cox_strv *left_out,
                                     struct cox_error *err)
{
    struct cox_packer *packer = cox_alloc(1, sizeof(*packer));
    packer->fd = -1;
    packer->compressor = ZSTD_createCCtx();
    if (!packer->compressor)
        abort(); /* out of memory; see mem.h */
    ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(packer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    json_t *names = json_object();
    int result = 0;
    for (size_t i = 0; i < sources->count && result == 0; i++) {
        char *name = last_name(sources->items[i]);
        struct listing listing = {packer, sources->items[i], name, left_out};
        if (json_object_get(names, name) && !cox_streq(name, "."))
            result = cox_fail(err, EINVAL, "two sources would arrive as '%s'", name);
        else
            result = list_source(&listing, err);
        json_object_set_new_nocheck(names, name, json_true());
        free(name);
    }
    json_decref(names);
    if (result == 0)
        return packer;
    cox_packer_destroy(packer);
    return NULL;
}

static void close_file(struct cox_packer *packer)
{
    if (packer->fd >= 0)
        close(packer->fd);
    packer->fd = -1;
}

void cox_packer_destroy(struct cox_packer *packer)
{
    if (!packer)
        return;
    close_file(packer);
    for (size_t i = 0; i < packer->count; i++) {
        free(packer->items[i].source);
        free(packer->items[i].path);
    }
    free(packer->items);
    ZSTD_freeCCtx(packer->compressor);
    free(packer);
}

void cox_packer_rewind(struct cox_packer *packer)
{
    close_file(packer);
    packer->next = 0;
    packer->done_bytes = packer->frames = 0;
}

int64_t cox_packer_total_bytes(const struct cox_packer *packer)
{
    return packer->total_bytes;
}

int64_t cox_packer_done_bytes(const struct cox_packer *packer)
{
    return packer->done_bytes;
}

static void add_frame(struct cox_packer *packer, enum cox_parcel_frame type, const void *data,
                      size_t size, struct cox_buf *out)
{
    size_t room = ZSTD_compressBound(size);
    char *packed = cox_buf_reserve(out, COX_FRAME_HEADER_BYTES + room) + COX_FRAME_HEADER_BYTES;
    size_t packed_size = ZSTD_compress2(packer->compressor, packed, room, data, size);
    if (ZSTD_isError(packed_size))
        abort(); /* with room enough, only memory can be lacking */
    struct cox_buf header = {0};
    cox_put_u32(&header, (uint32_t)packed_size);
    cox_put_u32(&header, type);
    cox_put_i64(&header, packer->frames++);
    memcpy(packed - COX_FRAME_HEADER_BYTES, header.data, header.size);
    cox_buf_commit(out, header.size + packed_size);
    cox_buf_free(&header);
}

static int open_file(struct cox_packer *packer, const char *source, struct stat *status)
{
    packer->fd = open(source, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (packer->fd < 0 || fstat(packer->fd, status) < 0)
        return -1;
    /* A log that grows is cut at the size that it had. Files in /proc claim to be empty. */
    packer->left_bytes = status->st_size ? status->st_size : INT64_MAX;
    return 0;
}

static int add_item(struct cox_packer *packer, const struct item *item, struct cox_buf *out,
                    struct cox_error *err)
{
    struct stat status = {.st_mode = item->mode};
    char *target = NULL;
    enum cox_parcel_frame type = COX_PARCEL_DIRECTORY;
    if (!S_ISDIR(item->mode)) {
        type = S_ISLNK(item->mode) ? COX_PARCEL_LINK : COX_PARCEL_FILE;
        if (type == COX_PARCEL_LINK ? !(target = cox_link_target(AT_FDCWD, item->source))
                                    : open_file(packer, item->source, &status) < 0) {
            bool vanished = errno == ENOENT && strchr(item->path, '/');
            return vanished ? 0 : cox_fail_errno(err, "cannot read '%s'", item->source);
        }
    }
    struct cox_buf entry = {0};
    cox_put_u32(&entry, status.st_mode & 0777);
    cox_put_i64(&entry, status.st_mtim.tv_sec);
    cox_put_u32(&entry, (uint32_t)status.st_mtim.tv_nsec);
    cox_put_bytes(&entry, item->path, strlen(item->path));
    cox_put_bytes(&entry, target ? target : "", target ? strlen(target) : 0);
    add_frame(packer, type, entry.data, entry.size, out);
    cox_buf_free(&entry);
    free(target);
    return 0;
}

static ssize_t add_data(struct cox_packer *packer, struct cox_buf *out, struct cox_error *err)
{
    size_t wanted = (size_t)COX_MIN(packer->left_bytes, COX_PARCEL_CHUNK_BYTES);
    ssize_t count = cox_read_all(packer->fd, packer->chunk, wanted);
    if (count < 0)
        return cox_fail_errno(err, "cannot read '%s'", packer->items[packer->next - 1].source);
    if (count)
        add_frame(packer, COX_PARCEL_DATA, packer->chunk, (size_t)count, out);
    packer->done_bytes += count;
    packer->left_bytes -= count;
    if ((size_t)count < wanted || !packer->left_bytes) {
        add_frame(packer, COX_PARCEL_CLOSE, "", 0, out);
        close_file(packer);
    }
    return count;
}

int cox_packer_next(struct cox_packer *packer, struct cox_buf *out, struct cox_error *err)
{
    size_t start = out->size;
    for (size_t read_bytes = 0; COX_MAX(read_bytes, out->size - start) < COX_PARCEL_CHUNK_BYTES;) {
        if (packer->fd < 0 && packer->next == packer->count) {
            add_frame(packer, COX_PARCEL_END, "", 0, out);
            return 0;
        }
        ssize_t count = packer->fd >= 0
                            ? add_data(packer, out, err)
                            : add_item(packer, &packer->items[packer->next++], out, err);
        if (count < 0)
            return -1;
        read_bytes += (size_t)count;
    }
    return 1;
}
