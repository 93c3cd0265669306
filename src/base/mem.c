#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("cox: out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *cox_alloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size ? size : 1));
}

void *cox_realloc(void *memory, size_t count, size_t size)
{
    return checked(reallocarray(memory, count ? count : 1, size ? size : 1));
}

char *cox_strdup(const char *text)
{
    return text ? cox_memdup(text, strlen(text)) : NULL;
}

char *cox_memdup(const void *data, size_t size)
{
    char *copy = checked(malloc(size + 1));
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

char *cox_strdupf(const char *fmt, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, fmt);
    int size = vasprintf(&text, fmt, args);
    va_end(args);
    return checked(size < 0 ? NULL : text);
}

void cox_str_replace(char **slot, const char *text)
{
    char *copy = cox_strdup(text);
    free(*slot);
    *slot = copy;
}
