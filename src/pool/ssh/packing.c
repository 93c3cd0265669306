/* Each piece is a frame of its own, so no compressor is kept between turns. */
#include "pool/ssh/packing.h"

#include "base/mem.h"
#include "base/timer.h"

#include <stdlib.h>
#include <zstd.h>

enum { PIECE_BYTES = 512 << 10, LEVEL = 1 };

struct cox_packing {
    const struct cox_image *image;
    size_t offset;
    struct cox_buf packed;
    struct cox_timer *step;
    void (*done)(void *arg);
    void *arg;
};

static bool pack_piece(struct cox_packing *packing)
{
    size_t size = COX_MIN(cox_image_size(packing->image) - packing->offset, (size_t)PIECE_BYTES);
    size_t room = ZSTD_compressBound(size);
    char *piece = cox_alloc(size, 1);
    bool read = cox_image_read(packing->image, piece, size, packing->offset);
    size_t packed =
        ZSTD_compress(cox_buf_reserve(&packing->packed, room), room, piece, size, LEVEL);
    free(piece);
    if (!read || ZSTD_isError(packed))
        return false;
    cox_buf_commit(&packing->packed, packed);
    packing->offset += size;
    return true;
}

static void on_step(void *arg)
{
    struct cox_packing *packing = arg;
    if (!pack_piece(packing)) {
        cox_buf_free(&packing->packed);
        packing->offset = cox_image_size(packing->image);
    }
    if (cox_packing_result(packing))
        packing->done(packing->arg);
    else
        cox_timer_set(packing->step, 1);
}

struct cox_packing *cox_packing_start(struct event_base *base, const struct cox_image *image,
                                      void (*done)(void *arg), void *arg)
{
    struct cox_packing *packing = cox_alloc(1, sizeof(*packing));
    *packing = (struct cox_packing){.image = image, .done = done, .arg = arg};
    packing->step = cox_timer_create(base, on_step, packing);
    cox_timer_set(packing->step, 0);
    return packing;
}

void cox_packing_destroy(struct cox_packing *packing)
{
    if (!packing)
        return;
    cox_timer_destroy(packing->step);
    cox_buf_free(&packing->packed);
    free(packing);
}

const struct cox_buf *cox_packing_result(const struct cox_packing *packing)
{
    return packing->offset == cox_image_size(packing->image) ? &packing->packed : NULL;
}
