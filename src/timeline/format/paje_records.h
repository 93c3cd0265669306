/* paje_records.h - what each record of a Pajé trace means. */
#ifndef COX_PAJE_RECORDS_H
#define COX_PAJE_RECORDS_H

#include "timeline/format/paje_header.h"
#include "timeline/format/paje_lines.h"

/* Zeroed but for the first two, it is ready. */
struct cox_paje_meaning {
    struct cox_import *import;
    struct cox_catalog *catalog; /* its recorder's */
    struct cox_names references; /* aliases and names, to ids plus 1 */
    struct cox_buf details;
    const char *missing; /* the container that the last record named too early */
    bool said_reused, said_included;
};

struct cox_paje_row {
    const struct cox_paje_layout *layout;
    char *text;
    const struct cox_paje_word *words;
    double second; /* as in struct cox_paje_line */
    uint64_t line;
};

/* As a C string, ended in place. */
static inline const char *cox_paje_text(const struct cox_paje_row *row, size_t place)
{
    char *text = row->text + row->words[place].offset;
    text[row->words[place].size] = '\0';
    return text;
}

/* Returns 0; 1 having done nothing but set `missing`; or -1. */
int cox_paje_apply(struct cox_paje_meaning *meaning, const struct cox_paje_row *row,
                   struct cox_error *err);
void cox_paje_meaning_free(struct cox_paje_meaning *meaning);

#endif
