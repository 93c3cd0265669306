/* part.h - a run's dealings with the other runs of its task: starting together, giving the lead a
 * cause for the task's end, and leaving together. */
#ifndef COX_PART_H
#define COX_PART_H

#include "keeper/span.h"

/* None of these may destroy the part. */
struct cox_part_ops {
    /* Every part is ready. The callee takes `span`, to which a member has yet to open its output.
     */
    void (*start)(void *arg, struct cox_span *span);
    /* End the run for a cause that arose elsewhere. A member is given COX_DONE, having no say. */
    void (*stop)(void *arg, enum cox_state state, const struct cox_outcome *cause);
    void (*warn)(void *arg); /* the time limit is near */
    void (*step)(void *arg, size_t head, const json_t *order);
};

struct cox_part;

/* Takes what `gang` holds. The lead waits `join_ms` for its members to join, or with 0 for ever. */
struct cox_part *cox_part_create(struct cox_site *site, struct cox_gang *gang, int64_t join_ms,
                                 const struct cox_part_ops *ops, void *arg);
void cox_part_destroy(struct cox_part *part); /* accepts NULL */

struct cox_crew *cox_part_crew(const struct cox_part *part);
bool cox_part_is_member(const struct cox_part *part); /* accepts NULL */
/* What each part's host calls itself, which only the lead knows: NULL where it does not. */
char *const *cox_part_host_names(const struct cox_part *part);

/* Why a member has left without the lead's word that the task is over; otherwise NULL. Accepts
 * NULL. */
const char *cox_part_breach(const struct cox_part *part);

/* Our ranks could start. The lead gives its open `relay`, and whether a script holds the slots. */
void cox_part_ready(struct cox_part *part, struct cox_output_relay *relay, bool script);
void cox_part_warn(struct cox_part *part); /* have every member give its ranks the warning */
/* The run is ending, and its ranks will not start if they have not. Unless `state` is COX_DONE, a
 * member's lead is told the cause, and waited for no longer than is fitting for `grace_ms`. */
void cox_part_wind_up(struct cox_part *part, enum cox_state state, const struct cox_outcome *cause,
                      int64_t grace_ms);

#endif
