/* meter.h - the tracer's end of keeper/trace/meter.h.
 *
 * A receive counts when it is posted, so no request has to be followed. What has been sent to a
 * rank beyond that is what it has not asked for yet. */
#ifndef COX_TRACER_METER_H
#define COX_TRACER_METER_H

#include "keeper/trace/meter.h"
#include "tracer/library.h"

extern struct cox_meter *_Atomic cox_meter;
extern bool cox_only_counting; /* there is no trace */

static inline void cox_meter_send(int world_rank, int count)
{
    if ((unsigned)world_rank < COX_METER_PEERS)
        cox_meter->sent[world_rank] += (uint32_t)count;
}

static inline void cox_meter_receive(int source, int count)
{
    if (source >= 0 || source == cox_abi.any_source)
        cox_meter->received += (uint32_t)count;
}

#endif
