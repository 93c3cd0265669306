#include "base/timer.h"

#include "base/clock.h"
#include "base/mem.h"

#include <event2/event.h>
#include <stdlib.h>

struct cox_timer {
    struct event *event;
    void (*fire)(void *arg);
    void *arg;
    bool set;
};

static void on_event(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_timer *timer = arg;
    timer->set = false;
    timer->fire(timer->arg);
}

struct cox_timer *cox_timer_create(struct event_base *base, void (*fire)(void *arg), void *arg)
{
    struct cox_timer *timer = cox_alloc(1, sizeof(*timer));
    *timer = (struct cox_timer){evtimer_new(base, on_event, timer), fire, arg, false};
    return timer;
}

void cox_timer_destroy(struct cox_timer *timer)
{
    if (timer)
        event_free(timer->event);
    free(timer);
}

void cox_timer_set(struct cox_timer *timer, int64_t delay_ms)
{
    timer->set = true;
    if (delay_ms <= 0) {
        event_active(timer->event, EV_TIMEOUT, 0);
        return;
    }
    struct timeval delay = cox_timeval_ms(delay_ms);
    evtimer_add(timer->event, &delay);
}

void cox_timer_ensure(struct cox_timer *timer, int64_t delay_ms)
{
    if (!timer->set)
        cox_timer_set(timer, delay_ms);
}

void cox_timer_yield(struct cox_timer *timer)
{
    timer->set = true;
    evtimer_add(timer->event, &(struct timeval){0});
}

void cox_timer_stop(struct cox_timer *timer)
{
    timer->set = false;
    event_del(timer->event);
}

bool cox_timer_is_set(const struct cox_timer *timer)
{
    return timer->set;
}

int64_t cox_timer_left_ms(const struct cox_timer *timer)
{
    struct timeval due;
    if (!evtimer_pending(timer->event, &due))
        return 0;
    return COX_MAX((due.tv_sec * 1000000 + due.tv_usec - cox_wall_us()) / 1000, 0);
}
