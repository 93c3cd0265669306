/* panel.h - how a program's own panel travels from rank 0 to the lead. */
#ifndef COX_STEER_PANEL_H
#define COX_STEER_PANEL_H

#include "keeper/steer/message.h"

enum {
    /* From the rank, the source. Its keeper puts the `u32` launch in front. */
    COX_PANEL_SOURCE = COX_STEER_FIRST_OF_PANEL,
    COX_MAX_PANEL_BYTES = 1 << 20
};

#endif
