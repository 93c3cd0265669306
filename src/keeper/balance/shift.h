/* shift.h - one balance, as the lead conducts it: from the ranks' lists to the final moves. */
#ifndef COX_BALANCE_SHIFT_H
#define COX_BALANCE_SHIFT_H

#include "keeper/steer/helm.h"
#include "sched/balance.h"

struct cox_shift;

/* The words for them, and back; -1 for any other word or for NULL. */
const char *cox_strategy_name(enum cox_strategy strategy);
int cox_strategy_find(const char *name);

/* For the journal's entry of that number, which is borrowed. */
struct cox_shift *cox_shift_create(struct cox_deck *deck, int64_t number, const json_t *entry);
void cox_shift_destroy(struct cox_shift *shift); /* accepts NULL */
int64_t cox_shift_number(const struct cox_shift *shift);

/* A STOCK or RECEIPT. */
void cox_shift_hear(struct cox_shift *shift, uint32_t rank, const struct cox_frame *frame);
void cox_shift_recast(struct cox_shift *shift, uint32_t rank); /* it has joined or left */
/* Call it after either of those. True once the ranks have been let go; `report`
 * is then set to what the offer says of the balance, which the caller releases. */
bool cox_shift_advance(struct cox_shift *shift, json_t **report);

/* Let go of a rank that waits for a balance of which the lead knows nothing. */
void cox_shift_dismiss(struct cox_deck *deck, uint32_t rank, int64_t number);

#endif
