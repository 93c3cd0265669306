/* shared.h - the memory that a rank shares with its keeper: a sealed memfd, zeroed at first. The
 * keeper trusts none of it. A later version only adds to the end. */
#ifndef COX_STEER_SHARED_H
#define COX_STEER_SHARED_H

#include "keeper/steer/board.h"
#include "keeper/steer/gate.h"
#include "keeper/steer/load.h"

struct cox_shared {
    struct cox_gate gate;
    struct cox_load load;
    struct cox_board board;
};

#endif
