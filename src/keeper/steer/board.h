/* board.h - the part of a rank's shared memory in which it publishes.
 *
 * The rank never waits for its keeper and makes no system call; the keeper comes by 20 times a
 * second. Pages that are not used cost nothing. docs/protocol/live.md explains the whole. */
#ifndef COX_STEER_BOARD_H
#define COX_STEER_BOARD_H

#include "keeper/trace/meter.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    COX_BOARD_NAME_SIZE = 64,
    COX_BOARD_SUBJECTS = 256,
    COX_BOARD_VALUES = 1 << 14,
    COX_BOARD_VIEWS = 16,
    COX_BOARD_STATUS_SIZE = 256,
    COX_BOARD_POST_BYTES = 1 << 22,
    COX_BOARD_CANVAS_BYTES = 1 << 23,
    COX_MOST_MESSAGE_BYTES = 1 << 20,
    COX_TOP_LEVEL = 63,
    COX_STEER_REDRAW = 220 /* to a rank that pauses: a picture is wanted */
};

/* What a name stands for. */
enum cox_subject_kind {
    COX_SUBJECT_SUM = 1, /* series, in the order of cox.h's reductions */
    COX_SUBJECT_MIN,
    COX_SUBJECT_MAX,
    COX_SUBJECT_MEAN,
    COX_SUBJECT_EACH,
    COX_SUBJECT_FIELD,
    COX_SUBJECT_PARTICLES,
    COX_SUBJECT_TAG,
    COX_SUBJECT_ASKED, /* cox_watched has been given it, and it may be either kind of picture */
    COX_SUBJECT_KINDS
};

/* Two values of a series as one. A mean is still a sum, and NaN is never hidden. */
static inline double cox_subject_reduce(enum cox_subject_kind kind, double old, double value)
{
    if (kind == COX_SUBJECT_SUM || kind == COX_SUBJECT_MEAN)
        return old + value;
    if (kind == COX_SUBJECT_EACH || __builtin_isnan(value))
        return value;
    return (kind == COX_SUBJECT_MIN ? value < old : value > old) ? value : old;
}

/* At *level* L a rank keeps only the steps, or the particles, whose grade is L or more: one in 2^L.
 * So whatever one rank keeps is also kept by all that drop less, with no word between them.
 * Nothing has the top level's grade. */
static inline uint32_t cox_grade(int64_t number)
{
    return (uint32_t)__builtin_clzll((uint64_t)number * 0x9e3779b97f4a7c15U | 2);
}

/* What one rank has given a series in one step. */
struct cox_board_value {
    int64_t step;
    double value;
    int64_t time_ns; /* 0 if it was not taken */
    uint32_t count;  /* of the calls that made it */
    uint16_t subject;
    uint8_t level;      /* the highest at which a step has been dropped since the value before */
    uint8_t is_extreme; /* it is the lowest or highest of those steps, and has no count */
};

struct cox_board_subject {
    char name[COX_BOARD_NAME_SIZE];
    uint32_t kind;
    /* A series' latest value, which reaches the ring only when another follows, and perhaps never.
     * `edition` is odd while it is being changed. */
    _Atomic uint32_t edition, level, count;
    _Atomic int64_t step, time_ns;
    _Atomic double value;
    /* The lowest and the highest that have been dropped since the last that reached the ring. */
    struct cox_board_extreme {
        _Atomic int64_t next_step; /* 1 more than its own, or 0 if there is none */
        _Atomic double value;
    } extremes[2];
};

/* Gives them in the order of their steps, and returns how many there are. */
static inline int cox_subject_extremes(struct cox_board_subject *subject, uint16_t index,
                                       struct cox_board_value out[2])
{
    int count = 0;
    bool backwards = subject->extremes[0].next_step > subject->extremes[1].next_step;
    for (int i = 0; i < 2; i++) {
        struct cox_board_extreme *extreme = &subject->extremes[i ^ backwards];
        int64_t next_step = extreme->next_step;
        if (next_step > 0)
            out[count++] = (struct cox_board_value){next_step - 1, extreme->value, .subject = index,
                                                    .is_extreme = true};
    }
    return count;
}

/* In the post, each is followed by its bytes. */
struct cox_board_message {
    int64_t step;
    int64_t turn; /* which of the rank's gatherings of this tag it is, from 1; or 0 */
    uint32_t subject, size;
};

/* What to draw of a field or a set of particles. */
struct cox_board_view {
    char name[COX_BOARD_NAME_SIZE];
    double region[4];
    double pixel[2]; /* its size in the world; 0 while the keeper cannot know */
    uint32_t level, unused;
};

/* On the canvas, each is followed by `width` times `height` floats, or by `width` particles. */
struct cox_board_drawing {
    uint32_t subject;
    uint16_t view;  /* COX_BOARD_VIEWS if it was not asked for */
    uint16_t rough; /* the view had no scale, and something was left out */
    double rect[4], shown[4];
    uint32_t nx, ny; /* of particles: how many there are, and how many in view */
    uint32_t width, height;
};

struct cox_board_particle {
    int64_t id;
    float x, y, value, unused;
};

struct cox_board {
    /* The keeper's. A picture is wanted, of the first step from `from_step` that has one, whenever
     * `request` changes. */
    _Alignas(64) _Atomic uint32_t visits;
    _Atomic uint32_t request, view_count;
    _Atomic int64_t from_step;
    _Atomic uint64_t values_taken, post_taken;
    struct cox_board_view views[COX_BOARD_VIEWS];

    /* The rank's. */
    _Alignas(64) _Atomic uint32_t subject_count;
    _Atomic uint64_t values_written, post_written;
    _Atomic bool has_progress, has_queue, says_waiting, redraws, parked;
    _Atomic bool opted_out, finished; /* the second unless it is killed */
    _Atomic double progress;
    _Atomic int64_t queue;
    _Atomic int64_t waiting, blocked; /* stopwatches: by its own word, and inside cox_step */
    _Atomic uint32_t status_edition;
    char status[COX_BOARD_STATUS_SIZE];

    /* The picture on the canvas. It is whole once it is `closed`, or the rank has gone past `step`.
     */
    struct {
        _Atomic uint32_t edition, request, size;
        _Atomic int64_t step;
        _Atomic bool closed, overflowed;
    } picture;

    struct cox_meter meter;
    struct cox_board_subject subjects[COX_BOARD_SUBJECTS];
    struct cox_board_value values[COX_BOARD_VALUES];
    char post[COX_BOARD_POST_BYTES];
    _Alignas(8) char canvas[COX_BOARD_CANVAS_BYTES];
};

#endif
