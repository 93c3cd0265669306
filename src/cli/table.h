/* table.h - aligned columns on standard output.
 *
 * Cells are added from left to right, and a row ends when it is full. They are escaped, and on a
 * terminal the columns that may be cut are cut to its width. */
#ifndef COX_TABLE_H
#define COX_TABLE_H

#include "cli/print.h"

struct cox_column {
    const char *title; /* with NULL in the first column, there is no heading */
    bool right;        /* aligned to the right, as numbers are */
    bool cut;          /* may be shortened */
    bool optional;     /* left out if all its cells are empty */
};

struct cox_table;

/* `columns` must outlive the table. */
struct cox_table *cox_table_create(const struct cox_column *columns, size_t count);
void cox_table_add(struct cox_table *table, enum cox_colour colour, const char *fmt, ...)
    COX_PRINTF(3, 4);
/* Add the string `object`[`key`], or an empty cell if there is none. */
void cox_table_add_field(struct cox_table *table, enum cox_colour colour, const json_t *object,
                         const char *key);
/* Print and forget the rows so far, so that a long list needs little memory. The heading comes
 * before the first row only, and later rows keep at least the widths of earlier ones. */
void cox_table_flush(struct cox_table *table);
/* Flush and free. */
void cox_table_finish(struct cox_table *table);

#endif
