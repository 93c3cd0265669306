#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/tar.h"
#include "base/tar_format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_NAME_BYTES = 64 << 10 };

struct cox_tar_reader {
    cox_tar_source *source;
    void *arg;
    char *path, *target;
    int64_t unread_bytes; /* of the current entry, with its padding */
    char chunk[COX_TAR_CHUNK];
};

struct cox_tar_reader *cox_tar_reader_create(cox_tar_source *source, void *arg)
{
    struct cox_tar_reader *reader = cox_alloc(1, sizeof(*reader));
    reader->source = source;
    reader->arg = arg;
    return reader;
}

void cox_tar_reader_destroy(struct cox_tar_reader *reader)
{
    if (!reader)
        return;
    free(reader->path);
    free(reader->target);
    free(reader);
}

static int damaged(struct cox_error *err, const char *how)
{
    return cox_fail(err, EBADMSG, "the tar stream is damaged: %s", how);
}

static int read_exactly(struct cox_tar_reader *reader, void *data, size_t size,
                        struct cox_error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = reader->source(reader->arg, (char *)data + done, size - done, err);
        if (count <= 0)
            return count < 0 ? -1 : damaged(err, "it ends early");
        done += (size_t)count;
    }
    return 0;
}

/* Read up to `size_bytes` of the current entry into the chunk, and return the count. */
static ssize_t read_chunk(struct cox_tar_reader *reader, int64_t size_bytes, struct cox_error *err)
{
    int64_t count = COX_MIN(size_bytes, (int64_t)sizeof(reader->chunk));
    reader->unread_bytes -= count;
    return read_exactly(reader, reader->chunk, (size_t)count, err) < 0 ? -1 : count;
}

/* -1 if the field holds no number, or an absurd one. */
static int64_t get_number(const char *field, size_t width)
{
    bool binary = (unsigned char)field[0] == 0x80;
    int64_t value = 0;
    for (size_t i = binary; i < width; i++) {
        if (!binary && (field[i] == '\0' || field[i] == ' '))
            continue;
        if (value >> 53 || (!binary && (field[i] < '0' || field[i] > '7')))
            return -1;
        value = binary ? value << 8 | (unsigned char)field[i] : value << 3 | (field[i] - '0');
    }
    return value;
}

/* Returns the size of the entry's data, which is 0 for the empty block at the end. */
static int64_t read_header(struct cox_tar_reader *reader, struct cox_tar_header *header,
                           struct cox_error *err)
{
    static const char empty[COX_TAR_BLOCK];
    while (reader->unread_bytes) {
        if (read_chunk(reader, reader->unread_bytes, err) < 0)
            return -1;
    }
    if (read_exactly(reader, header, sizeof(*header), err) < 0)
        return -1;
    if (memcmp(header, empty, sizeof(empty)) == 0)
        return 0;
    int64_t size = get_number(header->size, sizeof(header->size));
    if (size < 0 || !header->path[0] ||
        get_number(header->checksum, sizeof(header->checksum)) != cox_tar_checksum(header))
        return damaged(err, "a header is not valid");
    reader->unread_bytes = size + (int64_t)cox_tar_padding(size);
    return size;
}

static int read_long_name(struct cox_tar_reader *reader, int64_t size, char **name,
                          struct cox_error *err)
{
    if (size > MAX_NAME_BYTES)
        return damaged(err, "a name is over 64 KiB long");
    if (read_chunk(reader, size, err) < 0)
        return -1;
    free(*name);
    *name = cox_memdup(reader->chunk, (size_t)size);
    return 0;
}

int cox_tar_next(struct cox_tar_reader *reader, struct cox_tar_entry *entry, struct cox_error *err)
{
    cox_str_replace(&reader->path, NULL);
    cox_str_replace(&reader->target, NULL);
    struct cox_tar_header header;
    int64_t size = 0;
    while ((size = read_header(reader, &header, err)) >= 0 &&
           (header.type == COX_TAR_LONG_PATH || header.type == COX_TAR_LONG_TARGET)) {
        char **name = header.type == COX_TAR_LONG_PATH ? &reader->path : &reader->target;
        if (read_long_name(reader, size, name, err) < 0)
            return -1;
    }
    if (size < 0 || !header.path[0])
        return size < 0 ? -1 : 0;
    if (!reader->path)
        reader->path = cox_memdup(header.path, sizeof(header.path));
    if (!reader->target)
        reader->target = cox_memdup(header.target, sizeof(header.target));
    if (header.type != COX_TAR_FILE && header.type != COX_TAR_LINK && header.type != COX_TAR_DIR &&
        header.type != COX_TAR_OMITTED)
        return cox_fail(err, ENOTSUP, "'%s' is not a file, a directory or a symbolic link",
                        reader->path);
    *entry = (struct cox_tar_entry){
        .type = (enum cox_tar_type)header.type,
        .path = reader->path,
        .target = reader->target,
        .size_bytes = size,
        .mode = (mode_t)(get_number(header.mode, sizeof(header.mode)) & 0777),
        .modified_s = get_number(header.modified, sizeof(header.modified))};
    return 1;
}

static int extract_file(struct cox_tar_reader *reader, const struct cox_tar_entry *entry,
                        const struct cox_place *place, const char *shown, struct cox_error *err)
{
    struct cox_draft draft;
    int result = cox_draft_open(&draft, place->dir, place->name, shown, err);
    for (int64_t left = entry->size_bytes; left && result == 0;) {
        ssize_t count = read_chunk(reader, left, err);
        result = count < 0 ? -1 : cox_draft_write(&draft, reader->chunk, (size_t)count, err);
        left -= count;
    }
    struct timespec modified = {.tv_sec = entry->modified_s};
    if (result == 0)
        result = cox_draft_commit(&draft, entry->mode, &modified, false, err);
    cox_draft_close(&draft);
    return result;
}

int cox_tar_extract(struct cox_tar_reader *reader, const struct cox_tar_entry *entry,
                    const struct cox_root *root, struct cox_error *err)
{
    struct cox_place place;
    int flags = COX_MAKE_PARENTS | (entry->type == COX_TAR_DIR ? COX_FOLLOW : 0);
    if (cox_root_locate(root, entry->path, flags, &place, err) < 0)
        return -1;
    char *shown = cox_path_join(root->path, entry->path);
    int result = 0;
    if (entry->type == COX_TAR_FILE)
        result = extract_file(reader, entry, &place, shown, err);
    else if (entry->type == COX_TAR_LINK)
        result = cox_link_replace(place.dir, place.name, entry->target, shown, err);
    else if (entry->type == COX_TAR_DIR)
        result = cox_place_make_dir(&place, entry->mode, shown, err);
    free(shown);
    close(place.dir);
    return result;
}
