/* worker.h - threads that do what would block an event loop. */
#ifndef COX_WORKER_H
#define COX_WORKER_H

struct event_base;
struct cox_workers;

/* Threads are started as they are needed, up to `most`. */
struct cox_workers *cox_workers_create(struct event_base *base, unsigned most);
/* Finish all that was submitted, then end the threads. Accepts NULL. */
void cox_workers_destroy(struct cox_workers *workers);

/* Call `work` on a thread, and then `done` on the loop. */
void cox_workers_submit(struct cox_workers *workers, void (*work)(void *arg),
                        void (*done)(void *arg), void *arg);

#endif
