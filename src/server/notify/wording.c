/* What a notice says. `subject` and `text` go where markup or a header could be smuggled in, so
 * they hold our own words only; `text` adds the job's name if that is plain. */
#include "server/notify/notifier.h"

#include "base/mem.h"
#include "server/api/api.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/portal/sight.h"
#include "server/portal/users.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { VERSION = 1 };

static bool is_plain(const char *name)
{
    while (isalnum((unsigned char)*name) || (*name && strchr("._+-", *name)))
        name++;
    return !*name;
}

/* Takes `text`. */
static void set_text(json_t *notice, const char *field, char *text)
{
    cox_json_set_str(notice, field, text);
    free(text);
}

static void set_headlines(json_t *notice, const struct cox_job *job, enum cox_state state)
{
    static const char *const verbs[COX_STATE_COUNT] = {
        [COX_RUNNING] = "has started",     [COX_DONE] = "is done",
        [COX_FAILED] = "has failed",       [COX_CANCELLED] = "was cancelled",
        [COX_TIMEOUT] = "ran out of time", [COX_LOST] = "was lost"};
    int64_t id = job->record.id;
    const char *name = job->spec->name;
    set_text(notice, "subject", cox_strdupf("cox: job %" PRId64 " %s", id, verbs[state]));
    if (is_plain(name))
        set_text(notice, "text",
                 cox_strdupf("cox: job %" PRId64 " (%s) %s", id, name, verbs[state]));
    else
        json_object_set(notice, "text", json_object_get(notice, "subject"));
}

json_t *cox_notice_of_job(const struct cox_job *job, int64_t reader, enum cox_state state,
                          const char *reason)
{
    const struct cox_job_record *record = &job->record;
    bool has_ended = cox_state_ended(state);
    json_t *notice = json_pack(
        "{s:i, s:s, s:I, s:o, s:o, s:s, s:o, s:o, s:{s:I}}", "version", VERSION, "event",
        !has_ended                    ? "start"
        : cox_state_is_failure(state) ? "fail"
                                      : "end",
        "job", (json_int_t)record->id, "name", cox_json_str(job->spec->name), "user",
        cox_json_str(cox_users_name(job->server, record->owner)), "state", cox_state_name(state),
        "exit_code", has_ended ? json_integer(cox_job_exit_code(job)) : json_null(), "reason",
        cox_json_str(reason), "tasks", "total", (json_int_t)cox_context_size(job));
    for (int i = 0; i < COX_STATE_COUNT; i++)
        cox_json_set_int(json_object_get(notice, "tasks"), cox_state_name((enum cox_state)i),
                         record->counts[i] + (job->context ? job->context->counts[i] : 0));
    cox_view_set_seconds(notice, "started_at", record->started_us);
    cox_view_set_seconds(notice, "ended_at", record->ended_us);
    const char *url = job->server->api ? cox_api_url(job->server->api) : NULL;
    set_text(notice, "url", url ? cox_strdupf("%s#/jobs/%" PRId64, url, record->id) : NULL);
    if (cox_users_role(job->server, reader) < COX_DEVELOPER)
        cox_sight_field(job->server, &cox_any_reader, notice, "reason");
    set_headlines(notice, job, state);
    return notice;
}

json_t *cox_notice_for_test(const char *user)
{
    static const char headline[] = "cox: this is a test";
    return json_pack("{s:i, s:s, s:i, s:s, s:o, s:s, s:i, s:s, s:s}", "version", VERSION, "event",
                     "test", "job", 0, "name", "test", "user", cox_json_str(user), "state", "done",
                     "exit_code", 0, "subject", headline, "text", headline);
}
