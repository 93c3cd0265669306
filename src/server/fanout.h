/* fanout.h - one operation of `cox exec` or `cox copy`, at the root of its tree. */
#ifndef COX_SERVER_FANOUT_H
#define COX_SERVER_FANOUT_H

#include "link/fanout.h"
#include "sched/shape.h"
#include "server/host.h"

struct cox_operation;

struct cox_operation_request {
    const struct cox_strv *hosts;  /* repeats are passed over, and an unknown name is an outcome */
    const json_t *order;           /* what each runs; see docs/protocol/tree.md */
    const struct cox_shape *shape; /* NULL for the `gather_tree` of their pool */
    enum cox_tree_purpose purpose;
    bool flat; /* whatever the shape says */
    bool has_input;
    int64_t timeout_ms; /* 0 for none */
};

/* News that is the same for all of some hosts. Each host's last has a state. */
struct cox_operation_news {
    json_t *hosts; /* their names */
    struct cox_piece piece;
    const char *state;  /* NULL, "done", "failed", "timeout", "unreachable" or "lost" */
    const char *reason; /* with any state but "done" */
    int exit_code;      /* -1 if there is none */
};

/* These come from the loop, and none may destroy the operation. */
struct cox_operation_ops {
    void (*news)(void *arg, const struct cox_operation_news *news);
    /* All processes have the input up to `taken`, and with `read`, one at least has read some. */
    void (*input_moved)(void *arg, int64_t taken, bool read);
    bool (*congested)(void *arg); /* if so, call cox_operation_resume once it is not */
    void (*tick)(void *arg);      /* at least twice a second */
    void (*over)(void *arg, size_t reattached);
};

struct cox_operation *cox_operation_start(struct cox_server *server,
                                          const struct cox_operation_request *request,
                                          const struct cox_operation_ops *ops, void *arg);
/* Whatever still runs is ended. Accepts NULL. */
void cox_operation_destroy(struct cox_operation *operation);
/* A new array with the `name` of each host, and `via`: its parent's at the start, or null. */
json_t *cox_operation_tree(const struct cox_operation *operation);

/* Returns how many of the bytes there was room for. A size of 0 is the end. */
size_t cox_operation_add_input(struct cox_operation *operation, const void *data, size_t size);
void cox_operation_resume(struct cox_operation *operation);

/* For link.c: a frame for which cox_is_fanout_message holds, and a change of `host->conn`. */
void cox_operations_on_frame(struct cox_host *host, const struct cox_frame *frame);
void cox_operations_on_link(struct cox_host *host);

#endif
