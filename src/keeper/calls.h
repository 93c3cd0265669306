/* calls.h - reaching into a run: the calls of docs/protocol.md. */
#ifndef COX_CALLS_H
#define COX_CALLS_H

#include "keeper/run.h"

/* Carry out a CALL frame and reply, now or later. `run` is NULL if the keeper has none. */
void cox_call_handle(struct cox_report *report, struct cox_keeper_run *run,
                     const struct cox_frame *frame);

/* Answer the `stdin` call that waits, if one does. `arg` is the run. */
void cox_call_answer_input(void *arg);

/* Send a signal where the `signal` call sends it. Returns how many ranks got it. */
size_t cox_call_signal(struct cox_keeper_run *run, int number, int64_t rank);

#endif
