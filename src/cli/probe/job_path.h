/* job_path.h - a path in a job's working directory, and what can be done with it. */
#ifndef COX_PROBE_JOB_PATH_H
#define COX_PROBE_JOB_PATH_H

#include "cli/client.h"

enum { COX_TRANSFER_CHUNK = 256 << 10 };

struct cox_job_path {
    struct cox_client *client;
    char *job;  /* pinned: "7" or "7.3" */
    char *rank; /* from 7@2:PATH, or NULL */
    char *path; /* "" for the working directory */
};

/* Read JOB:PATH, or JOB alone. `remote` is to be freed even after a failure. */
int cox_job_path_parse(struct cox_client *client, const char *word, struct cox_job_path *remote,
                       struct cox_error *err);
struct cox_job_path cox_job_path_below(const struct cox_job_path *remote, const char *path);
void cox_job_path_free(struct cox_job_path *remote);

/* The route of `action` on it, to which parameters may be added. */
struct cox_buf cox_job_path_route(const struct cox_job_path *remote, const char *action);
/* Send a GET and wait for the head, again if the server dies meanwhile. Frees `route`. */
int cox_job_path_request(const struct cox_job_path *remote, struct cox_buf *route,
                         struct cox_error *err);

json_t *cox_job_path_stat(const struct cox_job_path *remote, bool follow, struct cox_error *err);
bool cox_entry_is_dir(const json_t *entry);
/* Whether an entry from cox_job_path_stat is the very file at the local `path`. */
bool cox_entry_is_local(const json_t *entry, const char *path);
int cox_job_path_remove(const struct cox_job_path *remote, bool recursive, struct cox_error *err);

/* The last name in a path, past any slashes at its end. NULL for ".", ".." or none. */
char *cox_last_name(const char *path);
mode_t cox_own_umask(void);

#endif
