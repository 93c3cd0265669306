#include "pmix/library.h"

#include "base/mem.h"

#include <dlfcn.h>
#include <errno.h>
#include <semaphore.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int open_one(struct cox_libpmix *library, const char *path, struct cox_error *err)
{
    static const struct {
        const char *name;
        size_t offset;
    } symbols[] = {
        {"PMIx_Error_string", offsetof(struct cox_libpmix, error_string)},
        {"PMIx_server_init", offsetof(struct cox_libpmix, server_init)},
        {"PMIx_generate_regex", offsetof(struct cox_libpmix, generate_regex)},
        {"PMIx_generate_ppn", offsetof(struct cox_libpmix, generate_ppn)},
        {"PMIx_server_register_nspace", offsetof(struct cox_libpmix, register_nspace)},
        {"PMIx_server_deregister_nspace", offsetof(struct cox_libpmix, deregister_nspace)},
        {"PMIx_server_register_client", offsetof(struct cox_libpmix, register_client)},
        {"PMIx_server_setup_fork", offsetof(struct cox_libpmix, setup_fork)},
        {"PMIx_server_dmodex_request", offsetof(struct cox_libpmix, dmodex_request)},
    };
    /* Global, because its plug-ins look for its symbols there. */
    void *handle = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);
    if (!handle)
        return cox_fail(err, ENOENT, "%s", dlerror());
    for (size_t i = 0; i < COX_COUNT(symbols); i++) {
        void *address = dlsym(handle, symbols[i].name);
        if (!address) {
            dlclose(handle);
            return cox_fail(err, ENOSYS, "'%s' has no %s", path, symbols[i].name);
        }
        memcpy((char *)library + symbols[i].offset, &address, sizeof(address));
    }
    return 0;
}

int cox_libpmix_open(struct cox_libpmix *library, char *const *candidates, struct cox_error *err)
{
    struct cox_error first;
    struct cox_error later;
    for (size_t i = 0; candidates[i]; i++) {
        if (open_one(library, candidates[i], i ? &later : &first) == 0)
            return 0;
    }
    return cox_fail(err, ENOENT,
                    "libpmix cannot be loaded (%s); install it (libpmix2 on Debian), or set "
                    "COX_LIBPMIX to its path",
                    candidates[0] ? first.message : "none was named");
}

/* Older versions have no blocking form of their calls. */
struct pending {
    sem_t finished;
    pmix_status_t status;
    pmix_nspace_t group;
};

static void prepare(struct pending *pending, const char *group)
{
    sem_init(&pending->finished, 0, 0);
    snprintf(pending->group, sizeof(pending->group), "%s", group);
}

static void on_finished(pmix_status_t status, void *arg)
{
    struct pending *pending = arg;
    pending->status = status;
    sem_post(&pending->finished);
}

static pmix_status_t await(struct pending *pending, pmix_status_t started)
{
    if (started == PMIX_SUCCESS) {
        TEMP_FAILURE_RETRY(sem_wait(&pending->finished));
        started = pending->status;
    }
    sem_destroy(&pending->finished);
    return started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started;
}

pmix_status_t cox_libpmix_register(const struct cox_libpmix *library, const char *group,
                                   uint32_t local_ranks, pmix_info_t *info, size_t info_count)
{
    struct pending pending;
    prepare(&pending, group);
    return await(&pending, library->register_nspace(pending.group, (int)local_ranks, info,
                                                    info_count, on_finished, &pending));
}

pmix_status_t cox_libpmix_admit(const struct cox_libpmix *library, const pmix_proc_t *rank,
                                void *arg)
{
    struct pending pending;
    prepare(&pending, rank->nspace);
    return await(&pending,
                 library->register_client(rank, getuid(), getgid(), arg, on_finished, &pending));
}

void cox_libpmix_deregister(const struct cox_libpmix *library, const char *group)
{
    struct pending pending;
    prepare(&pending, group);
    library->deregister_nspace(pending.group, on_finished, &pending);
    await(&pending, PMIX_SUCCESS);
}
