/* parcel.h - files as `cox copy` sends them: numbered frames, each compressed and checksummed.
 *
 * Unlike a tar stream, a parcel proves each file before that gets its name, and can be unpacked as
 * its bytes arrive, so one thread serves many hosts. Both halves block on the file system. */
#ifndef COX_PARCEL_H
#define COX_PARCEL_H

#include "link/conn.h"

enum cox_parcel_frame {
    COX_PARCEL_DIRECTORY = 1, /* these three: mode, seconds, nanoseconds, path, target */
    COX_PARCEL_LINK = 2,
    COX_PARCEL_FILE = 3,
    COX_PARCEL_DATA = 4,
    COX_PARCEL_CLOSE = 5, /* the file is whole */
    COX_PARCEL_END = 6
};
enum { COX_PARCEL_CHUNK_BYTES = 128 << 10 };

struct cox_packer;

/* List the sources and all that is in them. Each arrives under its last name, and one that ends in
 * "." gives its contents. A source that is a link is followed, and a link inside one is not. Those
 * that are neither files, directories nor links are added to `left_out`. */
struct cox_packer *cox_packer_create(const struct cox_strv *sources, struct cox_strv *left_out,
                                     struct cox_error *err);
void cox_packer_destroy(struct cox_packer *packer); /* accepts NULL */
void cox_packer_rewind(struct cox_packer *packer);

/* Append about a chunk's worth of frames. Returns 1 if more follow, 0 after the last, or -1. */
int cox_packer_next(struct cox_packer *packer, struct cox_buf *out, struct cox_error *err);
int64_t cox_packer_total_bytes(const struct cox_packer *packer);
int64_t cox_packer_done_bytes(const struct cox_packer *packer);

struct cox_unpacker;

/* Nothing is written outside `dir`, whatever the parcel says. `top`, unless NULL, stands for the
 * first name of every path. */
struct cox_unpacker *cox_unpacker_create(const char *dir, const char *top, struct cox_error *err);
/* A file that is not whole yet is dropped. Accepts NULL. */
void cox_unpacker_destroy(struct cox_unpacker *unpacker);
/* Consume the whole frames in `input`. Returns 1 if more are due, 0 after the last, or -1. */
int cox_unpacker_take(struct cox_unpacker *unpacker, struct cox_buf *input, struct cox_error *err);

#endif
