/* recorder.h - turns changes, as Pajé has them, into slices.
 *
 * It hands a slice to its sink whenever it holds enough for one, so any call may fail with the
 * sink's error. Times must be finite. A change that is earlier than the last one of its series is
 * moved up to that one, and counted as an oddity. `details` may be NULL, and is copied. */
#ifndef COX_RECORDER_H
#define COX_RECORDER_H

#include "timeline/slice.h"

enum { COX_MOST_UNPAIRED = 2000000, COX_MOST_SERIES = 4000000 };

struct cox_recorder;

/* Where and when something happens. The type must be of the kind that the call is for. */
struct cox_moment {
    double time;
    uint32_t container, type;
};

/* A value of the catalog, or else its name, which is looked up and added if there is room. */
struct cox_value_ref {
    uint32_t id;
    const char *name;
};

/* What was made the best of. */
enum cox_oddity {
    COX_ODD_BACKWARDS,
    COX_ODD_EMPTY_POP,
    COX_ODD_DESTROYED, /* a change in a container that has ended; it comes back */
    COX_ODD_UNPAIRED,  /* half a link, which is dropped; counted by cox_recorder_finish */
    COX_ODDITY_COUNT
};

/* `catalog` is borrowed. Add types and containers to it at any time. */
struct cox_recorder *cox_recorder_create(struct cox_catalog *catalog, struct cox_slice_sink sink);
void cox_recorder_destroy(struct cox_recorder *recorder); /* without a last slice */
struct cox_catalog *cox_recorder_catalog(const struct cox_recorder *recorder);
const uint64_t *cox_recorder_oddities(const struct cox_recorder *recorder); /* a count for each */

/* Find it by name, or add it. 0 with `err` filled past a limit. A container that has been
 * destroyed is not found. */
uint32_t cox_record_type(struct cox_recorder *recorder, struct cox_type type,
                         struct cox_error *err);
uint32_t cox_record_container(struct cox_recorder *recorder, struct cox_container container,
                              struct cox_error *err);
/* End it, its descendants, and their states and variables. */
int cox_record_destroy(struct cox_recorder *recorder, double time, uint32_t container,
                       const char *details, struct cox_error *err);

int cox_record_push(struct cox_recorder *recorder, struct cox_moment at, struct cox_value_ref value,
                    const char *details, struct cox_error *err);
int cox_record_pop(struct cox_recorder *recorder, struct cox_moment at, const char *details,
                   struct cox_error *err);
/* End every state of the series, or a variable, which then has a gap until it is set again. */
int cox_record_reset(struct cox_recorder *recorder, struct cox_moment at, struct cox_error *err);
/* A reset and a push. */
int cox_record_state(struct cox_recorder *recorder, struct cox_moment at,
                     struct cox_value_ref value, const char *details, struct cox_error *err);

/* Changes at one instant make one step. Adding to a variable that has no value starts from 0.
 * A result that is not a number ends it. */
int cox_record_set(struct cox_recorder *recorder, struct cox_moment at, double number,
                   const char *details, struct cox_error *err);
int cox_record_add(struct cox_recorder *recorder, struct cox_moment at, double amount,
                   const char *details, struct cox_error *err);

int cox_record_event(struct cox_recorder *recorder, struct cox_moment at,
                     struct cox_value_ref value, const char *details, struct cox_error *err);

/* Halves pair by `at`'s container and type and by `key`, in either order. Halves of one side with
 * the same key wait in line. The start's value is the link's. */
struct cox_link_half {
    bool is_end;
    uint32_t container; /* that it leaves or reaches */
    const char *key;
    struct cox_value_ref value;
    const char *details;
};
int cox_record_link_half(struct cox_recorder *recorder, struct cox_moment at,
                         const struct cox_link_half *half, struct cox_error *err);
/* A whole link, which starts at `at`: its `end`, `from`, `to`, `value` and `details` are used. */
int cox_record_link(struct cox_recorder *recorder, struct cox_moment at,
                    const struct cox_entity *link, struct cox_error *err);

/* Say that time has come this far, with nothing happening. */
void cox_recorder_advance(struct cox_recorder *recorder, double time);
/* Hand over a slice now, if there is anything new: for those who watch, and against a crash. */
int cox_recorder_flush(struct cox_recorder *recorder, struct cox_error *err);
/* Hand over the last slice, in which whatever has not ended is OPEN. */
int cox_recorder_finish(struct cox_recorder *recorder, struct cox_error *err);
/* Before any change: go on from the OPEN entities of a store's last slice (cox_store_file_append).
 */
int cox_recorder_resume(struct cox_recorder *recorder, const struct cox_slice *slice,
                        struct cox_error *err);

#endif
