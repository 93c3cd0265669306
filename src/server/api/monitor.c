#include "server/api/monitor.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

bool cox_view_is_current(const struct cox_host *host, const struct cox_dial *dial, int64_t now_ms)
{
    return dial && !host->down &&
           !cox_dial_is_old(dial, host->server->monitor->collection.interval_ms, now_ms);
}

static void add_trouble(json_t *alike, const char *host, const char *source, json_t *message)
{
    char *key = cox_strdupf("%s %s", source, json_string_value(message));
    json_t *trouble = json_object_get(alike, key);
    if (!trouble)
        json_object_set_new(
            alike, key,
            trouble = json_pack("{s:[],s:s,s:O}", "hosts", "source", source, "message", message));
    json_array_append_new(json_object_get(trouble, "hosts"), cox_json_str(host));
    free(key);
}

/* Hosts that say the same are named together. */
static json_t *view_troubles(const struct cox_server *server)
{
    json_t *alike = json_object();
    const char *key = NULL;
    json_t *value = NULL;
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        json_t *troubles = host->conn && host->dials ? host->dials->troubles : NULL;
        json_object_foreach (troubles, key, value)
            add_trouble(alike, host->record.name, key, value);
    }
    json_t *views = json_array();
    json_object_foreach (alike, key, value) {
        struct cox_strv names = {0};
        struct cox_buf folded = {0};
        cox_json_to_strv(json_object_get(value, "hosts"), &names);
        cox_hostlist_fold(&names, &folded);
        cox_json_set_str(value, "hosts", folded.data);
        json_array_append(views, value);
        cox_buf_free(&folded);
        cox_strv_free(&names);
    }
    json_decref(alike);
    return views;
}

static json_t *view_monitor(const struct cox_monitor *monitor)
{
    return json_pack("{s:O,s:o,s:{s:I,s:o},s:{s:I,s:I},s:o}", "settings",
                     monitor->collection.settings, "choices",
                     cox_collection_choices(&monitor->collection), "timeline", "bytes",
                     (json_int_t)monitor->timeline_bytes, "trouble", cox_json_str(monitor->trouble),
                     "received", "messages", (json_int_t)monitor->messages, "values",
                     (json_int_t)monitor->values, "troubles", view_troubles(monitor->server));
}

static void get_monitor(struct cox_exchange *exchange)
{
    cox_reply_json(exchange, view_monitor(exchange->server->monitor));
}

static void patch_monitor(struct cox_exchange *exchange)
{
    struct cox_error err;
    if (cox_monitor_change(exchange->server->monitor, exchange->json, &err) < 0)
        cox_reply_error(exchange, &err);
    else
        cox_reply_when_stored(exchange, view_monitor(exchange->server->monitor));
}

const struct cox_route cox_monitor_routes[] = {
    {"GET", "/monitor", get_monitor, COX_NO_BODY, COX_FOR_DEVELOPERS},
    {"PATCH", "/monitor", patch_monitor, COX_JSON_BODY, COX_FOR_OWNER},
    {"GET", "/top", cox_get_top, COX_NO_BODY, COX_FOR_MEMBERS},
    {"GET", "/metrics", cox_get_metrics, COX_NO_BODY, COX_FOR_MEMBERS},
    {0},
};
