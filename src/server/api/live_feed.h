/* live_feed.h - one conversation with a keeper, for all who watch the same view of a run. */
#ifndef COX_LIVE_FEED_H
#define COX_LIVE_FEED_H

#include "server/run.h"

/* How far a viewer has been told, in the keeper's terms. */
struct cox_live_place {
    int64_t launch, serial, revision;
};

/* An update of docs/protocol/live.md, encoded once for all who get it. */
struct cox_live_update {
    json_t *json;
    json_t *head; /* without its news */
    struct cox_buf line;
    struct cox_live_place place; /* at which it leaves a viewer */
};

struct cox_live_update cox_live_update_make(json_t *json); /* takes it; any thread may call this */
void cox_live_update_free(struct cox_live_update *update);

/* Lives in its owner. Neither callback may make any listener join or leave. */
struct cox_live_listener {
    /* It must set `place`. The update may repeat some of what it has been told. */
    void (*hear)(void *arg, const struct cox_live_update *update);
    void (*trouble)(void *arg, const struct cox_error *err); /* a call has failed */
    void *arg;
    struct cox_live_place place;
    bool is_busy; /* it is passed over, and catches up afterwards */

    struct cox_live_feed *feed; /* NULL while it is not listening */
    TAILQ_ENTRY(cox_live_listener) link;
};

/* `wish` is the call `live` without a place. Only those that follow are shared. */
void cox_live_feed_join(struct cox_live_listener *listener, const struct cox_run *lead,
                        const json_t *wish);
/* These two accept one that is not listening. */
void cox_live_feed_leave(struct cox_live_listener *listener);
void cox_live_feed_nudge(struct cox_live_listener *listener); /* it is no longer busy */

#endif
