/* load.h - the part of a rank's shared memory that says how much its objects cost. */
#ifndef COX_STEER_LOAD_H
#define COX_STEER_LOAD_H

#include <stdint.h>

struct cox_load {
    _Atomic int64_t busy_ns;  /* what they have taken so far, as reckoned at each sample */
    _Atomic int64_t step_ns;  /* what they take in one step */
    _Atomic uint32_t objects; /* how many there are */
    _Atomic uint32_t samples; /* how many steps have been measured */
};

#endif
