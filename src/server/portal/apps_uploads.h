/* apps_uploads.h - the input files that came with members' requests.
 *
 * Those of one request have a directory in $COX_HOME/uploads. It is apart from the job's results,
 * so that no job can replace what its next attempt will be given. It goes when the job is done or
 * is removed, or has failed and its user needs the room. */
#ifndef COX_PORTAL_APPS_UPLOADS_H
#define COX_PORTAL_APPS_UPLOADS_H

#include "server/core.h"

struct cox_uploads;

struct cox_upload_dir {
    char *path;
    int64_t user, size_bytes;
    int64_t job; /* 0 while the request is under way */
    TAILQ_ENTRY(cox_upload_dir) link;
};

/* Reads, and blocks. What a server that died has left of requests is removed. */
struct cox_uploads *cox_uploads_load(struct cox_server *server);
void cox_uploads_destroy(struct cox_uploads *uploads);

/* What a user's unfinished jobs and requests have. */
int64_t cox_uploads_needed_bytes(const struct cox_uploads *uploads, int64_t user);
int cox_uploads_check_room(const struct cox_uploads *uploads, int64_t user, int64_t size_bytes,
                           struct cox_error *err);
/* Take that room. The caller makes the directory, and then either sets `job` or drops it.
 * `request` is what the job will be known by, and has no '.' or '/'. */
struct cox_upload_dir *cox_uploads_reserve(struct cox_uploads *uploads, int64_t user,
                                           int64_t size_bytes, const char *request);
void cox_uploads_drop(struct cox_uploads *uploads, struct cox_upload_dir *dir);

bool cox_uploads_kept(const struct cox_uploads *uploads, int64_t job);
/* These jobs will not run again. */
void cox_uploads_release(const struct cox_server *server, const int64_t jobs[], size_t count);

#endif
