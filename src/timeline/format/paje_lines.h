/* paje_lines.h - Pajé text, cut into lines and words a block at a time.
 *
 * For a file, another thread reads, unpacks and cuts the next blocks meanwhile. */
#ifndef COX_PAJE_LINES_H
#define COX_PAJE_LINES_H

#include "timeline/source.h"

enum { COX_PAJE_MOST_WORDS = 256 };

/* The byte after a word is not part of another, and may be overwritten. */
struct cox_paje_word {
    uint32_t offset, size;
};

enum cox_paje_line_kind {
    COX_PAJE_RECORD_LINE,
    COX_PAJE_HEADER_LINE,  /* its words follow the % */
    COX_PAJE_COMMENT_LINE, /* all of it is one word */
    COX_PAJE_OPEN_QUOTE,
    COX_PAJE_TOO_MANY_WORDS
};

/* Empty lines are left out. */
struct cox_paje_line {
    double second;   /* its second word as a number, since that is nearly always the time; or NAN */
    uint32_t number; /* within the block, from 1 */
    uint16_t word_count, kind;
};

struct cox_paje_block {
    char *text;
    struct cox_paje_word *words; /* those of each line in turn */
    struct cox_paje_line *lines;
    size_t line_count;
    uint64_t lines_before;
    bool unfinished; /* its one line is the last, and has no end */
};

struct cox_paje_lines;

struct cox_paje_lines *cox_paje_lines_create(struct cox_source *source);
void cox_paje_lines_destroy(struct cox_paje_lines *lines);
/* 1 with a block that lasts until the next call, 0 at the end, or -1. */
int cox_paje_lines_next(struct cox_paje_lines *lines, const struct cox_paje_block **block,
                        struct cox_error *err);

#endif
