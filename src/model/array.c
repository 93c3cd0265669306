#include "model/array.h"

#include "base/mem.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static uint32_t last_of(const struct cox_array_range *range)
{
    return range->first + (range->count - 1) * range->step;
}

static int malformed(struct cox_error *err, const char *text)
{
    cox_fail(err, EINVAL, "'%.80s' is not a list of task numbers", text);
    return cox_error_hint(err, "write it like 1-500, 0,6,16-18, 1-9:4 (a step) or 1-500%%20 (at "
                               "most 20 at once)");
}

/* A number that is too large reads as one past the limit. */
static bool read_number(const char **text, uint32_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    unsigned long long value = strtoull(*text, &end, 10);
    *number = (uint32_t)COX_MIN(value, COX_MAX_TASK_NUMBER + 1ULL);
    *text = end;
    return true;
}

static bool skip(const char **text, char mark)
{
    bool found = **text == mark;
    *text += found;
    return found;
}

static int read_range(const char **at, const char *text, struct cox_array_range *range,
                      struct cox_error *err)
{
    *range = (struct cox_array_range){.step = 1};
    if (!read_number(at, &range->first))
        return malformed(err, text);
    uint32_t last = range->first;
    if (skip(at, '-') &&
        (!read_number(at, &last) || (skip(at, ':') && !read_number(at, &range->step))))
        return malformed(err, text);
    if (last > COX_MAX_TASK_NUMBER || range->first > COX_MAX_TASK_NUMBER)
        return cox_fail(err, E2BIG, "'%.80s' goes past the highest task number, %d", text,
                        COX_MAX_TASK_NUMBER);
    if (last < range->first)
        return cox_fail(err, EINVAL, "the range %u-%u runs backwards", range->first, last);
    if (range->step == 0)
        return cox_fail(err, EINVAL, "'%.80s' has a step of 0", text);
    range->count = (last - range->first) / range->step + 1;
    return 0;
}

static void add_range(struct cox_array *array, struct cox_array_range range)
{
    size_t used = array->range_count;
    if ((used & (used - 1)) == 0) /* the room doubles at each power of two */
        array->ranges = cox_realloc(array->ranges, used * 2, sizeof(range));
    array->ranges[array->range_count++] = range;
    array->count += range.count;
}

static int compare_numbers(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a;
    uint32_t right = *(const uint32_t *)b;
    return (left > right) - (left < right);
}

static int compare_ranges(const void *a, const void *b)
{
    return compare_numbers(&((const struct cox_array_range *)a)->first,
                           &((const struct cox_array_range *)b)->first);
}

/* `number` is above all that the array has. */
static void add_number(struct cox_array *array, uint32_t number)
{
    struct cox_array_range *range = array->count ? &array->ranges[array->range_count - 1] : NULL;
    if (range && (range->count == 1 || number - last_of(range) == range->step)) {
        range->step = number - last_of(range);
        range->count++;
        array->count++;
    } else {
        add_range(array, (struct cox_array_range){.first = number, .step = 1, .count = 1});
    }
}

/* Ranges that overlap are rare, so they are simply taken apart and put together again. */
static void merge_ranges(struct cox_array *array)
{
    uint32_t *numbers = cox_alloc(array->count, sizeof(*numbers));
    size_t count = 0;
    for (size_t i = 0; i < array->range_count; i++) {
        for (uint32_t k = 0; k < array->ranges[i].count; k++)
            numbers[count++] = array->ranges[i].first + k * array->ranges[i].step;
    }
    qsort(numbers, count, sizeof(*numbers), compare_numbers);
    free(array->ranges);
    *array = (struct cox_array){.throttle = array->throttle};
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || numbers[i] != numbers[i - 1])
            add_number(array, numbers[i]);
    }
    free(numbers);
}

static void put_in_order(struct cox_array *array)
{
    qsort(array->ranges, array->range_count, sizeof(*array->ranges), compare_ranges);
    bool overlap = false;
    for (size_t i = 1; i < array->range_count; i++)
        overlap |= array->ranges[i].first <= last_of(&array->ranges[i - 1]);
    if (overlap)
        merge_ranges(array);
    for (size_t i = 1; i < array->range_count; i++)
        array->ranges[i].position = array->ranges[i - 1].position + array->ranges[i - 1].count;
}

static int read_array(const char *text, struct cox_array *array, struct cox_error *err)
{
    const char *at = text;
    do {
        struct cox_array_range range;
        if (read_range(&at, text, &range, err) < 0)
            return -1;
        if (range.count > COX_MAX_TASKS - array->count)
            return cox_fail(err, E2BIG, "'%.80s' is over the limit of %d tasks", text,
                            COX_MAX_TASKS);
        add_range(array, range);
    } while (skip(&at, ','));
    if ((skip(&at, '%') && !read_number(&at, &array->throttle)) || *at)
        return malformed(err, text);
    put_in_order(array);
    if (array->range_count > COX_MAX_ARRAY_RANGES)
        return cox_fail(err, E2BIG, "'%.80s' is over the limit of %d separate ranges", text,
                        COX_MAX_ARRAY_RANGES);
    return 0;
}

int cox_array_parse(const char *text, struct cox_array *array, struct cox_error *err)
{
    *array = (struct cox_array){0};
    if (read_array(text, array, err) == 0)
        return 0;
    cox_array_free(array);
    return -1;
}

void cox_array_format(const struct cox_array *array, struct cox_buf *out)
{
    for (size_t i = 0; i < array->range_count; i++) {
        const struct cox_array_range *range = &array->ranges[i];
        cox_buf_addf(out, "%s%u", i ? "," : "", range->first);
        if (range->count > 1)
            cox_buf_addf(out, "-%u", last_of(range));
        if (range->count > 1 && range->step > 1)
            cox_buf_addf(out, ":%u", range->step);
    }
    if (array->throttle)
        cox_buf_addf(out, "%%%u", array->throttle);
}

void cox_array_free(struct cox_array *array)
{
    free(array->ranges);
    *array = (struct cox_array){0};
}

/* The last range that starts at or below `key`, or else the first. */
static const struct cox_array_range *find_range(const struct cox_array *array, uint32_t key,
                                                bool by_position)
{
    size_t low = 0;
    for (size_t high = array->range_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if ((by_position ? array->ranges[middle].position : array->ranges[middle].first) <= key)
            low = middle;
        else
            high = middle;
    }
    return &array->ranges[low];
}

uint32_t cox_array_number(const struct cox_array *array, uint32_t position)
{
    assert(position < array->count);
    const struct cox_array_range *range = find_range(array, position, true);
    return range->first + (position - range->position) * range->step;
}

bool cox_array_position(const struct cox_array *array, uint32_t number, uint32_t *position)
{
    if (!array->count)
        return false;
    const struct cox_array_range *range = find_range(array, number, false);
    if (number < range->first || number > last_of(range) || (number - range->first) % range->step)
        return false;
    *position = range->position + (number - range->first) / range->step;
    return true;
}

uint32_t cox_array_highest(const struct cox_array *array)
{
    return cox_array_number(array, array->count - 1);
}

uint32_t cox_array_first_above(const struct cox_array *array, int64_t number)
{
    uint32_t low = 0;
    for (uint32_t high = array->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (cox_array_number(array, middle) > number)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}
