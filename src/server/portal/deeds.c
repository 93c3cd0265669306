#include "server/portal/deeds.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* Only what is named here is recorded. Commands, data and a pool's settings may hold secrets. */
static const struct deed {
    const char *request, *kind;
    const char *fields; /* of the body or the query */
} deeds[] = {
    {"POST /jobs/{job}/steer", "steer", "control steps action handler balance ranks set args"},
    {"POST /jobs/{job}/attribute", "attr", "name"},
    {"PUT /jobs/{job}/file", "put", "path"},
    {"DELETE /jobs/{job}/file", "rm", "path"},
    {"POST /jobs/{job}/cancel", "cancel", ""},
    {"POST /jobs/{job}/hold", "hold", ""},
    {"POST /jobs/{job}/release", "release", ""},
    {"POST /jobs/{job}/retry", "retry", ""},
    {"POST /jobs/{job}/signal", "signal", "signal rank"},
    {"POST /jobs/{job}/renice", "renice", "nice"},
    {"POST /jobs/{job}/priority", "priority", "priority"},
    {"POST /jobs/{job}/shell", "shell", "rank"},
    {"POST /exec", "exec", "hosts all"},
    {"POST /copy", "copy", "hosts all destination"},
    {"POST /gather", "gather", "hosts all source"},
    {"POST /timelines/actions", "action", "name source subject"},
    {"POST /hosts/drain", "drain", "hosts"},
    {"POST /hosts/resume", "resume", "hosts"},
    {"POST /hosts/label", "label", "hosts labels"},
    {"POST /hosts/remove", "host-remove", "hosts"},
    {"POST /pools", "pool-add", "name kind"},
    {"PATCH /pools/{pool}", "pool-set", ""},
    {"DELETE /pools/{pool}", "pool-remove", ""},
    {"POST /gc", "gc", "older_than keep dry_run"},
    {"POST /server/stop", "stop", "all"},
};

static const struct deed *deed_of(const struct cox_route *route)
{
    size_t length = strlen(route->method);
    for (const struct deed *deed = deeds; deed < deeds + COX_COUNT(deeds); deed++) {
        if (strncmp(deed->request, route->method, length) == 0 &&
            cox_streq(deed->request + length + 1, route->path))
            return deed;
    }
    return NULL;
}

static void add_field(const struct cox_exchange *exchange, const char *name, struct cox_buf *detail)
{
    const json_t *value = json_object_get(exchange->json, name);
    const char *param = cox_param(exchange, name);
    if (!value && !param)
        return;
    cox_buf_addf(detail, "%s%s=", detail->size ? " " : "", name);
    if (!value)
        cox_buf_add_str(detail, param);
    else if (!cox_json_to_buf(value, detail))
        cox_json_dump(value, detail);
}

const char *cox_deed_describe(const struct cox_exchange *exchange, struct cox_buf *detail)
{
    const struct deed *deed = deed_of(exchange->route);
    if (!deed)
        return NULL;
    if (strstr(deed->request, "{pool}"))
        cox_buf_addf(detail, "name=%s", exchange->subject);
    else if (strstr(deed->request, "{job}") && !exchange->job_id) /* refused for the role */
        cox_buf_addf(detail, "job=%s", exchange->subject);
    char *fields = cox_strdup(deed->fields);
    for (char *rest = fields; rest && *rest;)
        add_field(exchange, strsep(&rest, " "), detail);
    free(fields);
    return deed->kind;
}
