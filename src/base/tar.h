/* tar.h - writing and reading tar streams in constant memory.
 *
 * The format is GNU's, whose names are plain bytes of any length and whose sizes have no limit. */
#ifndef COX_TAR_H
#define COX_TAR_H

#include "base/root.h"
#include "base/walk.h"

#include <stdint.h>
#include <sys/types.h>

/* The values are those of the format. */
enum cox_tar_type {
    COX_TAR_FILE = '0',
    COX_TAR_LINK = '2',
    COX_TAR_DIR = '5',
    COX_TAR_OMITTED = 'O' /* our own: a file that is only named, to be fetched apart */
};

struct cox_tar_entry {
    enum cox_tar_type type;
    const char *path;
    const char *target; /* of a link */
    int64_t size_bytes;
    mode_t mode;
    int64_t modified_s;
};

typedef int cox_tar_sink(void *arg, const void *data, size_t size, struct cox_error *err);
struct cox_tar_writer;

/* With `compress` the stream is .tar.zst, with a checksum. `sink` gets at most 256 KiB at once. */
struct cox_tar_writer *cox_tar_writer_create(bool compress, cox_tar_sink *sink, void *arg);
void cox_tar_writer_destroy(struct cox_tar_writer *writer);
/* From here on, larger files become COX_TAR_OMITTED. */
void cox_tar_omit_over(struct cox_tar_writer *writer, int64_t size_bytes);

/* Add a file, link or directory (without its contents) as `entry->path`. FIFOs, sockets, devices
 * and what has vanished are left out. A file that grows is cut at the size that it had. */
int cox_tar_add(struct cox_tar_writer *writer, const struct cox_walk_entry *entry,
                struct cox_error *err);
/* Add a directory as `prefix`, with what `selection` finds in it. Its `visit` is not used. */
int cox_tar_add_tree(struct cox_tar_writer *writer, const struct cox_walk *selection, int dir,
                     const char *name, const char *prefix, struct cox_error *err);
int cox_tar_finish(struct cox_tar_writer *writer, struct cox_error *err);
/* The same without the mark of the end, so that another writer's stream can follow. */
int cox_tar_break_off(struct cox_tar_writer *writer, struct cox_error *err);

/* Gives some bytes: their count, 0 at the end, or -1. */
typedef ssize_t cox_tar_source(void *arg, void *data, size_t size, struct cox_error *err);
struct cox_tar_reader;

struct cox_tar_reader *cox_tar_reader_create(cox_tar_source *source, void *arg);
void cox_tar_reader_destroy(struct cox_tar_reader *reader);

/* Returns 1 and an entry that is valid until the next call, 0 at the end, or -1. A damaged or cut
 * stream is an error. */
int cox_tar_next(struct cox_tar_reader *reader, struct cox_tar_entry *entry, struct cox_error *err);
/* Make the current entry at `entry->path`, which the caller may have changed, in one step. Nothing
 * is written outside `root`, and set-id bits are dropped. */
int cox_tar_extract(struct cox_tar_reader *reader, const struct cox_tar_entry *entry,
                    const struct cox_root *root, struct cox_error *err);

#endif
