/* sql.h - running statements; for the store's own files only.
 *
 * `sql` is a string constant, prepared once and found again by its address. Each letter of `types`
 * stands for one parameter: i an int64_t, n an int64_t that is NULL if negative, t text and s bytes
 * (each a C string or NULL), b a pointer and a size_t. */
#ifndef COX_SQL_H
#define COX_SQL_H

#include "base/json.h"
#include "model/state.h"
#include "store/store.h"

#include <sqlite3.h>

/* Queue a statement in the open batch. The values are copied. */
void cox_sql_write(struct cox_store *store, const char *sql, const char *types, ...);
/* The same, but it asks for no commit, and waits for the next that something else asks for. */
void cox_sql_write_idly(struct cox_store *store, const char *sql, const char *types, ...);

/* A query's current row, whose columns are taken from left to right. */
struct cox_row {
    struct cox_store *store;
    sqlite3_stmt *statement;
    int column;
};

struct cox_row cox_sql_query(struct cox_store *store, const char *sql, const char *types, ...);
bool cox_row_next(struct cox_row *row);
void cox_row_end(struct cox_row *row);      /* for a query that is left before its end */
int64_t cox_sql_number(struct cox_row row); /* the first value, or 0; ends the query */

int64_t cox_row_int(struct cox_row *row);      /* 0 for NULL */
int64_t cox_row_optional(struct cox_row *row); /* -1 for NULL */
enum cox_state cox_row_state(struct cox_row *row);
const char *cox_row_text(struct cox_row *row); /* borrowed; "" for NULL */
char *cox_row_dup(struct cox_row *row);        /* NULL for NULL */
/* A new object; empty if the column holds anything else, as it may after a repair. */
json_t *cox_row_object(struct cox_row *row);
void cox_row_bytes(struct cox_row *row, struct cox_buf *out);

/* JSON that is likely to be read back soon. The first takes `value` and returns its text, which the
 * caller frees. The second returns a reference to a value that must not be changed, or NULL. It
 * parses nothing if the column has the text that was made last. */
char *cox_sql_json_text(struct cox_store *store, json_t *value);
json_t *cox_row_shared_json(struct cox_row *row);

/* Record the counters in the database, as is needed before the newest rows are removed. */
void cox_sql_save_counters(struct cox_store *store);

#endif
