#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Formats aside first, since an argument may point into `err` itself. */
static void compose(struct cox_error *err, const char *tail, const char *fmt, va_list args)
{
    char text[sizeof(err->message)];
    vsnprintf(text, sizeof(text), fmt, args);
    size_t used = strlen(text);
    if (*tail && snprintf(text + used, sizeof(text) - used, ": %s", tail) < 0)
        text[used] = '\0';
    memcpy(err->message, text, strlen(text) + 1);
}

int cox_fail(struct cox_error *err, int code, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    compose(err, "", fmt, args);
    va_end(args);
    err->code = code;
    err->hint[0] = '\0';
    return -1;
}

int cox_fail_errno(struct cox_error *err, const char *fmt, ...)
{
    int code = errno;
    va_list args;
    va_start(args, fmt);
    compose(err, strerror(code), fmt, args);
    va_end(args);
    err->code = code;
    err->hint[0] = '\0';
    return -1;
}

int cox_error_prefix(struct cox_error *err, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    compose(err, err->message, fmt, args);
    va_end(args);
    return -1;
}

int cox_error_hint(struct cox_error *err, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->hint, sizeof(err->hint), fmt, args);
    va_end(args);
    return -1;
}
