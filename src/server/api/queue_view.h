/* queue_view.h - queues as the API shows them. */
#ifndef COX_QUEUE_VIEW_H
#define COX_QUEUE_VIEW_H

#include "server/core.h"

/* An array of them all, each with the first `listed` of its waiting jobs. */
json_t *cox_view_queues(struct cox_server *server, size_t listed);

#endif
