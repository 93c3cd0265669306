/* agenda.h - changes that come in any order and leave in the order of their times, in bounded
 * memory. Those of one time keep their order. */
#ifndef COX_FILTER_AGENDA_H
#define COX_FILTER_AGENDA_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct cox_change {
    double time, number;
    uint32_t input, value, depth, count;
};

struct cox_agenda;

/* Each time `most_held` are in memory, they go to a scratch file. */
struct cox_agenda *cox_agenda_create(size_t most_held);
void cox_agenda_destroy(struct cox_agenda *agenda); /* accepts NULL */

void cox_agenda_add(struct cox_agenda *agenda, const struct cox_change *change);
/* The first change, if it is before `time`; otherwise NULL. It lasts until the next call. */
const struct cox_change *cox_agenda_first(struct cox_agenda *agenda, double time);
void cox_agenda_drop_first(struct cox_agenda *agenda); /* the one just seen */
/* Fail if the scratch file did, after which changes have been lost. */
int cox_agenda_check(const struct cox_agenda *agenda, struct cox_error *err);

#endif
