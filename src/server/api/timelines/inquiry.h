/* inquiry.h - what every route of timelines does: find the source, bring it into a store, and run
 * the route's own work on it, on a thread. */
#ifndef COX_INQUIRY_H
#define COX_INQUIRY_H

#include "server/api/exchange.h"
#include "server/timelines/bureau.h"
#include "server/timelines/roster.h"
#include "timeline/view/lines.h"

enum cox_source_kind { COX_SOURCE_HOSTS, COX_SOURCE_JOB, COX_SOURCE_FILE };

enum cox_inquiry_outcome {
    COX_INQUIRY_PENDING, /* the handler will be run again */
    COX_INQUIRY_IMPORTING,
    COX_INQUIRY_ANSWERED,
    COX_INQUIRY_FAILED
};

/* The first member of a route's state. The loop leaves it alone while the thread has it. */
struct cox_inquiry {
    struct cox_exchange *exchange; /* the thread may read its URL */
    struct cox_bureau *bureau;
    int (*work)(struct cox_inquiry *inquiry, struct cox_volume *volume, struct cox_error *err);
    void (*release)(struct cox_inquiry *inquiry); /* may be NULL */
    struct cox_workers *workers;
    int64_t limit_ms;  /* of the work, or 0 */
    bool wants_latest; /* have `hosts` written first */

    enum cox_source_kind kind;
    char *source, *name;
    bool traced; /* what is read is the job's trace, and not its roster */
    bool job_is_over;
    struct cox_strv specs;
    struct cox_volume_order order;
    struct cox_import_order import;
    struct cox_buf reply; /* for the work to fill */
    size_t sent;
    struct cox_error err;

    char *path;
    bool away, missing, waited;
    struct cox_roster roster;
    struct cox_roster_note roster_note; /* of the one that is being made, unless its job is 0 */
    enum cox_inquiry_outcome outcome;
};

/* Give the exchange a state of `size` bytes. NULL, having answered, if the source is wrong. */
void *cox_inquiry_begin(struct cox_exchange *exchange, size_t size,
                        int (*work)(struct cox_inquiry *, struct cox_volume *, struct cox_error *));
/* Take the next step. After any outcome but the first, a further call asks afresh. */
enum cox_inquiry_outcome cox_inquiry_advance(struct cox_inquiry *inquiry);
/* The same for a route that waits for an import. True once it is answered; a failure is replied. */
bool cox_inquiry_is_answered(struct cox_inquiry *inquiry);

/* Answer with `reply`, as fast as the client takes it. The handler is not run again. */
void cox_inquiry_send(struct cox_inquiry *inquiry, const char *type);

const char *cox_source_kind_name(enum cox_source_kind kind);
bool cox_inquiry_is_finished(const struct cox_inquiry *inquiry,
                             const struct cox_timeline *timeline);

/* Parameters, for the work. A time is left as it is if absent. */
int cox_inquiry_time(const struct cox_inquiry *inquiry, const char *name,
                     const struct cox_catalog *catalog, double *time, struct cox_error *err);
int cox_inquiry_lines(const struct cox_inquiry *inquiry, const struct cox_catalog *catalog,
                      struct cox_lines *lines, struct cox_error *err);

/* Append compact JSON in which times keep every digit. Takes `json`. */
void cox_dump_exactly(json_t *json, struct cox_buf *out);

/* The routes. */
void cox_get_timelines(struct cox_exchange *exchange);
void cox_get_catalog(struct cox_exchange *exchange);
void cox_get_window(struct cox_exchange *exchange);
void cox_get_timeline_stats(struct cox_exchange *exchange);
void cox_get_entities(struct cox_exchange *exchange);
void cox_post_action(struct cox_exchange *exchange);
void cox_follow_timeline(struct cox_exchange *exchange);
void cox_get_export(struct cox_exchange *exchange);
void cox_put_trace(struct cox_exchange *exchange);

#endif
