/* store_file.h - a timeline in one file that is only ever appended to; docs/timeline-format.md.
 *
 * Any number of processes may read it while one writes. After a crash it is whole up to its last
 * chunk. */
#ifndef COX_STORE_FILE_H
#define COX_STORE_FILE_H

#include "timeline/recorder.h"
#include "timeline/timeline.h"

/* Whether a file that begins with these bytes is a store. Eight are enough. */
bool cox_store_file_sniff(const void *data, size_t size);

struct cox_timeline *cox_store_file_open(const char *path, struct cox_error *err);
/* The same for an open file, which it takes. */
struct cox_timeline *cox_store_file_adopt(int fd, const char *name, struct cox_error *err);
/* How many bytes at its end are passed over because of damage where they begin. */
int64_t cox_store_file_damaged_bytes(const struct cox_timeline *store);

struct cox_store_writer;

/* Write a store to an empty file that is open for reading too. It borrows `fd`. Each slice becomes
 * a chunk, which readers see at once; nothing is synced. Slices may be MERGED already. After a
 * failure, such as a full disk, the file is as it was and the slice may be given again. */
struct cox_store_writer *cox_store_writer_create(int fd, const char *name);
struct cox_slice_sink cox_store_writer_sink(struct cox_store_writer *writer);
void cox_store_writer_destroy(struct cox_store_writer *writer);

/* A recorder that writes to a store. */
struct cox_recording {
    struct cox_catalog *catalog;
    struct cox_recorder *recorder;
    struct cox_store_writer *writer;
    int fd;
};

/* Make the store, readable by its owner alone, or go on with it: a torn end is cut off, and the
 * catalog and whatever was OPEN are as its last chunk left them. Damaged bytes go to PATH.damaged.
 */
int cox_store_file_append(const char *path, struct cox_recording *recording, struct cox_error *err);
void cox_recording_close(struct cox_recording *recording); /* flush or finish the recorder first */

#endif
