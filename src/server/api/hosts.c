#include "server/api/hosts.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/handlers.h"
#include "server/api/view.h"
#include "server/confinement.h"
#include "server/local.h"
#include "server/portal/sight.h"
#include "server/quarantine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REASON_BYTES = 500 };

static void view_standing(const struct cox_host *host, const struct cox_caller *reader,
                          json_t *view)
{
    struct cox_buf reason = {0};
    struct cox_buf hint = {0};
    cox_sight_host(reader, host, &reason, &hint);
    cox_json_set_str(view, "state", cox_host_state_name(host));
    cox_json_set_str(view, "reason", cox_buf_str(&reason));
    cox_json_set_str(view, "hint", hint.data);
    cox_json_set_str(view, "stage", host->conn ? NULL : host->stage);
    cox_json_set_bool(view, "drained", host->draining);
    cox_view_set_seconds(view, "quarantined_until", cox_quarantine_end_us(host));
    cox_json_set_bool(view, "owner_active", host->owner != NULL);
    cox_buf_free(&reason);
    cox_buf_free(&hint);
}

static json_t *view_host(const struct cox_host *host, const struct cox_caller *reader)
{
    json_t *view = json_object();
    cox_json_set_str(view, "name", host->record.name);
    cox_json_set_str(view, "pool", host->record.pool);
    view_standing(host, reader, view);
    cox_host_view_confinement(host, view);
    json_object_set_new(view, "labels", json_copy(host->labels));
    cox_json_set_int(view, "cpus", host->total.cpus);
    cox_json_set_int(view, "cpus_used", host->used.cpus);
    cox_json_set_int(view, "mem_bytes", host->total.mem_bytes);
    cox_json_set_int(view, "mem_used_bytes", host->used.mem_bytes);
    cox_view_set_count(view, "mem_available_bytes", host->mem_available_bytes);
    cox_json_set_int(view, "gpus", host->total.gpus);
    cox_json_set_int(view, "gpus_used", host->used.gpus);
    json_object_set_new(view, "load", host->load < 0 ? json_null() : json_real(host->load));
    json_t *jobs = json_array();
    const struct cox_grant *grant = NULL;
    LIST_FOREACH (grant, &host->grants, host_link) {
        int64_t id = cox_id_context(grant->job->record.id);
        if (cox_sight_rights(reader, grant->job) && cox_grant_of_context(host, id) == grant)
            json_array_insert_new(jobs, 0, json_integer(id));
    }
    json_object_set_new(view, "jobs", jobs);
    cox_view_set_count(view, "agent_pid", cox_caller_is_trusted(reader) ? host->agent_pid : 0);
    cox_view_set_seconds(view, "ends_at", host->end_us);
    cox_view_set_seconds(view, "seen_at", host->seen_us);
    return view;
}

static void choose(struct cox_selection *selection, struct cox_map *chosen, struct cox_host *host)
{
    if (cox_map_get(chosen, host->index) || (host->abandoned && LIST_EMPTY(&host->grants)))
        return;
    cox_map_put(chosen, host->index, host);
    selection->hosts[selection->count++] = host;
}

static int refuse_names(const struct cox_strv *unknown, struct cox_error *err)
{
    struct cox_buf list = {0};
    cox_hostlist_fold(unknown, &list);
    cox_fail(err, ENOENT, "there is no host '%.300s'", list.data);
    cox_buf_free(&list);
    return cox_error_hint(err, "`cox hosts` shows the ones that exist");
}

int cox_select_hosts(struct cox_server *server, const char *list, struct cox_selection *selection,
                     struct cox_error *err)
{
    *selection = (struct cox_selection){cox_alloc(server->hosts_by_name.count, sizeof(void *)), 0};
    struct cox_map chosen = {0};
    struct cox_strv names = {0};
    struct cox_strv unknown = {0};
    int result = list ? cox_hostlist_expand(list, &names, err) : 0;
    struct cox_host *host = list ? NULL : TAILQ_FIRST(&server->hosts);
    for (; host; host = TAILQ_NEXT(host, link))
        choose(selection, &chosen, host);
    for (size_t i = 0; i < names.count; i++) {
        struct cox_pool *pool = NULL;
        if ((host = cox_host_find(server, names.items[i]))) {
            choose(selection, &chosen, host);
        } else if (cox_streq(names.items[i], "localhost")) {
            choose(selection, &chosen, cox_local_host(server->local));
        } else if ((pool = cox_pool_find(server, names.items[i]))) {
            TAILQ_FOREACH (host, &pool->hosts, pool_link)
                choose(selection, &chosen, host);
        } else {
            cox_strv_add(&unknown, names.items[i]);
        }
    }
    if (unknown.count)
        result = refuse_names(&unknown, err);
    cox_map_free(&chosen);
    cox_strv_free(&names);
    cox_strv_free(&unknown);
    return result;
}

int cox_select_given_hosts(struct cox_exchange *exchange, struct cox_selection *selection,
                           struct cox_error *err)
{
    char *list = cox_json_dup(exchange->json, "hosts");
    int result = cox_select_hosts(exchange->server, list ? list : "", selection, err);
    free(list);
    return result;
}

static json_t *view_hosts(const struct cox_selection *selection, const struct cox_caller *reader)
{
    json_t *views = json_array();
    for (size_t i = 0; i < selection->count; i++)
        json_array_append_new(views, view_host(selection->hosts[i], reader));
    return views;
}

void cox_get_hosts(struct cox_exchange *exchange)
{
    struct cox_selection selection;
    struct cox_error err;
    if (cox_select_hosts(exchange->server, cox_param(exchange, "hosts"), &selection, &err) < 0)
        cox_reply_error(exchange, &err);
    else
        cox_reply_json(exchange, view_hosts(&selection, &exchange->caller));
    free(selection.hosts);
}

void cox_drain_host(struct cox_host *host, const char *reason)
{
    if (host->draining && !reason)
        return;
    host->draining = true;
    cox_json_set_str(host->record.notes, "drain", reason ? reason : "");
    cox_host_event(host, "drained%s%s", reason ? ": " : "", reason ? reason : "");
    cox_host_changed(host);
}

void cox_post_drain(struct cox_exchange *exchange)
{
    struct cox_selection selection;
    struct cox_error err;
    char *reason = cox_json_dup(exchange->json, "reason");
    if (cox_select_given_hosts(exchange, &selection, &err) < 0) {
        cox_reply_error(exchange, &err);
    } else if (reason && strlen(reason) > MAX_REASON_BYTES) {
        cox_reply_failure(exchange, E2BIG, "a reason can have up to %d bytes", MAX_REASON_BYTES);
    } else {
        for (size_t i = 0; i < selection.count; i++)
            cox_drain_host(selection.hosts[i], reason);
        cox_reply_when_stored(exchange, view_hosts(&selection, &exchange->caller));
    }
    free(reason);
    free(selection.hosts);
}

static void resume(struct cox_host *host)
{
    if (host->draining)
        cox_host_event(host, "resumed");
    host->draining = false;
    json_object_del(host->record.notes, "drain");
    cox_quarantine_lift(host);
    cox_host_changed(host);
    if (!host->conn)
        cox_pool_restart(host->pool);
}

void cox_post_resume(struct cox_exchange *exchange)
{
    struct cox_selection selection;
    struct cox_error err;
    if (cox_select_given_hosts(exchange, &selection, &err) < 0) {
        cox_reply_error(exchange, &err);
    } else {
        for (size_t i = 0; i < selection.count; i++)
            resume(selection.hosts[i]);
        cox_reply_when_stored(exchange, view_hosts(&selection, &exchange->caller));
    }
    free(selection.hosts);
}
