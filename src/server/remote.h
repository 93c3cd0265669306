/* remote.h - calls to keepers, and streams to and from agents' services. */
#ifndef COX_REMOTE_H
#define COX_REMOTE_H

#include "link/stream.h"
#include "server/host.h"

/* One call or stream. It lives in its owner, zeroed apart from `frame` and `arg`.
 *
 * A call gets one REPLY. A stream gets HEAD, DATA and CREDIT, and last an END. If the host or the
 * run goes away, that last frame is made up here and holds the error. After it the remote is
 * closed. The callback may close its own remote, but must not change jobs. */
struct cox_remote {
    void (*frame)(void *arg, const struct cox_frame *frame);
    void *arg;
    struct cox_host *host; /* NULL while it is closed */
    int64_t run;           /* 0 for a stream */
    struct cox_stream stream;
    int64_t call, called_ms; /* the id whose REPLY it gets, which may be another's; or 0 */
    uint64_t question;       /* the hash of a call that others may share, or 0 */
};

/* For both, the host must be connected. A call that only asks is not sent if the same one is under
 * way, and gets that one's reply. */
void cox_remote_call(struct cox_remote *remote, struct cox_host *host, const struct cox_call *call);
void cox_remote_open(struct cox_remote *remote, struct cox_host *host, json_t *request); /* takes */
/* For a stream that the agent has opened, and given the negative `id`. */
void cox_remote_accept(struct cox_remote *remote, struct cox_host *host, int64_t id);
void cox_remote_close(struct cox_remote *remote);

void cox_remote_on_frame(struct cox_host *host, const struct cox_frame *frame);
void cox_remote_run_gone(struct cox_host *host, int64_t run);
void cox_remote_host_gone(struct cox_host *host);

#endif
