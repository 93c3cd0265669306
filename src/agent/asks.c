#include "agent/asks.h"

#include "agent/loans.h"

void cox_agent_pass_ask(struct cox_agent *agent, struct cox_agent_run *run,
                        const struct cox_frame *frame)
{
    if (!run || run->order.run != frame->id)
        return;
    run->asks_stale &= frame->type != COX_MSG_ASK_AGAIN;
    if (run->asks_stale || frame->type == COX_MSG_ASK_AGAIN)
        return;
    cox_loans_tell_slots(agent, run); /* it may be about to lend them */
    cox_uplink_send(agent, frame->type, frame->id, frame->data, frame->size);
}

void cox_agent_pass_answer(const struct cox_agent *agent, const struct cox_frame *frame)
{
    const struct cox_agent_run *run = cox_map_get(&agent->runs, frame->id);
    if (run && run->keeper)
        cox_keeper_send(run->keeper, frame);
}

void cox_agent_ask_again(const struct cox_agent *agent)
{
    size_t cursor = 0;
    for (struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));) {
        run->asks_stale = run->keeper != NULL;
        if (run->keeper)
            cox_keeper_send(run->keeper,
                            &(struct cox_frame){.type = COX_MSG_ASK_AGAIN, .id = run->order.run});
    }
}
