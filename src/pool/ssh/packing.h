/* packing.h - the executable, compressed for hosts that have zstd. That halves it. */
#ifndef COX_SSH_PACKING_H
#define COX_SSH_PACKING_H

#include "base/buf.h"
#include "base/build.h"

#include <stdbool.h>

struct event_base;
struct cox_packing;

/* Compresses a little in each turn of the loop, and then calls `done`. `image` is borrowed. */
struct cox_packing *cox_packing_start(struct event_base *base, const struct cox_image *image,
                                      void (*done)(void *arg), void *arg);
void cox_packing_destroy(struct cox_packing *packing); /* accepts NULL */

/* NULL until it is done, and empty if it has failed. */
const struct cox_buf *cox_packing_result(const struct cox_packing *packing);

#endif
