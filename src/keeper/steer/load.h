/* load.h - the part of a rank's shared memory that says how much its objects cost. */
#ifndef COX_STEER_LOAD_H
#define COX_STEER_LOAD_H

#include <stdint.h>

struct cox_load {
    _Atomic int64_t busy_ns;
};

#endif
