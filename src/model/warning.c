#include "model/warning.h"

#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

void cox_warn(struct cox_strv *warnings, const char *fmt, ...)
{
    if (warnings->count == COX_MAX_WARNINGS)
        cox_strv_add(warnings, "there are more warnings than these");
    if (warnings->count > COX_MAX_WARNINGS)
        return;
    char text[1024];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    for (size_t i = 0; i < warnings->count; i++) {
        if (cox_streq(warnings->items[i], text))
            return;
    }
    cox_strv_add(warnings, text);
}
