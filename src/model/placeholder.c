#include "model/placeholder.h"

#include "base/text.h"

#include <string.h>

size_t cox_braces_at(const char *text, const char *at)
{
    if (*at != '{' || (at > text && at[-1] == '$'))
        return 0;
    size_t length = 1 + strcspn(at + 1, "{}");
    return at[length] == '}' ? length + 1 : 0;
}

size_t cox_placeholder_at(const char *text, const char *at, const struct cox_strv *columns,
                          size_t *column)
{
    size_t length = cox_braces_at(text, at);
    *column = 0;
    if (length <= 2)
        return columns->count == 1 && cox_streq(columns->items[0], COX_LINE_COLUMN) ? length : 0;
    for (; *column < columns->count; ++*column) {
        const char *name = columns->items[*column];
        if (strncmp(name, at + 1, length - 2) == 0 && name[length - 2] == '\0')
            return length;
    }
    return 0;
}

bool cox_has_placeholder(const char *text, const struct cox_strv *columns)
{
    size_t column = 0;
    for (const char *at = text; at && (at = strchr(at, '{')); at++) {
        if (cox_placeholder_at(text, at, columns, &column))
            return true;
    }
    return false;
}
