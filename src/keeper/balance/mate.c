#include "keeper/steer/helm.h"

static void *create(struct cox_deck *deck)
{
    return deck;
}

static void destroy(void *state)
{
    (void)state;
}

json_t *cox_balancing_check(struct cox_deck *deck, const json_t *wish, struct cox_error *err)
{
    (void)deck;
    (void)wish;
    cox_fail(err, 1, "the program has no objects");
    return NULL;
}

const struct cox_mate cox_balancing_mate = {COX_STEER_FIRST_OF_BALANCING, COX_STEER_FIRST_OF_PANEL,
                                            .create = create, .destroy = destroy};
