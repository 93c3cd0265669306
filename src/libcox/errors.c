/* Thread-local storage would make libcox need more than the C library: the loader, or before glibc
 * 2.34 libpthread. So the texts are in a list that only grows, and are found by the thread's id.
 * Ids are reused, which bounds it. */
#include "libcox/errors.h"

#include <cox.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct last_error {
    struct last_error *next;
    pthread_t thread;
    char text[COX_LAST_ERROR_BYTES];
};

static struct last_error *_Atomic errors;
static atomic_bool has_lacked_memory;

static struct last_error *find_own(void)
{
    struct last_error *error = errors;
    while (error && !pthread_equal(error->thread, pthread_self()))
        error = error->next;
    return error;
}

static struct last_error *add_own(void)
{
    struct last_error *error = calloc(1, sizeof(*error));
    if (!error) {
        has_lacked_memory = true;
        return NULL;
    }
    error->thread = pthread_self();
    while (!atomic_compare_exchange_weak(&errors, &error->next, error))
        continue;
    return error;
}

int cox_lib_error(int code, const char *fmt, ...)
{
    struct last_error *error = find_own();
    if (error || (error = add_own())) {
        va_list args;
        va_start(args, fmt);
        vsnprintf(error->text, sizeof(error->text), fmt, args);
        va_end(args);
    }
    errno = code;
    return -1;
}

const char *cox_last_error(void)
{
    const struct last_error *error = find_own();
    return error ? error->text : has_lacked_memory ? "out of memory" : "";
}
