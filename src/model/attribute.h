/* attribute.h - the rules for named values that the tasks of a context share. */
#ifndef COX_MODEL_ATTRIBUTE_H
#define COX_MODEL_ATTRIBUTE_H

#include "base/json.h"

enum {
    COX_MAX_ATTRIBUTE_NAME_BYTES = 255,
    COX_MAX_ATTRIBUTE_BYTES = 1 << 20,
    COX_MAX_ATTRIBUTES = 100000,         /* of one context, and so too the next */
    COX_MAX_ATTRIBUTES_BYTES = 64 << 20, /* names and values */
    COX_ATTRIBUTES_IN_A_PAGE = 1000,
    COX_ATTRIBUTE_PREVIEW_BYTES = 256
};

struct cox_attribute {
    const char *name;
    int64_t version; /* how often it has been set */
    int64_t task;    /* that set it last, or -1 from outside */
    int64_t time_us;
    size_t size;
    const char *value; /* `value_size` bytes, which in a listing may be only the first */
    size_t value_size;
};

int cox_attribute_check_name(const char *name, struct cox_error *err); /* NULL is refused too */
int cox_attribute_check_size(size_t size, struct cox_error *err);
json_t *cox_attribute_to_json(const struct cox_attribute *attribute, bool with_value);

#endif
