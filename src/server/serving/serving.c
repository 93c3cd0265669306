#include "server/serving/serving.h"

#include "base/listener.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/serving/renewal.h"
#include "store/settings.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

enum { SILENCE_MS = 120000 };

static const char address_setting[] = "listen";
static const char plan_setting[] = "serving";

struct cox_serving {
    struct cox_server *server;
    struct cox_http *http;
    char *stored_address, *stored_plan; /* so that an open console finds a restarted server */
    struct cox_setup *setup;
    struct cox_listener *listener;
    struct cox_renewal *renewal;
    char *address, *url, *local_url;
};

static void on_connection(void *arg, int fd)
{
    const struct cox_serving *serving = arg;
    const struct cox_certificate *certificate = serving->setup->certificate;
    union cox_address peer = {.any.sa_family = AF_INET}; /* for one that has gone already */
    getpeername(fd, &peer.any, &(socklen_t){sizeof(peer)});
    cox_address_parse(cox_address_endpoint(&peer).host, 0, &peer);
    cox_tcp_tune(fd);
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){SILENCE_MS}, sizeof(int));
    cox_http_accept_tcp(serving->http, fd, &peer,
                        certificate ? cox_secure_accept(certificate->context) : NULL);
}

struct cox_serving *cox_serving_create(struct cox_server *server, struct cox_http *http)
{
    struct cox_serving *serving = cox_alloc(1, sizeof(*serving));
    serving->server = server;
    serving->http = http;
    serving->stored_address = cox_store_get(server->store, address_setting);
    serving->stored_plan = cox_store_get(server->store, plan_setting);
    return serving;
}

static void forget_setup(struct cox_serving *serving)
{
    cox_renewal_stop(serving->renewal);
    serving->renewal = NULL;
    cox_setup_destroy(serving->setup);
    serving->setup = NULL;
    cox_str_replace(&serving->address, NULL);
    cox_str_replace(&serving->url, NULL);
    cox_str_replace(&serving->local_url, NULL);
}

static void stop_listening(struct cox_serving *serving)
{
    cox_listener_destroy(serving->listener);
    serving->listener = NULL;
}

void cox_serving_destroy(struct cox_serving *serving)
{
    stop_listening(serving);
    forget_setup(serving);
    free(serving->stored_address);
    free(serving->stored_plan);
    free(serving);
}

static void store(struct cox_serving *serving, const char *setting, char **stored,
                  const char *value)
{
    if (cox_streq(*stored ? *stored : "", value))
        return;
    cox_str_replace(stored, value);
    cox_store_set(serving->server->store, setting, value);
}

void cox_serving_close(struct cox_serving *serving)
{
    stop_listening(serving);
    forget_setup(serving);
    cox_http_dismiss(serving->http);
    store(serving, address_setting, &serving->stored_address, "");
    store(serving, plan_setting, &serving->stored_plan, "");
}

static int listen_at(struct cox_serving *serving, union cox_address *address, struct cox_error *err)
{
    int fd = cox_tcp_listen(address, err);
    if (fd < 0)
        return -1;
    stop_listening(serving);
    serving->listener = cox_listener_create(serving->server->base, fd, on_connection, serving);
    return 0;
}

static int move_to(struct cox_serving *serving, union cox_address *address, struct cox_error *err)
{
    union cox_address *old = serving->setup ? &serving->setup->address : NULL;
    bool same_port = old && old->v4.sin_port == address->v4.sin_port;
    if (same_port && cox_address_same_host(old, address))
        return 0;
    if (same_port) /* our own listener would stand in the way */
        stop_listening(serving);
    if (listen_at(serving, address, err) == 0)
        return 0;
    if (same_port && listen_at(serving, old, &(struct cox_error){0}) < 0)
        forget_setup(serving);
    if (err->code == EADDRNOTAVAIL) {
        err->code = EINVAL;
        return cox_error_hint(err,
                              "that is not an address of this machine; 0.0.0.0 is all of them");
    }
    return cox_error_hint(err, "choose another port, or 0 for any that is free");
}

static char *url_of(bool https, const char *host, int port)
{
    return cox_strdupf(strchr(host, ':') ? "%s://[%s]:%d/" : "%s://%s:%d/",
                       https ? "https" : "http", host, port);
}

static void note_urls(struct cox_serving *serving)
{
    const struct cox_setup *setup = serving->setup;
    struct cox_endpoint endpoint = cox_address_endpoint(&setup->address);
    serving->address = cox_endpoint_format(&endpoint);
    serving->url = setup->plan.public_url
                       ? cox_strdup(setup->plan.public_url)
                       : url_of(setup->certificate != NULL, setup->link_host, endpoint.port);
    if (cox_address_is_wildcard(&setup->address))
        serving->local_url = url_of(false, "127.0.0.1", endpoint.port);
    else if (cox_address_is_loopback(&setup->address))
        serving->local_url = url_of(false, endpoint.host, endpoint.port);
}

static void remember(struct cox_serving *serving)
{
    const struct cox_serving_plan *asked = &serving->setup->asked;
    struct cox_buf text = {0};
    if (asked->https || asked->cert || asked->public_url || asked->proxies.count) {
        json_t *json = cox_serving_plan_to_json(asked);
        cox_json_dump(json, &text);
        json_decref(json);
    }
    store(serving, plan_setting, &serving->stored_plan, cox_buf_str(&text));
    cox_buf_free(&text);
    /* Taking `listen` out of cox.ini must close a port that only that line had opened to others. */
    bool lasts = asked->address || cox_address_is_loopback(&serving->setup->address);
    store(serving, address_setting, &serving->stored_address, lasts ? serving->address : "");
}

int cox_serving_open(struct cox_serving *serving, struct cox_setup *setup, struct cox_error *err)
{
    if (move_to(serving, &setup->address, err) < 0) {
        cox_setup_destroy(setup);
        return -1;
    }
    if (serving->setup && !cox_address_is_loopback(&serving->setup->address) &&
        cox_address_is_loopback(&setup->address))
        cox_http_dismiss(serving->http);
    forget_setup(serving);
    serving->setup = setup;
    note_urls(serving);
    cox_http_set_proxies(serving->http, &setup->plan.proxies);
    if (setup->plan.cert)
        serving->renewal = cox_renewal_start(serving->server, setup);
    remember(serving);
    return 0;
}

static struct cox_setup *setup_of(const struct cox_serving *serving, struct cox_serving_plan *asked)
{
    return cox_setup_create(asked, &serving->server->config.serving, serving->server->home.dir);
}

static int open_now(struct cox_serving *serving, struct cox_setup *setup, struct cox_error *err)
{
    if (cox_setup_prepare(setup, err) == 0)
        return cox_serving_open(serving, setup, err);
    cox_setup_destroy(setup);
    return -1;
}

/* What cox.ini says counts for more than what an earlier server was told. */
static int recall(const struct cox_serving *serving, struct cox_serving_plan *asked,
                  struct cox_error *err)
{
    const struct cox_serving_plan *config = &serving->server->config.serving;
    const char *text = serving->stored_plan && *serving->stored_plan ? serving->stored_plan : "{}";
    json_t *json = cox_json_parse(text, strlen(text), err);
    if (config->cert) {
        json_object_del(json, "cert");
        json_object_del(json, "key");
    }
    if (config->public_url)
        json_object_del(json, "public_url");
    if (config->proxies.count)
        json_object_del(json, "proxy");
    if (!config->address && serving->stored_address && *serving->stored_address)
        asked->address = cox_strdup(serving->stored_address);
    int result = json ? cox_serving_plan_read(asked, json, err) : -1;
    json_decref(json);
    return result;
}

/* 0 if there is nothing to resume, or only a port of our own choosing that is taken now. */
static int resume(struct cox_serving *serving, struct cox_error *err)
{
    const struct cox_serving_plan *config = &serving->server->config.serving;
    struct cox_serving_plan asked = {0};
    int result = recall(serving, &asked, err);
    if (result == 0 && (asked.address || config->address)) {
        bool chosen = config->address || asked.https || !cox_starts_with(asked.address, "127.");
        struct cox_setup *setup = setup_of(serving, &asked);
        setup->chosen = chosen;
        result = open_now(serving, setup, err) < 0 && chosen ? -1 : 0;
    }
    cox_serving_plan_free(&asked);
    return result;
}

void cox_serving_resume(struct cox_serving *serving)
{
    struct cox_server *server = serving->server;
    struct cox_error err;
    if (resume(serving, &err) == 0)
        return;
    cox_error_prefix(&err, "%s",
                     server->config.serving.address ? server->home.config_path
                                                    : "the console is not served");
    cox_log("%s", err.message);
    cox_strv_add(&server->problems, err.message);
}

int cox_serving_ensure(struct cox_serving *serving, struct cox_error *err)
{
    if (!serving->setup && resume(serving, err) < 0)
        return cox_error_hint(err, "`cox server start --listen ADDRESS:PORT` sets another");
    return serving->setup
               ? 0
               : open_now(serving, setup_of(serving, &(struct cox_serving_plan){0}), err);
}

int cox_serving_move(struct cox_serving *serving, const char *address, struct cox_error *err)
{
    struct cox_serving_plan asked = {.address = cox_strdup(address)};
    return open_now(serving, setup_of(serving, &asked), err);
}

const struct cox_setup *cox_serving_setup(const struct cox_serving *serving)
{
    return serving->setup;
}

const char *cox_serving_address(const struct cox_serving *serving)
{
    return serving->address;
}

const char *cox_serving_url(const struct cox_serving *serving)
{
    return serving->url;
}

const char *cox_serving_local_url(const struct cox_serving *serving)
{
    return serving->local_url;
}

const char *cox_serving_chosen_address(const struct cox_serving *serving)
{
    return serving->setup && serving->setup->chosen ? serving->address : NULL;
}
