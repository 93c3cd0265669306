/* database.h - the SQLite file: its schema, and opening it whatever state it is in. */
#ifndef COX_DATABASE_H
#define COX_DATABASE_H

#include "base/error.h"

#include <sqlite3.h>

/* Open `path` for this process alone, creating or upgrading it as needed. A damaged file is set
 * aside and its intact rows go into a new one; `*repair_note` then says so, and the caller frees
 * it. */
sqlite3 *cox_database_open(const char *path, char **repair_note, struct cox_error *err);

/* Have the next open repair the file even if a quick check finds nothing. */
void cox_database_mark_damaged(const char *path);

/* Word the connection's last failure. The code is EBADMSG if the file is damaged. */
int cox_database_fail(sqlite3 *db, const char *verb, const char *path, struct cox_error *err);

#endif
