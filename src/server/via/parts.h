/* parts.h - the state of a --via site, shared by its own files.
 *
 * site.c answers the pool, line.c keeps the link to the relay, roster.c tells it of the hosts and
 * hears how they stand, and booking.c gives tasks to hosts whose pilot has yet to start. */
#ifndef COX_SERVER_VIA_PARTS_H
#define COX_SERVER_VIA_PARTS_H

#include "server/via/via.h"

struct cox_via {
    struct cox_pool *pool;
    struct cox_via_line *line; /* NULL until it has started */
    json_t *place;             /* the relay's answer to SETUP, or NULL */
    bool ready;                /* the relay has answered a roster too */
    char *dir;
    json_t *roster; /* as it was last sent on this link, or NULL */
    struct cox_timer *review;
    struct cox_map withdrawals; /* see booking.c */
    int64_t clearing_since_ms;  /* or 0 */
};

/* line.c */
struct cox_via_line *cox_via_line_create(struct cox_via *via);
void cox_via_line_destroy(struct cox_via_line *line); /* accepts NULL */
void cox_via_line_restart(
    struct cox_via_line *line); /* with the pool's present settings, and at once */
/* Why the relay cannot be used: EINPROGRESS while that is being found out. Returns -1. */
int cox_via_line_explain(const struct cox_via_line *line, struct cox_error *err);
void cox_via_line_send(struct cox_via_line *line, uint32_t type,
                       json_t *message); /* takes; needs a link */
void cox_via_line_run(struct cox_via_line *line, const json_t *errand, cox_site_done *done,
                      void *arg);
/* Have the relay clear up and leave. False while that may still come about. */
bool cox_via_line_dismiss(struct cox_via_line *line);

/* roster.c */
void cox_roster_restore(struct cox_via *via); /* how the hosts stood, from their notes */
void cox_roster_reserve(struct cox_pilot *pilot);
/* `arg` is the site. Remove the hosts that are done with, and send the roster if it has changed. */
void cox_roster_review(void *arg);
void cox_roster_note_end(struct cox_via *via, struct cox_host *host, const char *reason);
/* One host's `standing`, from the relay. Returns the host, or NULL if the pool has none such. */
struct cox_host *cox_roster_hear(struct cox_via *via, const json_t *standing);

/* booking.c */
void cox_booking_review(struct cox_via *via);
void cox_booking_free(struct cox_via *via);

#endif
