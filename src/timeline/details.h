/* details.h - the text that an entity or a container may carry.
 *
 * Details are a run of items and then a NUL. An item is a tag byte, and then "NAME\0TEXT\0" for a
 * user-defined field or "TEXT\0" for the two other tags. */
#ifndef COX_DETAILS_H
#define COX_DETAILS_H

#include "base/buf.h"

#include <stdbool.h>

/* The tags are stored. A field's is Pajé's type for it, in upper case if it was given at the end
 * of the state, link or container. */
enum cox_detail_tag {
    COX_DETAIL_KEY = '=',   /* of a link */
    COX_DETAIL_VALUE = ':', /* the name of a value that is not in the catalog */
    COX_FIELD_STRING = 's',
    COX_FIELD_INT = 'i',
    COX_FIELD_DOUBLE = 'd',
    COX_FIELD_HEX = 'x',
    COX_FIELD_DATE = 't',
    COX_FIELD_COLOR = 'c'
};

struct cox_detail {
    enum cox_detail_tag tag; /* in lower case */
    bool at_end;
    const char *name; /* NULL unless it is a field */
    const char *text;
};

/* Read an item and move `*details` past it. False at the end, and for NULL. */
bool cox_details_next(const char **details, struct cox_detail *detail);
/* The text of the key, of the value, or of the field `name`; or NULL. */
const char *cox_details_key(const char *details);
const char *cox_details_value(const char *details);
const char *cox_details_field(const char *details, const char *name);
size_t cox_details_size(const char *details); /* without the last NUL; 0 for NULL */

/* Append an item. A buffer's own NUL ends them, so its `data` is then the details. */
void cox_details_add(struct cox_buf *details, struct cox_detail detail);

/* The size with its last NUL of well-formed details within `size` bytes, or 0. */
size_t cox_details_check(const char *data, size_t size);

#endif
