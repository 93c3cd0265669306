/* A parcel may come from a host that is not trusted, so every path is resolved inside a root. */
#include "link/parcel.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

enum {
    MAX_FRAME_BYTES = ZSTD_COMPRESSBOUND(COX_PARCEL_CHUNK_BYTES),
    DESCRIPTOR_AT = 4, /* in a zstd frame, after the magic number */
    HAS_CHECKSUM = 0x04,
    MAX_SEALED_BYTES = 16 << 20
};

struct entry {
    mode_t mode;
    struct timespec modified;
    char *path, *target, *shown;
    struct cox_place place;
};

struct cox_unpacker {
    struct cox_root root;
    char *top;
    int64_t frames;
    bool ended;
    struct entry entry;
    struct cox_draft draft; /* of `entry`, while its fd is open */
    struct cox_buf sealed;  /* the mode and path of each directory that is not to stay writable */
};

struct cox_unpacker *cox_unpacker_create(const char *dir, const char *top, struct cox_error *err)
{
    struct cox_unpacker *unpacker = cox_alloc(1, sizeof(*unpacker));
    unpacker->top = cox_strdup(top);
    unpacker->draft.fd = unpacker->entry.place.dir = -1;
    if (cox_root_open(&unpacker->root, dir, err) == 0)
        return unpacker;
    cox_unpacker_destroy(unpacker);
    return NULL;
}

static void close_entry(struct cox_unpacker *unpacker)
{
    struct entry *entry = &unpacker->entry;
    cox_draft_close(&unpacker->draft);
    if (entry->place.dir >= 0)
        close(entry->place.dir);
    free(entry->path);
    free(entry->target);
    free(entry->shown);
    *entry = (struct entry){.place.dir = -1};
}

void cox_unpacker_destroy(struct cox_unpacker *unpacker)
{
    if (!unpacker)
        return;
    close_entry(unpacker);
    cox_root_close(&unpacker->root);
    cox_buf_free(&unpacker->sealed);
    free(unpacker->top);
    free(unpacker);
}

static int damaged(struct cox_error *err, const char *how)
{
    return cox_fail(err, EBADMSG, "the copy was damaged on its way: %s", how);
}

static char *get_name(struct cox_reader *reader)
{
    size_t size = 0;
    const char *name = cox_get_bytes(reader, &size);
    reader->failed |= size && memchr(name, '\0', size);
    return cox_memdup(size ? name : "", size);
}

static int read_entry(struct cox_unpacker *unpacker, struct cox_reader *reader, int flags,
                      struct cox_error *err)
{
    struct entry *entry = &unpacker->entry;
    entry->mode = cox_get_u32(reader) & 0777;
    entry->modified.tv_sec = cox_get_i64(reader);
    entry->modified.tv_nsec = cox_get_u32(reader) % 1000000000;
    char *path = get_name(reader);
    entry->path = unpacker->top ? cox_strdupf("%s%s", unpacker->top, path + strcspn(path, "/"))
                                : cox_strdup(path);
    free(path);
    entry->target = get_name(reader);
    entry->shown = cox_path_join(unpacker->root.real_path, entry->path);
    if (reader->failed)
        return damaged(err, "an entry is malformed");
    return cox_root_locate(&unpacker->root, entry->path, flags, &entry->place, err);
}

/* The destination itself keeps its mode: it may be somebody's home. */
static int make_directory(struct cox_unpacker *unpacker, struct cox_error *err)
{
    const struct entry *entry = &unpacker->entry;
    if (cox_place_make_dir(&entry->place, entry->mode, entry->shown, err) < 0)
        return -1;
    if (cox_streq(entry->place.name, "."))
        return 0;
    fchmodat(entry->place.dir, entry->place.name, entry->mode | S_IRWXU, 0);
    if ((entry->mode & S_IRWXU) != S_IRWXU && unpacker->sealed.size < MAX_SEALED_BYTES) {
        cox_put_u32(&unpacker->sealed, entry->mode);
        cox_put_bytes(&unpacker->sealed, entry->path, strlen(entry->path));
    }
    return 0;
}

static void seal_directories(struct cox_unpacker *unpacker)
{
    struct cox_reader reader = {.data = unpacker->sealed.data, .size = unpacker->sealed.size};
    while (reader.size) {
        mode_t mode = cox_get_u32(&reader);
        char *path = get_name(&reader);
        struct cox_place place;
        struct cox_error ignored;
        if (cox_root_locate(&unpacker->root, path, COX_FOLLOW, &place, &ignored) == 0) {
            fchmodat(place.dir, place.name, mode, 0);
            close(place.dir);
        }
        free(path);
    }
}

static int begin_entry(struct cox_unpacker *unpacker, uint32_t type, struct cox_reader *reader,
                       struct cox_error *err)
{
    const struct entry *entry = &unpacker->entry;
    const struct cox_place *place = &entry->place;
    if (read_entry(unpacker, reader, type == COX_PARCEL_DIRECTORY ? COX_FOLLOW : 0, err) < 0)
        return -1;
    if (type == COX_PARCEL_DIRECTORY)
        return make_directory(unpacker, err);
    if (place->exists && !S_ISREG(place->status.st_mode) && !S_ISLNK(place->status.st_mode))
        return cox_fail(err, EEXIST, "'%s' is in the way, and is not a file", entry->shown);
    if (type == COX_PARCEL_LINK)
        return cox_link_replace(place->dir, place->name, entry->target, entry->shown, err);
    return cox_draft_open(&unpacker->draft, place->dir, place->name, entry->shown, err);
}

static int apply(struct cox_unpacker *unpacker, uint32_t type, struct cox_reader *payload,
                 struct cox_error *err)
{
    const struct entry *entry = &unpacker->entry;
    bool of_file = type == COX_PARCEL_DATA || type == COX_PARCEL_CLOSE;
    if (!type || type > COX_PARCEL_END || of_file != (unpacker->draft.fd >= 0))
        return damaged(err, "a frame is out of place");
    if (type == COX_PARCEL_DATA)
        return cox_draft_write(&unpacker->draft, payload->data, payload->size, err);
    int result = 0;
    if (type == COX_PARCEL_CLOSE)
        result = cox_draft_commit(&unpacker->draft, entry->mode, &entry->modified, false, err);
    else if (type == COX_PARCEL_END)
        seal_directories(unpacker);
    else
        result = begin_entry(unpacker, type, payload, err);
    if (type != COX_PARCEL_FILE)
        close_entry(unpacker);
    unpacker->ended = type == COX_PARCEL_END;
    return result;
}

static int take_frame(struct cox_unpacker *unpacker, const struct cox_frame *frame,
                      struct cox_error *err)
{
    if (unpacker->ended || frame->id != unpacker->frames++)
        return damaged(err, "bytes were lost or repeated");
    if (frame->size <= DESCRIPTOR_AT || !(frame->data[DESCRIPTOR_AT] & HAS_CHECKSUM))
        return damaged(err, "a checksum is missing");
    char chunk[COX_PARCEL_CHUNK_BYTES];
    size_t size = ZSTD_decompress(chunk, sizeof(chunk), frame->data, frame->size);
    if (ZSTD_isError(size))
        return damaged(err, "a checksum is wrong");
    return apply(unpacker, frame->type, &(struct cox_reader){.data = chunk, .size = size}, err);
}

int cox_unpacker_take(struct cox_unpacker *unpacker, struct cox_buf *input, struct cox_error *err)
{
    for (size_t used = 0;;) {
        struct cox_frame frame;
        int64_t size = cox_frame_decode(cox_buf_str(input) + used, input->size - used,
                                        MAX_FRAME_BYTES, &frame);
        if (size < 0)
            return damaged(err, "a frame is too long");
        if (size == 0) {
            cox_buf_consume(input, used);
            return !unpacker->ended;
        }
        if (take_frame(unpacker, &frame, err) < 0)
            return -1;
        used += (size_t)size;
    }
}
