#include "base/fs.h"
#include "base/mem.h"
#include "base/tar.h"
#include "base/tar_format.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zstd.h>

struct cox_tar_writer {
    cox_tar_sink *sink;
    void *arg;
    ZSTD_CCtx *compressor; /* or NULL */
    int64_t omit_over_bytes;
    size_t pending_size;
    char pending[COX_TAR_CHUNK], packed[COX_TAR_CHUNK], contents[COX_TAR_CHUNK];
};

struct tree {
    struct cox_tar_writer *writer;
    const char *prefix;
};

static const char zeros[2 * COX_TAR_BLOCK];

struct cox_tar_writer *cox_tar_writer_create(bool compress, cox_tar_sink *sink, void *arg)
{
    struct cox_tar_writer *writer = cox_alloc(1, sizeof(*writer));
    writer->sink = sink;
    writer->arg = arg;
    writer->omit_over_bytes = INT64_MAX;
    if (compress) {
        writer->compressor = ZSTD_createCCtx();
        if (!writer->compressor)
            abort(); /* out of memory; see mem.h */
        ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_checksumFlag, 1);
    }
    return writer;
}

void cox_tar_writer_destroy(struct cox_tar_writer *writer)
{
    if (writer)
        ZSTD_freeCCtx(writer->compressor);
    free(writer);
}

void cox_tar_omit_over(struct cox_tar_writer *writer, int64_t size_bytes)
{
    writer->omit_over_bytes = size_bytes;
}

static int flush(struct cox_tar_writer *writer, bool last, struct cox_error *err)
{
    ZSTD_inBuffer input = {writer->pending, writer->pending_size, 0};
    writer->pending_size = 0;
    if (!writer->compressor)
        return input.size ? writer->sink(writer->arg, input.src, input.size, err) : 0;
    size_t left = 0;
    do {
        ZSTD_outBuffer output = {writer->packed, sizeof(writer->packed), 0};
        left = ZSTD_compressStream2(writer->compressor, &output, &input,
                                    last ? ZSTD_e_end : ZSTD_e_continue);
        if (ZSTD_isError(left))
            return cox_fail(err, EIO, "cannot compress: %s", ZSTD_getErrorName(left));
        if (output.pos && writer->sink(writer->arg, writer->packed, output.pos, err) < 0)
            return -1;
    } while (last ? left > 0 : input.pos < input.size);
    return 0;
}

static int emit(struct cox_tar_writer *writer, const void *data, size_t size, struct cox_error *err)
{
    for (size_t done = 0; done < size;) {
        size_t count = COX_MIN(size - done, sizeof(writer->pending) - writer->pending_size);
        memcpy(writer->pending + writer->pending_size, (const char *)data + done, count);
        writer->pending_size += count;
        done += count;
        if (writer->pending_size == sizeof(writer->pending) && flush(writer, false, err) < 0)
            return -1;
    }
    return 0;
}

static void put_number(char *field, size_t width, int64_t number)
{
    uint64_t value = number < 0 ? 0 : (uint64_t)number;
    if (value >> (3 * (width - 1))) {
        for (size_t i = width - 1; i > 0; i--, value >>= 8)
            field[i] = (char)(value & 0xff);
        field[0] = (char)0x80;
        return;
    }
    for (size_t i = width - 1; i > 0; i--, value >>= 3)
        field[i - 1] = (char)('0' + (value & 7));
}

static int emit_block(struct cox_tar_writer *writer, char type, const struct cox_tar_entry *entry,
                      struct cox_error *err)
{
    struct cox_tar_header header = {.type = type, .magic = "ustar  "};
    memcpy(header.path, entry->path, strnlen(entry->path, sizeof(header.path)));
    if (entry->target)
        memcpy(header.target, entry->target, strnlen(entry->target, sizeof(header.target)));
    put_number(header.mode, sizeof(header.mode), entry->mode & 07777);
    put_number(header.uid, sizeof(header.uid), geteuid());
    put_number(header.gid, sizeof(header.gid), getegid());
    put_number(header.size, sizeof(header.size), entry->size_bytes);
    put_number(header.modified, sizeof(header.modified), entry->modified_s);
    put_number(header.checksum, sizeof(header.checksum), cox_tar_checksum(&header));
    return emit(writer, &header, sizeof(header), err);
}

static int emit_if_long(struct cox_tar_writer *writer, char type, const char *text,
                        struct cox_error *err)
{
    size_t size = text ? strlen(text) + 1 : 0;
    if (size <= sizeof((struct cox_tar_header){0}.path))
        return 0;
    struct cox_tar_entry carrier = {.path = "././@LongLink", .size_bytes = (int64_t)size};
    if (emit_block(writer, type, &carrier, err) < 0 || emit(writer, text, size, err) < 0)
        return -1;
    return emit(writer, zeros, cox_tar_padding(carrier.size_bytes), err);
}

static int emit_header(struct cox_tar_writer *writer, const struct cox_tar_entry *entry,
                       struct cox_error *err)
{
    if (emit_if_long(writer, COX_TAR_LONG_TARGET, entry->target, err) < 0 ||
        emit_if_long(writer, COX_TAR_LONG_PATH, entry->path, err) < 0)
        return -1;
    return emit_block(writer, (char)entry->type, entry, err);
}

static struct cox_tar_entry describe(enum cox_tar_type type, const char *path,
                                     const struct stat *status)
{
    return (struct cox_tar_entry){.type = type,
                                  .path = path,
                                  .size_bytes = type == COX_TAR_FILE ? status->st_size : 0,
                                  .mode = status->st_mode,
                                  .modified_s = status->st_mtime};
}

/* The first chunk is read before the size is written, so a small file that the job keeps
 * rewriting cannot spoil the stream. */
static int emit_file(struct cox_tar_writer *writer, int fd, struct cox_tar_entry entry,
                     struct cox_error *err)
{
    int64_t done = 0;
    do {
        size_t wanted = (size_t)COX_MIN(entry.size_bytes - done, (int64_t)COX_TAR_CHUNK);
        ssize_t count = cox_read_all(fd, writer->contents, wanted);
        if (count < 0)
            return cox_fail_errno(err, "cannot read '%s'", entry.path);
        if ((size_t)count < wanted && done) {
            cox_fail(err, EBUSY, "'%s' shrank while it was being read", entry.path);
            return cox_error_hint(err, "try again when the job has finished writing it");
        }
        if ((size_t)count < wanted)
            entry.size_bytes = count;
        if ((!done && emit_header(writer, &entry, err) < 0) ||
            emit(writer, writer->contents, (size_t)count, err) < 0)
            return -1;
        done += count;
    } while (done < entry.size_bytes);
    return emit(writer, zeros, cox_tar_padding(done), err);
}

static int add_file(struct cox_tar_writer *writer, const struct cox_walk_entry *found,
                    struct cox_error *err)
{
    struct stat status;
    int fd = cox_open_regular(found->dir, found->name, found->path, &status, err);
    if (fd < 0)
        return err->code == ENOENT ? 0 : -1;
    int result = emit_file(writer, fd, describe(COX_TAR_FILE, found->path, &status), err);
    close(fd);
    return result;
}

static int add_link(struct cox_tar_writer *writer, const struct cox_walk_entry *found,
                    struct cox_error *err)
{
    char *target = cox_link_target(found->dir, found->name);
    if (!target)
        return errno == ENOENT ? 0 : cox_fail_errno(err, "cannot read '%s'", found->path);
    struct cox_tar_entry entry = describe(COX_TAR_LINK, found->path, &found->status);
    entry.target = target;
    int result = emit_header(writer, &entry, err);
    free(target);
    return result;
}

int cox_tar_add(struct cox_tar_writer *writer, const struct cox_walk_entry *entry,
                struct cox_error *err)
{
    mode_t mode = entry->status.st_mode;
    if (S_ISLNK(mode))
        return add_link(writer, entry, err);
    if (S_ISREG(mode) && entry->status.st_size <= writer->omit_over_bytes)
        return add_file(writer, entry, err);
    if (!S_ISREG(mode) && !S_ISDIR(mode))
        return 0;
    struct cox_tar_entry header =
        describe(S_ISDIR(mode) ? COX_TAR_DIR : COX_TAR_OMITTED, entry->path, &entry->status);
    return emit_header(writer, &header, err);
}

static int add_to_tree(void *arg, const struct cox_walk_entry *found, struct cox_error *err)
{
    const struct tree *tree = arg;
    char *path = cox_path_join(tree->prefix, found->path);
    struct cox_walk_entry entry = *found;
    entry.path = path;
    int result = cox_tar_add(tree->writer, &entry, err);
    free(path);
    return result;
}

int cox_tar_add_tree(struct cox_tar_writer *writer, const struct cox_walk *selection, int dir,
                     const char *name, const char *prefix, struct cox_error *err)
{
    struct cox_walk_entry top = {.dir = dir, .name = name, .path = prefix};
    if (fstatat(dir, name, &top.status, AT_SYMLINK_NOFOLLOW) < 0)
        return cox_fail_errno(err, "cannot read '%s'", prefix);
    struct tree tree = {writer, prefix};
    struct cox_walk walk = *selection;
    walk.visit = add_to_tree;
    walk.arg = &tree;
    return cox_tar_add(writer, &top, err) < 0 ? -1 : cox_walk_run(&walk, dir, name, err);
}

int cox_tar_finish(struct cox_tar_writer *writer, struct cox_error *err)
{
    return emit(writer, zeros, sizeof(zeros), err) < 0 ? -1 : flush(writer, true, err);
}

int cox_tar_break_off(struct cox_tar_writer *writer, struct cox_error *err)
{
    return flush(writer, true, err);
}
