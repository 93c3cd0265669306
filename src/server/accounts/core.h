/* core.h - the state of the accounts, shared by the files of this directory. */
#ifndef COX_ACCOUNTS_CORE_H
#define COX_ACCOUNTS_CORE_H

#include "server/accounts.h"

/* An entry that may still change. It owns its strings. */
struct cox_page {
    struct cox_usage_list entry; /* of one */
    bool unsaved;
    SLIST_ENTRY(cox_page) link;
};

struct cox_accounts {
    struct cox_server *server;
    int64_t last_id, count;
    struct cox_map pages;     /* of tasks, by their key */
    struct cox_map stretches; /* open pages: by the host's index, and 0 for the server */
    SLIST_HEAD(, cox_page) unsaved;
    int64_t awake_us, stored_awake_us; /* when the server was last known to run */
    struct cox_timer *tick;

    unsigned statements; /* nothing is folded while one is open */
    struct cox_waiter folder;
    enum cox_usage_fold fold;
    int64_t folded_id, last_fold_id, left_to_fold;
};

/* A run up to `result`, whose strings are the run's. False if it has not started. */
bool cox_accounts_describe_run(const struct cox_run *run, const struct cox_result *result,
                               struct cox_usage *entry);
/* Bring the open stretches up to date. */
void cox_accounts_review(struct cox_accounts *accounts);
/* Have later runs start new entries. */
void cox_accounts_turn_pages(struct cox_accounts *accounts);
/* If there are too many entries, start to fold the oldest. */
void cox_accounts_consider_folding(struct cox_accounts *accounts);

#endif
