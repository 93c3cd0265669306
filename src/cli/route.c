#include "cli/route.h"

#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

void cox_route_job(struct cox_buf *path, const char *job, const char *action)
{
    cox_buf_add_str(path, "/jobs/");
    cox_text_url_encode(path, job);
    if (action)
        cox_buf_addf(path, "/%s", action);
}

void cox_route_param(struct cox_buf *path, const char *name, const char *value)
{
    if (!value)
        return;
    cox_buf_addf(path, "%c%s=", strchr(cox_buf_str(path), '?') ? '&' : '?', name);
    cox_text_url_encode(path, value);
}

void cox_route_param_int(struct cox_buf *path, const char *name, int64_t value)
{
    cox_route_param(path, name, "");
    cox_buf_addf(path, "%" PRId64, value);
}

json_t *cox_job_call(struct cox_client *client, const char *method, const char *job,
                     const char *action, const json_t *body, struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_route_job(&path, job, action);
    json_t *reply = cox_client_call(client, method, path.data, body, err);
    cox_buf_free(&path);
    return reply;
}

json_t *cox_job_insist(struct cox_client *client, const char *job, const char *action,
                       const json_t *body, struct cox_error *err)
{
    struct cox_buf path = {0};
    cox_route_job(&path, job, action);
    json_t *reply = cox_client_insist(client, "POST", path.data, body, err);
    cox_buf_free(&path);
    return reply;
}

char *cox_job_pin(struct cox_client *client, const char *job, struct cox_error *err)
{
    const char *rest = job + strspn(job, "0123456789");
    if (*rest == '.' && isdigit((unsigned char)rest[1]))
        rest += 1 + strspn(rest + 1, "0123456789");
    if (isdigit((unsigned char)*job) && !*rest)
        return cox_strdup(job);

    json_t *found = cox_job_call(client, "GET", job, NULL, NULL, err);
    if (!found)
        return NULL;
    int64_t id = cox_json_int(found, "id", 0);
    int64_t task = cox_json_int(found, "task", -1);
    json_decref(found);
    return task < 0 ? cox_strdupf("%" PRId64, id) : cox_strdupf("%" PRId64 ".%" PRId64, id, task);
}
