#include "server/local.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/units.h"
#include "store/events.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RESTART_EVERY_MS = 1000 };
static const char limits_setting[] = "pool.local";

struct cox_local_pool {
    struct cox_server *server;
    struct cox_host *host;
    char *settings_path;
    struct cox_timer *restart;
    bool stopped;
};

static json_t *read_settings(const struct cox_local_pool *pool)
{
    struct cox_buf text = {0};
    struct cox_error ignored;
    json_t *settings = NULL;
    if (cox_file_read(pool->settings_path, 1 << 20, &text, &ignored) == 0)
        settings = cox_json_parse(text.data, text.size, &ignored);
    cox_buf_free(&text);
    return settings;
}

static json_t *wanted_settings(const struct cox_local_pool *pool)
{
    const struct cox_home *home = &pool->server->home;
    const char *chosen_scratch = pool->server->config.scratch_dir;
    char *cache_dir = cox_path_join(home->dir, "cache");
    char *scratch_dir =
        chosen_scratch ? cox_strdup(chosen_scratch) : cox_path_join(home->runtime_dir, "scratch");
    json_t *settings = json_pack("{s:i}", "version", 1);
    cox_json_set_str(settings, "key", pool->host->key);
    cox_json_set_str(settings, "host", pool->host->record.name);
    cox_json_set_str(settings, "server", home->link_socket);
    cox_json_set_str(settings, "cache_dir", cache_dir);
    cox_json_set_str(settings, "scratch_dir", scratch_dir);
    cox_json_set_str(settings, "home", home->dir);
    cox_json_set_str(settings, "config", home->config_path);
    cox_json_set_str(settings, "server_log", home->log_path);
    free(cache_dir);
    free(scratch_dir);
    return settings;
}

static int write_settings(const struct cox_local_pool *pool, struct cox_error *err)
{
    json_t *present = read_settings(pool);
    json_t *wanted = wanted_settings(pool);
    int result = 0;
    if (!json_equal(present, wanted)) {
        struct cox_buf text = {0};
        cox_json_dump(wanted, &text);
        result = cox_dir_make(pool->server->home.agent_dir, 0700, err);
        if (result == 0)
            result = cox_file_replace(pool->settings_path, text.data, text.size, 0600, false, err);
        cox_buf_free(&text);
    }
    json_decref(present);
    json_decref(wanted);
    return result;
}

static void restart(void *arg)
{
    struct cox_local_pool *pool = arg;
    if (pool->host->conn || pool->stopped)
        return;
    struct cox_error err;
    if (write_settings(pool, &err) < 0 || cox_agent_spawn(pool->server->home.agent_dir, &err) < 0)
        cox_str_replace(&pool->host->trouble, err.message);
    cox_timer_set(pool->restart, RESTART_EVERY_MS);
}

void cox_local_supervise(struct cox_local_pool *pool)
{
    cox_timer_set(pool->restart, 0);
}

void cox_local_stop_supervising(struct cox_local_pool *pool)
{
    pool->stopped = true;
}

static void own_name(char name[HOST_NAME_MAX + 1])
{
    name[HOST_NAME_MAX] = '\0';
    if (gethostname(name, HOST_NAME_MAX) < 0)
        name[0] = '\0';
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || name[length] == '-' || name[length] == '_')
        length++;
    name[length] = '\0';
    if (!length)
        snprintf(name, HOST_NAME_MAX, "localhost");
}

/* A running agent keeps its name and key, even if the machine has been renamed since. */
static void identify_host(struct cox_local_pool *pool)
{
    char name[HOST_NAME_MAX + 1];
    own_name(name);
    json_t *settings = read_settings(pool);
    const char *known_name = cox_json_word(settings, "host");
    const char *known_key = cox_json_word(settings, "key");
    pool->host = cox_host_named(pool->server, known_name ? known_name : name);
    pool->host->abandoned = pool->host->down = false;
    if (known_key)
        snprintf(pool->host->key, sizeof(pool->host->key), "%s", known_key);
    else
        cox_key_generate(pool->host->key);
    json_decref(settings);
}

static void load_limits(struct cox_local_pool *pool)
{
    struct cox_error ignored;
    char *text = cox_store_get(pool->server->store, limits_setting);
    json_t *json = text ? cox_json_parse(text, strlen(text), &ignored) : NULL;
    cox_host_set_limits(pool->host, (struct cox_resources){cox_json_int(json, "cpus", -1),
                                                           cox_json_int(json, "mem_bytes", -1),
                                                           cox_json_int(json, "gpus", -1)});
    json_decref(json);
    free(text);
}

void cox_local_set_limits(struct cox_local_pool *pool, struct cox_resources limits)
{
    struct cox_store *store = pool->server->store;
    struct cox_host *host = pool->host;
    cox_host_set_limits(host, limits);
    char *text =
        cox_strdupf("{\"cpus\":%lld,\"mem_bytes\":%lld,\"gpus\":%lld}", (long long)limits.cpus,
                    (long long)limits.mem_bytes, (long long)limits.gpus);
    cox_store_set(store, limits_setting, text);
    free(text);
    text = cox_strdupf("now has %lld CPUs, %s and %lld GPUs", (long long)host->total.cpus,
                       cox_size_label(host->total.mem_bytes).text, (long long)host->total.gpus);
    cox_store_add_event(
        store,
        &(struct cox_event){
            .kind = "host", .task = -1, .state = -1, .host = host->record.name, .text = text});
    free(text);
}

struct cox_local_pool *cox_local_create(struct cox_server *server, struct cox_error *err)
{
    struct cox_local_pool *pool = cox_alloc(1, sizeof(*pool));
    pool->server = server;
    pool->settings_path = cox_path_join(server->home.agent_dir, "settings.json");
    pool->restart = cox_timer_create(server->base, restart, pool);
    identify_host(pool);
    load_limits(pool);
    if (write_settings(pool, err) < 0) {
        cox_local_destroy(pool);
        return NULL;
    }
    cox_local_supervise(pool);
    return pool;
}

void cox_local_destroy(struct cox_local_pool *pool)
{
    if (!pool)
        return;
    cox_timer_destroy(pool->restart);
    free(pool->settings_path);
    free(pool);
}

struct cox_host *cox_local_host(const struct cox_local_pool *pool)
{
    return pool->host;
}
