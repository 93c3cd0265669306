/* offers.h - which actions a subject has, and the two that are built in. On the loop. */
#ifndef COX_OFFERS_H
#define COX_OFFERS_H

#include "server/api/timelines/inquiry.h"
#include "server/timelines/subject.h"

/* `reference` is what the client sends back to name the subject. */
json_t *cox_offers_view(const struct cox_inquiry *inquiry, const struct cox_subject *subject,
                        json_t *reference);

/* What the built-in actions would act on: the job, if it has not ended, and the host, if it
 * is not draining; or NULL. A file has neither, since anyone may have written any name in it. */
struct cox_job *cox_offered_job(const struct cox_inquiry *inquiry,
                                const struct cox_subject *subject);
struct cox_host *cox_offered_host(const struct cox_inquiry *inquiry,
                                  const struct cox_subject *subject);

#endif
