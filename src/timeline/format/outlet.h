/* outlet.h - text on its way to a descriptor, in large writes. */
#ifndef COX_OUTLET_H
#define COX_OUTLET_H

#include "base/buf.h"
#include "base/error.h"

#include <string.h>

/* Zeroed but for the first two, which are borrowed, it is ready. Free its `text` at the end. */
struct cox_outlet {
    int fd;
    const char *name;
    struct cox_buf text;
};

/* Write what there is; or for `spill`, only once that is much. */
int cox_outlet_flush(struct cox_outlet *outlet, struct cox_error *err);
static inline int cox_outlet_spill(struct cox_outlet *outlet, struct cox_error *err)
{
    return outlet->text.size < 256 << 10 ? 0 : cox_outlet_flush(outlet, err);
}

/* For filling room that was reserved in `text`. */
static inline char *cox_put(char *out, const char *data, size_t size)
{
    memcpy(out, data, size);
    return out + size;
}

static inline void cox_outlet_commit(struct cox_outlet *outlet, const char *end)
{
    cox_buf_commit(&outlet->text, (size_t)(end - outlet->text.data) - outlet->text.size);
}

#endif
