#include "model/stacks.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/spec.h"

#include <stdlib.h>
#include <string.h>

struct range {
    int64_t step, first, last;
    json_t *group; /* of the result */
};

struct ranges {
    struct range *items;
    size_t count, capacity;
};

static void add_ranges(struct ranges *ranges, const char *text, json_t *group)
{
    char *copy = cox_strdup(text);
    for (char *rest = copy; rest;) {
        char *last = strsep(&rest, ",");
        const char *first = strsep(&last, "-");
        struct range range = {.step = cox_json_int(group, "step", 0), .group = group};
        if (!cox_parse_int(first, 0, COX_MAX_RANKS, &range.first) ||
            !cox_parse_int(last ? last : first, range.first, COX_MAX_RANKS, &range.last))
            continue;
        if (ranges->count == ranges->capacity) {
            ranges->capacity = ranges->capacity * 2 + 16;
            ranges->items = cox_realloc(ranges->items, ranges->capacity, sizeof(range));
        }
        ranges->items[ranges->count++] = range;
    }
    free(copy);
}

/* The one in `known` that has this group's stack, made if there is none. */
static json_t *alike(json_t *known, const json_t *group)
{
    const json_t *given = json_object_get(group, "frames");
    json_t *error = json_object_get(group, "error");
    json_t *frames = json_array();
    for (size_t i = 0; i < json_array_size(given); i++) {
        if (json_is_string(json_array_get(given, i)))
            json_array_append(frames, json_array_get(given, i));
    }
    json_t *stack = json_pack("{s:I, s:o, s:O?}", "step",
                              (json_int_t)COX_MAX(cox_json_int(group, "step", 0), 0), "frames",
                              frames, "error", json_is_string(error) ? error : NULL);
    struct cox_buf key = {0};
    cox_json_dump(stack, &key);
    if (!json_object_get(known, key.data))
        json_object_set_nocheck(known, key.data, stack);
    json_decref(stack);
    stack = json_object_get(known, key.data);
    cox_buf_free(&key);
    return stack;
}

static int by_step_and_rank(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

static void list_range(json_t *folded, struct range range)
{
    const char *earlier = cox_json_word(range.group, "ranks");
    struct cox_buf text = {0};
    if (earlier)
        cox_buf_addf(&text, "%s,", earlier);
    else
        json_array_append(folded, range.group);
    cox_buf_addf(&text, "%lld", (long long)range.first);
    if (range.last > range.first)
        cox_buf_addf(&text, "-%lld", (long long)range.last);
    cox_json_set_str(range.group, "ranks", text.data);
    cox_buf_free(&text);
}

json_t *cox_stacks_fold(const json_t *groups)
{
    json_t *known = json_object();
    struct ranges ranges = {0};
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        add_ranges(&ranges, cox_json_word(group, "ranks"), alike(known, group));
    }
    if (ranges.count)
        qsort(ranges.items, ranges.count, sizeof(*ranges.items), by_step_and_rank);
    json_t *folded = json_array();
    for (size_t i = 0; i < ranges.count;) {
        struct range range = ranges.items[i++];
        while (i < ranges.count && ranges.items[i].group == range.group &&
               ranges.items[i].first == range.last + 1)
            range.last = ranges.items[i++].last;
        bool is_script = !range.step && ranges.items[ranges.count - 1].step &&
                         json_array_size(json_object_get(range.group, "frames"));
        if (!is_script)
            list_range(folded, range);
    }
    free(ranges.items);
    json_decref(known);
    return folded;
}
