/* fields.h - one line of a log or table, cut into fields. No I/O. */
#ifndef COX_SERVICE_FIELDS_H
#define COX_SERVICE_FIELDS_H

#include <stdbool.h>
#include <stddef.h>

enum { COX_MAX_FIELDS = 4096 }; /* further ones are ignored */

enum cox_field_kind {
    COX_FIELD_NUMBER, /* NaN and infinity too */
    COX_FIELD_GAP,    /* empty, NA, or the stars of a number too wide for its format */
    COX_FIELD_TEXT
};

/* A part of the line, without quotes or surrounding blanks. */
struct cox_span {
    const char *text;
    size_t size;
};

struct cox_field {
    enum cox_field_kind kind;
    double value; /* NaN unless it is a finite number */
    struct cox_span span;
    struct cox_span label; /* the word that the line itself puts before it; may be empty */
};

struct cox_fields {
    char separator; /* ' ' for any blanks, and '=' for name=value pairs */
    size_t count, numbers, texts;
    struct cox_field items[COX_MAX_FIELDS];
};

/* Cut at the given separator. */
void cox_fields_split(struct cox_fields *fields, const char *line, char separator);
/* Cut in the way that finds most numbers. `likely` is tried first. */
void cox_fields_detect(struct cox_fields *fields, const char *line, char likely);

#endif
