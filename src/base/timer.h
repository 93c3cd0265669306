/* timer.h - a one-shot callback from the event loop. */
#ifndef COX_TIMER_H
#define COX_TIMER_H

#include <stdbool.h>
#include <stdint.h>

struct event_base;
struct cox_timer;

/* The callback may destroy the timer. */
struct cox_timer *cox_timer_create(struct event_base *base, void (*fire)(void *arg), void *arg);
void cox_timer_destroy(struct cox_timer *timer); /* accepts NULL */

/* Fire after `delay_ms`, in place of any earlier setting. 0 means later in this turn of the loop.
 */
void cox_timer_set(struct cox_timer *timer, int64_t delay_ms);
/* The same, unless it is set already. */
void cox_timer_ensure(struct cox_timer *timer, int64_t delay_ms);
/* Fire in the next turn of the loop, after whatever else has become ready. */
void cox_timer_yield(struct cox_timer *timer);
void cox_timer_stop(struct cox_timer *timer);
bool cox_timer_is_set(const struct cox_timer *timer);
int64_t cox_timer_left_ms(const struct cox_timer *timer); /* 0 unless it is set for later */

#endif
