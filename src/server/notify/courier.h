/* courier.h - the notices that have yet to be delivered.
 *
 * One is written in the batch that holds its cause, and removed only once it has been delivered or
 * given up. So a crash loses none, and may repeat one. */
#ifndef COX_NOTIFY_COURIER_H
#define COX_NOTIFY_COURIER_H

#include "server/core.h"
#include "server/notify/delivery.h"
#include "store/notices.h"

struct cox_courier;

struct cox_courier *cox_courier_create(struct cox_server *server); /* reads */
void cox_courier_destroy(struct cox_courier *courier);

/* If the subscription's user is over a limit, an event of the job says so instead. */
void cox_courier_send(struct cox_courier *courier, const struct cox_subscription_record *to,
                      struct cox_job *job, const json_t *notice);
void cox_courier_recall(struct cox_courier *courier, int64_t subscription); /* what waits for it */

/* For one that is tried once, by the caller, on the threads that are returned; or NULL, over a
 * limit. `delivery` is filled in. */
struct cox_workers *cox_courier_prepare(struct cox_courier *courier,
                                        const struct cox_subscription_record *to,
                                        const json_t *notice, struct cox_delivery *delivery,
                                        struct cox_error *err);

#endif
