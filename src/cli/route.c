#include "cli/route.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/describe.h"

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

json_t *cox_route_get(struct cox_client *client, struct cox_buf *path, struct cox_error *err)
{
    json_t *reply = cox_client_call(client, "GET", path->data, NULL, err);
    cox_buf_free(path);
    return reply;
}

static char *look_up(struct cox_client *client, const char *job, struct cox_error *err)
{
    json_t *found = cox_job_call(client, "GET", job, NULL, NULL, err);
    char *reference = found ? cox_strdup(cox_job_label(found).text) : NULL;
    json_decref(found);
    return reference;
}

char *cox_job_pin(struct cox_client *client, const char *job, struct cox_error *err)
{
    const char *rest = job + strspn(job, "0123456789");
    if (*rest == '.' && isdigit((unsigned char)rest[1]))
        rest += 1 + strspn(rest + 1, "0123456789");
    return isdigit((unsigned char)*job) && !*rest ? cox_strdup(job) : look_up(client, job, err);
}

int cox_jobs_pin(struct cox_client *client, char *const jobs[], struct cox_strv *pinned,
                 struct cox_error *err)
{
    for (size_t i = 0; jobs[i]; i++) {
        char *job = jobs[1] ? look_up(client, jobs[i], err) : cox_job_pin(client, jobs[i], err);
        if (!job)
            return -1;
        cox_strv_take(pinned, job);
    }
    return 0;
}
