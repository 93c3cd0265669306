/* lane.h - one strip of a picture: the states of one depth, a variable, or events, as marks.
 *
 * What is a pixel wide or more becomes a mark at once. The rest is added up by pixel, in any order,
 * so a lane's memory is set by its width and not by what it is given. */
#ifndef COX_LANE_H
#define COX_LANE_H

#include "base/buf.h"
#include "timeline/slice.h"

/* As docs/protocol/timelines.md has it. */
struct cox_mark {
    float x0, x1;
    union {
        struct {
            uint32_t value, second;
            uint8_t share, second_share, filled, mixed;
        } state;
        struct {
            float mean, low, high;
        } step;
        struct {
            uint32_t value, count, mixed;
        } event;
    };
};
_Static_assert(sizeof(struct cox_mark) == 20, "five words");

/* What the lanes of one picture share. */
struct cox_canvas {
    double from, scale; /* pixels for each unit of time */
    uint32_t pixels;
    size_t bytes;         /* that its lanes hold */
    size_t thrifty_bytes; /* past this, a lane counts further values as one */
};

struct cox_lane;

/* `members` is how many series a fold stands for, and 0 for a row. */
struct cox_lane *cox_lane_create(struct cox_canvas *canvas, enum cox_type_kind kind,
                                 uint32_t members);
void cox_lane_destroy(struct cox_lane *lane); /* accepts NULL */

/* Those of one series and depth, in order, from a slice of that grain. */
void cox_lane_add_states(struct cox_lane *lane, const struct cox_entity *const states[],
                         size_t count, double grain);
void cox_lane_add_step(struct cox_lane *lane, const struct cox_entity *step);
void cox_lane_add_event(struct cox_lane *lane, const struct cox_entity *event);

/* Append its marks, and return how many they are. */
size_t cox_lane_finish(struct cox_lane *lane, struct cox_buf *out);

#endif
