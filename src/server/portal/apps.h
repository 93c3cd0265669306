/* apps.h - the catalogue: the entries in force, which are all in memory. */
#ifndef COX_PORTAL_APPS_H
#define COX_PORTAL_APPS_H

#include "model/app.h"
#include "server/job.h"

struct cox_entry {
    struct cox_app *app;
    char *file; /* the name that it was added under */
    struct cox_buf text;
    int64_t changed_us;
};

/* Reads. */
void cox_apps_start(struct cox_server *server);
void cox_apps_stop(struct cox_server *server); /* after the workers; it may not have started */

/* An entry lasts until the catalogue next changes. They are in order of name, and NULL follows. */
const struct cox_entry *cox_apps_at(const struct cox_server *server, size_t index);
const struct cox_entry *cox_apps_find(const struct cox_server *server, const char *name,
                                      struct cox_error *err);

/* Put it in place of any of its name. On success it takes what `entry` holds. */
int cox_apps_put(struct cox_server *server, struct cox_entry *entry, struct cox_error *err);
void cox_apps_remove(struct cox_server *server, const char *name);
void cox_entry_free(struct cox_entry *entry); /* accepts a zeroed one */

/* The queues that its jobs may use, of which there is at least one; the default comes first. */
void cox_apps_queues(const struct cox_server *server, const struct cox_app *app,
                     struct cox_strv *queues);

/* Whether the catalogue would still let a member run this job, unchanged. */
int cox_apps_check_retry(const struct cox_job *job, struct cox_error *err);

struct cox_uploads *cox_apps_uploads(const struct cox_server *server);

#endif
