/* tool.h - a program whose output is read: a probe, or one of PCP's. */
#ifndef COX_SAMPLE_TOOL_H
#define COX_SAMPLE_TOOL_H

#include "base/buf.h"
#include "base/error.h"

#include <stdbool.h>
#include <sys/types.h>

struct event_base;
struct cox_tool;

/* Either may destroy the tool. */
struct cox_tool_ops {
    /* There is more in `output`, which may be consumed. May be NULL. */
    void (*wrote)(void *arg, struct cox_buf *output);
    /* `failure` is NULL if it exited with 0, and otherwise says what became of it. */
    void (*ended)(void *arg, struct cox_buf *output, const char *failure);
};

struct cox_tool_order {
    char *const *argv;  /* the first is a path */
    const char *host;   /* for COX_HOST */
    int64_t timeout_ms; /* or 0 */
    size_t most_bytes;  /* of output that has not been consumed */
};

/* It runs in a process group of its own, which is killed when it ends or passes a bound. */
struct cox_tool *cox_tool_start(struct event_base *base, const struct cox_tool_order *order,
                                const struct cox_tool_ops *ops, void *arg, struct cox_error *err);
void cox_tool_destroy(struct cox_tool *tool); /* both accept NULL */
void cox_tool_reaped(struct cox_tool *tool, pid_t pid, int status);
/* Whether it has been killed and is still there, as a process that waits for a dead disk is. */
bool cox_tool_lingers(const struct cox_tool *tool);

#endif
