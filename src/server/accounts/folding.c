/* Past MOST_ENTRIES, the older half is folded, a handful for each commit. If that has not made
 * room enough it is done again, each time giving up more detail. */
#include "server/accounts/core.h"

#include "base/mem.h"
#include "store/usage.h"

enum { MOST_ENTRIES = 250000, ENOUGH_ENTRIES = MOST_ENTRIES / 4 * 3, HANDFUL = 8192 };

static void begin_round(struct cox_accounts *accounts, enum cox_usage_fold fold)
{
    accounts->fold = fold;
    accounts->folded_id = 0;
    accounts->left_to_fold = accounts->count - MOST_ENTRIES / 2;
}

static void fold_handful(struct cox_accounts *accounts)
{
    struct cox_store *store = accounts->server->store;
    struct cox_usage_list list = {0};
    size_t wanted = (size_t)COX_MIN(accounts->left_to_fold, HANDFUL);
    size_t seen =
        cox_store_load_usage(store, &accounts->folded_id, accounts->last_fold_id, wanted, 0, &list);
    accounts->left_to_fold = seen < wanted ? 0 : accounts->left_to_fold - (int64_t)seen;
    cox_usage_fold(&list, accounts->fold);
    for (const struct cox_usage *entry = list.items; entry < list.items + list.count; entry++) {
        accounts->count -= entry->id < 0;
        if (entry->id < 0)
            cox_store_remove_usage(store, -entry->id);
        else if (entry->end_us)
            cox_store_put_usage(store, entry);
    }
    cox_usage_list_free(&list);
}

static void on_committed(void *arg)
{
    struct cox_accounts *accounts = arg;
    if (accounts->statements || cox_store_trouble(accounts->server->store))
        return;
    fold_handful(accounts);
    if (!accounts->left_to_fold && accounts->count > ENOUGH_ENTRIES &&
        accounts->fold + 1 < COX_FOLDING_COUNT)
        begin_round(accounts, accounts->fold + 1);
    cox_accounts_consider_folding(accounts);
}

void cox_accounts_consider_folding(struct cox_accounts *accounts)
{
    if (accounts->folder.list || (!accounts->left_to_fold && accounts->count <= MOST_ENTRIES))
        return;
    if (!accounts->left_to_fold) {
        cox_accounts_turn_pages(accounts); /* so that none up to this id changes any more */
        accounts->last_fold_id = accounts->last_id;
        begin_round(accounts, COX_FOLDING_HOURS);
    }
    accounts->folder = (struct cox_waiter){.run = on_committed, .arg = accounts};
    cox_store_when_committed(accounts->server->store, &accounts->folder);
}
