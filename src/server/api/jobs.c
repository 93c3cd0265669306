#include "server/api/handlers.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/api/tree.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/portal/sight.h"
#include "server/portal/users.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { DEFAULT_PAGE = 50, LARGEST_PAGE = 1000 };

/* Bit N for state N, or 0 for any. */
static bool read_states(struct cox_exchange *exchange, unsigned *states)
{
    const unsigned active = (1U << COX_DONE) - 1;
    const char *name = cox_param(exchange, "state");
    enum cox_state state = COX_HELD;
    if (!name)
        *states = 0;
    else if (cox_streq(name, "active"))
        *states = active;
    else if (cox_streq(name, "ended"))
        *states = ((1U << COX_STATE_COUNT) - 1) & ~active;
    else if (cox_state_parse(name, &state))
        *states = 1U << state;
    else
        cox_reply_failure(
            exchange, EINVAL,
            "'%s' is not a state: use active, ended, held, queued, starting, running, "
            "done, failed, cancelled, timeout or lost",
            name);
    return !cox_request_done(exchange->request);
}

/* Lists go by the stored state, so first store what has changed lately. */
static bool is_up_to_date(struct cox_exchange *exchange)
{
    if (exchange->state || TAILQ_EMPTY(&exchange->server->changed))
        return true;
    cox_exchange_keep(exchange, 1, NULL);
    cox_exchange_commit(exchange);
    return false;
}

/* A member has their own jobs and those that are shared with them, and a guest only the latter. */
static size_t list_visible(struct cox_exchange *exchange, struct cox_job_filter wanted,
                           int64_t *ids, size_t capacity)
{
    struct cox_server *server = exchange->server;
    const struct cox_caller *caller = &exchange->caller;
    if (cox_caller_is_trusted(caller))
        return cox_store_list_jobs(server->store, &wanted, 1, ids, capacity);
    char *shared = cox_sight_shared_ids(server, caller);
    struct cox_job_filter filters[] = {wanted, wanted};
    filters[0].among = shared;
    filters[1].owner = caller->user;
    bool has_own = caller->role == COX_MEMBER && (wanted.owner < 0 || wanted.owner == caller->user);
    size_t count = cox_store_list_jobs(server->store, filters, has_own ? 2 : 1, ids, capacity);
    free(shared);
    return count;
}

static int64_t id_of_user(const struct cox_exchange *exchange, const char *name)
{
    const struct cox_user *user = cox_user_find(exchange->server, name);
    return user ? user->record.id : COX_NOBODY;
}

void cox_get_jobs(struct cox_exchange *exchange)
{
    struct cox_store *store = exchange->server->store;
    const char *user = cox_param(exchange, "user");
    struct cox_job_filter filter = {.name_part = cox_param(exchange, "name"),
                                    .before = INT64_MAX,
                                    .owner = user ? id_of_user(exchange, user) : -1};
    int64_t limit = DEFAULT_PAGE;
    if (!read_states(exchange, &filter.states) ||
        !cox_param_int(exchange, "before", 0, INT64_MAX, &filter.before) ||
        !cox_param_int(exchange, "limit", 1, LARGEST_PAGE, &limit) ||
        (filter.states && !is_up_to_date(exchange)))
        return;
    int64_t ids[LARGEST_PAGE];
    size_t count =
        user && filter.owner < 0 ? 0 : list_visible(exchange, filter, ids, (size_t)limit);
    json_t *jobs = json_array();
    for (size_t i = 0; i < count; i++) {
        struct cox_job *job = cox_job_get(exchange->server, ids[i]);
        if (job)
            json_array_append_new(jobs, cox_view_job(job, -1, &exchange->caller));
        cox_job_put(job);
    }
    char header[48];
    snprintf(header, sizeof(header), "Cox-Seq: %lld\r\n",
             (long long)cox_store_last_stored_id(store, COX_NEXT_EVENT));
    cox_reply_json_with(exchange, 200, jobs, header);
}

void cox_get_job(struct cox_exchange *exchange)
{
    cox_reply_json(exchange, cox_view_job_ahead(exchange->job, exchange->task, &exchange->caller));
}

void cox_get_wait(struct cox_exchange *exchange)
{
    const struct cox_job *root = cox_job_root(exchange->job);
    bool busy_below = exchange->task >= 0 && cox_param_flag(exchange, "below") && root &&
                      !cox_store_trouble(exchange->server->store) &&
                      cox_context_is_busy_below(root, (uint32_t)exchange->task);
    if (!busy_below && cox_has_settled(exchange->job, exchange->task))
        cox_get_job(exchange);
    else
        cox_exchange_watch(exchange, exchange->job_id);
}

struct page {
    struct cox_job *job;
    json_t *tasks;
    int64_t limit;
    const struct cox_caller *reader;
};

static bool add_task(void *arg, const struct cox_run_record *run)
{
    struct page *page = arg;
    json_array_append_new(page->tasks, cox_view_run(page->job, run, page->reader));
    return (int64_t)json_array_size(page->tasks) < page->limit;
}

void cox_get_tasks(struct cox_exchange *exchange)
{
    struct page page = {.job = exchange->job, .limit = DEFAULT_PAGE, .reader = &exchange->caller};
    int64_t after = -1;
    unsigned states = 0;
    if (!read_states(exchange, &states) ||
        !cox_param_int(exchange, "after", -1, UINT32_MAX, &after) ||
        !cox_param_int(exchange, "limit", 1, LARGEST_PAGE, &page.limit))
        return;
    unsigned present = 0;
    for (unsigned state = 0; state < COX_STATE_COUNT; state++)
        present |= (unsigned)(page.job->record.counts[state] > 0) << state;
    page.tasks = json_array();
    if (!states || states & present)
        cox_tasks_walk(page.job, after, states ? states : ~0U, add_task, &page);
    cox_view_add_spawned(page.tasks, page.job, after, states ? states : ~0U, (size_t)page.limit,
                         page.reader);
    cox_reply_json(exchange, page.tasks);
}
