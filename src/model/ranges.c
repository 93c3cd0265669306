#include "model/ranges.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool read_number(const char **cursor, int64_t *number)
{
    const char *text = *cursor + strspn(*cursor, " ");
    char *end = NULL;
    if (!isdigit((unsigned char)text[*text == '-']))
        return false;
    errno = 0;
    *number = strtoll(text, &end, 10);
    *cursor = end + strspn(end, " ");
    return !errno;
}

int cox_range_next(const char **cursor, int64_t *first, int64_t *last)
{
    if (!**cursor)
        return 0;
    if (!read_number(cursor, first))
        return -1;
    *last = *first;
    if (**cursor == '-') {
        ++*cursor;
        if (!read_number(cursor, last) || *last < *first)
            return -1;
    }
    if (**cursor == ',' && (*cursor)[1])
        ++*cursor;
    else if (**cursor)
        return -1;
    return 1;
}

bool cox_ranges_include(const char *list, int64_t number)
{
    for (int64_t first = 0, last = 0; cox_range_next(&list, &first, &last) > 0;) {
        if (number >= first && number <= last)
            return true;
    }
    return false;
}

uint32_t cox_ranges_format(const uint8_t *marks, uint32_t count, uint8_t mark, struct cox_buf *out)
{
    uint32_t found = 0;
    for (uint32_t at = 0; at < count; at++) {
        if (marks[at] != mark)
            continue;
        uint32_t first = at;
        while (at + 1 < count && marks[at + 1] == mark)
            at++;
        cox_buf_addf(out, "%s%u", found ? "," : "", first);
        if (at > first)
            cox_buf_addf(out, "-%u", at);
        found += at - first + 1;
    }
    return found;
}
