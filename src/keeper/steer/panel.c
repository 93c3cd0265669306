#include "keeper/steer/helm.h"

static void *create(struct cox_deck *deck)
{
    return deck;
}

static void destroy(void *state)
{
    (void)state;
}

const struct cox_mate cox_panel_mate = {COX_STEER_FIRST_OF_PANEL, COX_STEER_END, .create = create,
                                        .destroy = destroy};
