/* csv.h - the records of delimited text whose lines end in LF, and that holds no NUL. */
#ifndef COX_CSV_H
#define COX_CSV_H

#include "base/buf.h"

#include <stdbool.h>

enum { COX_MAX_ROW_BYTES = 64 << 10 };

struct cox_csv {
    const char *at; /* the start of the next record; the text ends at a NUL */
    size_t line;    /* that it starts in */
    char delimiter; /* a blank stands for any run of them; '\n' for none, in a single column */
};

struct cox_record {
    struct cox_buf cells; /* each followed by a NUL */
    size_t count;
    size_t filled; /* the cells up to the last that is not empty */
    size_t line;
};

/* Read the next record that is not empty. Blanks around a cell are dropped, unless quoted. Returns
 * 1, 0 at the end, or -1; an error does not name the line, which is record->line. */
int cox_csv_next(struct cox_csv *csv, struct cox_record *record, struct cox_error *err);

#endif
