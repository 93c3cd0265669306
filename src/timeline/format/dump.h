/* dump.h - a timeline as the rows of pj_dump. */
#ifndef COX_DUMP_H
#define COX_DUMP_H

#include "timeline/slice.h"

struct cox_dump_style {
    int decimals;
    bool headings, user_fields;
    bool flat;       /* nested states become consecutive ones, each with its depth */
    bool escape;     /* names are made safe for a terminal */
    double from, to; /* rows that do not touch this are left out */
};

struct cox_dump;

/* It borrows `fd` and `name`. Containers come last, since only then are their ends known. */
struct cox_dump *cox_dump_create(int fd, const char *name, struct cox_dump_style style);
struct cox_slice_sink cox_dump_sink(struct cox_dump *dump);
void cox_dump_destroy(struct cox_dump *dump);

/* pj_dump's other views, of the catalog alone. Each appends text. */
void cox_dump_container_tree(const struct cox_catalog *catalog, struct cox_buf *out);
void cox_dump_type_graph(const struct cox_catalog *catalog, struct cox_buf *out);
void cox_dump_type_table(const struct cox_catalog *catalog, struct cox_buf *out);
void cox_dump_entity_table(const struct cox_catalog *catalog, struct cox_buf *out);

#endif
