#include "server/berth.h"

#include "base/mem.h"
#include "model/host_env.h"
#include "server/local.h"
#include "server/pool.h"
#include "server/via/via.h"
#include "stage/consignment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_local(const struct cox_host *host)
{
    return host->pool == host->server->local;
}

bool cox_berth_is_trusted(const struct cox_berth *berth)
{
    return berth->grant->host->pool->kind->trusted;
}

static void init_round(struct cox_round *round, struct cox_berth *berth,
                       const struct cox_trip_ops *ops)
{
    *round = (struct cox_round){.berth = berth,
                                .trip = {.host = berth->grant->host, .ops = ops, .arg = round}};
}

struct cox_berth *cox_berth_of(const struct cox_run *run)
{
    struct cox_grant *grant = run->grant;
    if (grant->berth || is_local(grant->host))
        return grant->berth;
    struct cox_berth *berth = grant->berth = cox_alloc(1, sizeof(*berth));
    berth->grant = grant;
    bool may_share = cox_berth_is_trusted(berth) && !cox_via_ferries(grant->host->pool);
    berth->manner = may_share ? COX_MANNER_UNKNOWN : COX_STAGED;
    init_round(&berth->supply, berth, &cox_supply_ops);
    init_round(&berth->live, berth, &cox_collect_ops);
    for (size_t i = 0; i < COX_LAST_ROUNDS; i++)
        init_round(&berth->last[i], berth, &cox_collect_ops);
    return berth;
}

static void free_round(struct cox_round *round)
{
    cox_trip_free(&round->trip);
    free(round->runs);
}

void cox_berth_destroy(struct cox_berth *berth)
{
    if (!berth)
        return;
    free_round(&berth->supply);
    free_round(&berth->live);
    for (size_t i = 0; i < COX_LAST_ROUNDS; i++)
        free_round(&berth->last[i]);
    cox_timer_destroy(berth->retry);
    json_decref(berth->common_terms);
    cox_strv_free(&berth->lacking);
    free(berth->instance);
    free(berth);
}

struct cox_cargo *cox_cargo_of(struct cox_run *run)
{
    if (!run->cargo)
        run->cargo = cox_alloc(1, sizeof(*run->cargo));
    return run->cargo;
}

void cox_cargo_drop(struct cox_run *run)
{
    if (!run->cargo)
        return;
    json_decref(run->cargo->terms);
    free(run->cargo->failure);
    free(run->cargo);
    run->cargo = NULL;
}

struct cox_run *cox_cargo_run(const struct cox_server *server, int64_t id)
{
    struct cox_run *run = cox_map_get(&server->runs, id);
    return run && run->cargo ? run : NULL;
}

enum cox_manner cox_cargo_manner(const struct cox_run *run)
{
    const struct cox_berth *berth = run->grant ? cox_berth_of(run) : NULL;
    return berth ? berth->manner : COX_MANNER_UNKNOWN;
}

void cox_cargo_env(const struct cox_grant *grant, struct cox_strv *env)
{
    const struct cox_host *host = grant->host;
    if (is_local(host)) {
        cox_strv_add_all(env, grant->job->spec->env.items);
        return;
    }
    char *user = cox_json_dup(host->facts, "user");
    char *home = cox_json_dup(host->facts, "home");
    struct cox_strv none = {0};
    struct cox_host_account account = {host->pool->kind->trusted, user && *user ? user : NULL,
                                       home && *home ? home : NULL,
                                       grant->berth ? &grant->berth->lacking : &none};
    cox_env_for_host(grant->job->spec, &account, env);
    free(user);
    free(home);
}

bool cox_cargo_job_order(const struct cox_grant *grant, struct cox_buf *payload)
{
    const struct cox_job *job = grant->job;
    struct cox_spec spec = *job->spec;
    struct cox_job_order order = {job->record.id, &spec, job->dir};
    if (is_local(grant->host)) {
        cox_job_order_encode(&order, payload);
        return true;
    }
    if (!grant->berth || !grant->berth->instance)
        return false;
    spec.scratch |= grant->berth->manner == COX_STAGED;
    spec.env = (struct cox_strv){0};
    cox_cargo_env(grant, &spec.env);
    if (!cox_berth_is_trusted(grant->berth))
        order.job_dir = (char *)"/nonexistent";
    cox_job_order_encode(&order, payload);
    cox_strv_free(&spec.env);
    return true;
}

json_t *cox_round_add(struct cox_round *round, struct cox_run *run, const char *op,
                      json_t **request)
{
    struct cox_strv values = {0};
    struct cox_task task = cox_job_task(run->job, &run->record, &values);
    task.run = run->record.id;
    task.part = run->record.part;
    task.spans_hosts = run->record.parts > 1;
    if (!round->runs) {
        round->runs = cox_alloc(COX_RUNS_IN_TRIP, sizeof(*round->runs));
        round->count = 0;
        *request = cox_consignment_create(op, &task, run->job->server->home.dir,
                                          cox_berth_is_trusted(round->berth));
    }
    round->runs[round->count++] = run->record.id;
    run->cargo->in_round = true;
    json_t *entry = cox_consignment_add(*request, &task);
    cox_strv_free(&values);
    return entry;
}

int64_t *cox_round_end(struct cox_round *round)
{
    int64_t *ids = round->runs;
    round->runs = NULL;
    for (size_t i = 0; i < round->count; i++) {
        struct cox_run *run = cox_cargo_run(round->trip.host->server, ids[i]);
        if (run)
            run->cargo->in_round = false;
    }
    return ids;
}

void cox_reason_add(struct cox_result *result, const char *message, const char *hint)
{
    struct cox_buf text = {0};
    cox_buf_addf(&text, "%s%s%s", result->reason, *result->reason ? "; " : "", message);
    if (hint && *hint)
        cox_buf_addf(&text, "; %s", hint);
    snprintf(result->reason, sizeof(result->reason), "%s", text.data);
    cox_buf_free(&text);
}
