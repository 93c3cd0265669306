/* All that may still change is copied at the start, and its rows are passed over. So a run that
 * ends while the store is being read counts once. */
#include "server/accounts/core.h"

#include "base/mem.h"
#include "server/pools/batch/pilot.h"
#include "server/run.h"
#include "store/usage.h"

#include <stdlib.h>

enum { HANDFUL = 4096 };

struct cox_statement {
    struct cox_accounts *accounts;
    int64_t since_us, read_id, last_id;
    struct cox_usage_list live;
    struct cox_map copied; /* by id */
};

static void copy_pages(struct cox_statement *statement, const struct cox_map *pages)
{
    size_t cursor = 0;
    for (const struct cox_page *page; (page = cox_map_next(pages, &cursor));) {
        struct cox_usage *copy = cox_usage_add(&statement->live, page->entry.items);
        if (!copy->end_us)
            cox_usage_close(copy, statement->accounts->awake_us);
        cox_map_put(&statement->copied, copy->id, statement);
    }
}

static void copy_runs(struct cox_statement *statement, const struct cox_host *host)
{
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        const struct cox_run *run = NULL;
        struct cox_usage entry;
        TAILQ_FOREACH (run, &grant->runs, grant_link) {
            if (cox_accounts_describe_run(run, &run->record.result, &entry))
                cox_usage_add(&statement->live, &entry);
        }
    }
}

static void copy_pilot(void *arg, const char *pool, const char *host, int64_t cpus,
                       int64_t started_us)
{
    struct cox_statement *statement = arg;
    struct cox_usage entry = {
        .kind = COX_USAGE_PILOT, .start_us = started_us, .cpus = cpus, .pool = pool, .host = host};
    cox_usage_close(&entry, statement->accounts->awake_us);
    cox_usage_add(&statement->live, &entry);
}

struct cox_statement *cox_statement_open(struct cox_server *server, int64_t since_us)
{
    struct cox_accounts *accounts = server->accounts;
    cox_accounts_review(accounts);
    accounts->statements++;
    struct cox_statement *statement = cox_alloc(1, sizeof(*statement));
    *statement = (struct cox_statement){
        .accounts = accounts, .since_us = since_us, .last_id = accounts->last_id};
    copy_pages(statement, &accounts->pages);
    copy_pages(statement, &accounts->stretches);
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link)
        copy_runs(statement, host);
    cox_pilots_visit_running(server, copy_pilot, statement);
    return statement;
}

bool cox_statement_next(struct cox_statement *statement, struct cox_usage_list *list)
{
    if (statement->read_id == statement->last_id) {
        *list = statement->live;
        statement->live = (struct cox_usage_list){0};
        return false;
    }
    if (cox_store_load_usage(statement->accounts->server->store, &statement->read_id,
                             statement->last_id, HANDFUL, statement->since_us, list) < HANDFUL)
        statement->read_id = statement->last_id;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].end_us && !cox_map_get(&statement->copied, list->items[i].id))
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
    return true;
}

void cox_statement_close(struct cox_statement *statement)
{
    if (!statement)
        return;
    statement->accounts->statements--;
    cox_accounts_consider_folding(statement->accounts);
    cox_usage_list_free(&statement->live);
    cox_map_free(&statement->copied);
    free(statement);
}
