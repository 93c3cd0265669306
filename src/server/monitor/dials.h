/* dials.h - a host's latest readings, and what is believed of those that it sends. No I/O. */
#ifndef COX_MONITOR_DIALS_H
#define COX_MONITOR_DIALS_H

#include "base/map.h"
#include "link/sample.h"
#include "server/monitor/note.h"

/* Times are milliseconds since 1970. */
struct cox_dial {
    struct cox_reading reading; /* which owns its name and unit if it is a named one */
    int64_t time_ms, span_ms;
};

struct cox_dials {
    json_t *plan;     /* that it was last sent, or NULL */
    json_t *troubles; /* a sentence for each source, or NULL */
    struct cox_map latest;
    json_t *names; /* of its readings from PCP and probes, each with a number */
    size_t named_count;

    int64_t linked_ms; /* when its agent last connected */
    bool has_clock;
    int64_t offset_ms, offset_at_ms; /* what to add to its clock to have ours, and when it was so */
    int64_t allowance_bytes, allowance_at_ms;

    char *place;               /* as it was last noted */
    int64_t bypassed_until_ms; /* it has failed as a part of a tree; on cox_boot_ms */
};

struct cox_dials *cox_dials_create(void);
void cox_dials_destroy(struct cox_dials *dials); /* accepts NULL */
/* Takes the plan, and forgets the readings that it no longer asks for. */
void cox_dials_set_plan(struct cox_dials *dials, json_t *plan);

/* The latest, or NULL. To have them all, go through `latest`. */
const struct cox_dial *cox_dials_get(const struct cox_dials *dials, enum cox_metric metric,
                                     int64_t subject);
/* Whether a newer one should have come by now. */
bool cox_dial_is_old(const struct cox_dial *dial, int64_t interval_ms, int64_t now_ms);

struct cox_arrival {
    const char *host;
    bool trusted;
    int64_t boot_ms, wall_ms; /* ours */
    struct cox_notes *notes;  /* or NULL */
};

/* Take a frame of SAMPLES. Returns how many readings it had. */
size_t cox_dials_take(struct cox_dials *dials, const struct cox_frame *frame,
                      const struct cox_arrival *arrival);
void cox_dials_take_troubles(struct cox_dials *dials, const struct cox_frame *frame);

#endif
