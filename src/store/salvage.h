/* salvage.h - reading the intact rows of a damaged SQLite file, without SQLite's help.
 *
 * SQLite gives up on a whole file whose first page is lost, and on a whole table below a lost
 * interior page. This looks at every page by itself instead. The file must have 4096-byte pages
 * with no reserved bytes, which is SQLite's default, and should have been written with
 * secure_delete, or else deleted rows may come back. */
#ifndef COX_SALVAGE_H
#define COX_SALVAGE_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct cox_salvage_value {
    int type; /* SQLITE_INTEGER, SQLITE_FLOAT, SQLITE_TEXT, SQLITE_BLOB or SQLITE_NULL */
    int64_t integer;
    double real;
    const void *data;
    size_t size;
};

struct cox_salvage_report {
    int64_t pages, unreadable_pages, rows, broken_rows;
};

/* Call `row` for each row of every rowid table in `path`, as of the last whole commit in
 * `path`-wal, even one that lies past a damaged frame. Neither file is changed. Returns -1 only if
 * one of them cannot be opened; the log need not exist.
 *
 * Rows come in no order and without their table's name; those of sqlite_schema and sqlite_sequence
 * are among them. Values are as stored: an INTEGER PRIMARY KEY is NULL, since it is the rowid, and
 * a REAL with no fraction may be an integer. They are valid during the call only, and no NUL
 * follows a text. Pages have no checksums, so damage within a value can go unseen: the caller
 * checks what it takes, and expects that a rowid may come twice. A row that ends in a whole page
 * of zeros is taken for damaged.
 *
 * `unreadable_pages` counts pages that are missing or hold nothing recognisable; any rows on them
 * are lost uncounted. Without the first page, free pages are among them. `broken_rows` counts rows
 * that were seen but could not be read whole. */
int cox_salvage(const char *path,
                void (*row)(void *arg, int64_t rowid, const struct cox_salvage_value *values,
                            size_t count),
                void *arg, struct cox_salvage_report *report, struct cox_error *err);

#endif
