/* rows.h - what the readers of logs and tables share: lines, cells, and times of day. */
#ifndef COX_ROWS_H
#define COX_ROWS_H

#include "timeline/format/formats.h"

enum { COX_MOST_CELLS = 100000 };

/* Give `take` each line that is not blank, at the pace of cox_import_pace. An error
 * of EINVAL or E2BIG is the line's fault and gets its place; but EINVAL in a last line that breaks
 * off is only a warning, so `take` should check a line before it records any of it. */
int cox_rows_read(struct cox_import *import,
                  int (*take)(void *arg, char *line, struct cox_error *err), void *arg,
                  struct cox_error *err);
/* Warn with the place of the current line, unless `*said`, which is then set. */
void cox_rows_warn_once(struct cox_import *import, bool *said, const char *message);

struct cox_cell {
    char *text;
    bool quoted;
};

/* Zeroed, it is empty. Free its `items` at the end. */
struct cox_cells {
    struct cox_cell *items;
    size_t count, capacity;
};

/* These cut up the text in place, and drop the blanks around a cell. */
char *cox_cell_trim(char *text);
int cox_cells_add(struct cox_cells *cells, char *text, bool quoted, struct cox_error *err);
/* With `quotes`, as in CSV, though a cell may not span lines. */
int cox_cells_split(struct cox_cells *cells, char *line, char delimiter, bool quotes,
                    struct cox_error *err);

/* Seconds since 1970 at that date and time in UTC, or NAN if there is no such time. */
double cox_date_utc(const int parts[6]); /* year, month, day, hour, minute, second */
/* A number of seconds, or 2026-01-31 12:00:00[.5][ZONE] with a space or a T; otherwise NAN. Without
 * a zone it is in ours. Of a time that comes twice as the clocks go back, it is the first, unless
 * that is before `not_before`. */
double cox_date_parse(const char *text, double not_before);

#endif
