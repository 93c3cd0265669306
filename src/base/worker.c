#include "base/worker.h"

#include "base/mem.h"

#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

struct chore {
    void (*work)(void *arg);
    void (*done)(void *arg);
    void *arg;
    STAILQ_ENTRY(chore) link;
};
STAILQ_HEAD(chores, chore);

struct cox_workers {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    struct chores waiting, finished;
    unsigned unfinished;
    bool stopping;
    pthread_t *threads;
    unsigned started, most;
    int finished_fd;
    struct event *finished_event;
};

static void *serve(void *arg)
{
    struct cox_workers *workers = arg;
    for (;;) {
        pthread_mutex_lock(&workers->lock);
        while (STAILQ_EMPTY(&workers->waiting) && !workers->stopping)
            pthread_cond_wait(&workers->wake, &workers->lock);
        struct chore *chore = STAILQ_FIRST(&workers->waiting);
        if (chore)
            STAILQ_REMOVE_HEAD(&workers->waiting, link);
        pthread_mutex_unlock(&workers->lock);
        if (!chore)
            return NULL;

        chore->work(chore->arg);

        pthread_mutex_lock(&workers->lock);
        STAILQ_INSERT_TAIL(&workers->finished, chore, link);
        workers->unfinished--;
        pthread_mutex_unlock(&workers->lock);
        eventfd_write(workers->finished_fd, 1);
    }
}

static void on_finished(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_workers *workers = arg;
    eventfd_t count = 0;
    eventfd_read(fd, &count);
    pthread_mutex_lock(&workers->lock);
    struct chore *chore = STAILQ_FIRST(&workers->finished);
    STAILQ_INIT(&workers->finished);
    pthread_mutex_unlock(&workers->lock);
    while (chore) {
        struct chore *next = STAILQ_NEXT(chore, link);
        chore->done(chore->arg);
        free(chore);
        chore = next;
    }
}

struct cox_workers *cox_workers_create(struct event_base *base, unsigned most)
{
    struct cox_workers *workers = cox_alloc(1, sizeof(*workers));
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->wake, NULL);
    STAILQ_INIT(&workers->waiting);
    STAILQ_INIT(&workers->finished);
    workers->threads = cox_alloc(most, sizeof(pthread_t));
    workers->most = most;
    workers->finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    workers->finished_event =
        event_new(base, workers->finished_fd, EV_READ | EV_PERSIST, on_finished, workers);
    event_add(workers->finished_event, NULL);
    return workers;
}

void cox_workers_destroy(struct cox_workers *workers)
{
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->stopping = true;
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_broadcast(&workers->wake);
    for (unsigned i = 0; i < workers->started; i++)
        pthread_join(workers->threads[i], NULL);
    workers->started = workers->most = 0; /* what `done` submits now runs in place */
    while (!STAILQ_EMPTY(&workers->finished))
        on_finished(workers->finished_fd, 0, workers);
    event_free(workers->finished_event);
    close(workers->finished_fd);
    free(workers->threads);
    free(workers);
}

static void add_thread(struct cox_workers *workers)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&workers->threads[workers->started], NULL, serve, workers) == 0)
        workers->started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void cox_workers_submit(struct cox_workers *workers, void (*work)(void *arg),
                        void (*done)(void *arg), void *arg)
{
    struct chore *chore = cox_alloc(1, sizeof(*chore));
    *chore = (struct chore){.work = work, .done = done, .arg = arg};
    pthread_mutex_lock(&workers->lock);
    if (workers->unfinished >= workers->started && workers->started < workers->most)
        add_thread(workers);
    if (workers->started) {
        workers->unfinished++;
        STAILQ_INSERT_TAIL(&workers->waiting, chore, link);
    } else {
        work(arg); /* no thread could be had, as at the process limit: slow is better than stuck */
        STAILQ_INSERT_TAIL(&workers->finished, chore, link);
        eventfd_write(workers->finished_fd, 1);
    }
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->wake);
}
