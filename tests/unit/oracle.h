/* oracle.h - what each filter means, worked out naively on a world, tick by tick. */
#ifndef COX_TESTS_ORACLE_H
#define COX_TESTS_ORACLE_H

#include "world.h"

#include "timeline/filter/aggregate.h"

/* Names are given as a list with a blank after each. */
static inline bool is_among(struct name name, const char *names)
{
    char word[NAME_BYTES + 2];
    snprintf(word, sizeof(word), " %s ", name.text);
    return strstr(names, word + 1) == names || strstr(names, word);
}

/* The box or its nearest ancestor whose name or type is listed; or 0. */
static inline uint32_t listed_above(const struct world *world, uint32_t box, const char *names)
{
    while (box && !is_among(world->boxes[box].name, names) &&
           !is_among(world->boxes[box].type, names))
        box = world->boxes[box].parent;
    return box;
}

static inline bool encloses(const struct row *outer, const struct row *inner)
{
    return outer->box == inner->box && is(outer->type, inner->type.text) &&
           outer->depth < inner->depth && outer->start <= inner->start && outer->end >= inner->end;
}

/* Its innermost state or its step there, or NULL. */
static inline const struct row *row_at(const struct world *world, uint32_t box, const char *type,
                                       double time)
{
    const struct row *found = NULL;
    for (const struct row *row = world->rows; row < world->rows + world->row_count; row++) {
        if (row->box == box && row->start <= time && time < row->end && is(row->type, type) &&
            (!found || row->depth > found->depth))
            found = row;
    }
    return found;
}

static inline void keep_rows(struct world *world, const bool *kept)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < world->row_count; i++) {
        if (kept[i])
            world->rows[count++] = world->rows[i];
    }
    world->row_count = count;
}

static inline void choose_boxes(struct world *world, const char *names, bool hide)
{
    bool kept[MOST_ROWS];
    bool chosen[MOST_BOXES] = {hide};
    bool needed[MOST_BOXES] = {0};
    for (uint32_t box = world->box_count; --box;) {
        chosen[box] = !world->boxes[box].gone && !listed_above(world, box, names) == hide;
        world->boxes[box].hollow |= !chosen[box];
        world->boxes[box].gone = !chosen[box] && !needed[box];
        needed[world->boxes[box].parent] |= !world->boxes[box].gone;
    }
    for (uint32_t i = 0; i < world->row_count; i++) {
        const struct row *row = &world->rows[i];
        kept[i] =
            row->kind == COX_LINK_TYPE ? chosen[row->from] && chosen[row->to] : chosen[row->box];
    }
    keep_rows(world, kept);
}

static inline void choose_types(struct world *world, const char *names, bool hide)
{
    bool kept[MOST_ROWS];
    for (uint32_t i = 0; i < world->row_count; i++)
        kept[i] = is_among(world->rows[i].type, names) != hide;
    keep_rows(world, kept);
}

/* Zero-length states make nesting ambiguous by time, so the rows must be as the recorder gave them
 * in one slice: each state's parent is the latest one above it. */
static inline const struct row *parent_of(const struct world *world, const struct row *row)
{
    for (const struct row *outer = row; row->depth && outer-- > world->rows;) {
        if (outer->depth + 1 == row->depth && encloses(outer, row))
            return outer;
    }
    return NULL;
}

static inline void choose_values(struct world *world, const char *names, bool hide)
{
    bool kept[MOST_ROWS];
    uint32_t depths[MOST_ROWS];
    for (uint32_t i = 0; i < world->row_count; i++) {
        const struct row *row = &world->rows[i];
        const struct row *parent = parent_of(world, row);
        kept[i] = row->kind == COX_VARIABLE_TYPE || is_among(row->value, names) != hide;
        depths[i] = parent ? depths[parent - world->rows] + kept[parent - world->rows] : 0;
    }
    for (uint32_t i = 0; i < world->row_count; i++)
        world->rows[i].depth = depths[i];
    keep_rows(world, kept);
}

static inline void cut_window(struct world *world, double from, double to)
{
    bool kept[MOST_ROWS];
    for (uint32_t i = 0; i < world->row_count; i++) {
        const struct row *row = &world->rows[i];
        const struct row *outermost = row;
        while (outermost->depth)
            outermost = parent_of(world, outermost);
        kept[i] = row->kind >= COX_EVENT_TYPE
                      ? row->start >= from && row->end <= to
                      : row->start < to && (row->end > from || outermost->start >= from);
    }
    keep_rows(world, kept);
    for (struct row *row = world->rows; row < world->rows + world->row_count; row++) {
        row->start = fmax(row->start, from);
        row->end = fmin(row->end, to);
    }
    for (struct box *box = world->boxes + 1; box < world->boxes + world->box_count; box++) {
        box->gone |= box->start > to || box->end < from;
        box->start = fmax(box->start, from);
        box->end = fmin(box->end, to);
    }
    world->start = fmax(world->start, from);
    world->end = fmin(world->end, to);
}

/* Lengthen the last row if it is the same, and was made since `first`. */
static inline void add_tick(struct world *world, uint32_t first, struct row row)
{
    struct row *last = world->row_count > first ? &world->rows[world->row_count - 1] : NULL;
    row.end = row.start + 1;
    if (last && last->end == row.start && last->number == row.number &&
        is(last->value, row.value.text))
        last->end = row.end;
    else if (!isnan(row.number))
        add_row(world, row);
}

static inline double fold_numbers(enum cox_fold fold, const double *numbers, size_t count)
{
    double result = NAN;
    size_t present = 0;
    for (size_t i = 0; i < count; i++) {
        if (isnan(numbers[i]))
            continue;
        if (!present++)
            result = numbers[i];
        else if (fold == COX_FOLD_MIN || fold == COX_FOLD_MAX)
            result = (fold == COX_FOLD_MIN ? fmin : fmax)(result, numbers[i]);
        else
            result += numbers[i];
    }
    return fold == COX_FOLD_MEAN && present ? result / (double)present : result;
}

/* `member` gives NAN for a box that counts for nothing. A `by` of "" is the root. */
static inline void aggregate(struct world *world, enum cox_fold fold, const char *by,
                             const char *name,
                             double (*member)(const struct world *, uint32_t, double))
{
    uint32_t holders[MOST_BOXES];
    for (uint32_t box = 0; box < world->box_count; box++)
        holders[box] = listed_above(world, box, by);
    for (uint32_t target = *by ? 1 : 0; target < (*by ? world->box_count : 1); target++) {
        uint32_t first = world->row_count;
        for (int tick = (int)world->start; holders[target] == target && tick < world->end; tick++) {
            double numbers[MOST_BOXES];
            for (uint32_t box = 0; box < world->box_count; box++)
                numbers[box] = holders[box] == target ? member(world, box, tick) : NAN;
            add_tick(world, first,
                     (struct row){COX_VARIABLE_TYPE, target, .type = name_of(name), .start = tick,
                                  .number = fold_numbers(fold, numbers, world->box_count)});
        }
    }
}

static inline void add_rate(struct world *world, const char *source, const char *name)
{
    const struct row *end = world->rows + world->row_count;
    for (const struct row *step = world->rows; step + 1 < end; step++) {
        if (is(step->type, source) && is(step[1].type, source) && step[1].box == step->box &&
            step[1].start == step->end && step->end > step->start)
            add_row(world, (struct row){COX_VARIABLE_TYPE, step->box, .type = name_of(name),
                                        .start = step->start, .end = step->end,
                                        .number = (step[1].number - step->number) /
                                                  (step->end - step->start)});
    }
}

/* One type's line for the boxes that go `into` one. */
static inline void add_line(struct world *world, const uint32_t *into, struct row line)
{
    uint32_t first = world->row_count;
    for (int tick = (int)world->start; tick < world->end; tick++) {
        double numbers[MOST_BOXES];
        int votes[3] = {0};
        for (uint32_t box = 0; box < world->box_count; box++) {
            bool is_member = into[box] == line.box && box != line.box;
            const struct row *row = is_member ? row_at(world, box, line.type.text, tick) : NULL;
            numbers[box] = row ? row->number : NAN;
            if (row && line.kind == COX_STATE_TYPE)
                votes[row->value.text[0] - 'a']++;
        }
        int winner = votes[1] > votes[0];
        winner = votes[2] > votes[winner] ? 2 : winner;
        line.start = tick;
        line.number = fold_numbers(line.kind == COX_STATE_TYPE ? COX_FOLD_MAX : COX_FOLD_SUM,
                                   numbers, world->box_count);
        line.value.text[0] = (char)(line.kind == COX_STATE_TYPE ? 'a' + winner : 0);
        add_tick(world, first, line);
    }
}

/* With a `name`, the listed boxes become one; otherwise each takes in what is under it. */
static inline void group(struct world *world, const char *names, const char *name)
{
    uint32_t into[MOST_BOXES];
    uint32_t count = world->box_count;
    into[count] = count;
    for (uint32_t box = 0; box < count; box++) {
        uint32_t head = world->boxes[box].gone ? 0 : listed_above(world, box, names);
        into[box] = !head ? box : name ? count : head;
        world->boxes[box].gone |= into[box] != box;
        if (name && head && world->box_count == count) {
            struct box *made = &world->boxes[world->box_count++];
            *made = (struct box){name_of(name), world->boxes[box].type, world->boxes[box].parent,
                                 .end = world->end};
            made->start = world->boxes[made->parent].start;
        }
    }
    bool kept[MOST_ROWS];
    uint32_t old_rows = world->row_count;
    for (uint32_t i = 0; i < old_rows; i++) {
        struct row *row = &world->rows[i];
        kept[i] = row->kind >= COX_EVENT_TYPE || into[row->box] == row->box;
        bool is_first = !kept[i];
        for (uint32_t j = 0; is_first && j < i; j++)
            is_first = kept[j] || into[world->rows[j].box] != into[row->box] ||
                       !is(world->rows[j].type, row->type.text);
        if (is_first)
            add_line(world, into, (struct row){row->kind, into[row->box], .type = row->type});
    }
    for (uint32_t i = 0; i < world->row_count; i++) {
        struct row *row = &world->rows[i];
        kept[i] = i >= old_rows || kept[i];
        row->box = into[row->box];
        row->from = into[row->from];
        row->to = into[row->to];
    }
    keep_rows(world, kept);
}

#endif
