#include "cli/run/thread.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* The default is `ulimit -s`, which users of Fortran set to gigabytes. */
enum { STACK_BYTES = 1 << 20 };

int cox_thread_start(void *(*function)(void *), struct cox_error *err)
{
    sigset_t all;
    sigfillset(&all);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &all);
    pthread_t thread;
    int code = pthread_create(&thread, &attributes, function, NULL);
    pthread_attr_destroy(&attributes);
    errno = code;
    return code ? cox_fail_errno(err, "cannot start a thread") : 0;
}
