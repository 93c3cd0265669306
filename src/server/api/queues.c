/* The routes of /queues first look at whether cox.ini has changed, so they speak of the file as it
 * is. */
#include "server/api/exchange.h"

#include "base/mem.h"
#include "model/job_id.h"
#include "server/api/queue_view.h"
#include "server/api/view.h"
#include "server/queues.h"
#include "server/reload.h"

#include <errno.h>
#include <stdio.h>

enum { USUAL_LISTED = 20, MOST_LISTED = 1000 };

static void take_look(void *look)
{
    cox_look_take(look);
}

static void free_look(void *look)
{
    cox_look_free(look);
}

/* False until the look has been taken. */
static bool look_at_file(struct cox_exchange *exchange)
{
    struct cox_server *server = exchange->server;
    if (!exchange->state) {
        cox_look_begin(cox_exchange_keep(exchange, sizeof(struct cox_look), free_look), server);
        cox_exchange_chore(exchange, take_look);
        return false;
    }
    cox_look_end(exchange->state, server);
    if (cox_caller_is_trusted(&exchange->caller) &&
        server->problems.count - server->problems_told <= cox_reload_mistakes(server)->count)
        server->problems_told = server->problems.count; /* the reply itself has them */
    return true;
}

static json_t *view_all(const struct cox_exchange *exchange, size_t listed)
{
    struct cox_server *server = exchange->server;
    json_t *queues = cox_view_queues(server, listed, &exchange->caller);
    if (!cox_caller_is_trusted(&exchange->caller))
        return json_pack("{s:s, s:[], s:[], s:o}", "file", "cox.ini", "mistakes", "warnings",
                         "queues", queues);
    struct cox_strv warnings = {0};
    cox_queues_check_pools(server, &warnings);
    if (cox_reload_needs_restart(server))
        cox_strv_add(&warnings, "what has changed in cox.ini outside its queues applies once the "
                                "server starts again: `cox server stop` leaves jobs running");
    json_t *view = json_pack("{s:o, s:o, s:o, s:o}", "file", cox_json_str(server->config.path),
                             "mistakes", cox_json_strv(cox_reload_mistakes(server)), "warnings",
                             cox_json_strv(&warnings), "queues", queues);
    cox_strv_free(&warnings);
    return view;
}

static void get_queues(struct cox_exchange *exchange)
{
    int64_t listed = USUAL_LISTED;
    if (cox_param_int(exchange, "waiting", 0, MOST_LISTED, &listed) && look_at_file(exchange))
        cox_reply_json(exchange, view_all(exchange, (size_t)listed));
}

static void post_reload(struct cox_exchange *exchange)
{
    if (!look_at_file(exchange))
        return;
    const struct cox_strv *mistakes = cox_reload_mistakes(exchange->server);
    if (!mistakes->count) {
        cox_reply_when_stored(exchange, view_all(exchange, 0));
        return;
    }
    struct cox_error err;
    cox_fail(&err, EINVAL, "%s", mistakes->items[0]);
    cox_error_hint(&err, "the queues stay as they were%s",
                   mistakes->count > 2 ? "; `cox queues` shows the other mistakes" : "");
    cox_reply_error(exchange, &err);
}

static void post_priority(struct cox_exchange *exchange)
{
    struct cox_job *job = exchange->job;
    int64_t priority = cox_json_int(exchange->json, "priority", INT64_MAX);
    if (priority < -COX_MAX_PRIORITY || priority > COX_MAX_PRIORITY) {
        cox_reply_failure(exchange, EINVAL, "a priority is a whole number from %d to %d",
                          -COX_MAX_PRIORITY, COX_MAX_PRIORITY);
    } else if (exchange->task >= 0 && job->spec->kind != COX_PLAIN) {
        cox_reply_failure(exchange, EINVAL, "only a whole job has a priority, not one task");
    } else if (priority > job->spec->priority && !cox_caller_is_trusted(&exchange->caller)) {
        cox_reply_failure(exchange, EACCES,
                          "only the owner and developers may raise a job's priority, which is %d",
                          job->spec->priority);
    } else if (!job->active || cox_state_ended(job->record.state)) {
        cox_reply_failure(exchange, EALREADY, "job %s no longer waits: it is %s",
                          cox_id_label(job->record.id).text, cox_state_name(job->record.state));
    } else {
        char text[32];
        snprintf(text, sizeof(text), "priority %d", (int)priority);
        for (struct cox_job *each = NULL; (each = cox_exchange_next_job(exchange, each));) {
            each->spec->priority = (int)priority;
            cox_job_save_spec(each);
        }
        cox_job_event(job, "action", -1, text);
        cox_reply_when_stored(exchange, cox_view_job_ahead(job, -1, &exchange->caller));
    }
}

const struct cox_route cox_queue_routes[] = {
    {"GET", "/queues", get_queues, COX_NO_BODY, COX_FOR_MEMBERS},
    {"POST", "/queues/reload", post_reload, COX_JSON_BODY, COX_FOR_OWNER},
    {"POST", "/jobs/{job}/priority", post_priority, COX_JSON_BODY, COX_FOR_CONTROL},
    {0},
};
