/* message.h - the messages between server, agents and keepers; docs/protocol.md explains them.
 *
 * Those sent for every task are binary, and the rest are JSON. The numbers never change, and an
 * unknown type is ignored. A *run* is one attempt at one task, and its id is never used again. */
#ifndef COX_MESSAGE_H
#define COX_MESSAGE_H

#include "base/secret.h"
#include "link/conn.h"
#include "model/spec.h"
#include "model/state.h"

enum { COX_PROTOCOL_VERSION = 1 };

enum cox_message {
    COX_MSG_HELLO = 1,
    COX_MSG_WELCOME = 2,
    COX_MSG_HEARTBEAT = 3,
    COX_MSG_QUIT = 4,

    COX_MSG_JOB = 10,
    COX_MSG_FORGET = 11,
    COX_MSG_RUN = 12,
    COX_MSG_RECALL = 13,
    COX_MSG_CANCEL = 14,
    COX_MSG_STORED = 15,
    COX_MSG_LAUNCH = 16,
    COX_MSG_WIDTH = 17,
    COX_MSG_YIELD = 18,

    COX_MSG_STARTED = 20,
    COX_MSG_OUTPUT = 21,
    COX_MSG_PROGRESS = 22,
    COX_MSG_ENDED = 23,
    COX_MSG_RETURNED = 24,

    COX_MSG_CALL = 30,
    COX_MSG_REPLY = 31,

    COX_MSG_OPEN = 40,
    COX_MSG_HEAD = 41,
    COX_MSG_DATA = 42,
    COX_MSG_END = 43,
    COX_MSG_CREDIT = 44,
    COX_MSG_RESET = 45,

    COX_MSG_STATUS = 50,
    COX_MSG_STEP = 51,
    COX_MSG_STEP_SIGNAL = 52,
    COX_MSG_STEP_NOTE = 53,
    COX_MSG_STEP_ENDED = 54

    /* 55 is the tracer's greeting to its keeper. 60 to 69 are for an agent's deployment and bridge,
     * 70 to 79 for peers and joining, 80 to 99 for exec and copy, 100 to 129 for the keepers of one
     * task, 130 to 149 for staging, 170 to 179 for monitoring, and 210 to 219 for asks. */
};

/* Each decoder returns false for a malformed frame, and then leaves nothing to free. */

/* JOB */
struct cox_job_order {
    int64_t job;
    struct cox_spec *spec; /* with its environment and script */
    char *job_dir;
};
void cox_job_order_encode(const struct cox_job_order *order, struct cox_buf *out);
bool cox_job_order_decode(const struct cox_frame *frame, struct cox_job_order *order);
void cox_job_order_free(struct cox_job_order *order);

/* RUN, and LAUNCH, which adds the agent's part. */
struct cox_run_order {
    int64_t run, job;
    uint32_t task, attempt;
    uint32_t cpus; /* slots that it takes */
    struct cox_strv values;
    json_t *terms; /* what only some runs need, such as `gang`; NULL if there is nothing */
};
void cox_run_order_encode(const struct cox_run_order *order, struct cox_buf *out);
bool cox_run_order_decode(const struct cox_frame *frame, struct cox_run_order *order);
void cox_run_order_free(struct cox_run_order *order);

struct cox_launch {
    struct cox_run_order order;
    char key[COX_KEY_SIZE]; /* the run's credential, which its processes see as COX_KEY */
    uint32_t *cpu_ids;      /* the kernel's numbers, cpus_per_rank for each rank in turn */
    size_t cpu_id_count;    /* 0 if ranks are not bound */
    char *gpus;             /* devices joined by commas; NULL on a host that has none */
};
void cox_launch_encode(const struct cox_launch *launch, struct cox_buf *out);
bool cox_launch_decode(const struct cox_frame *frame, struct cox_launch *launch);
void cox_launch_free(struct cox_launch *launch);

/* OUTPUT: the bytes [start, end) of each stream's file that are this run's. */
struct cox_extent {
    int64_t start, end;
};
void cox_extents_encode(const struct cox_extent extents[2], struct cox_buf *out);
bool cox_extents_decode(const struct cox_frame *frame, struct cox_extent extents[2]);
int64_t cox_extents_size(const struct cox_extent extents[2]);

/* ENDED */
struct cox_result {
    enum cox_state state;
    int exit_code;                /* what `cox run` exits with */
    int signal;                   /* that ended it, or 0 */
    int64_t started_us, ended_us; /* wall clock */
    int64_t cpu_us, peak_bytes;
    int64_t stdin_bytes; /* how much the program took */
    struct cox_extent output[2];
    char reason[640]; /* when done, empty or a remark on the files that came back */
    char status[256]; /* the last `cox status` */
    bool live;        /* a program has used libcox */
};
enum { COX_MAX_RESULT_BYTES = 1000 }; /* encoded */
void cox_result_encode(const struct cox_result *result, struct cox_buf *out);
bool cox_result_decode(const struct cox_frame *frame, struct cox_result *result);

/* CALL: a question or an order for the keeper of a run. The frame's id pairs it with its REPLY. */
struct cox_call {
    int64_t run;
    json_t *request;  /* the decoder's caller releases it */
    const char *data; /* borrowed */
    size_t size;
};
void cox_call_encode(const struct cox_call *call, struct cox_buf *out);
bool cox_call_decode(const struct cox_frame *frame, struct cox_call *call);

#endif
