/* occupancy.h - which job holds which host, as notes made from the event log.
 *
 * A job holds a host from the start of its first task there to the end of its last. */
#ifndef COX_MONITOR_OCCUPANCY_H
#define COX_MONITOR_OCCUPANCY_H

#include "server/core.h"
#include "server/monitor/note.h"

struct cox_occupancy;

/* Reads. Go on after `last_event`, at which the HOLDs among `recalled` stood. Notes go to `out`. */
struct cox_occupancy *cox_occupancy_resume(struct cox_server *server, int64_t last_event,
                                           const struct cox_notes *recalled, struct cox_notes *out);
void cox_occupancy_destroy(struct cox_occupancy *occupancy); /* accepts NULL */

/* Reads. Take in some more of the log. Returns whether any is left. */
bool cox_occupancy_read(struct cox_occupancy *occupancy);
/* The notes so far are all that the log has to say up to this event. */
int64_t cox_occupancy_last_event(const struct cox_occupancy *occupancy);

#endif
