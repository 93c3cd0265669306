#include "server/api/api.h"

#include "base/listener.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "server/api/exchange.h"
#include "server/serving/serving.h"
#include "server/timelines/bureau.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

struct cox_api {
    struct cox_server *server;
    struct cox_http *http;
    struct cox_bureau *bureau;
    struct cox_listener *unix_listener;
    struct cox_serving *serving;
};

/* A browser is sent on. Whatever else came is not looked at, so a secret in it opens nothing. */
static void refuse_in_the_clear(const struct cox_api *api, struct cox_request *request)
{
    const char *url = cox_api_url(api) ? cox_api_url(api) : "";
    bool has_secret = cox_request_header(request, "Authorization");
    bool follows = !has_secret && cox_streq(cox_request_method(request), "GET") &&
                   cox_streq(cox_request_target(request), "/") && cox_starts_with(url, "https:");
    struct cox_error err;
    cox_fail(&err, EPROTO, "this server takes only HTTPS from other machines");
    cox_error_hint(&err, "use %s%s", url,
                   has_secret ? ", and replace the token that has just been sent in the clear"
                              : "");
    json_t *json = cox_json_from_error(&err);
    struct cox_buf body = {0};
    cox_json_dump(json, &body);
    cox_buf_add_char(&body, '\n');
    char *location = follows ? cox_strdupf("Location: %s\r\n", url) : NULL;
    cox_request_make_last(request);
    cox_request_begin(request, follows ? 307 : 400, "application/json", (int64_t)body.size,
                      location);
    cox_request_write(request, body.data, body.size);
    cox_request_finish(request);
    free(location);
    cox_buf_free(&body);
    json_decref(json);
}

static void on_request(void *arg, struct cox_request *request)
{
    struct cox_api *api = arg;
    if (cox_request_is_exposed(request))
        refuse_in_the_clear(api, request);
    else
        cox_exchange_start(api->server, request);
}

static void on_unix(void *arg, int fd)
{
    struct cox_api *api = arg;
    cox_http_accept(api->http, fd);
}

int cox_api_listen(struct cox_api *api, const char *address, struct cox_error *err)
{
    return address ? cox_serving_move(api->serving, address, err)
                   : cox_serving_ensure(api->serving, err);
}

const char *cox_api_chosen_address(const struct cox_api *api)
{
    return cox_serving_chosen_address(api->serving);
}

int cox_api_open(struct cox_api *api, struct cox_error *err)
{
    struct cox_server *server = api->server;
    int fd = cox_unix_listen(server->home.api_socket, err);
    if (fd < 0)
        return -1;
    api->unix_listener = cox_listener_create(server->base, fd, on_unix, api);
    cox_serving_resume(api->serving);
    return 0;
}

bool cox_api_reachable(const struct cox_api *api)
{
    return access(api->server->home.api_socket, F_OK) == 0;
}

const char *cox_api_url(const struct cox_api *api)
{
    return cox_serving_url(api->serving);
}

bool cox_api_has_name(const struct cox_api *api, const char *name)
{
    const struct cox_setup *setup = cox_serving_setup(api->serving);
    return setup && cox_setup_has_name(setup, name);
}

struct cox_serving *cox_api_serving(const struct cox_api *api)
{
    return api->serving;
}

struct cox_bureau *cox_api_bureau(const struct cox_api *api)
{
    return api->bureau;
}

/* Half of the descriptors stay free for the owner's commands, the agents and the store. */
static struct cox_http_limits choose_limits(void)
{
    struct cox_http_limits limits = cox_http_usual_limits;
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    limits.crowd.seats = COX_MIN(limits.crowd.seats, files.rlim_cur / 2);
    return limits;
}

struct cox_api *cox_api_create(struct cox_server *server, struct cox_error *err)
{
    server->access = cox_access_create(server, err);
    if (!server->access)
        return NULL;
    struct cox_api *api = cox_alloc(1, sizeof(*api));
    api->server = server;
    struct cox_http_limits limits = choose_limits();
    api->http = cox_http_create(server->base, &limits, on_request, api);
    api->bureau = cox_bureau_create(server);
    api->serving = cox_serving_create(server, api->http);
    return api;
}

void cox_api_destroy(struct cox_api *api)
{
    if (!api)
        return;
    if (api->unix_listener)
        unlink(api->server->home.api_socket);
    cox_listener_destroy(api->unix_listener);
    cox_serving_destroy(api->serving);
    cox_http_destroy(api->http);
    cox_bureau_destroy(api->bureau);
    cox_access_destroy(api->server->access);
    free(api);
}
