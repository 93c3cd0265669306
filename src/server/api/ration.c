#include "server/api/ration.h"

static bool is_rationed(const struct cox_caller *caller)
{
    return caller->role == COX_GUEST || caller->role == COX_MEMBER;
}

static struct cox_exchange *first_rival(const struct cox_exchange *exchange)
{
    struct cox_exchange *other = TAILQ_FIRST(cox_access_chores(exchange->server->access));
    while (other && (other->workers != exchange->workers ||
                     !cox_access_is_same(&other->caller, &exchange->caller)))
        other = TAILQ_NEXT(other, chore_link);
    return other;
}

bool cox_ration_begin_chore(struct cox_exchange *exchange)
{
    exchange->rationed = is_rationed(&exchange->caller);
    if (!exchange->rationed)
        return true;
    exchange->awaits_turn = first_rival(exchange) != NULL;
    TAILQ_INSERT_TAIL(cox_access_chores(exchange->server->access), exchange, chore_link);
    return !exchange->awaits_turn;
}

struct cox_exchange *cox_ration_end_chore(struct cox_exchange *exchange)
{
    if (!exchange->rationed)
        return NULL;
    exchange->rationed = false;
    TAILQ_REMOVE(cox_access_chores(exchange->server->access), exchange, chore_link);
    struct cox_exchange *next = exchange->awaits_turn ? NULL : first_rival(exchange);
    if (next)
        next->awaits_turn = false;
    return next;
}
