#include "link/loan.h"

#include "base/mem.h"

json_t *cox_claim_to_json(const struct cox_claim *claim)
{
    json_t *cpus = json_array();
    json_t *gpus = json_array();
    for (int64_t slot = -1; (slot = cox_claim_next_cpu(claim, slot + 1)) >= 0;)
        json_array_append_new(cpus, json_integer(slot));
    for (uint64_t rest = claim->gpus; rest; rest &= rest - 1)
        json_array_append_new(gpus, json_integer(__builtin_ctzll(rest)));
    return json_pack("{s:o, s:o, s:I}", "cpus", cpus, "gpus", gpus, "mem_bytes",
                     (json_int_t)claim->mem_bytes);
}

static bool is_slot(const json_t *value, int64_t count)
{
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) < count;
}

struct cox_claim cox_claim_from_json(const json_t *json)
{
    int64_t mem_bytes = cox_json_int(json, "mem_bytes", 0);
    struct cox_claim claim = {.mem_bytes = COX_MAX(mem_bytes, 0)};
    size_t index = 0;
    const json_t *slot = NULL;
    json_array_foreach (json_object_get(json, "cpus"), index, slot) {
        if (is_slot(slot, COX_MAX_HOST_CPUS))
            cox_claim_add_cpu(&claim, json_integer_value(slot));
    }
    json_array_foreach (json_object_get(json, "gpus"), index, slot) {
        if (is_slot(slot, COX_MAX_HOST_GPUS))
            claim.gpus |= UINT64_C(1) << json_integer_value(slot);
    }
    return claim;
}
