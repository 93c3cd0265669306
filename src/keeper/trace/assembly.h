/* assembly.h - makes one timeline of the records of all a task's hosts.
 *
 * Records may be a stranger's: those that make no sense are passed over, and all that they make
 * grow has a bound. It does no I/O and has no clock; `now_ns` is the lead's monotonic time. */
#ifndef COX_TRACE_ASSEMBLY_H
#define COX_TRACE_ASSEMBLY_H

#include "base/json.h"
#include "keeper/trace/record.h"
#include "timeline/recorder.h"

enum { COX_TRACE_MOST_RANKS = 100000, COX_TRACE_MOST_UNPAIRED = 1000000 };

struct cox_assembly;

/* `recorder` is borrowed, and has nothing yet. `hosts` names the parts, the lead first. Time 0 is
 * `start_ns`. */
struct cox_assembly *cox_assembly_create(struct cox_recorder *recorder,
                                         const struct cox_strv *hosts, int64_t start_ns);
void cox_assembly_destroy(struct cox_assembly *assembly); /* accepts NULL */

/* After the recorder has failed, these three only give its error again. */

/* The next records of a part. */
int cox_assembly_take(struct cox_assembly *assembly, size_t part,
                      const struct cox_trace_record *records, size_t count, int64_t now_ns,
                      struct cox_error *err);
/* Record what had to wait for the other hosts' word. Call it often, and before a flush. */
int cox_assembly_settle(struct cox_assembly *assembly, int64_t now_ns, struct cox_error *err);
/* End every rank, and the recorder. */
int cox_assembly_finish(struct cox_assembly *assembly, int64_t now_ns, struct cox_error *err);

/* From now on keep only the variables, and mark the rest as lost. */
void cox_assembly_thin(struct cox_assembly *assembly);

struct cox_assembly_totals {
    size_t ranks;     /* that have begun */
    bool fell_behind; /* some rank has dropped records */
    bool lost_links;  /* some rank's messages could be paired no longer */
};

struct cox_assembly_totals cox_assembly_totals(const struct cox_assembly *assembly);
/* For each rank that lives: `rank`, `launch`, `host`, `utilisation` and `pending_messages`. */
json_t *cox_assembly_describe(const struct cox_assembly *assembly);

#endif
