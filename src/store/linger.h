/* linger.h - holding a commit back for writes that are about to come, so that they share its sync.
 * It is held for at most half the time that commits have been taking. */
#ifndef COX_STORE_LINGER_H
#define COX_STORE_LINGER_H

#include <stdbool.h>
#include <stdint.h>

struct event_base;
struct cox_linger;

/* `over` is called when a commit that was held may go. */
struct cox_linger *cox_linger_create(struct event_base *base, void (*over)(void *arg), void *arg);
void cox_linger_destroy(struct cox_linger *linger);

/* One more write is expected in the open batch; or one of those has come. */
void cox_linger_expect(struct cox_linger *linger);
void cox_linger_arrive(struct cox_linger *linger);
int64_t cox_linger_limit_us(const struct cox_linger *linger);

/* For the store. Once the first has said no, nothing is expected any more. */
bool cox_linger_holds(struct cox_linger *linger);
void cox_linger_note_commit(struct cox_linger *linger, int64_t took_us);

#endif
