#include "timeline/filter/scan.h"

#include "base/buf.h"
#include "base/mem.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define BLANKS " \t\r\n"

enum { SHOWN_SPEC = 200, SHOWN_WORD = 40 };

bool cox_scan_is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || (unsigned char)byte >= 0x80 ||
           (byte && strchr("_.-:@", byte));
}

bool cox_scan_ends(struct cox_scan *scan)
{
    scan->at += strspn(scan->at, BLANKS);
    return !*scan->at || *scan->at == ';';
}

bool cox_scan_sees(struct cox_scan *scan, const char *keyword)
{
    size_t size = strlen(keyword);
    return !cox_scan_ends(scan) && strncmp(scan->at, keyword, size) == 0 &&
           strchr(BLANKS ";(", scan->at[size]);
}

bool cox_scan_keyword(struct cox_scan *scan, const char *keyword)
{
    return cox_scan_sees(scan, keyword) && cox_scan_symbol(scan, keyword);
}

bool cox_scan_symbol(struct cox_scan *scan, const char *symbol)
{
    scan->at += strspn(scan->at, BLANKS);
    bool found = strncmp(scan->at, symbol, strlen(symbol)) == 0;
    scan->at += found ? strlen(symbol) : 0;
    return found;
}

static bool ends_word(char byte, enum cox_word_style style, bool in_range)
{
    if (style == COX_WORD_NAME)
        return !cox_scan_is_name_byte(byte) && byte != '"' && byte != '\'';
    return strchr(BLANKS ";", byte) || (style != COX_WORD_PLAIN && byte == ',' && !in_range) ||
           (style == COX_WORD_VALUE && (byte == '(' || byte == ')'));
}

static bool take_quoted(struct cox_scan *scan, bool escape, struct cox_buf *word)
{
    char quote = *scan->at;
    const char *at = scan->at + 1;
    for (; *at && *at != quote; at++) {
        at += quote == '"' && *at == '\\' && (at[1] == '"' || at[1] == '\\');
        if (escape)
            cox_buf_add_char(word, '\\');
        cox_buf_add_char(word, *at);
    }
    scan->at = *at ? at + 1 : scan->at;
    return *at;
}

char *cox_scan_word(struct cox_scan *scan, enum cox_word_style style, const char *what)
{
    if (cox_scan_ends(scan) || ends_word(*scan->at, style, false)) {
        cox_scan_expected(scan, what);
        return NULL;
    }
    struct cox_buf word = {0};
    cox_buf_add_str(&word, "");
    bool escape = style >= COX_WORD_PATTERN;
    for (bool in_range = false; !ends_word(*scan->at, style, in_range);) {
        char byte = *scan->at;
        if (byte != '"' && byte != '\'') {
            in_range = byte == '[' || (in_range && byte != ']');
            if (escape && byte == '\\')
                cox_buf_add_char(&word, byte);
            cox_buf_add_char(&word, *scan->at++);
        } else if (!take_quoted(scan, escape, &word)) {
            cox_buf_free(&word);
            cox_fail(scan->err, EINVAL, "this quote is not closed");
            cox_scan_place_error(scan);
            return NULL;
        }
    }
    return cox_buf_take(&word);
}

int cox_scan_expected(struct cox_scan *scan, const char *what)
{
    cox_scan_ends(scan);
    int size = (int)COX_MIN(strcspn(scan->at, BLANKS), (size_t)SHOWN_WORD);
    if (size)
        cox_fail(scan->err, EINVAL, "expected %s, not '%.*s'", what, size, scan->at);
    else
        cox_fail(scan->err, EINVAL, "expected %s", what);
    return cox_scan_place_error(scan);
}

int cox_scan_place_error(struct cox_scan *scan)
{
    const char *more = strlen(scan->spec) > SHOWN_SPEC ? "..." : "";
    if (!*scan->at)
        return cox_error_prefix(scan->err, "filter '%.*s%s', at its end", SHOWN_SPEC, scan->spec,
                                more);
    size_t column = 1;
    for (const char *at = scan->spec; at < scan->at; at++)
        column += (*at & 0xc0) != 0x80;
    return cox_error_prefix(scan->err, "filter '%.*s%s', column %zu", SHOWN_SPEC, scan->spec, more,
                            column);
}
