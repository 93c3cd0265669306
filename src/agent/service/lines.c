#include "agent/service/lines.h"

#include "base/mem.h"

#include <string.h>

static const struct replacement {
    const char *from;
    char to; /* or NUL for nothing */
} replacements[] = {
    {"\xef\xbb\xbf", '\0'}, /* byte-order mark */
    {"\xe2\x80\x8b", '\0'}, /* zero-width space */
    {"\xe2\x88\x92", '-'},  {"\xe2\x80\x93", '-'}, {"\xc2\xa0", ' '},
    {"\xe2\x80\xaf", ' '},  {"\xe2\x80\x89", ' '},
};

/* How many bytes at `text` are to be replaced by `*to`; at least one. */
static size_t plain_form(const char *text, size_t size, char *to)
{
    *to = *text;
    if (text[0] == '\x1b' && text[1] == '[') {
        *to = '\0';
        return COX_MIN(3 + strspn(text + 2, "0123456789;?"), size);
    }
    for (size_t i = 0; (unsigned char)*text >= 0x80 && i < COX_COUNT(replacements); i++) {
        size_t length = strlen(replacements[i].from);
        if (strncmp(text, replacements[i].from, length) == 0) {
            *to = replacements[i].to;
            return length;
        }
    }
    return 1;
}

static void end_line(struct cox_lines *lines)
{
    struct cox_buf *line = &lines->line;
    size_t kept = 0;
    for (size_t at = 0; at < line->size && !lines->too_long;) {
        char byte = 0;
        at += plain_form(line->data + at, line->size - at, &byte);
        if (byte)
            line->data[kept++] = byte;
    }
    cox_buf_truncate(line, kept);
    if (kept)
        lines->take(lines->arg, line->data);
    cox_buf_truncate(line, 0);
    lines->too_long = false;
}

static void feed_utf8(struct cox_lines *lines, const char *data, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        size_t start = at;
        while (at < size && data[at] != '\n' && data[at] != '\r')
            at++;
        lines->too_long |= lines->line.size + (at - start) > COX_MAX_LINE_BYTES;
        if (!lines->too_long)
            cox_buf_add(&lines->line, data + start, at - start);
        if (at < size)
            end_line(lines);
    }
}

static void feed_code_unit(struct cox_lines *lines, unsigned unit)
{
    char last = (char)(0x80 | (unit & 0x3f));
    if (unit < 0x80)
        feed_utf8(lines, (char[]){(char)unit}, 1);
    else if (unit < 0x800)
        feed_utf8(lines, (char[]){(char)(0xc0 | unit >> 6), last}, 2);
    else
        feed_utf8(lines,
                  (char[]){(char)(0xe0 | unit >> 12), (char)(0x80 | (unit >> 6 & 0x3f)), last}, 3);
}

static void feed_byte(struct cox_lines *lines, unsigned char byte)
{
    unsigned big = (unsigned)lines->previous << 8 | byte;
    unsigned little = (unsigned)byte << 8 | lines->previous;
    if (lines->seen_bytes == 1 && (big == 0xfeff || little == 0xfeff)) {
        lines->encoding = big == 0xfeff ? COX_UTF16_BIG : COX_UTF16_LITTLE;
        cox_buf_truncate(&lines->line, 0);
    } else if (lines->encoding == COX_UTF8) {
        feed_utf8(lines, (const char *)&byte, 1);
    } else if (lines->seen_bytes % 2) {
        feed_code_unit(lines, lines->encoding == COX_UTF16_BIG ? big : little);
    }
    lines->previous = byte;
    lines->seen_bytes++;
}

void cox_lines_feed(struct cox_lines *lines, const char *data, size_t size)
{
    size_t at = 0;
    while (at < size && (lines->seen_bytes < 2 || lines->encoding != COX_UTF8))
        feed_byte(lines, (unsigned char)data[at++]);
    feed_utf8(lines, data + at, size - at);
}
