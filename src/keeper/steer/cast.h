/* cast.h - what the lead knows of the ranks of the present launch. */
#ifndef COX_STEER_CAST_H
#define COX_STEER_CAST_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

struct cox_player {
    bool joined, passive, left;
    bool ready;        /* it has come to its first step */
    int64_t parked_at; /* the latest step at which it has paused, or 0 */
    int64_t last_step; /* once it has left */
    uint32_t part, seat;
};

struct cox_cast {
    uint32_t launch; /* 0 before the first */
    int64_t group;
    uint32_t ranks;
    struct cox_player *players; /* by rank */
    uint32_t joined, passive, left, ready;
    uint32_t finished; /* those that have left without opting out */
};

static inline bool cox_player_steps(const struct cox_player *player)
{
    return player->joined && !player->passive && !player->left;
}

/* A new byte for each rank: 1 for those of `list` (or of all, for NULL) that have not opted out. */
uint8_t *cox_cast_choose(const struct cox_cast *cast, const char *list);

/* Append "rank 3" or "ranks 0-2,7" for the bytes of `marks` that are 1, and return their number. */
uint32_t cox_ranks_phrase(const uint8_t *marks, uint32_t ranks, struct cox_buf *out);

#endif
