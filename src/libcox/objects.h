/* objects.h - this rank's objects, and what each costs. */
#ifndef COX_LIBCOX_OBJECTS_H
#define COX_LIBCOX_OBJECTS_H

#include "keeper/balance/message.h"
#include "libcox/core.h"

struct cox_object {
    int64_t id;
    float mean_ns;    /* in a step; negative until it is known */
    float peak_ns;    /* the highest recent sample */
    float sample_ns;  /* so far, in the step that is being measured */
    uint32_t samples; /* since it was last measured afresh */
    uint32_t lender;  /* 1 more than the rank that it came from, until the move is final */
    bool used;
};

struct cox_objects {
    cox_pack_fn *pack; /* NULL if this rank takes no objects */
    cox_unpack_fn *unpack;
    cox_moved_fn *moved;
    void *user;
    bool moving;

    struct cox_object *slots; /* a hash table, whose size is 0 or a power of two */
    size_t slot_count, count;
};

extern struct cox_objects cox_own __attribute__((visibility("hidden")));

/* What these return lasts until the next call of the last two. */
struct cox_object *cox_object_find(int64_t id);
struct cox_object *cox_object_insert(int64_t id); /* a new id; NULL if there is no memory */
void cox_object_erase(struct cox_object *object);

/* From meter.c. */

void cox_meter_reset(void);
void cox_meter_settle(void); /* count in the step that was measured last */
/* Tell the keeper the load. Returns the cost to assume of an object that has yet to be measured. */
float cox_meter_report(void);

#endif
