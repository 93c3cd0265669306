#include "server/queues.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/candidates.h"
#include "server/mirror.h"
#include "server/portal/quota.h"
#include "store/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { USAGE_VERSION = 1, SAVE_USAGE_EVERY_MS = 10000 };

static const char usage_key[] = "fair_share";

const struct cox_queue_setup *cox_queues_setup(const struct cox_server *server, const char *names)
{
    const struct cox_queue_setups *setups = &server->config.queues;
    for (size_t i = 0; i < setups->count; i++) {
        if (cox_pools_include(names, setups->items[i].name))
            return &setups->items[i];
    }
    return NULL;
}

static const struct cox_rules *usual_rules(const struct cox_server *server)
{
    return cox_users_exist(server) ? &cox_shared_rules : &cox_default_rules;
}

const struct cox_rules *cox_queues_rules(const struct cox_server *server, const char *names)
{
    const struct cox_queue_setup *setup = cox_queues_setup(server, names);
    return setup ? &setup->rules : usual_rules(server);
}

const struct cox_queue_setup *cox_queues_default(const struct cox_server *server)
{
    const struct cox_queue_setups *setups = &server->config.queues;
    for (size_t i = 0; i < setups->count; i++) {
        if (setups->items[i].is_default)
            return &setups->items[i];
    }
    return NULL;
}

static bool is_pool(const struct cox_server *server, const char *name)
{
    const struct cox_pool *pool = cox_pool_find(server, name);
    return pool && !pool->removing;
}

static void add_pools(struct cox_buf *pools, const char *names)
{
    char *copy = cox_strdup(names);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, ",");
        if (!pools->size || !cox_pools_include(pools->data, name))
            cox_buf_addf(pools, "%s%s", pools->size ? "," : "", name);
    }
    free(copy);
}

char *cox_queues_pools(const struct cox_server *server, const char *names, struct cox_error *err)
{
    struct cox_buf pools = {0};
    const struct cox_queue_setup *ruling = cox_queues_setup(server, names);
    char *copy = cox_strdup(names);
    int result = 0;
    for (char *rest = copy; rest && result == 0;) {
        const char *name = strsep(&rest, ",");
        const struct cox_queue_setup *setup = cox_queue_setup_find(&server->config.queues, name);
        if (setup && setup != ruling) {
            cox_fail(err, EINVAL, "the queues '%s' and '%s' each have rules of their own",
                     ruling->name, name);
            result = cox_error_hint(err, "choose one with -p, or give a queue the pools of both");
        } else if (!setup && !is_pool(server, name)) {
            cox_fail(err, EINVAL, "there is no queue '%s'", name);
            result = cox_error_hint(err, "`cox queues` shows the ones that exist");
        }
        if (is_pool(server, name) || (setup && !setup->pools))
            add_pools(&pools, name);
        if (setup)
            add_pools(&pools, setup->pools);
    }
    free(copy);
    if (result < 0)
        cox_buf_free(&pools);
    return result < 0 ? NULL : cox_buf_take(&pools);
}

int64_t cox_queues_max_cpus(const struct cox_server *server, const char *user)
{
    return cox_quota_limit(server, cox_user_find(server, user), COX_MAX_CPUS);
}

static void apply_setup(const struct cox_server *server, struct cox_account *account,
                        const struct cox_queue_setup *setup)
{
    account->queue->rules = setup ? setup->rules : *usual_rules(server);
    account->max_cpus = cox_queues_max_cpus(server, account->user);
    account->shares = cox_json_int(setup ? setup->shares : NULL, account->user, 1);
}

static struct cox_account *account_in(struct cox_server *server, const char *names,
                                      const char *user)
{
    const struct cox_queue_setup *setup = cox_queues_setup(server, names);
    char *name = setup ? cox_strdup(setup->name) : cox_memdup(names, strcspn(names, ","));
    struct cox_queue *queue = cox_queue_named(&server->mirror->scheduler.queues, name);
    free(name);
    struct cox_account *account = cox_account_of(queue, user);
    apply_setup(server, account, setup);
    return account;
}

struct cox_account *cox_queues_account(struct cox_server *server, const struct cox_spec *spec)
{
    return account_in(server, cox_spec_queue_name(spec), spec->user ? spec->user : "");
}

/* A job whose queue is gone keeps the pools that it had, as does what a volunteer has spawned. A
 * graph's own task stays on the server's host. */
static void follow_queue(struct cox_job *job)
{
    struct cox_spec *spec = job->spec;
    struct cox_error ignored;
    char *names = cox_strdup(cox_spec_queue_name(spec));
    char *pools = cox_queues_pools(job->server, names, &ignored);
    if (pools && !spec->fence && !spec->graph &&
        !cox_streq(pools, spec->pools ? spec->pools : "local")) {
        cox_spec_set_queue(spec, names, pools);
        cox_job_save_spec(job);
    }
    free(pools);
    free(names);
}

void cox_queues_follow(struct cox_server *server)
{
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));)
        follow_queue(job);
}

void cox_queues_replace(struct cox_server *server, struct cox_queue_setups *setups)
{
    cox_queue_setups_free(&server->config.queues);
    server->config.queues = *setups;
    *setups = (struct cox_queue_setups){0};
    cox_queues_follow(server);
    cox_queues_reconsider(server);
}

void cox_queues_reconsider(struct cox_server *server)
{
    const struct cox_queue_setups *setups = &server->config.queues;
    for (size_t i = 0; i < setups->count; i++) {
        if (!setups->items[i].has_policy)
            setups->items[i].rules.policy = usual_rules(server)->policy;
    }
    const struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, &server->mirror->scheduler.queues, link) {
        size_t cursor = 0;
        for (struct cox_account *account; (account = cox_map_next(&queue->accounts, &cursor));)
            apply_setup(server, account, cox_queue_setup_find(setups, queue->name));
    }
    cox_mirror_reconsider_jobs(server->mirror);
    cox_store_commit_now(server->store);
}

void cox_queues_forget_user(struct cox_server *server, const char *user)
{
    cox_queues_reconsider(server); /* so that its jobs have left its accounts */
    const struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, &server->mirror->scheduler.queues, link) {
        struct cox_account *account = cox_account_find(queue, user);
        if (account)
            account->usage_cpu_ms = 0;
    }
    cox_store_set(server->store, usage_key, NULL); /* which saving leaves if nobody has any */
    cox_queues_save_usage(server, true);
}

void cox_queues_check_pools(const struct cox_server *server, struct cox_strv *warnings)
{
    const struct cox_config *config = &server->config;
    for (size_t i = 0; i < config->queues.count; i++) {
        const struct cox_queue_setup *setup = &config->queues.items[i];
        char *copy = cox_strdup(setup->pools ? setup->pools : setup->name);
        for (char *rest = copy; rest;) {
            const char *name = strsep(&rest, ",");
            if (!is_pool(server, name))
                cox_strv_take(warnings,
                              cox_strdupf("%s, line %d: there is no pool '%s' for the queue '%s'%s",
                                          config->path, setup->line, name, setup->name,
                                          setup->pools ? "" : "; name its pools with pools ="));
        }
        free(copy);
    }
}

/* Tasks that still run are charged from the time of saving, as if the server had never stopped. */
void cox_queues_load_usage(struct cox_server *server)
{
    struct cox_error ignored;
    char *text = cox_store_get(server->store, usage_key);
    json_t *stored = text ? cox_json_parse(text, strlen(text), &ignored) : NULL;
    const json_t *accounts = json_object_get(stored, "accounts");
    cox_mirror_update(server->mirror);
    for (size_t i = 0;
         cox_json_int(stored, "version", 0) == USAGE_VERSION && i < json_array_size(accounts);
         i++) {
        const json_t *item = json_array_get(accounts, i);
        const char *queue = cox_json_word(item, "queue");
        char *user = cox_json_dup(item, "user");
        if (queue && user) {
            struct cox_account *account = account_in(server, queue, user);
            account->usage_cpu_ms = cox_json_real(item, "cpu_ms", 0);
            account->usage_at_ms = cox_json_int(stored, "at_ms", 0);
        }
        free(user);
    }
    json_decref(stored);
    free(text);
}

void cox_queues_save_usage(struct cox_server *server, bool now)
{
    struct cox_mirror *mirror = server->mirror;
    int64_t now_ms = cox_wall_us() / 1000;
    if (!now && llabs(now_ms - mirror->usage_saved_ms) < SAVE_USAGE_EVERY_MS)
        return;
    mirror->usage_saved_ms = now_ms;
    json_t *accounts = json_array();
    struct cox_queue *queue = NULL;
    TAILQ_FOREACH (queue, &mirror->scheduler.queues, link) {
        cox_queue_drop_accounts(queue, now_ms);
        size_t cursor = 0;
        for (const struct cox_account *account;
             queue->rules.policy == COX_FAIRSHARE &&
             (account = cox_map_next(&queue->accounts, &cursor));)
            json_array_append_new(accounts, json_pack("{s:s, s:o, s:f}", "queue", queue->name,
                                                      "user", cox_json_str(account->user), "cpu_ms",
                                                      account->usage_cpu_ms));
    }
    json_t *stored = json_pack("{s:i, s:I, s:o}", "version", USAGE_VERSION, "at_ms",
                               (json_int_t)now_ms, "accounts", accounts);
    struct cox_buf text = {0};
    cox_json_dump(stored, &text);
    if (json_array_size(accounts))
        cox_store_set(server->store, usage_key, text.data);
    cox_buf_free(&text);
    json_decref(stored);
}
