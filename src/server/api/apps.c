/* The catalogue's entries. apps_start.c starts their jobs. */
#include "server/api/apps.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/encoding.h"
#include "server/pool.h"
#include "server/portal/apps_admit.h"
#include "server/portal/apps_prepare.h"
#include "server/portal/audit.h"
#include "server/queues.h"
#include "server/reload.h"

#include <errno.h>
#include <stdlib.h>

struct addition {
    char *home_dir, *demo, *dir;
    struct cox_entry entry;
    struct cox_look look; /* at cox.ini, which may just have got the entry's queue */
    struct cox_strv own_dirs, queues, warnings;
    int result;
    struct cox_error err;
};

static json_t *view_queues(const struct cox_server *server, const struct cox_app *app)
{
    struct cox_strv names = {0};
    json_t *queues = json_array();
    cox_apps_queues(server, app, &names);
    for (size_t i = 0; i < names.count; i++) {
        struct cox_strv hosts = {0};
        cox_apps_hosts(server, names.items[i], &hosts);
        json_array_append_new(queues, json_pack("{s:o, s:o}", "name", cox_json_str(names.items[i]),
                                                "hosts", cox_json_strv(&hosts)));
        cox_strv_free(&hosts);
    }
    cox_strv_free(&names);
    return queues;
}

static json_t *view(const struct cox_exchange *exchange, const struct cox_entry *entry)
{
    json_t *json = cox_app_describe(entry->app);
    json_object_set_new(json, "queues", view_queues(exchange->server, entry->app));
    cox_json_set_real(json, "changed_at", (double)entry->changed_us / 1e6);
    if (cox_caller_is_trusted(&exchange->caller))
        json_object_set_new(json, "source",
                            json_pack("{s:o, s:o, s:o}", "file", cox_json_str(entry->file), "dir",
                                      cox_json_str(entry->app->dir), "text",
                                      cox_json_bytes(entry->text.data, entry->text.size)));
    return json;
}

static void list_apps(struct cox_exchange *exchange)
{
    json_t *list = json_array();
    const struct cox_entry *entry = NULL;
    for (size_t i = 0; (entry = cox_apps_at(exchange->server, i)); i++) {
        struct cox_strv queues = {0};
        cox_apps_queues(exchange->server, entry->app, &queues);
        json_array_append_new(list, json_pack("{s:s, s:o, s:o, s:o}", "name", entry->app->name,
                                              "title", cox_json_str(entry->app->title),
                                              "description", cox_json_str(entry->app->description),
                                              "queues", cox_json_strv(&queues)));
        cox_strv_free(&queues);
    }
    cox_reply_json(exchange, list);
}

const struct cox_entry *cox_exchange_entry(struct cox_exchange *exchange)
{
    struct cox_error err;
    const struct cox_entry *entry = cox_apps_find(exchange->server, exchange->subject, &err);
    if (!entry)
        cox_reply_error(exchange, &err);
    return entry;
}

static void get_app(struct cox_exchange *exchange)
{
    const struct cox_entry *entry = cox_exchange_entry(exchange);
    if (entry)
        cox_reply_json(exchange, view(exchange, entry));
}

static void delete_app(struct cox_exchange *exchange)
{
    if (!cox_exchange_entry(exchange))
        return;
    cox_apps_remove(exchange->server, exchange->subject);
    cox_audit(exchange, "app", 0, "removed %s", exchange->subject);
    cox_reply_when_stored(exchange, json_object());
}

static void free_addition(void *state)
{
    struct addition *addition = state;
    free(addition->home_dir);
    free(addition->demo);
    free(addition->dir);
    cox_entry_free(&addition->entry);
    cox_look_free(&addition->look);
    cox_strv_free(&addition->own_dirs);
    cox_strv_free(&addition->queues);
    cox_strv_free(&addition->warnings);
}

static void read_entry(void *state)
{
    struct addition *addition = state;
    struct cox_entry *entry = &addition->entry;
    cox_look_take(&addition->look);
    if (addition->demo)
        addition->dir =
            cox_apps_unpack_demo(addition->demo, addition->home_dir, entry, &addition->err);
    if (addition->dir)
        entry->app = cox_app_parse(entry->file, addition->dir, entry->text.data, entry->text.size,
                                   &addition->err);
    addition->result = entry->app ? 0 : -1;
    if (entry->app) /* to be shown and edited */
        cox_encoding_to_utf8(&entry->text, &addition->err);
}

static void check_files(void *state)
{
    struct addition *addition = state;
    addition->result =
        cox_apps_check_files(&addition->entry, &addition->queues, &addition->own_dirs,
                             &addition->warnings, &addition->err);
}

static int read_request(const json_t *request, struct addition *addition, struct cox_error *err)
{
    addition->demo = cox_json_dup(request, "demo");
    if (addition->demo)
        return 0;
    addition->entry.file = cox_json_dup(request, "file");
    addition->dir = cox_json_dup(request, "dir");
    if (!addition->entry.file)
        addition->entry.file = cox_strdup("the entry");
    if (!addition->dir || !*addition->dir)
        cox_str_replace(&addition->dir, getenv("HOME") ? getenv("HOME") : "/");
    if (*addition->dir != '/')
        return cox_fail(err, EINVAL, "the directory '%s' is not an absolute path", addition->dir);
    if (!cox_json_to_buf(json_object_get(request, "text"), &addition->entry.text))
        return cox_fail(err, EINVAL, "'text' must be the text of an entry");
    return 0;
}

static int check_queues(const struct cox_server *server, struct addition *addition,
                        struct cox_error *err)
{
    const struct cox_app *app = addition->entry.app;
    cox_apps_queues(server, app, &addition->queues);
    for (size_t i = 0; i < app->queues.count; i++) {
        char *pools = cox_queues_pools(server, app->queues.items[i], err);
        if (!pools)
            return cox_error_prefix(err, "%.200s, line %d", addition->entry.file, app->queues_line);
        free(pools);
    }
    return 0;
}

/* Where the server's secrets and all jobs' files are. */
static void list_own_dirs(const struct cox_server *server, struct cox_strv *dirs)
{
    cox_strv_add(dirs, server->home.dir);
    cox_strv_add(dirs, server->home.runtime_dir);
    char *scratch = cox_json_dup(server->local->settings, "scratch");
    if (scratch)
        cox_strv_take(dirs, scratch);
    if (server->config.scratch_dir)
        cox_strv_add(dirs, server->config.scratch_dir);
}

static int put_entry(struct cox_exchange *exchange, struct addition *addition,
                     struct cox_error *err)
{
    struct cox_server *server = exchange->server;
    const struct cox_app *app = addition->entry.app;
    bool replaces = cox_apps_find(server, app->name, err);
    if (replaces && json_is_false(json_object_get(exchange->json, "replace"))) {
        cox_fail(err, EEXIST, "the catalogue has an entry '%s' already", app->name);
        return cox_error_hint(err, "edit that one, or choose another name");
    }
    if (cox_apps_put(server, &addition->entry, err) < 0)
        return -1;
    cox_audit(exchange, "app", 0, "%s %s, which runs %.200s", replaces ? "changed" : "added",
              app->name, app->command.items[0]);
    cox_reply_when_stored(exchange,
                          json_pack("{s:s, s:b, s:o}", "name", app->name, "replaced", replaces,
                                    "warnings", cox_json_strv(&addition->warnings)));
    return 0;
}

static int advance(struct cox_exchange *exchange, struct addition *addition, struct cox_error *err)
{
    if (!addition->home_dir) {
        addition->home_dir = cox_strdup(exchange->server->home.dir);
        if (read_request(exchange->json, addition, err) < 0)
            return -1;
        cox_look_begin(&addition->look, exchange->server);
        cox_exchange_chore(exchange, read_entry);
        return 0;
    }
    if (addition->queues.count)
        return put_entry(exchange, addition, err);
    cox_look_end(&addition->look, exchange->server);
    if (check_queues(exchange->server, addition, err) < 0)
        return -1;
    list_own_dirs(exchange->server, &addition->own_dirs);
    cox_exchange_chore(exchange, check_files);
    return 0;
}

static void post_app(struct cox_exchange *exchange)
{
    struct addition *addition = exchange->state;
    if (!addition)
        addition = cox_exchange_keep(exchange, sizeof(*addition), free_addition);
    if (addition->result < 0 || advance(exchange, addition, &addition->err) < 0)
        cox_reply_error(exchange, &addition->err);
}

const struct cox_route cox_app_routes[] = {
    {"GET", "/apps", list_apps, COX_NO_BODY, COX_FOR_MEMBERS},
    {"POST", "/apps", post_app, COX_JSON_BODY, COX_FOR_DEVELOPERS},
    {"GET", "/apps/{app}", get_app, COX_NO_BODY, COX_FOR_MEMBERS},
    {"DELETE", "/apps/{app}", delete_app, COX_NO_BODY, COX_FOR_DEVELOPERS},
    {"POST", "/apps/{app}/jobs", cox_post_app_job, COX_STREAMED_BODY, COX_FOR_MEMBERS},
    {0},
};
