#include "timeline/filter/tally.h"

#include "base/mem.h"

#include <stdlib.h>

static void merge_at(struct cox_tally *tally, enum cox_fold fold, size_t node)
{
    tally->nodes[node] =
        cox_partial_merge(fold, tally->nodes[node * 2], tally->nodes[node * 2 + 1]);
}

static void grow(struct cox_tally *tally, enum cox_fold fold, uint32_t place)
{
    struct cox_tally old = *tally;
    for (tally->leaves = 1; tally->leaves <= place;)
        tally->leaves *= 2;
    tally->nodes = cox_alloc(tally->leaves * 2, sizeof(*tally->nodes));
    for (size_t leaf = 0; leaf < old.leaves; leaf++)
        tally->nodes[tally->leaves + leaf] = old.nodes[old.leaves + leaf];
    for (size_t node = tally->leaves; --node;)
        merge_at(tally, fold, node);
    free(old.nodes);
}

void cox_tally_set(struct cox_tally *tally, enum cox_fold fold, uint32_t place,
                   struct cox_partial partial)
{
    if (place >= tally->leaves)
        grow(tally, fold, place);
    size_t node = tally->leaves + place;
    if (tally->nodes[node].count == partial.count && tally->nodes[node].number == partial.number)
        return;
    for (tally->nodes[node] = partial; node /= 2;)
        merge_at(tally, fold, node);
}

double cox_tally_result(const struct cox_tally *tally, enum cox_fold fold)
{
    return tally->leaves ? cox_partial_result(fold, tally->nodes[1]) : NAN;
}
