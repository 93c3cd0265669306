/* Preloaded into ranks that may be MPICH's, when they may talk by TCP.
 *
 * In MPI_Finalize, MPICH 4.0 closes its UCX endpoints and then sleeps in a PMI barrier. Over TCP,
 * closing an endpoint needs an answer from its far end. A rank that comes a moment late gets none
 * from one that sleeps, and the job hangs. So while MPICH waits there, we keep its workers going.
 *
 * This may be loaded into any program on any host. So it is linked to nothing, needs no version of
 * any C library, and leaves other callers of these functions as they were. */
#include "keeper/mpi.h"

#include <dlfcn.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

/* An older glibc has these only in programs that link libdl, as UCX does. */
#pragma weak dladdr
#pragma weak dlclose
#pragma weak dlopen
#pragma weak dlsym

enum { MAX_WORKERS = 64, POLL_MS = 2, UCX_UNSUPPORTED = -22 };

#define CALLER __builtin_return_address(0)

static struct {
    void *_Atomic handle;
    const void *owner; /* the library that made it */
} workers[MAX_WORKERS];
static atomic_uint worker_count;

static const void *_Atomic closer; /* the library that has begun to close its endpoints */
static ssize_t (*next_read)(int fd, void *data, size_t size);

static const void *library_of(const void *code)
{
    Dl_info info;
    return dladdr(code, &info) ? info.dli_fbase : NULL;
}

/* Store in `function` what the code at `caller` would have called without us. */
static void find_next(const char *name, const void *caller, void *function)
{
    void *address = dlsym(RTLD_NEXT, name);
    Dl_info info;
    /* Python loads its modules, and so their libraries, out of everyone else's sight. */
    void *library = !address && caller && dladdr(caller, &info)
                        ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    if (library) {
        address = dlsym(library, name);
        dlclose(library);
    }
    memcpy(function, (const void *)&address, sizeof(address));
}

__attribute__((constructor)) static void find_read(void)
{
    if (dlsym)
        find_next("read", NULL, (void *)&next_read);
}

int ucp_worker_create(void *context, const void *settings, void **worker)
{
    signed char (*next)(void *, const void *, void **) = NULL; /* UCX's status is one byte */
    find_next("ucp_worker_create", CALLER, (void *)&next);
    int status = next ? (int)next(context, settings, worker) : UCX_UNSUPPORTED;
    unsigned index = status == 0 ? worker_count++ : MAX_WORKERS;
    if (index < MAX_WORKERS) {
        workers[index].owner = library_of(CALLER);
        workers[index].handle = *worker;
    }
    return status;
}

void ucp_worker_destroy(void *worker)
{
    for (size_t i = 0; i < MAX_WORKERS; i++) {
        if (workers[i].handle == worker)
            workers[i].handle = NULL;
    }
    void (*next)(void *) = NULL;
    find_next("ucp_worker_destroy", CALLER, (void *)&next);
    next(worker);
}

void *ucp_disconnect_nb(void *endpoint)
{
    void *(*next)(void *) = NULL;
    find_next("ucp_disconnect_nb", CALLER, (void *)&next);
    closer = library_of(CALLER);
    return next(endpoint);
}

static void progress_until_readable(int fd, const void *caller)
{
    unsigned (*progress)(void *) = NULL;
    find_next("ucp_worker_progress", caller, (void *)&progress);
    struct pollfd reply = {.fd = fd, .events = POLLIN};
    for (unsigned events = 1; progress && poll(&reply, 1, events ? 0 : POLL_MS) <= 0;) {
        events = 0;
        for (size_t i = 0; i < MAX_WORKERS; i++) {
            void *worker = workers[i].handle;
            if (worker && workers[i].owner == closer)
                events += progress(worker);
        }
    }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t read(int fd, void *data, size_t size)
{
    if (fd == COX_PMI_FD && closer && library_of(CALLER) == closer)
        progress_until_readable(fd, CALLER);
    return next_read ? next_read(fd, data, size) : readv(fd, &(struct iovec){data, size}, 1);
}

/* Otherwise a program built with AddressSanitizer refuses to start behind a preloaded library. */
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
