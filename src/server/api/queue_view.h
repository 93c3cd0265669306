/* queue_view.h - queues as the API shows them. */
#ifndef COX_QUEUE_VIEW_H
#define COX_QUEUE_VIEW_H

#include "server/core.h"
#include "server/portal/caller.h"

/* An array of them all, each with the first `listed` of the waiting jobs that `reader` may see. */
json_t *cox_view_queues(struct cox_server *server, size_t listed, const struct cox_caller *reader);

#endif
