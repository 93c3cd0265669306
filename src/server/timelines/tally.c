#include "server/timelines/tally.h"

#include "base/map.h"
#include "base/mem.h"

#include <stdlib.h>

struct cox_tally_step {
    int64_t time_us;
    int64_t slot; /* among those of all hosts, from 1; or 0 for CPUs that nobody shares */
    int32_t held, used;
};

static void add_step(struct cox_tally *tally, struct cox_tally_step step)
{
    if (tally->count == tally->capacity) {
        tally->capacity = tally->capacity * 2 + 64;
        tally->steps = cox_realloc(tally->steps, tally->capacity, sizeof(*tally->steps));
    }
    tally->steps[tally->count++] = step;
}

static void add_stretch(struct cox_tally *tally, struct cox_stretch stretch, int64_t slot,
                        int64_t held, int64_t used)
{
    add_step(tally, (struct cox_tally_step){stretch.from_us, slot, (int32_t)held, (int32_t)used});
    if (stretch.until_us != INT64_MAX)
        add_step(tally,
                 (struct cox_tally_step){stretch.until_us, slot, (int32_t)-held, (int32_t)-used});
}

void cox_tally_hold(struct cox_tally *tally, struct cox_stretch stretch, uint32_t host,
                    int64_t cpus, const struct cox_claim *slots)
{
    for (int64_t slot = -1; cpus && (slot = cox_claim_next_cpu(slots, slot + 1)) >= 0; cpus--)
        add_stretch(tally, stretch, (int64_t)host * COX_MAX_HOST_CPUS + slot + 1, 1, 0);
    if (cpus)
        add_stretch(tally, stretch, 0, cpus, 0);
}

void cox_tally_use(struct cox_tally *tally, struct cox_stretch stretch, int64_t cpus)
{
    add_stretch(tally, stretch, 0, 0, cpus);
}

static int earliest_first(const void *left, const void *right)
{
    const struct cox_tally_step *a = left;
    const struct cox_tally_step *b = right;
    return (a->time_us > b->time_us) - (a->time_us < b->time_us);
}

/* Returns by how much the step changes the count of CPUs that are held. */
static int64_t take_step(struct cox_map *holders, const struct cox_tally_step *step)
{
    if (!step->slot)
        return step->held;
    int64_t *count = cox_map_get(holders, step->slot);
    if (!count)
        cox_map_put(holders, step->slot, count = cox_alloc(1, sizeof(*count)));
    bool was_held = *count > 0;
    *count += step->held;
    return (*count > 0) - was_held;
}

enum { HELD, USED, IDLE, VARIABLES };

static uint32_t add_container(struct cox_recorder *recorder, uint32_t types[VARIABLES],
                              struct cox_error *err)
{
    static const char *const names[VARIABLES] = {"held", "used", "idle"};
    static const char *const colors[VARIABLES] = {"0.23 0.51 0.96", "0.2 0.66 0.4",
                                                  "0.93 0.58 0.13"};
    uint32_t type = cox_record_type(recorder, (struct cox_type){.name = "context"}, err);
    for (int i = 0; i < VARIABLES; i++)
        types[i] = cox_record_type(recorder,
                                   (struct cox_type){.name = names[i],
                                                     .kind = COX_VARIABLE_TYPE,
                                                     .parent = type,
                                                     .color = colors[i],
                                                     .unit = "CPUs"},
                                   err);
    return cox_record_container(recorder,
                                (struct cox_container){.name = "processors", .type = type}, err);
}

int cox_tally_record(struct cox_tally *tally, struct cox_recorder *recorder, int64_t origin_us,
                     struct cox_error *err)
{
    uint32_t types[VARIABLES];
    uint32_t container = add_container(recorder, types, err);
    int result = container ? 0 : -1;
    if (tally->count)
        qsort(tally->steps, tally->count, sizeof(*tally->steps), earliest_first);
    struct cox_map holders = {0};
    int64_t held = 0;
    int64_t computing = 0;
    int64_t last[VARIABLES] = {-1, -1, -1};
    for (size_t at = 0; at < tally->count && result == 0;) {
        int64_t time_us = tally->steps[at].time_us;
        for (; at < tally->count && tally->steps[at].time_us == time_us; at++) {
            held += take_step(&holders, &tally->steps[at]);
            computing += tally->steps[at].used;
        }
        int64_t used = COX_MAX(COX_MIN(computing, held), 0);
        const int64_t values[VARIABLES] = {held, used, held - used};
        for (int i = 0; i < VARIABLES && result == 0; i++) {
            struct cox_moment moment = {(double)(time_us - origin_us) / 1e6, container, types[i]};
            if (values[i] != last[i])
                result = cox_record_set(recorder, moment, (double)values[i], NULL, err);
            last[i] = values[i];
        }
    }
    size_t cursor = 0;
    for (int64_t *count; (count = cox_map_next(&holders, &cursor));)
        free(count);
    cox_map_free(&holders);
    return result;
}

void cox_tally_free(struct cox_tally *tally)
{
    free(tally->steps);
    *tally = (struct cox_tally){0};
}
