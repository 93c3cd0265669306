#include "server/portal/disk_survey.h"

#include "base/mem.h"
#include "base/walk.h"
#include "store/users.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

struct holding {
    int64_t user, bytes;
    struct cox_buf jobs; /* their ids */
};

struct cox_disk_survey {
    struct cox_server *server;
    struct holding *holdings;
    size_t count;
    void (*measured)(void *server, int64_t user, int64_t bytes);
    void (*done)(void *server);
};

void cox_disk_survey_add(struct cox_disk_survey **slot, struct cox_server *server, int64_t user)
{
    if (!*slot)
        *slot = cox_alloc(1, sizeof(**slot));
    struct cox_disk_survey *survey = *slot;
    survey->server = server;
    survey->holdings = cox_realloc(survey->holdings, survey->count + 1, sizeof(struct holding));
    struct holding *holding = &survey->holdings[survey->count++];
    *holding = (struct holding){.user = user};
    cox_store_list_jobs_of(server->store, user, &holding->jobs);
}

/* By size, since some file systems count a file's blocks only long after it is written. */
static int add_file(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    (void)err;
    int64_t *bytes = arg;
    if (!S_ISDIR(entry->status.st_mode))
        *bytes += COX_MIN(entry->status.st_size, INT64_MAX - *bytes);
    return 0;
}

static void measure(void *arg)
{
    const struct cox_disk_survey *survey = arg;
    for (size_t i = 0; i < survey->count; i++) {
        struct holding *holding = &survey->holdings[i];
        struct cox_walk walk = {.visit = add_file, .arg = &holding->bytes, .skip_unreadable = true};
        for (size_t at = 0; at < holding->jobs.size; at += sizeof(int64_t)) {
            int64_t job = 0;
            struct cox_error ignored; /* a job that has written nothing has no directory */
            memcpy(&job, holding->jobs.data + at, sizeof(job));
            char *dir = cox_strdupf("%s/jobs/%lld", survey->server->home.dir, (long long)job);
            cox_walk_run(&walk, AT_FDCWD, dir, &ignored);
            free(dir);
        }
    }
}

static void report(void *arg)
{
    struct cox_disk_survey *survey = arg;
    for (size_t i = 0; i < survey->count; i++) {
        survey->measured(survey->server, survey->holdings[i].user, survey->holdings[i].bytes);
        cox_buf_free(&survey->holdings[i].jobs);
    }
    survey->done(survey->server);
    free(survey->holdings);
    free(survey);
}

void cox_disk_survey_start(struct cox_disk_survey *survey,
                           void (*measured)(void *server, int64_t user, int64_t bytes),
                           void (*done)(void *server))
{
    survey->measured = measured;
    survey->done = done;
    cox_workers_submit(survey->server->workers, measure, report, survey);
}
