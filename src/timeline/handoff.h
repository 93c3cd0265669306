/* handoff.h - a sink that has another sink called on a thread of its own, a slice behind.
 *
 * That one sees a copy of the catalog, with the same ids. Its failure is that of the next slice,
 * and the last slice returns only once it has been taken. */
#ifndef COX_HANDOFF_H
#define COX_HANDOFF_H

#include "timeline/slice.h"

struct cox_handoff;

struct cox_handoff *cox_handoff_create(struct cox_slice_sink next);
struct cox_slice_sink cox_handoff_sink(struct cox_handoff *handoff);
void cox_handoff_destroy(struct cox_handoff *handoff); /* waits for the slice under way */

#endif
