#include "server/pool.h"

#include "base/mem.h"

const struct cox_pool_kind *cox_pool_kind_at(size_t index)
{
    static const struct cox_pool_kind *const kinds[] = {&cox_local_kind, &cox_ssh_kind,
                                                        &cox_volunteer_kind};
    return index < COX_COUNT(kinds) ? kinds[index] : cox_batch_kind_at(index - COX_COUNT(kinds));
}
