#include "model/usage.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

#define DAY_US (24 * COX_HOUR_US)

bool cox_usage_is_tasks(const struct cox_usage *entry)
{
    return entry->kind == COX_USAGE_TASKS || entry->kind == COX_USAGE_PILOT_TASKS;
}

void cox_usage_close(struct cox_usage *entry, int64_t end_us)
{
    entry->end_us = COX_MAX(end_us, entry->start_us + 1);
    entry->granted = (double)entry->cpus * (double)(entry->end_us - entry->start_us) / 1e6;
}

size_t cox_usage_split(const struct cox_usage *whole, struct cox_usage pieces[3])
{
    int64_t first_hour_us = (whole->start_us + COX_HOUR_US - 1) / COX_HOUR_US * COX_HOUR_US;
    int64_t ends_us[] = {COX_MIN(first_hour_us, whole->end_us),
                         whole->end_us / COX_HOUR_US * COX_HOUR_US, whole->end_us};
    size_t count = 0;
    int64_t at_us = whole->start_us;
    for (size_t i = 0; i < COX_COUNT(ends_us); i++) {
        if (ends_us[i] <= at_us)
            continue;
        double share = (double)(ends_us[i] - at_us) / (double)(whole->end_us - whole->start_us);
        struct cox_usage *piece = &pieces[count];
        *piece = *whole;
        piece->start_us = piece->last_start_us = at_us;
        piece->end_us = at_us = ends_us[i];
        piece->granted *= share;
        piece->used *= share;
        if (count++) {
            piece->tasks = 0;
            piece->waited = piece->longest_wait = 0;
        }
    }
    return count;
}

void cox_usage_merge(struct cox_usage *into, const struct cox_usage *other)
{
    into->start_us = COX_MIN(into->start_us, other->start_us);
    into->end_us = COX_MAX(into->end_us, other->end_us);
    into->last_start_us = COX_MAX(into->last_start_us, other->last_start_us);
    into->granted += other->granted;
    into->used += other->used;
    into->tasks += other->tasks;
    into->waited += other->waited;
    into->longest_wait = COX_MAX(into->longest_wait, other->longest_wait);
}

int64_t cox_usage_key(const struct cox_usage *entry, int64_t grain_us)
{
    const uint64_t parts[] = {entry->kind,
                              (uint64_t)entry->job,
                              (uint64_t)(entry->start_us / grain_us),
                              (uint64_t)((entry->end_us - 1) / grain_us),
                              cox_text_hash(entry->user),
                              cox_text_hash(entry->queue),
                              cox_text_hash(entry->pool),
                              cox_text_hash(entry->host)};
    uint64_t key = 0;
    for (size_t i = 0; i < COX_COUNT(parts); i++) {
        key = (key ^ parts[i]) * 0x9e3779b97f4a7c15U + 1;
        key ^= key >> 29;
    }
    return (int64_t)key;
}

/* Neighbours mostly have the same names. */
static const char *keep(struct cox_usage_list *list, const char *text, const char *last)
{
    if (!text || !*text)
        return "";
    if (cox_streq(text, last))
        return last;
    cox_strv_add(&list->strings, text);
    return list->strings.items[list->strings.count - 1];
}

struct cox_usage *cox_usage_add(struct cox_usage_list *list, const struct cox_usage *entry)
{
    struct cox_usage last = list->count ? list->items[list->count - 1] : (struct cox_usage){0};
    if (list->count == list->capacity) {
        list->capacity = COX_MAX(2 * list->capacity, 1);
        list->items = cox_realloc(list->items, list->capacity, sizeof(*list->items));
    }
    struct cox_usage *added = &list->items[list->count++];
    *added = *entry;
    added->name = keep(list, entry->name, last.name);
    added->user = keep(list, entry->user, last.user);
    added->queue = keep(list, entry->queue, last.queue);
    added->pool = keep(list, entry->pool, last.pool);
    added->host = keep(list, entry->host, last.host);
    return added;
}

void cox_usage_list_free(struct cox_usage_list *list)
{
    free(list->items);
    cox_strv_free(&list->strings);
    *list = (struct cox_usage_list){0};
}

static struct cox_usage blurred(struct cox_usage entry, enum cox_usage_fold fold)
{
    if (fold >= COX_FOLDING_JOBS) {
        entry.job = 0;
        entry.name = "";
    }
    if (fold >= COX_FOLDING_HOSTS)
        entry.host = "";
    if (fold >= COX_FOLDING_USERS)
        entry.user = entry.queue = "";
    return entry;
}

void cox_usage_fold(struct cox_usage_list *list, enum cox_usage_fold fold)
{
    int64_t grain_us = fold >= COX_FOLDING_DAYS ? 30 * DAY_US : DAY_US;
    struct cox_map firsts = {0};
    for (size_t i = 0; i < list->count; i++) {
        struct cox_usage *entry = &list->items[i];
        if (!entry->end_us || (entry->kind == COX_USAGE_SERVER && fold < COX_FOLDING_DAYS))
            continue;
        struct cox_usage blur = blurred(*entry, fold);
        int64_t key = cox_usage_key(&blur, grain_us);
        struct cox_usage *first = cox_map_get(&firsts, key);
        if (first) {
            *first = blurred(*first, fold); /* one that stays alone keeps its names */
            cox_usage_merge(first, entry);
            entry->id = -entry->id;
        } else {
            cox_map_put(&firsts, key, entry);
        }
    }
    cox_map_free(&firsts);
}
