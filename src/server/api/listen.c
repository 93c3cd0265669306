#include "server/api/listen.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/api.h"
#include "server/api/handlers.h"
#include "server/serving/serving.h"

#include <stdlib.h>

enum { WARNING_DAYS = 7, DAY_S = 86400 };

static void check_expiry(const struct cox_certificate *certificate, json_t *problems)
{
    int64_t left_s = certificate->expiry_s - cox_wall_us() / 1000000;
    if (left_s < (int64_t)WARNING_DAYS * DAY_S)
        json_array_append_new(
            problems, json_string(left_s < 0 ? "the server's certificate has expired"
                                             : "the server's certificate expires within a week"));
}

void cox_listen_describe(const struct cox_server *server, json_t *view, json_t *problems)
{
    const struct cox_serving *serving = cox_api_serving(server->api);
    const struct cox_setup *setup = cox_serving_setup(serving);
    const struct cox_certificate *certificate = setup ? setup->certificate : NULL;
    cox_json_set_str(view, "url", cox_serving_url(serving));
    cox_json_set_str(view, "listen", cox_serving_address(serving));
    cox_json_set_str(view, "fingerprint", certificate ? certificate->fingerprint : NULL);
    cox_json_set_str(view, "cert", setup ? setup->plan.cert : NULL);
    if (problems && certificate)
        check_expiry(certificate, problems);
    if (problems && setup && setup->trouble)
        json_array_append_new(problems, cox_json_str(setup->trouble));
}

struct change {
    struct cox_setup *setup; /* until it is carried out */
    int result;
    struct cox_error err;
};

static void free_change(void *state)
{
    const struct change *change = state;
    cox_setup_destroy(change->setup);
}

static void prepare(void *state)
{
    struct change *change = state;
    change->result = cox_setup_prepare(change->setup, &change->err);
}

/* `cox web --listen` with the portal's own address asks for a link, and not for less. */
static bool changes_nothing(const struct cox_serving_plan *asked, const struct cox_serving *serving)
{
    return !asked->https && !asked->cert && !asked->key && !asked->public_url &&
           !asked->proxies.count &&
           (!asked->address || cox_streq(asked->address, cox_serving_address(serving)));
}

static int begin(struct cox_exchange *exchange, struct change *change, struct cox_serving *serving)
{
    const struct cox_server *server = exchange->server;
    struct cox_serving_plan asked = {0};
    int result = cox_serving_plan_read(&asked, exchange->json, &change->err);
    if (result == 0 && cox_streq(asked.address, "off")) {
        cox_serving_close(serving);
    } else if (result == 0 && changes_nothing(&asked, serving)) {
        result = cox_serving_ensure(serving, &change->err);
    } else if (result == 0) {
        if (!asked.address && !server->config.serving.address)
            asked.address = cox_strdup(cox_serving_address(serving));
        change->setup = cox_setup_create(&asked, &server->config.serving, server->home.dir);
    }
    cox_serving_plan_free(&asked);
    return result;
}

static json_t *describe_port(const struct cox_server *server, const struct cox_serving *serving)
{
    const struct cox_setup *setup = cox_serving_setup(serving);
    json_t *view = json_object();
    cox_listen_describe(server, view, NULL);
    cox_json_set_str(view, "local_url", cox_serving_local_url(serving));
    cox_json_set_int(view, "port", setup ? cox_address_endpoint(&setup->address).port : 0);
    return view;
}

void cox_post_listen(struct cox_exchange *exchange)
{
    struct cox_serving *serving = cox_api_serving(exchange->server->api);
    struct change *change = exchange->state;
    if (change && !change->setup) {
        cox_reply_json(exchange, describe_port(exchange->server, serving));
        return;
    }
    if (!change) {
        change = cox_exchange_keep(exchange, sizeof(*change), free_change);
        change->result = begin(exchange, change, serving);
    } else if (change->result == 0) {
        change->result = cox_serving_open(serving, change->setup, &change->err);
        change->setup = NULL;
    }
    if (change->result < 0)
        cox_reply_error(exchange, &change->err);
    else if (change->setup)
        cox_exchange_chore(exchange, prepare);
    else /* stored first, so that the link outlives a crash; but it is of use on a full disk too */
        cox_exchange_commit(exchange);
}
