#include "server/serving/plan.h"

#include "base/mem.h"
#include "base/site_url.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { FORMAT_VERSION = 1, MOST_PROXIES = 64 };

static int set_path(char **slot, const char *key, const char *value, struct cox_error *err)
{
    if (*value != '/')
        return cox_fail(err, EINVAL, "%s must be an absolute path, not '%s'", key, value);
    cox_str_replace(slot, value);
    return 0;
}

static int set_public_url(struct cox_serving_plan *plan, const char *value, struct cox_error *err)
{
    struct cox_site_url url;
    if (cox_site_url_parse(value, &url, err) < 0)
        return -1;
    free(plan->public_url);
    plan->public_url = cox_site_url_format(&url);
    return 0;
}

static int add_proxies(struct cox_strv *proxies, const char *text, struct cox_error *err)
{
    while (*(text += strspn(text, ", \t"))) {
        char *host = cox_memdup(text, strcspn(text, ", \t"));
        text += strlen(host);
        int result = 0;
        if (!cox_address_parse(host, 0, &(union cox_address){0}))
            result = cox_fail(err, EINVAL, "a proxy is given by its IP address, not as '%s'", host);
        else if (proxies->count == MOST_PROXIES)
            result = cox_fail(err, EINVAL, "there are over %d proxies", MOST_PROXIES);
        else
            cox_strv_add(proxies, host);
        free(host);
        if (result < 0)
            return -1;
    }
    return 0;
}

int cox_serving_plan_set(struct cox_serving_plan *plan, const char *key, const char *value,
                         struct cox_error *err)
{
    if (strcasecmp(key, "cert") == 0)
        return set_path(&plan->cert, "cert", value, err);
    if (strcasecmp(key, "key") == 0)
        return set_path(&plan->key, "key", value, err);
    if (strcasecmp(key, "public_url") == 0)
        return set_public_url(plan, value, err);
    if (strcasecmp(key, "proxy") == 0)
        return add_proxies(&plan->proxies, value, err);
    return cox_fail(err, ENOENT, "there is no setting '%s'", key);
}

int cox_serving_plan_read(struct cox_serving_plan *plan, const json_t *json, struct cox_error *err)
{
    static const char *const keys[] = {"address", "cert", "key", "public_url", "proxy"};
    if (cox_json_int(json, "version", FORMAT_VERSION) != FORMAT_VERSION)
        return cox_fail(err, EINVAL, "a newer cox has set how the server is reached");
    plan->https |= cox_json_bool(json, "https");
    int result = 0;
    for (size_t i = 0; i < COX_COUNT(keys) && result == 0; i++) {
        const json_t *field = json_object_get(json, keys[i]);
        char *value = cox_json_to_str(field);
        if (!value && field && !json_is_null(field))
            result = cox_fail(err, EINVAL, "'%s' must be text", keys[i]);
        else if (value && cox_streq(keys[i], "address"))
            cox_str_replace(&plan->address, value);
        else if (value)
            result = cox_serving_plan_set(plan, keys[i], value, err);
        free(value);
    }
    return result;
}

json_t *cox_serving_plan_to_json(const struct cox_serving_plan *plan)
{
    json_t *json = json_pack("{s:i, s:b}", "version", FORMAT_VERSION, "https", plan->https);
    cox_json_set_str(json, "cert", plan->cert);
    cox_json_set_str(json, "key", plan->key);
    cox_json_set_str(json, "public_url", plan->public_url);
    struct cox_buf proxies = {0};
    for (size_t i = 0; i < plan->proxies.count; i++)
        cox_buf_addf(&proxies, "%s%s", i ? "," : "", plan->proxies.items[i]);
    cox_json_set_str(json, "proxy", proxies.data);
    cox_buf_free(&proxies);
    return json;
}

void cox_serving_plan_fill(struct cox_serving_plan *plan, const struct cox_serving_plan *other)
{
    plan->https |= other->https;
    if (!plan->address)
        plan->address = cox_strdup(other->address);
    if (!plan->cert && !plan->key) {
        plan->cert = cox_strdup(other->cert);
        plan->key = cox_strdup(other->key);
    }
    if (!plan->public_url)
        plan->public_url = cox_strdup(other->public_url);
    if (!plan->proxies.count)
        cox_strv_add_all(&plan->proxies, other->proxies.items);
}

void cox_serving_plan_free(struct cox_serving_plan *plan)
{
    free(plan->address);
    free(plan->cert);
    free(plan->key);
    free(plan->public_url);
    cox_strv_free(&plan->proxies);
    *plan = (struct cox_serving_plan){0};
}

int cox_serving_plan_address(const char *text, union cox_address *address, struct cox_error *err)
{
    struct cox_endpoint endpoint = {.host = "localhost", .port = -1};
    int64_t port = 0;
    if (cox_parse_int(text + (*text == ':'), 0, UINT16_MAX, &port))
        endpoint.port = (int)port;
    else if (cox_endpoint_parse(text, &endpoint, err) < 0)
        endpoint.port = -1;
    if (endpoint.port >= 0 && cox_address_parse(endpoint.host, endpoint.port, address))
        return 0;
    cox_fail(err, EINVAL, "'%s' is not an address and a port, such as 127.0.0.1:8750", text);
    return cox_error_hint(err, "0.0.0.0:8750 is every address of this machine; a name goes in "
                               "--public-url");
}
