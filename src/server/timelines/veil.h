/* veil.h - the hosts' timeline without a word of whose jobs held them. */
#ifndef COX_VEIL_H
#define COX_VEIL_H

#include "timeline/timeline.h"

/* Takes `store`, after a failure too. Every state but a host's own `state` becomes "busy",
 * their other values leave the catalog, and nothing keeps its fields. Types and containers keep
 * their ids. */
struct cox_timeline *cox_veil_over(struct cox_timeline *store, struct cox_error *err);

#endif
