#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

size_t cox_utf8_decode(const char *data, size_t size, uint32_t *code_point)
{
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)data;
    if (bytes[0] < 0x80) {
        *code_point = bytes[0];
        return 1;
    }
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    if (length > size)
        return 0;
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < lowest[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code_point = value;
    return length;
}

static bool drives_terminal(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0) || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x2066 && c <= 0x2069);
}

void cox_text_escape(struct cox_buf *out, const char *text)
{
    const char *end = text + strlen(text);
    while (text < end) {
        uint32_t c = 0;
        size_t length = cox_utf8_decode(text, (size_t)(end - text), &c);
        if (length && !drives_terminal(c)) {
            cox_buf_add(out, text, length);
            text += length;
            continue;
        }
        if (*text == '\n' || *text == '\t')
            cox_buf_add_str(out, *text == '\n' ? "\\n" : "\\t");
        else
            cox_buf_addf(out, "\\x%02x", (unsigned char)*text);
        text++;
    }
}

char *cox_text_escaped(const char *text)
{
    struct cox_buf out = {0};
    cox_text_escape(&out, text);
    return cox_buf_take(&out);
}

static void add_quoted(struct cox_buf *out, const char *text, char quote, const char *inner_quote)
{
    for (; *text; text++) {
        if (*text == quote)
            cox_buf_add_str(out, inner_quote);
        else
            cox_buf_add_char(out, *text);
    }
    cox_buf_add_char(out, quote);
}

void cox_text_shell_quote(struct cox_buf *out, const char *word)
{
    const char *rest = word;
    while (*rest && (isalnum((unsigned char)*rest) || strchr("_-+=/.,:@%", *rest)))
        rest++;
    if (*word && !*rest) {
        cox_buf_add_str(out, word);
        return;
    }
    cox_buf_add_char(out, '\'');
    add_quoted(out, word, '\'', "'\\''");
}

static bool is_signed_number(const char *text)
{
    char *end = NULL;
    return (*text == '-' || *text == '+') && (isdigit((unsigned char)text[1]) || text[1] == '.') &&
           (strtod(text, &end), *end == '\0');
}

/* Some spreadsheets trim a cell before they look at it. */
static bool begins_formula(const char *text)
{
    text += strspn(text, " \"");
    return *text && strchr("=+-@", *text) && !is_signed_number(text);
}

/* One that expects semicolons or tabs does not honour our quotes, and begins a cell after those and
 * after a line's end. */
void cox_text_csv_field(struct cox_buf *out, const char *text)
{
    if (!begins_formula(text) && !strpbrk(text, ",;\t\"\r\n")) {
        cox_buf_add_str(out, text);
        return;
    }
    cox_buf_add_str(out, *text == '\t' || *text == '\r' ? "\"'" : "\"");
    for (const char *at = text; *at; at++) {
        if ((at == text || strchr(";\t\r\n", at[-1])) && begins_formula(at))
            cox_buf_add_char(out, '\'');
        cox_buf_add(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    }
    cox_buf_add_char(out, '"');
}

void cox_text_url_encode(struct cox_buf *out, const char *text)
{
    for (; *text; text++) {
        if (isalnum((unsigned char)*text) || strchr("-._~", *text))
            cox_buf_add_char(out, *text);
        else
            cox_buf_addf(out, "%%%02X", (unsigned char)*text);
    }
}

bool cox_parse_int(const char *text, int64_t min, int64_t max, int64_t *value)
{
    if (!text || !isdigit((unsigned char)text[*text == '-' || *text == '+']))
        return false;
    char *end = NULL;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || *end || number < min || number > max)
        return false;
    *value = number;
    return true;
}

bool cox_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool cox_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

bool cox_streq(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* FNV-1a */
uint64_t cox_text_hash(const char *text)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

const char *cox_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
