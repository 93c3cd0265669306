#include "server/portal/sight.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/access.h"
#include "server/dependency.h"
#include "server/portal/shares.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const struct cox_caller cox_any_reader = {.role = COX_STRANGER, .user = COX_NOBODY};

unsigned cox_sight_rights(const struct cox_caller *reader, const struct cox_job *job)
{
    return cox_access_rights(job->server, reader, cox_id_context(job->record.id),
                             job->record.owner);
}

unsigned cox_sight_rights_by_id(struct cox_server *server, const struct cox_caller *reader,
                                int64_t job)
{
    const struct cox_job *active = cox_map_get(&server->jobs, job);
    if (active)
        return cox_sight_rights(reader, active);
    return cox_access_rights(server, reader, job,
                             reader->role == COX_MEMBER ? cox_store_job_owner(server->store, job)
                                                        : COX_NOBODY);
}

char *cox_sight_shared_ids(struct cox_server *server, const struct cox_caller *reader)
{
    struct cox_shared *held = NULL;
    size_t count = cox_shares_held(server, reader, &held);
    struct cox_buf text = {0};
    cox_buf_add_char(&text, '[');
    for (size_t i = 0; i < count; i++)
        cox_buf_addf(&text, "%s%lld", i ? "," : "", (long long)held[i].job);
    cox_buf_add_char(&text, ']');
    free(held);
    return cox_buf_take(&text);
}

bool cox_sight_is_submitter(const struct cox_caller *reader, int64_t job_owner)
{
    return cox_caller_is_trusted(reader) ||
           (reader->role == COX_MEMBER && reader->user == job_owner);
}

static bool is_in_name(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("._-", c));
}

/* The length of `dir`, if `text` begins with that directory and not merely with its letters. */
static size_t match_dir(const char *text, const char *dir)
{
    size_t length = dir && *dir == '/' ? strlen(dir) : 0;
    while (length && dir[length - 1] == '/')
        length--;
    return length && strncmp(text, dir, length) == 0 && !is_in_name(text[length]) ? length : 0;
}

char *cox_sight_text(const struct cox_server *server, const struct cox_caller *reader,
                     const char *text)
{
    if (!text || cox_caller_is_trusted(reader))
        return cox_strdup(text);
    if (cox_starts_with(text, COX_DEPENDENCY_FAILED))
        return cox_strdup(COX_DEPENDENCY_FAILED);
    const char *user_home = getenv("HOME");
    struct cox_buf out = {0};
    for (const char *at = text; *at;) {
        bool starts_path = *at == '/' && (at == text || !is_in_name(at[-1]));
        size_t length = 0;
        if (starts_path && (length = match_dir(at, server->home.dir)))
            cox_buf_add_str(&out, "$COX_HOME");
        else if (starts_path && (length = match_dir(at, user_home)))
            cox_buf_add_char(&out, '~');
        else
            cox_buf_add_char(&out, *at);
        at += length ? length : 1;
    }
    return cox_buf_take(&out);
}

void cox_sight_field(const struct cox_server *server, const struct cox_caller *reader,
                     json_t *object, const char *key)
{
    char *text = cox_caller_is_trusted(reader) ? NULL : cox_json_dup(object, key);
    char *shown = cox_sight_text(server, reader, text);
    if (shown)
        cox_json_set_str(object, key, shown);
    free(shown);
    free(text);
}

void cox_sight_failure(const struct cox_server *server, const struct cox_caller *reader,
                       json_t *reply)
{
    json_t *error = json_object_get(reply, "error");
    cox_sight_field(server, reader, error, "message");
    cox_sight_field(server, reader, error, "hint");
}

/* The full words may quote ssh, or the failure of somebody's task. */
static const char *plain_standing(const struct cox_host *host)
{
    if (host->removing)
        return "being removed";
    if (!cox_host_is_present(host))
        return "not connected";
    if (host->draining || host->quarantine)
        return "taken out of use for now";
    if (host->trouble)
        return "it cannot start tasks for now";
    return host->owner ? "somebody is working at it" : "";
}

void cox_sight_host(const struct cox_caller *reader, const struct cox_host *host,
                    struct cox_buf *reason, struct cox_buf *hint)
{
    struct cox_buf unwanted = {0};
    if (cox_caller_is_trusted(reader))
        cox_host_explain(host, reason, hint ? hint : &unwanted);
    else
        cox_buf_add_str(reason, plain_standing(host));
    cox_buf_free(&unwanted);
}
