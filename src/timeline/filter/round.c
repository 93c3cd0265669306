#include "timeline/filter/round.h"

#include "base/mem.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int check_aggregate(const struct cox_aggregate *aggregate, const char *spec,
                           struct cox_error *err)
{
    if (!aggregate)
        cox_fail(err, EINVAL, "'%.200s' is not one sum, mean, min, max or count without rate()",
                 spec);
    size_t at = 0;
    while (aggregate && at < aggregate->operand_count && !aggregate->operands[at].values)
        at++;
    if (aggregate && at == aggregate->operand_count)
        return 0;
    if (aggregate)
        cox_fail(err, EINVAL, "'%.200s' names a state, and hosts know only their variables", spec);
    return cox_error_hint(err, "give it to `cox trace dump hosts --filter`, or to the viewer");
}

int cox_folds_add(struct cox_folds *folds, const char *spec, struct cox_error *err)
{
    size_t index = folds->specs.count;
    if (index == COX_MOST_FOLDS || strlen(spec) > COX_MOST_FOLD_SPEC_BYTES)
        return cox_fail(err, E2BIG, "hosts can run up to %d filters, of up to %d bytes each",
                        COX_MOST_FOLDS, COX_MOST_FOLD_SPEC_BYTES);
    struct cox_filters *chain = cox_filters_create();
    if (cox_filters_add(chain, spec, err) < 0 ||
        check_aggregate(cox_filters_aggregate(chain), spec, err) < 0) {
        cox_filters_destroy(chain);
        return -1;
    }
    folds->chains[index] = chain;
    folds->aggregates[index] = cox_filters_aggregate(chain);
    cox_strv_add(&folds->specs, spec);
    return 0;
}

void cox_folds_free(struct cox_folds *folds)
{
    for (size_t i = 0; i < folds->specs.count; i++)
        cox_filters_destroy(folds->chains[i]);
    cox_strv_free(&folds->specs);
}

void cox_round_encode(const struct cox_round *round, struct cox_buf *out)
{
    cox_put_u32(out, round->patience_ms);
    cox_put_strv(out, &round->specs);
    cox_put_strv(out, &round->below);
}

bool cox_round_decode(const struct cox_frame *frame, struct cox_round *round)
{
    struct cox_reader reader = cox_frame_reader(frame);
    *round = (struct cox_round){.patience_ms = cox_get_u32(&reader)};
    cox_get_strv(&reader, &round->specs);
    cox_get_strv(&reader, &round->below);
    if (reader.failed)
        cox_round_free(round);
    return !reader.failed;
}

void cox_round_free(struct cox_round *round)
{
    cox_strv_free(&round->specs);
    cox_strv_free(&round->below);
}

size_t cox_round_split(size_t below, struct cox_members children[COX_FOLD_ARITY])
{
    size_t count = COX_MIN(below, (size_t)COX_FOLD_ARITY);
    for (size_t i = 0; i < count; i++) {
        size_t first = below * i / count;
        children[i] =
            (struct cox_members){(uint32_t)first + 1, (uint32_t)(below * (i + 1) / count - first)};
    }
    return count;
}

void cox_sums_miss(struct cox_sums *sums, struct cox_members members)
{
    cox_buf_add(&sums->missing, &members, sizeof(members));
}

static int by_first(const void *left, const void *right)
{
    const struct cox_members *a = left;
    const struct cox_members *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

void cox_sums_encode(struct cox_sums *sums, const struct cox_folds *folds, struct cox_buf *out)
{
    struct cox_members *missing = (void *)sums->missing.data;
    size_t count = sums->missing.size / sizeof(*missing);
    if (count)
        qsort(missing, count, sizeof(*missing), by_first);
    cox_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        cox_put_u32(out, missing[i].first);
        cox_put_u32(out, missing[i].count);
    }
    for (size_t i = 0; i < folds->specs.count; i++) {
        cox_put_u32(out, sums->partials[i].count);
        cox_put_real(out, sums->partials[i].number);
    }
}

/* Returns how many are not missing. They must come in order, so that none is named twice. */
static uint32_t take_missing(struct cox_sums *sums, struct cox_members members,
                             struct cox_reader *reader)
{
    uint32_t present = members.count;
    uint64_t next = 1;
    for (uint32_t left = cox_get_u32(reader); left && !reader->failed; left--) {
        uint32_t first = cox_get_u32(reader);
        uint32_t count = cox_get_u32(reader);
        reader->failed |= first < next || !count || (uint64_t)first + count > members.count;
        next = (uint64_t)first + count;
        present -= count;
        cox_sums_miss(sums, (struct cox_members){members.first + first, count});
    }
    return present;
}

static bool is_credible(struct cox_partial partial, enum cox_fold fold, uint32_t members)
{
    bool counts = fold == COX_FOLD_COUNT;
    return partial.count <= members && (!counts || partial.number >= 0) &&
           fabs(partial.number) <= partial.count * (counts ? 1 : COX_MOST_READING);
}

bool cox_sums_take(struct cox_sums *sums, const struct cox_folds *folds, struct cox_members members,
                   const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    size_t size_before = sums->missing.size;
    uint32_t present = take_missing(sums, members, &reader);
    struct cox_partial merged[COX_MOST_FOLDS] = {0};
    for (size_t i = 0; i < folds->specs.count; i++) {
        enum cox_fold fold = folds->aggregates[i]->fold;
        struct cox_partial partial = {.count = cox_get_u32(&reader)};
        partial.number = cox_get_real(&reader);
        reader.failed |= !is_credible(partial, fold, present);
        merged[i] = cox_partial_merge(fold, sums->partials[i], partial);
    }
    if (reader.failed)
        cox_buf_truncate(&sums->missing, size_before);
    else
        memcpy(sums->partials, merged, sizeof(merged));
    return !reader.failed;
}
