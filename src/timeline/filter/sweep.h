/* sweep.h - for filters that combine series: it goes through their changes in the order of time,
 * and makes slices of what its owner then sets.
 *
 * It goes as far as the slices have settled. The rest waits in an agenda. */
#ifndef COX_FILTER_SWEEP_H
#define COX_FILTER_SWEEP_H

#include "timeline/filter/agenda.h"
#include "timeline/filter/stage.h"
#include "timeline/tracks.h"

/* The states of one depth. There is at most one, unless they are MERGED. */
struct cox_level {
    uint32_t count;
    uint32_t mark; /* of the latest */
    double filled; /* the sum of their shares */
    double marked; /* the same, of those whose mark is not 0 */
};

/* One series that is listened to, as it stands at the sweep's time. */
struct cox_input {
    enum cox_type_kind kind;
    uint32_t id;
    void *owner;         /* for the sweep's owner, */
    uint32_t role, type; /* as are these */
    double number;       /* of a variable; or NAN */
    uint32_t height;     /* of the states: how many levels are in use */
    struct cox_level *levels;

    uint32_t level_capacity, open_count, open_capacity;
    struct cox_change *open; /* the starts of what was OPEN */
    uint64_t round;          /* in which it was last fed */
};

struct cox_sweep_owner {
    /* A number that stands for the value of a state or an event. */
    uint32_t (*mark)(struct cox_stage *stage, const struct cox_input *input,
                     const struct cox_entity *entity);
    /* The input has taken this change. An event's has its `count`, and its mark as `value`. */
    void (*changed)(struct cox_stage *stage, struct cox_input *input,
                    const struct cox_change *change);
    /* Every change of this time has been made: set the outputs. */
    void (*settle)(struct cox_stage *stage);
};

struct cox_sweep;

/* For one reading. A MERGED step stands for its mean, but for the folds min and max. */
struct cox_sweep *cox_sweep_create(struct cox_stage *stage, const struct cox_sweep_owner *owner,
                                   enum cox_fold fold);
void cox_sweep_destroy(struct cox_sweep *sweep); /* accepts NULL */

struct cox_input *cox_sweep_listen(struct cox_sweep *sweep, enum cox_type_kind kind);
void cox_sweep_feed(struct cox_sweep *sweep, struct cox_input *input,
                    const struct cox_series *series);
/* Set a variable that no series feeds. */
void cox_sweep_plan_step(struct cox_sweep *sweep, const struct cox_input *input, double time,
                         double number);
/* Once all of a slice is fed: go on, and give the stage's slice with the outputs, in one or more.
 */
int cox_sweep_give(struct cox_sweep *sweep, const struct cox_slice *slice, struct cox_error *err);

/* An output, in the ids that the stage gives. NAN ends a variable. */
struct cox_track *cox_sweep_output(struct cox_sweep *sweep, uint32_t container, uint32_t type);
void cox_sweep_set_number(struct cox_sweep *sweep, struct cox_track *output, double number);
void cox_sweep_set_state(struct cox_sweep *sweep, struct cox_track *output, bool any,
                         uint32_t value);
void cox_sweep_add_event(struct cox_sweep *sweep, struct cox_track *output, uint32_t value,
                         uint32_t count);

/* How much of the time its innermost state has a mark. */
double cox_input_marked_share(const struct cox_input *input);

#endif
