/* thread.h - a thread that is never joined. */
#ifndef COX_RUN_THREAD_H
#define COX_RUN_THREAD_H

#include "base/error.h"

/* It starts with every signal blocked, and with NULL as its argument. */
int cox_thread_start(void *(*function)(void *), struct cox_error *err);

#endif
