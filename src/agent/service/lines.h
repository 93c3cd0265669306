/* lines.h - whole lines of plain UTF-8 from bytes that arrive in any pieces. No I/O.
 *
 * Lines end in LF, CRLF or CR. Byte-order marks, colours and NULs are dropped, UTF-16 is converted,
 * and typographic minus signs and spaces become ASCII's. */
#ifndef COX_SERVICE_LINES_H
#define COX_SERVICE_LINES_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

enum { COX_MAX_LINE_BYTES = 256 << 10 }; /* a longer line is skipped */

struct cox_lines {
    void (*take)(void *arg, const char *line); /* never given an empty line */
    void *arg;
    struct cox_buf line; /* not yet ended; the owner frees it */
    bool too_long;
    enum { COX_UTF8, COX_UTF16_LITTLE, COX_UTF16_BIG } encoding;
    uint64_t seen_bytes;
    unsigned char previous;
};

void cox_lines_feed(struct cox_lines *lines, const char *data, size_t size);

#endif
