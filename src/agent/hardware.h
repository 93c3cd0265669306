/* hardware.h - what this host has, as far as we were granted it. */
#ifndef COX_HARDWARE_H
#define COX_HARDWARE_H

#include "base/strv.h"

#include <stdint.h>

struct cox_hardware {
    /* The kernel's numbers: one thread of each core, neighbours together, and then their siblings.
     */
    uint32_t *cpu_ids;
    int64_t cpus, cores;
    int64_t mem_bytes;
    struct cox_strv gpus; /* as CUDA_VISIBLE_DEVICES names them */
};

void cox_hardware_detect(struct cox_hardware *hardware);
void cox_hardware_free(struct cox_hardware *hardware);

int64_t cox_available_memory(void); /* in bytes, or -1 */

#endif
