/* receipt.h - how much of a run has arrived from its host, kept so that any death loses and repeats
 * nothing; and the writing of its output, which goes with that. */
#ifndef COX_STAGE_RECEIPT_H
#define COX_STAGE_RECEIPT_H

#include "link/message.h"
#include "model/task.h"

/* A file that output is appended to. Before each write, where it will land is noted. */
struct cox_receipt_file {
    int64_t taken_bytes; /* of the stream */
    int64_t unsure_at, unsure_bytes;
};

/* As it is on disk. All zero for a run of which nothing has come. */
struct cox_receipt_record {
    uint32_t version;
    uint8_t opened[2];
    uint8_t complete; /* the results are all here, and the host may have removed them */
    uint8_t unused;
    struct cox_receipt_file own[2], shared[2];
    struct cox_extent extents[2];
    int64_t result_count, result_bytes;
    int64_t unmatched; /* 1 more than the index of an --out that matched nothing, or 0 */
};

struct cox_receipt {
    const struct cox_task *task;
    struct cox_receipt_record record;
    char *path;
    int fd;
    off_t offset;
    int own_fds[2];
};

/* Waits until no other process has it open. Closing is due after a failure too. */
int cox_receipt_open(struct cox_receipt *receipt, const struct cox_task *task,
                     struct cox_error *err);
int cox_receipt_save(struct cox_receipt *receipt, struct cox_error *err);
void cox_receipt_close(struct cox_receipt *receipt);

/* Make or empty the files of -o and -e, unless that has been done. */
int cox_receipt_begin_output(struct cox_receipt *receipt, struct cox_error *err);
/* Add what follows `own[stream].taken_bytes`. */
int cox_receipt_add_output(struct cox_receipt *receipt, enum cox_output stream, const char *data,
                           size_t size, struct cox_error *err);
/* Pass whole lines on to the files that tasks share, or with `last` all, and save. A FIFO gets all
 * at once, since its reader would take our closing it for the end; with no reader it is ENXIO. */
int cox_receipt_end_output(struct cox_receipt *receipt, bool last, struct cox_error *err);

#endif
