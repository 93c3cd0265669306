/* deck_core.h - what the deck shares with the helm, but not with mates. */
#ifndef COX_STEER_DECK_CORE_H
#define COX_STEER_DECK_CORE_H

#include "keeper/steer/deck.h"

enum { COX_MATE_COUNT = 3 };

extern const struct cox_mate *const cox_mates[COX_MATE_COUNT];

struct cox_deck_core {
    void *mates[COX_MATE_COUNT];
    struct cox_crew_listener listener;
    struct cox_buf own_mail; /* frames to our own part */
    struct cox_timer *delivery, *steps_timer;
    uint32_t last_seat;
    bool raised;
    int64_t told_lowest, told_highest;
    json_t *replay; /* its entries, read when they are first needed */
};

/* At the lead: to a process that may be no rank yet. */
void cox_deck_post_seat(struct cox_deck *deck, size_t part, uint32_t seat,
                        const struct cox_frame *frame);
/* The steps of this host's ranks. With none, the lowest is above the highest. */
void cox_deck_read_steps(const struct cox_deck *deck, int64_t *lowest, int64_t *highest);
const json_t *cox_deck_replay(struct cox_deck *deck); /* NULL without --replay */

#endif
