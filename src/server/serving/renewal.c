#include "server/serving/renewal.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/worker.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LOOK_EVERY_MS = 2000 };

struct stamp {
    int64_t inode, size_bytes, changed_ns;
};

struct cox_renewal {
    struct cox_workers *workers;
    struct cox_timer *timer; /* not set while a thread looks */
    struct cox_setup *setup; /* NULL once stopped */
    char *paths[2];
    struct stamp stamps[2];
    bool changed;
    struct cox_certificate *found;
    struct cox_error err;
};

static void release(struct cox_renewal *renewal)
{
    cox_timer_destroy(renewal->timer);
    cox_certificate_destroy(renewal->found);
    free(renewal->paths[0]);
    free(renewal->paths[1]);
    free(renewal);
}

static void look(void *arg)
{
    struct cox_renewal *renewal = arg;
    struct stamp stamps[2];
    for (size_t i = 0; i < COX_COUNT(stamps); i++) {
        struct stat status = {.st_size = -1};
        stat(renewal->paths[i], &status);
        stamps[i] = (struct stamp){(int64_t)status.st_ino, status.st_size,
                                   status.st_ctim.tv_sec * 1000000000 + status.st_ctim.tv_nsec};
    }
    renewal->changed = renewal->changed || memcmp(stamps, renewal->stamps, sizeof(stamps)) != 0;
    memcpy(renewal->stamps, stamps, sizeof(stamps));
    if (renewal->changed)
        renewal->found = cox_certificate_load(renewal->paths[0], renewal->paths[1], &renewal->err);
}

static void on_looked(void *arg)
{
    struct cox_renewal *renewal = arg;
    struct cox_setup *setup = renewal->setup;
    if (!setup) {
        release(renewal);
        return;
    }
    cox_timer_set(renewal->timer, LOOK_EVERY_MS);
    if (renewal->found) {
        if (!cox_streq(renewal->found->fingerprint, setup->certificate->fingerprint))
            cox_log("now serving the certificate %s", renewal->found->fingerprint);
        cox_certificate_destroy(setup->certificate);
        setup->certificate = renewal->found;
        renewal->found = NULL;
        renewal->changed = false;
        cox_str_replace(&setup->trouble, NULL);
    } else if (renewal->changed) {
        cox_error_prefix(&renewal->err, "the earlier certificate is still served");
        if (!cox_streq(setup->trouble, renewal->err.message))
            cox_log("%s", renewal->err.message);
        cox_str_replace(&setup->trouble, renewal->err.message);
    }
}

static void on_due(void *arg)
{
    struct cox_renewal *renewal = arg;
    cox_workers_submit(renewal->workers, look, on_looked, renewal);
}

struct cox_renewal *cox_renewal_start(struct cox_server *server, struct cox_setup *setup)
{
    struct cox_renewal *renewal = cox_alloc(1, sizeof(*renewal));
    renewal->workers = server->workers;
    renewal->setup = setup;
    renewal->paths[0] = cox_strdup(setup->plan.cert);
    renewal->paths[1] = cox_strdup(cox_setup_key_path(setup));
    renewal->timer = cox_timer_create(server->base, on_due, renewal);
    cox_timer_set(renewal->timer, LOOK_EVERY_MS);
    return renewal;
}

void cox_renewal_stop(struct cox_renewal *renewal)
{
    if (renewal && cox_timer_is_set(renewal->timer))
        release(renewal);
    else if (renewal)
        renewal->setup = NULL;
}
