/* loan.h - slots as they travel: in a run's terms, in its PROGRESS, and in the database. */
#ifndef COX_LINK_LOAN_H
#define COX_LINK_LOAN_H

#include "sched/slots.h"

/* From the server, with a run as its id. The agent answers with that run's slots. */
enum { COX_MSG_NAME_SLOTS = 216 };

/* An object with `cpus` and `gpus`, which are arrays of slots, and `mem_bytes`. */
json_t *cox_claim_to_json(const struct cox_claim *claim);
/* Whatever is not a slot is passed over. Accepts NULL. */
struct cox_claim cox_claim_from_json(const json_t *json);

#endif
