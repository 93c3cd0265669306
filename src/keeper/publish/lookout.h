/* lookout.h - turns one rank's board into news.
 *
 * The rank may write anything there, at any moment. So every count and size is read once and then
 * bounded, and contents are only copied: the lead checks those. No I/O, and no clock. */
#ifndef COX_PUBLISH_LOOKOUT_H
#define COX_PUBLISH_LOOKOUT_H

#include "keeper/publish/news.h"
#include "keeper/steer/shared.h"

struct cox_lookout;

/* `shared` is borrowed. `cpu_ns` is the process's CPU time. */
struct cox_lookout *cox_lookout_create(struct cox_shared *shared, uint32_t rank, int64_t now_ns,
                                       int64_t cpu_ns);
void cox_lookout_destroy(struct cox_lookout *lookout); /* accepts NULL */

/* Append what is new. `is_last` once the process has gone. */
void cox_lookout_visit(struct cox_lookout *lookout, bool is_last, int64_t now_ns,
                       struct cox_buf *news);

/* Add to `sent`, for each of `ranks`, the messages that it has been sent since the last call. */
void cox_lookout_count_sent(struct cox_lookout *lookout, uint32_t *sent, uint32_t ranks);
/* Append its load since the last call. `cpu_ns` is negative if it cannot be read. */
void cox_lookout_sample(struct cox_lookout *lookout, int64_t now_ns, int64_t cpu_ns,
                        struct cox_buf *news);

/* Put a question of the kinds PICTURES, HASTE or REST. */
void cox_lookout_ask(struct cox_lookout *lookout, const struct cox_question *question,
                     const struct cox_board_view *views, size_t view_count, int64_t now_ns);

enum cox_sitting {
    COX_SITTING_OVER,
    COX_SITTING_AWAITED,
    COX_SITTING_NEEDS_REDRAW /* it is awaited, and has to be sent COX_STEER_REDRAW */
};

/* Append the picture that was asked for, if it is ready. */
enum cox_sitting cox_lookout_fetch(struct cox_lookout *lookout, int64_t now_ns,
                                   struct cox_buf *news);

#endif
