/* fanout.h - the messages of `cox exec` and `cox copy`; docs/protocol/tree.md explains them.
 *
 * An *operation* runs one process on each of its *members*, and gives them all the same input. A
 * frame's id is the operation's. Decoded values point into the frame. */
#ifndef COX_LINK_FANOUT_H
#define COX_LINK_FANOUT_H

#include "link/conn.h"

enum cox_fanout_message {
    /* From a parent. */
    COX_MSG_ASSIGN = 80,
    COX_MSG_INPUT = 81,
    COX_MSG_DISMISS = 82,
    /* From a child. */
    COX_MSG_PULSE = 85,
    COX_MSG_ANSWER = 86,
    COX_MSG_BROKEN = 87,
    COX_MSG_DETACH = 88,
    /* On a host's own link. */
    COX_MSG_RECEIPT = 90,
    COX_MSG_ADRIFT = 91,
    COX_MSG_ECHO = 92
};

static inline bool cox_is_fanout_message(uint32_t type)
{
    return type >= 80 && type <= 99;
}

enum {
    COX_SILENT_TICKS = 4,        /* after which a child is gone around */
    COX_ADRIFT_LIMIT_MS = 30000, /* after which a host that nobody claims ends its process */
    COX_MAX_PIECE_BYTES = 256 << 10
};

/* ASSIGN: the receiver and all below it, each followed by its own descendants. */
struct cox_member {
    uint32_t index, parent; /* places in the operation's list of hosts */
    int64_t agent_pid;      /* another agent cannot know whether the process has run */
    int64_t next_piece;     /* the first that the server lacks */
    const char *name;       /* with no NUL */
    size_t name_size;
};

struct cox_assignment {
    uint32_t epoch; /* a later one replaces an earlier */
    uint32_t tick_ms;
    uint32_t window_bytes; /* of output that a host may have without a RECEIPT */
    int64_t left_ms;       /* -1 for no limit */
    int64_t input_offset;  /* of the first INPUT to follow; -1 if there is no input */
    const char *order;     /* JSON: what to run */
    size_t order_size;
    struct cox_member *members; /* at least one; the decoder's caller frees the array */
    size_t count;
};
void cox_assignment_send(const struct cox_assignment *assignment, struct cox_conn *conn,
                         int64_t operation);
bool cox_assignment_decode(const struct cox_frame *frame, struct cox_assignment *assignment);

/* PULSE: how far a subtree is with the input. */
#define COX_INPUT_UNWANTED INT64_MAX
struct cox_pulse {
    uint32_t epoch;
    bool read;        /* some process has read some of it */
    int64_t received; /* by the sender */
    int64_t taken;    /* by every process, or COX_INPUT_UNWANTED */
};
void cox_pulse_send(const struct cox_pulse *pulse, struct cox_conn *conn, int64_t operation);
bool cox_pulse_decode(const struct cox_frame *frame, struct cox_pulse *pulse);

/* What a process has written since its last piece, and in the last of all, how it ended. */
enum cox_piece_end { COX_PIECE_MORE, COX_PIECE_EXITED, COX_PIECE_SIGNALLED, COX_PIECE_TIMED_OUT };
struct cox_piece {
    enum cox_piece_end end;
    uint32_t code; /* or the signal */
    const char *output[2];
    size_t size[2];
};
void cox_piece_encode(const struct cox_piece *piece, struct cox_buf *out);
bool cox_piece_decode(const char *data, size_t size, struct cox_piece *piece);

/* ANSWER: a piece that is the same for all of some members. */
struct cox_answer {
    int64_t number;            /* pieces count from 0 */
    struct cox_reader members; /* a u32 for each */
    const char *piece;
    size_t piece_size;
};
void cox_answer_send(const struct cox_answer *answer, struct cox_conn *conn, int64_t operation);
bool cox_answer_decode(const struct cox_frame *frame, struct cox_answer *answer,
                       struct cox_piece *piece);

/* BROKEN: a member is out of its parent's reach. */
struct cox_break {
    uint32_t epoch, member;
    bool forgotten; /* it says so itself, and has no process to go on with */
};
void cox_break_send(const struct cox_break *broken, struct cox_conn *conn, int64_t operation);
bool cox_break_decode(const struct cox_frame *frame, struct cox_break *broken);

#endif
