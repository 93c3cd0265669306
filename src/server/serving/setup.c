#include "server/serving/setup.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/site_url.h"
#include "base/text.h"
#include "server/serving/names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct cox_setup *cox_setup_create(struct cox_serving_plan *asked,
                                   const struct cox_serving_plan *config, const char *home_dir)
{
    struct cox_setup *setup = cox_alloc(1, sizeof(*setup));
    setup->asked = *asked;
    *asked = (struct cox_serving_plan){0};
    cox_serving_plan_fill(&setup->plan, &setup->asked);
    cox_serving_plan_fill(&setup->plan, config);
    setup->chosen = setup->plan.address != NULL;
    if (!setup->chosen)
        setup->plan.address = cox_strdup("127.0.0.1:0");
    setup->home_dir = cox_strdup(home_dir);
    return setup;
}

void cox_setup_destroy(struct cox_setup *setup)
{
    if (!setup)
        return;
    cox_serving_plan_free(&setup->asked);
    cox_serving_plan_free(&setup->plan);
    cox_certificate_destroy(setup->certificate);
    cox_strv_free(&setup->names);
    free(setup->home_dir);
    free(setup->link_host);
    free(setup->trouble);
    free(setup);
}

const char *cox_setup_key_path(const struct cox_setup *setup)
{
    return setup->plan.key ? setup->plan.key : setup->plan.cert;
}

bool cox_setup_has_name(const struct cox_setup *setup, const char *name)
{
    return cox_host_names_include(&setup->names, name) ||
           (setup->certificate && cox_host_names_include(&setup->certificate->names, name));
}

static int use_own_certificate(struct cox_setup *setup, struct cox_error *err)
{
    struct cox_strv hosts = {0};
    cox_strv_add_all(&hosts, setup->names.items);
    cox_own_addresses(true, &hosts);
    cox_strv_add(&hosts, cox_address_endpoint(&setup->address).host);
    char *path = cox_path_join(setup->home_dir, "certificate.pem");
    char *key_path = cox_path_join(setup->home_dir, "certificate.key");
    if (cox_certificate_ensure(path, key_path, &hosts, err) == 0 &&
        !(setup->certificate = cox_certificate_load(path, key_path, err)))
        cox_error_hint(err, "remove '%s' to have a new one made; its fingerprint will differ",
                       path);
    free(key_path);
    free(path);
    cox_strv_free(&hosts);
    return setup->certificate ? 0 : -1;
}

static const char *certified_name(const struct cox_setup *setup)
{
    const struct cox_strv *certified = &setup->certificate->names;
    for (size_t i = 0; i < setup->names.count; i++) {
        if (cox_host_names_include(certified, setup->names.items[i]))
            return setup->names.items[i];
    }
    for (size_t i = 0; i < certified->count; i++) {
        struct cox_endpoint parsed;
        if (!strchr(certified->items[i], ':') && !cox_streq(certified->items[i], "localhost") &&
            cox_endpoint_parse(certified->items[i], &parsed, &(struct cox_error){0}) == 0)
            return certified->items[i];
    }
    return NULL;
}

/* A machine's own idea of its name is often known nowhere else, where an address always works. */
static char *choose_link_host(const struct cox_setup *setup)
{
    const union cox_address *address = &setup->address;
    if (setup->plan.cert && !cox_address_is_loopback(address) && certified_name(setup))
        return cox_strdup(certified_name(setup));
    if (!cox_address_is_wildcard(address))
        return cox_strdup(cox_address_endpoint(address).host);
    struct cox_strv own = {0};
    cox_own_addresses(address->any.sa_family == AF_INET6, &own);
    char *host = cox_strdup(own.count ? own.items[0] : "127.0.0.1");
    cox_strv_free(&own);
    return host;
}

int cox_setup_prepare(struct cox_setup *setup, struct cox_error *err)
{
    const struct cox_serving_plan *plan = &setup->plan;
    if (cox_serving_plan_address(plan->address, &setup->address, err) < 0)
        return -1;
    if (plan->key && !plan->cert)
        return cox_fail(err, EINVAL, "a key is named, but not its certificate");
    struct cox_site_url url;
    if (plan->public_url && cox_site_url_parse(plan->public_url, &url, err) == 0)
        cox_strv_add(&setup->names, url.endpoint.host);
    if (plan->https || plan->cert || !cox_address_is_loopback(&setup->address)) {
        cox_host_names_of_machine(&setup->names);
        if (plan->cert)
            setup->certificate = cox_certificate_load(plan->cert, cox_setup_key_path(setup), err);
        if (plan->cert ? !setup->certificate : use_own_certificate(setup, err) < 0)
            return -1;
    }
    setup->link_host = choose_link_host(setup);
    return 0;
}
