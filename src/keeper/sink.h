/* sink.h - one place that output goes to, which never blocks the loop and never drops a byte.
 *
 * What it cannot write at once it holds, and it is then stalled: the owner stops reading. */
#ifndef COX_SINK_H
#define COX_SINK_H

#include "base/error.h"
#include "link/message.h"

#include <sys/types.h>

struct event_base;
struct cox_sink;

/* `changed` is called from the loop after each further attempt, and must not destroy the sink. */
struct cox_sink_owner {
    struct event_base *base;
    void (*changed)(void *arg);
    void *arg;
};

/* Append to a file, making its directory if need be. A lazy one is opened at the first byte. */
struct cox_sink *cox_sink_to_file(struct cox_sink_owner owner, const char *path, mode_t mask,
                                  bool truncate, bool lazy);
/* Takes a descriptor that other processes write to as well, and leaves its flags alone. */
struct cox_sink *cox_sink_to_descriptor(struct cox_sink_owner owner, int fd);
/* Returns -1 if closing shows that bytes were lost, as it may on NFS. Accepts NULL. */
int cox_sink_destroy(struct cox_sink *sink, struct cox_error *err);

void cox_sink_write(struct cox_sink *sink, const char *data, size_t size);

/* These accept NULL. */
bool cox_sink_stalled(const struct cox_sink *sink);
/* What stalls it, if a user should know, such as a full disk; otherwise NULL. */
const char *cox_sink_trouble(const struct cox_sink *sink);
/* NULL unless it has failed for good, after which it discards what it is given. */
const struct cox_error *cox_sink_failure(const struct cox_sink *sink);
/* The bytes that it has added, if it is a regular file. */
struct cox_extent cox_sink_extent(const struct cox_sink *sink);

#endif
