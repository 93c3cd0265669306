/* reload.h - cox.ini while the server runs, and when it has mistakes.
 *
 * The text of the last file that had none is kept in the store, and stays in force in place of one
 * that has. A change to the queues applies at once, and any other at the next start. */
#ifndef COX_RELOAD_H
#define COX_RELOAD_H

#include "base/buf.h"
#include "server/core.h"

/* Reads. Set the server's `config`, and add what is wrong to its `problems`. */
void cox_reload_start(struct cox_server *server);
void cox_reload_stop(struct cox_server *server); /* after the workers; it may not have started */

/* What tells one state of a file from another. */
struct cox_file_stamp {
    int64_t inode, size_bytes, changed_ns;
};

/* A look at whether the file has changed. It is begun and ended on the loop, and taken in between
 * on a thread. */
struct cox_look {
    const char *path;
    struct cox_file_stamp known, found;
    struct cox_buf text;
    struct cox_strv problems;
};

void cox_look_begin(struct cox_look *look, const struct cox_server *server);
void cox_look_take(struct cox_look *look);
void cox_look_end(struct cox_look *look, struct cox_server *server); /* and freed; again is fine */
void cox_look_free(struct cox_look *look);

/* Have it looked at now and then, for as long as jobs wait. */
void cox_reload_keep_watch(struct cox_server *server);

/* What is wrong with the file as it was last seen. */
const struct cox_strv *cox_reload_mistakes(const struct cox_server *server);
/* Whether it differs from what is in force, in sections that are read only at the start. */
bool cox_reload_needs_restart(const struct cox_server *server);

#endif
