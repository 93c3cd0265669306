#include "model/encoding.h"

#include "base/mem.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

#define BYTES(literal) literal, sizeof(literal) - 1

enum { BYTE_ORDER_MARK = 0xfeff, DOS_END = 0x1a, SAMPLE_BYTES = 512 };

struct wide {
    size_t unit; /* 2 or 4 bytes; 0 for text that is not wide */
    bool big_endian;
};

static bool begins(const struct cox_buf *text, const char *bytes, size_t size)
{
    return text->size >= size && memcmp(text->data, bytes, size) == 0;
}

const char *cox_encoding_document(const struct cox_buf *text)
{
    static const struct {
        const char *magic;
        size_t size;
        const char *kind;
    } kinds[] = {
        {BYTES("PK\3\4"), "a workbook or document (.xlsx, .ods, .docx), or a zip file"},
        {BYTES("\xd0\xcf\x11\xe0"), "an old Excel or Word file (.xls, .doc)"},
        {BYTES("{\\rtf"), "a rich text file (.rtf)"},
        {BYTES("%PDF-"), "a PDF file"},
        {BYTES("\x1f\x8b"), "compressed with gzip"},
        {BYTES("\x28\xb5\x2f\xfd"), "compressed with zstd"},
        {BYTES("\3757zXZ"), "compressed with xz"},
    };
    for (size_t i = 0; i < COX_COUNT(kinds); i++) {
        if (begins(text, kinds[i].magic, kinds[i].size))
            return kinds[i].kind;
    }
    return NULL;
}

static struct wide detect_wide(const struct cox_buf *text)
{
    if (begins(text, BYTES("\xff\xfe\0\0")) || begins(text, BYTES("\0\0\xfe\xff")))
        return (struct wide){4, text->data[0] == '\0'};
    if (begins(text, BYTES("\xff\xfe")) || begins(text, BYTES("\xfe\xff")))
        return (struct wide){2, text->data[0] == '\xfe'};
    /* With no mark, UTF-16 shows by a NUL beside most characters, always on the same side. */
    size_t sample = COX_MIN(text->size, SAMPLE_BYTES);
    size_t zeros[2] = {0};
    for (size_t i = 0; i < sample; i++)
        zeros[i % 2] += text->data[i] == '\0';
    bool big_endian = zeros[0] > zeros[1];
    bool wide = zeros[!big_endian] * 4 > sample && zeros[big_endian] * 16 < sample;
    return (struct wide){wide && text->size % 2 == 0 ? 2 : 0, big_endian};
}

static uint32_t read_unit(const char *at, struct wide wide)
{
    uint32_t value = 0;
    for (size_t i = 0; i < wide.unit; i++)
        value = value << 8 | (unsigned char)at[wide.big_endian ? i : wide.unit - 1 - i];
    return value;
}

static void add_utf8(struct cox_buf *out, uint32_t c)
{
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t length = 1 + (size_t)(c >= 0x80) + (size_t)(c >= 0x800) + (size_t)(c >= 0x10000);
    unsigned char bytes[4];
    for (size_t i = length - 1; i > 0; i--, c >>= 6)
        bytes[i] = (unsigned char)(0x80 | (c & 0x3f));
    bytes[0] = (unsigned char)(lead[length] | c);
    cox_buf_add(out, bytes, length);
}

static int narrow(struct cox_buf *text, struct wide wide, struct cox_error *err)
{
    struct cox_buf out = {0};
    size_t at = 0;
    for (; at + wide.unit <= text->size; at += wide.unit) {
        uint32_t c = read_unit(text->data + at, wide);
        uint32_t low =
            at + 2 * wide.unit <= text->size ? read_unit(text->data + at + wide.unit, wide) : 0;
        if (c >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
            c = 0x10000 + ((c & 0x3ff) << 10) + (low & 0x3ff);
            at += wide.unit;
        } else if (c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff)) {
            break;
        }
        if (c != BYTE_ORDER_MARK)
            add_utf8(&out, c);
    }
    bool whole = at == text->size;
    cox_buf_free(text);
    *text = out;
    if (whole)
        return 1;
    const char *read = cox_buf_str(text);
    cox_fail(err, EINVAL, "it is UTF-%zu text, but damaged in line %zu", wide.unit * 8,
             cox_line_number(read, read + text->size));
    return cox_error_hint(err, "save it again, as UTF-8");
}

/* Files that were joined with cat have a mark at the start of a later line too. */
static void drop_marks(struct cox_buf *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    char *to = text->size ? strstr(text->data, mark) : NULL;
    if (!to)
        return;
    const char *end = text->data + text->size;
    for (const char *from = to; from < end;) {
        if ((to == text->data || to[-1] == '\n') && strncmp(from, BYTES(mark)) == 0)
            from += sizeof(mark) - 1;
        else
            *to++ = *from++;
    }
    cox_buf_truncate(text, (size_t)(to - text->data));
}

int cox_encoding_to_utf8(struct cox_buf *text, struct cox_error *err)
{
    struct wide wide = detect_wide(text);
    if (wide.unit && narrow(text, wide, err) < 0)
        return -1;
    size_t size = text->size;
    if (strlen(cox_buf_str(text)) == size || begins(text, BYTES("\xef\xbb\xbf"))) {
        drop_marks(text);
        if (text->size && text->data[text->size - 1] == DOS_END)
            cox_buf_truncate(text, text->size - 1);
    }
    return wide.unit || text->size != size;
}

bool cox_encoding_unix_lines(struct cox_buf *text, bool lone_cr)
{
    char *to = text->size ? strchr(text->data, '\r') : NULL;
    if (!to)
        return false;
    bool changed = false;
    const char *from = to;
    while (*from) {
        size_t returns = *from == '\r' ? strspn(from, "\r") : 0;
        if (returns && (lone_cr || from[returns] == '\n')) {
            size_t lines = from[returns] == '\n' ? 0 : returns;
            memset(to, '\n', lines);
            to += lines;
            from += returns;
            changed = true;
            continue;
        }
        for (size_t i = 0; i < COX_MAX(returns, 1); i++)
            *to++ = *from++;
    }
    size_t rest = text->size - (size_t)(from - text->data);
    memmove(to, from, rest);
    cox_buf_truncate(text, (size_t)(to - text->data) + rest);
    return changed;
}

size_t cox_line_number(const char *text, const char *at)
{
    size_t line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}
