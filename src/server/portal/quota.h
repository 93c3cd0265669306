/* quota.h - what each user may use, over all queues, and does. The owner has no quota.
 *
 * The scheduler keeps a user within max_cpus. The rest is checked when something is asked for, and
 * every second or so while a user who has a quota of hours or disk has jobs. */
#ifndef COX_PORTAL_QUOTA_H
#define COX_PORTAL_QUOTA_H

#include "model/spec.h"
#include "model/usage.h"
#include "server/portal/users.h"

void cox_quota_start(struct cox_server *server); /* reads; if there are users at the start */
void cox_quota_stop(struct cox_server *server);

/* The limit in force, or COX_NO_LIMIT. `user` may be NULL. */
int64_t cox_quota_limit(const struct cox_server *server, const struct cox_user *user,
                        enum cox_user_limit limit);
/* A user's limits have been changed. */
void cox_quota_apply(struct cox_server *server, const struct cox_user *user);
/* Bring every user's `use` up to date, apart from the disk. */
void cox_quota_tally(struct cox_server *server);

/* Whether the user of that id may have one more unfinished job, with this spec and so many bytes of
 * input. If not, `*field` is what the refusal belongs to: "cpus", "disk" if it is the input that
 * does not fit, or "quota". `field` may be NULL. */
int cox_quota_check(struct cox_server *server, int64_t id, const struct cox_spec *spec,
                    int64_t input_bytes, const char **field, struct cox_error *err);
/* Whether so many more bytes may be put in that user's jobs. */
int cox_quota_check_disk(struct cox_server *server, int64_t id, int64_t more_bytes,
                         struct cox_error *err);

/* A run of that user's has ended. */
void cox_quota_book(struct cox_server *server, int64_t id, const struct cox_usage *entry);
/* Files of that user's jobs have changed; or with COX_NOBODY, of anybody's. */
void cox_quota_note_files(struct cox_server *server, int64_t id);

#endif
