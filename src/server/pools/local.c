#include "server/local.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/ticket.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { RESTART_EVERY_MS = 1000 };

struct local {
    struct cox_server *server;
    struct cox_host *host;
    char *settings_path;
    struct cox_timer *restart;
};

static json_t *read_settings(const struct local *local)
{
    struct cox_buf text = {0};
    struct cox_error ignored;
    json_t *settings = NULL;
    if (cox_file_read(local->settings_path, 1 << 20, &text, &ignored) == 0)
        settings = cox_json_parse(text.data, text.size, &ignored);
    cox_buf_free(&text);
    return settings;
}

static json_t *wanted_settings(const struct local *local)
{
    const struct cox_home *home = &local->server->home;
    char *scratch_dir = cox_json_dup(local->host->pool->settings, "scratch");
    if (!scratch_dir)
        scratch_dir = cox_strdup(local->server->config.scratch_dir);
    if (!scratch_dir)
        scratch_dir = cox_path_join(home->runtime_dir, "scratch");
    char *cache_dir = cox_path_join(home->dir, "cache");
    json_t *settings = json_pack("{s:i}", "version", 1);
    cox_json_set_str(settings, "key", local->host->key);
    cox_json_set_str(settings, "host", local->host->record.name);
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

static int write_settings(const struct local *local, struct cox_error *err)
{
    json_t *present = read_settings(local);
    json_t *wanted = wanted_settings(local);
    int result = 0;
    if (!json_equal(present, wanted)) {
        struct cox_buf text = {0};
        cox_json_dump(wanted, &text);
        result = cox_dir_make(local->server->home.agent_dir, 0700, err);
        if (result == 0)
            result = cox_file_replace(local->settings_path, text.data, text.size, 0600, false, err);
        cox_buf_free(&text);
    }
    json_decref(present);
    json_decref(wanted);
    return result;
}

static void restart(void *arg)
{
    struct local *local = arg;
    if (local->host->conn || local->host->dismissed)
        return;
    struct cox_error err;
    if (write_settings(local, &err) < 0 || cox_agent_spawn(local->server->home.agent_dir, &err) < 0)
        cox_str_replace(&local->host->trouble, err.message);
    cox_timer_set(local->restart, RESTART_EVERY_MS);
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

static bool is_for_allocation(const struct cox_home *home)
{
    char *parent = cox_path_dir(home->dir);
    bool found = cox_streq(cox_path_base(parent), COX_ALLOCATION_HOMES);
    free(parent);
    return found;
}

/* A running agent keeps its name and key, even if the machine has been renamed since. */
static void identify_host(struct local *local)
{
    char name[HOST_NAME_MAX + 1];
    own_name(name);
    json_t *settings = read_settings(local);
    const char *known_name = cox_json_word(settings, "host");
    const char *known_key = cox_json_word(settings, "key");
    if (known_name)
        snprintf(name, sizeof(name), "%s", known_name);
    /* With a home on a shared disk, the server may come to run on a host of another pool. Inside a
     * batch job it does so from the start. */
    bool inside = !known_name && is_for_allocation(&local->server->home);
    char *free_name = inside || cox_host_find(local->server, name)
                          ? cox_strdupf("%.57s-local", name)
                          : cox_strdup(name);
    struct cox_host *host = local->host = cox_host_named(local->server, free_name);
    host->abandoned = host->down = false;
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    cox_host_set_key(host, known_key ? known_key : key);
    TAILQ_REMOVE(&local->server->hosts, host, link);
    TAILQ_INSERT_HEAD(&local->server->hosts, host, link);
    free(free_name);
    json_decref(settings);
}

int cox_local_open(struct cox_pool *pool, struct cox_error *err)
{
    struct local *local = pool->state = cox_alloc(1, sizeof(*local));
    local->server = pool->server;
    local->settings_path = cox_path_join(pool->server->home.agent_dir, "settings.json");
    local->restart = cox_timer_create(pool->server->base, restart, local);
    identify_host(local);
    return write_settings(local, err);
}

struct cox_host *cox_local_host(const struct cox_pool *pool)
{
    return TAILQ_FIRST(&pool->hosts);
}

static int configure(struct cox_pool *pool, const json_t *request, struct cox_error *err)
{
    (void)request;
    return write_settings(pool->state, err);
}

/* Start an agent, and again each second, for as long as none is connected. */
static void start(struct cox_pool *pool)
{
    struct local *local = pool->state;
    cox_timer_set(local->restart, 0);
}

static void host_up(struct cox_host *host)
{
    cox_server_ready(host->server);
}

static void host_away(struct cox_host *host)
{
    start(host->pool);
}

static void stop(struct cox_pool *pool)
{
    struct local *local = pool->state;
    cox_timer_destroy(local->restart);
    free(local->settings_path);
    free(local);
}

const struct cox_pool_kind cox_local_kind = {
    .name = "local",
    .trusted = true,
    .configure = configure,
    .start = start,
    .host_up = host_up,
    .host_away = host_away,
    .stop = stop,
};
