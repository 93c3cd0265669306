/* board.h - the part of a rank's shared memory in which it publishes. */
#ifndef COX_STEER_BOARD_H
#define COX_STEER_BOARD_H

#include <stdint.h>

struct cox_board {
    _Atomic uint32_t watched;
};

#endif
