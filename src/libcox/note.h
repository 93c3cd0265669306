/* note.h - a message from the keeper, and the fields of messages as in link/wire.h. */
#ifndef COX_LIBCOX_NOTE_H
#define COX_LIBCOX_NOTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cox_note {
    struct cox_note *next;
    uint32_t type;
    int64_t id;
    size_t size;
    _Alignas(8) char data[];
};

/* Reading past the end gives zeros and sets `failed`. */
struct cox_scan {
    const char *data;
    size_t size;
    bool failed;
};

uint32_t cox_scan_u32(struct cox_scan *scan);
int64_t cox_scan_i64(struct cox_scan *scan);
const char *cox_scan_bytes(struct cox_scan *scan, size_t *size); /* the length first */

/* Fields are added to memory that the caller has. Those that do not fit set `failed`. */
struct cox_slate {
    char *data;
    size_t size, capacity;
    bool failed;
};

void cox_slate_u32(struct cox_slate *slate, uint32_t value);
void cox_slate_i64(struct cox_slate *slate, int64_t value);
void cox_slate_double(struct cox_slate *slate, double value);
void cox_slate_text(struct cox_slate *slate, const char *text); /* the length first */

#endif
