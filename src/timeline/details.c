#include "timeline/details.h"

#include <string.h>

enum { LOWER_CASE = 'a' - 'A' };

static bool is_field(int tag)
{
    return tag != COX_DETAIL_KEY && tag != COX_DETAIL_VALUE;
}

bool cox_details_next(const char **details, struct cox_detail *detail)
{
    const char *at = *details;
    if (!at || !*at)
        return false;
    detail->at_end = *at >= 'A' && *at <= 'Z';
    detail->tag = (enum cox_detail_tag)(*at++ + (detail->at_end ? LOWER_CASE : 0));
    detail->name = is_field((int)detail->tag) ? at : NULL;
    detail->text = detail->name ? at + strlen(at) + 1 : at;
    *details = detail->text + strlen(detail->text) + 1;
    return true;
}

static const char *tagged(const char *details, enum cox_detail_tag tag)
{
    for (struct cox_detail detail; cox_details_next(&details, &detail);) {
        if (detail.tag == tag)
            return detail.text;
    }
    return NULL;
}

const char *cox_details_key(const char *details)
{
    return tagged(details, COX_DETAIL_KEY);
}

const char *cox_details_value(const char *details)
{
    return tagged(details, COX_DETAIL_VALUE);
}

const char *cox_details_field(const char *details, const char *name)
{
    for (struct cox_detail detail; cox_details_next(&details, &detail);) {
        if (detail.name && strcmp(detail.name, name) == 0)
            return detail.text;
    }
    return NULL;
}

size_t cox_details_size(const char *details)
{
    const char *end = details;
    for (struct cox_detail detail; cox_details_next(&end, &detail);)
        continue;
    return details ? (size_t)(end - details) : 0;
}

void cox_details_add(struct cox_buf *details, struct cox_detail detail)
{
    bool field = is_field((int)detail.tag);
    cox_buf_add_char(details, (char)((int)detail.tag - (field && detail.at_end ? LOWER_CASE : 0)));
    if (field)
        cox_buf_add(details, detail.name, strlen(detail.name) + 1);
    cox_buf_add(details, detail.text, strlen(detail.text) + 1);
}

size_t cox_details_check(const char *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        int tag = (unsigned char)data[at++];
        if (!tag)
            return at;
        if (!strchr("=:sidxtcSIDXTC", tag))
            return 0;
        for (int strings = is_field(tag) ? 2 : 1; strings > 0; strings--) {
            const char *end = memchr(data + at, '\0', size - at);
            if (!end)
                return 0;
            at = (size_t)(end - data) + 1;
        }
    }
    return 0;
}
