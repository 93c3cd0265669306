#include "agent/loans.h"

#include "link/loan.h"

/* A slot whose lenders have all ended may have gone to a stranger, so a free one stands in. */
bool cox_loans_choose(const struct cox_agent *agent, const struct cox_agent_run *run,
                      struct cox_resources needs, struct cox_claim *claim)
{
    const json_t *loan = json_object_get(run->order.terms, "loan");
    if (!loan)
        return cox_slots_choose(&agent->slots, needs, claim);
    struct cox_claim of_lenders = {0};
    size_t index = 0;
    const json_t *id = NULL;
    json_array_foreach (json_object_get(loan, "from"), index, id) {
        const struct cox_agent_run *lender = cox_map_get(&agent->runs, json_integer_value(id));
        if (lender && lender->entry && lender->entry->state != COX_ENTRY_ENDED)
            cox_claim_join(&of_lenders, &lender->entry->claim);
    }
    struct cox_claim lent = cox_claim_from_json(loan);
    cox_claim_meet(&lent, &of_lenders);
    return cox_slots_choose_with(&agent->slots, needs, &lent, claim);
}

void cox_loans_tell_slots(struct cox_agent *agent, struct cox_agent_run *run)
{
    if (run->told_slots || !run->entry || !agent->welcomed)
        return;
    run->told_slots = true;
    cox_conn_send_json(agent->uplink, COX_MSG_PROGRESS, run->order.run,
                       json_pack("{s:o}", "slots", cox_claim_to_json(&run->entry->claim)));
}

void cox_loans_on_name_slots(struct cox_agent *agent, int64_t run)
{
    struct cox_agent_run *found = cox_map_get(&agent->runs, run);
    if (found)
        cox_loans_tell_slots(agent, found);
}
