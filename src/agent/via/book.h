/* book.h - what a relay knows of one pilot host: the server's orders, which of them the node has
 * been handed, and what it has reported. No I/O.
 *
 * A book changes only by entries, which are frames of the link, so the same entries always give the
 * same book. That is how book_file.h stores it. */
#ifndef COX_VIA_BOOK_H
#define COX_VIA_BOOK_H

#include "base/map.h"
#include "link/message.h"
#include "sched/place.h"

#include <sys/queue.h>

struct cox_book_job {
    int64_t id;
    struct cox_buf order; /* the payload of JOB; empty once it is forgotten */
    int64_t width;
    int64_t runs, at_node; /* all; and those that were handed over and have not ended */
    int64_t typical_us;
    bool told; /* these two about the node's present link */
    int64_t told_width;
    TAILQ_HEAD(, cox_book_run) held;
    TAILQ_ENTRY(cox_book_job) link;
};

struct cox_book_run {
    int64_t id;
    struct cox_book_job *job;
    bool handed; /* the node may have it, so it is never given out again without the node's word */
    bool fetched, doomed; /* see ferry.c and mates.c; neither is stored */
    int manner;
    struct cox_buf order, started, output, result; /* the latest payloads */
    json_t *progress;
    TAILQ_ENTRY(cox_book_run) link; /* while it is held */
};

struct cox_book {
    json_t *facts;
    struct cox_map runs;
    TAILQ_HEAD(, cox_book_job) jobs; /* in the order of their arrival */
};

void cox_book_init(struct cox_book *book);
void cox_book_free(struct cox_book *book);

/* FACTS, whose fields go over the old; JOB, WIDTH, FORGET and RUN; LAUNCH, for a run that is handed
 * over; STARTED, OUTPUT, PROGRESS and ENDED; and STORED or RETURNED, which strike a run out.
 * Returns whether the entry has to be stored: a live node repeats the others. */
bool cox_book_enter(struct cox_book *book, const struct cox_frame *entry);
/* Enter the whole frames of `data`. */
void cox_book_replay(struct cox_book *book, const char *data, size_t size);
/* Append the fewest entries that give what is stored of this book. */
void cox_book_dump(const struct cox_book *book, struct cox_buf *out);
void cox_book_encode(const struct cox_frame *entry, struct cox_buf *out);

/* Append a LAUNCH for each held run that the node should have by now. */
void cox_book_due(const struct cox_book *book, struct cox_buf *entries);
/* Append what follows when the node has only the runs whose ids are in the array `ids`. If it
 * `remembers`, one that it lacks never reached it; otherwise that one is lost, for `reason`. */
void cox_book_reconcile(const struct cox_book *book, const json_t *ids, bool remembers,
                        const char *reason, int64_t now_us, struct cox_buf *entries);
/* Append a RETURNED for each held run of a job, or with 0 of every job. */
void cox_book_give_back(const struct cox_book *book, int64_t job, struct cox_buf *entries);
/* The same for those that a node with `total` could never start. */
void cox_book_give_back_misfits(const struct cox_book *book, struct cox_resources total,
                                struct cox_buf *entries);
/* Append the reports that a server is to hear after a HELLO. */
void cox_book_reports(const struct cox_book *book, struct cox_buf *frames);

bool cox_book_run_order(const struct cox_book_run *run, struct cox_run_order *order); /* decodes */
json_t *cox_book_run_ids(const struct cox_book *book);
bool cox_book_is_busy(const struct cox_book *book); /* a run has not ended */

#endif
