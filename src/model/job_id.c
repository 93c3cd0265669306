#include "model/job_id.h"

#include <inttypes.h>
#include <stdio.h>

enum { HALF_BITS = 32, NUMBER_BITS = 20, DEEPEST = (1 << (HALF_BITS - NUMBER_BITS)) - 1 };

#define ALLOCATIONS (UINT32_C(1) << 31)

int64_t cox_hidden_id(int64_t context, uint32_t number)
{
    return context << HALF_BITS | number;
}

bool cox_id_is_hidden(int64_t id)
{
    return id >= COX_FIRST_HIDDEN_ID;
}

int64_t cox_id_context(int64_t id)
{
    return cox_id_is_hidden(id) ? id >> HALF_BITS : id;
}

uint32_t cox_id_number(int64_t id)
{
    return (uint32_t)id;
}

int64_t cox_allocation_id(int64_t context, int64_t number)
{
    return cox_hidden_id(context, ALLOCATIONS + (uint32_t)number);
}

int64_t cox_id_allocation(int64_t id)
{
    return cox_id_is_hidden(id) && cox_id_number(id) > ALLOCATIONS ? cox_id_number(id) - ALLOCATIONS
                                                                   : 0;
}

struct cox_label cox_id_label(int64_t id)
{
    struct cox_label label;
    if (cox_id_allocation(id))
        snprintf(label.text, sizeof(label.text), "%u's allocation %u", (unsigned)cox_id_context(id),
                 (unsigned)cox_id_allocation(id) % (1U << NUMBER_BITS));
    else if (cox_id_is_hidden(id))
        snprintf(label.text, sizeof(label.text), "%" PRId64 ".%u", cox_id_context(id),
                 cox_id_number(id));
    else
        snprintf(label.text, sizeof(label.text), "%" PRId64, id);
    return label;
}

/* The low bits of a number are enough, since a context's are consecutive and fewer. */
int64_t cox_id_seniority(int64_t id, uint32_t depth)
{
    uint32_t number = cox_id_is_hidden(id) ? cox_id_number(id) % (1U << NUMBER_BITS) : 0;
    depth += cox_id_allocation(id) ? DEEPEST / 2 : 0; /* which no task has */
    return cox_hidden_id(cox_id_context(id), (DEEPEST - depth) << NUMBER_BITS | number);
}

int64_t cox_seniority_context(int64_t seniority)
{
    return seniority >> HALF_BITS;
}

uint32_t cox_seniority_number(int64_t seniority, uint32_t first)
{
    return first + ((uint32_t)seniority - first) % (1U << NUMBER_BITS);
}
