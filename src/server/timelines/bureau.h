/* bureau.h - the threads and the open files that serve timelines.
 *
 * They are apart from the server's other workers, so that no query delays those. A bureau is set up
 * at the first request and cleared away when it has been idle for a while. */
#ifndef COX_BUREAU_H
#define COX_BUREAU_H

#include "server/core.h"
#include "server/timelines/imports.h"
#include "server/timelines/shelf.h"

enum { COX_MOST_ROSTERS = 16, COX_MOST_ERRANDS = 8 };

/* What is known of a job's roster that lies in `roster_dir`. */
struct cox_roster_note {
    int64_t job, task;
    uint64_t stamp; /* of the job as it was */
    int64_t made_ms, cost_ms;
};

struct cox_bureau {
    struct cox_server *server;
    struct cox_strv recent; /* files, the latest last */
    unsigned users;
    int64_t used_ms;
    struct cox_timer *sweep;

    /* Valid while it is held. */
    struct cox_workers *queries, *downloads, *errands;       /* the last two wait long for others */
    struct cox_workers *members_queries, *members_downloads; /* so that they delay nobody else */
    unsigned errand_count;
    struct cox_shelf *shelf;
    struct cox_imports *imports;
    char *roster_dir;
    struct cox_roster_note rosters[COX_MOST_ROSTERS];
    atomic_bool stopping;
};

struct cox_bureau *cox_bureau_create(struct cox_server *server);
void cox_bureau_destroy(
    struct cox_bureau *bureau); /* once requests have been told to end; accepts NULL */

void cox_bureau_hold(struct cox_bureau *bureau);
void cox_bureau_release(struct cox_bureau *bureau);

void cox_bureau_note_file(struct cox_bureau *bureau, const char *path);

#endif
