/* helm.h - the lead's steering: what the program offers, rounds at the gate, and the journal. */
#ifndef COX_STEER_HELM_H
#define COX_STEER_HELM_H

#include "keeper/steer/cast.h"
#include "keeper/steer/deck.h"

/* For mates. */

const struct cox_cast *cox_helm_cast(const struct cox_helm *helm);
/* The lowest and highest step of the ranks, up to a quarter of a second old for other hosts. */
void cox_helm_steps(struct cox_helm *helm, int64_t *lowest, int64_t *highest);
/* Whether the program is paused or about to be, or a change has yet to be applied. */
bool cox_helm_is_busy(const struct cox_helm *helm);
int64_t cox_helm_revision(const struct cox_helm *helm); /* of the offer */
void cox_helm_touch(struct cox_helm *helm); /* those who follow the offer get it again */

/* Steer as a `steer` call does, with nobody to answer. Takes `request`, which has a `who`. */
void cox_helm_steer(struct cox_helm *helm, json_t *request);
/* The journal's entry for a change that some rank has yet to apply, or NULL. Borrowed. */
const json_t *cox_helm_entry(const struct cox_helm *helm, int64_t number);
/* Add `fields`, which is taken, to that entry. They are in the journal when this returns 0, and so
 * in the steer's answer and in the entry that a replay has. */
int cox_helm_amend(struct cox_helm *helm, int64_t number, json_t *fields, struct cox_error *err);

/* From the balancing mate, at the lead: check a steer's `balance`, and return the value for its
 * entry. Its CHANGE has no values, since the mate finds the entry by the number. */
json_t *cox_balancing_check(struct cox_deck *deck, const json_t *wish, struct cox_error *err);

/* For the deck. */

struct cox_helm *cox_helm_create(struct cox_deck *deck);
void cox_helm_destroy(struct cox_helm *helm); /* accepts NULL */
void cox_helm_hear(struct cox_helm *helm, size_t part, const struct cox_frame *frame);
void cox_helm_set_until(struct cox_helm *helm, int64_t until); /* where to pause, or 0 */
void cox_helm_part_gone(struct cox_helm *helm, size_t part);
bool cox_helm_call(struct cox_helm *helm, const char *op, const json_t *request,
                   struct cox_ticket ticket);
void cox_helm_finish(struct cox_helm *helm, struct cox_outcome *outcome);

#endif
