/* The loop's own timers count milliseconds, which is too coarse for this. */
#include "store/linger.h"

#include "base/mem.h"

#include <event2/event.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { LONGEST_US = 5000 };

struct cox_linger {
    void (*over)(void *arg);
    void *arg;
    int fd; /* -1 if no timer could be had, and then nothing is held */
    struct event *event;
    int64_t expected, commit_us;
    bool holding, overdue;
};

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_linger *linger = arg;
    uint64_t count = 0;
    linger->overdue |= read(fd, &count, sizeof(count)) > 0 && linger->holding;
    if (linger->overdue)
        linger->over(linger->arg);
}

struct cox_linger *cox_linger_create(struct event_base *base, void (*over)(void *arg), void *arg)
{
    struct cox_linger *linger = cox_alloc(1, sizeof(*linger));
    *linger = (struct cox_linger){.over = over, .arg = arg};
    linger->fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    linger->event = event_new(base, linger->fd, EV_READ | EV_PERSIST, on_timer, linger);
    if (linger->fd >= 0)
        event_add(linger->event, NULL);
    return linger;
}

void cox_linger_destroy(struct cox_linger *linger)
{
    event_free(linger->event);
    if (linger->fd >= 0)
        close(linger->fd);
    free(linger);
}

void cox_linger_expect(struct cox_linger *linger)
{
    linger->expected++;
}

void cox_linger_arrive(struct cox_linger *linger)
{
    if (linger->expected && !--linger->expected && linger->holding)
        linger->over(linger->arg);
}

int64_t cox_linger_limit_us(const struct cox_linger *linger)
{
    return linger->commit_us / 2;
}

bool cox_linger_holds(struct cox_linger *linger)
{
    struct itimerspec limit = {.it_value.tv_nsec = cox_linger_limit_us(linger) * 1000 + 1};
    linger->holding = linger->expected && !linger->overdue &&
                      (linger->holding || timerfd_settime(linger->fd, 0, &limit, NULL) == 0);
    linger->overdue = false;
    if (!linger->holding)
        linger->expected = 0;
    return linger->holding;
}

void cox_linger_note_commit(struct cox_linger *linger, int64_t took_us)
{
    took_us = COX_MAX(COX_MIN(took_us, 2 * LONGEST_US), 0);
    linger->commit_us = (linger->commit_us * 7 + took_us) / 8;
}
