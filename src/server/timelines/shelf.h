/* shelf.h - stores that are kept open between requests, each under a chain of filters.
 *
 * Any thread may use the shelf. A volume is its taker's alone until it is put back, so two requests
 * at once open two. */
#ifndef COX_SHELF_H
#define COX_SHELF_H

#include "server/config.h"
#include "timeline/filter/filter.h"

#include <stdatomic.h>

struct cox_shelf;
struct cox_volume;

struct cox_volume_order {
    const char *path;
    const struct cox_strv *specs;
    const atomic_bool *abandoned; /* once set, reading fails with ECANCELED */
    int64_t deadline_ms;          /* after which it fails with ETIMEDOUT, or 0 */
    bool no_programs;             /* `pipe` is refused */
    bool veiled;                  /* see veil.h */
    size_t failed_spec;           /* from 1, after a failure that is one SPEC's */
};

struct cox_shelf *cox_shelf_create(const struct cox_config *config);
void cox_shelf_destroy(struct cox_shelf *shelf); /* accepts NULL */

/* Up to date with its file. Blocks. */
struct cox_volume *cox_shelf_take(struct cox_shelf *shelf, struct cox_volume_order *order,
                                  struct cox_error *err);
void cox_shelf_put(struct cox_shelf *shelf, struct cox_volume *volume);
/* Close those that have not been used for so long. Returns how many are left. */
size_t cox_shelf_sweep(struct cox_shelf *shelf, int64_t idle_ms);

struct cox_timeline *cox_volume_timeline(const struct cox_volume *volume);
uint32_t cox_volume_revision(struct cox_volume *volume);
int64_t cox_volume_bytes(const struct cox_volume *volume);
const struct cox_strv *cox_volume_warnings(const struct cox_volume *volume);
/* For further filters over it, with the same rule for programs. */
struct cox_filter_settings cox_volume_settings(struct cox_volume *volume);

/* Add each SPEC of the order to the chain. */
int cox_volume_order_parse(struct cox_volume_order *order, struct cox_filters *filters,
                           struct cox_error *err);

#endif
