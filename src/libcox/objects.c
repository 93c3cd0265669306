#include "libcox/objects.h"

#include <inttypes.h>
#include <stdlib.h>

enum { FIRST_SLOT_COUNT = 64 };

struct cox_objects cox_own;

static size_t home_of(int64_t id)
{
    uint64_t bits = (uint64_t)id * UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)((bits ^ bits >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32) &
           (cox_own.slot_count - 1);
}

/* The object's slot, or the empty one where it would be. */
static struct cox_object *slot_for(int64_t id)
{
    size_t at = home_of(id);
    while (cox_own.slots[at].used && cox_own.slots[at].id != id)
        at = (at + 1) & (cox_own.slot_count - 1);
    return &cox_own.slots[at];
}

struct cox_object *cox_object_find(int64_t id)
{
    struct cox_object *slot = cox_own.count ? slot_for(id) : NULL;
    return slot && slot->used ? slot : NULL;
}

static bool grow(void)
{
    struct cox_object *old = cox_own.slots;
    size_t old_count = cox_own.slot_count, count = old_count ? 2 * old_count : FIRST_SLOT_COUNT;
    struct cox_object *slots = calloc(count, sizeof(*slots));
    if (!slots)
        return false;
    cox_own.slots = slots;
    cox_own.slot_count = count;
    for (size_t i = 0; i < old_count; i++)
        if (old[i].used)
            *slot_for(old[i].id) = old[i];
    free(old);
    return true;
}

static void show_count(void)
{
    if (cox_self.shared)
        atomic_store_explicit(&cox_self.shared->load.objects, (uint32_t)cox_own.count,
                              memory_order_relaxed);
}

struct cox_object *cox_object_insert(int64_t id)
{
    if (cox_own.count >= cox_own.slot_count / 4 * 3 && !grow())
        return NULL;
    struct cox_object *slot = slot_for(id);
    *slot = (struct cox_object){.id = id, .mean_ns = -1, .used = true};
    cox_own.count++;
    show_count();
    return slot;
}

/* Those that were pushed past the slot move up, so that a search can stop at any empty one. */
void cox_object_erase(struct cox_object *object)
{
    size_t mask = cox_own.slot_count - 1, hole = (size_t)(object - cox_own.slots);
    for (size_t at = (hole + 1) & mask; cox_own.slots[at].used; at = (at + 1) & mask) {
        if (((at - home_of(cox_own.slots[at].id)) & mask) >= ((at - hole) & mask)) {
            cox_own.slots[hole] = cox_own.slots[at];
            hole = at;
        }
    }
    cox_own.slots[hole].used = false;
    cox_own.count--;
    show_count();
}

static int check_still(const char *function)
{
    return cox_own.moving ? cox_lib_fail("%s is called while objects move", function) : 0;
}

int cox_objects(cox_pack_fn *pack, cox_unpack_fn *unpack, cox_moved_fn *moved, void *user)
{
    cox_init_once();
    if (check_still("cox_objects") < 0)
        return -1;
    if (!pack || !unpack || !moved)
        return cox_lib_fail("cox_objects needs all three functions");
    cox_own.pack = pack;
    cox_own.unpack = unpack;
    cox_own.moved = moved;
    cox_own.user = user;
    cox_meter_reset();
    cox_link_send(COX_BALANCE_ENLIST, 0, NULL, 0, NULL, 0);
    return 0;
}

int cox_object_add(int64_t id)
{
    if (check_still("cox_object_add") < 0)
        return -1;
    if (!cox_own.pack)
        return cox_lib_fail("cox_object_add is called before cox_objects");
    if (id < 0 || id > COX_LAST_OBJECT_ID)
        return cox_lib_fail("%" PRId64 " is no id for an object: use 0 to 2^53", id);
    if (cox_object_find(id))
        return cox_lib_fail("object %" PRId64 " is added twice", id);
    if (cox_own.count >= COX_MAX_OBJECTS)
        return cox_lib_fail("a program may have %d objects at most", COX_MAX_OBJECTS);
    return cox_object_insert(id) ? 0 : cox_lib_fail("cannot add an object: out of memory");
}

int cox_object_remove(int64_t id)
{
    if (check_still("cox_object_remove") < 0)
        return -1;
    struct cox_object *object = cox_object_find(id);
    if (!object)
        return cox_lib_fail("object %" PRId64 " is removed, but this rank does not have it", id);
    cox_object_erase(object);
    if (!cox_own.count)
        cox_meter_report(); /* there will be nothing more to measure */
    return 0;
}

int cox_balance_above(double threshold)
{
    cox_init_once();
    if (threshold != 0 && !(threshold >= COX_LEAST_THRESHOLD && threshold <= COX_MOST_THRESHOLD))
        return cox_lib_fail("%g is no threshold for balancing: use %g to %g, or 0", threshold,
                            COX_LEAST_THRESHOLD, COX_MOST_THRESHOLD);
    cox_link_send(COX_BALANCE_THRESHOLD, 0, &threshold, sizeof(threshold), NULL, 0);
    return 0;
}

void cox_objects_finish(void)
{
    free(cox_own.slots);
    cox_own = (struct cox_objects){0};
    cox_meter_reset();
}
