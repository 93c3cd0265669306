/* scan.h - the words of a SPEC, and errors that point at them. */
#ifndef COX_FILTER_SCAN_H
#define COX_FILTER_SCAN_H

#include "base/error.h"

#include <stdbool.h>

struct cox_scan {
    const char *spec, *at;
    struct cox_error *err;
};

enum cox_word_style {
    COX_WORD_PLAIN,   /* up to a blank */
    COX_WORD_NAME,    /* in a formula: up to an operator */
    COX_WORD_PATTERN, /* up to a blank or a comma. What is quoted comes after backslashes */
    COX_WORD_VALUE    /* a pattern in a formula, which a parenthesis ends too */
};

/* Each of these first passes over blanks. */

bool cox_scan_ends(struct cox_scan *scan); /* the filter does */
bool cox_scan_sees(struct cox_scan *scan, const char *keyword);
bool cox_scan_keyword(struct cox_scan *scan, const char *keyword); /* take it if it is next */
bool cox_scan_symbol(struct cox_scan *scan, const char *symbol);   /* likewise */
/* A new string; or NULL, having said that `what` was expected. */
char *cox_scan_word(struct cox_scan *scan, enum cox_word_style style, const char *what);

bool cox_scan_is_name_byte(char byte);

/* These name the SPEC and the place, and return -1. */
int cox_scan_expected(struct cox_scan *scan, const char *what);
int cox_scan_place_error(struct cox_scan *scan); /* one that has been filled */

#endif
