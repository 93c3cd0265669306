/* Each keeper of a task names its ranks' processes, each host's debugger looks at those, and the
 * answers are folded here. A host that cannot answer costs only the stacks of its own ranks. */
#include "server/api/handlers.h"

#include "base/mem.h"
#include "model/stacks.h"
#include "server/api/reach.h"
#include "server/api/tasks.h"
#include "server/parts.h"
#include "server/pool.h"

#include <errno.h>
#include <stdlib.h>

enum { INSPECT_TIMEOUT_MS = 10000 };

struct look {
    struct survey *survey;
    struct cox_remote remote;
    char *host, *ranks;
    bool answered;
};

struct survey {
    struct cox_exchange *exchange;
    int64_t lead;
    struct cox_poll inspection;
    struct look *looks;
    size_t count, unanswered;
    json_t *groups, *tool;
    struct cox_error error; /* the last of any host */
};

static void release(void *state)
{
    struct survey *survey = state;
    for (struct look *look = survey->looks; look < survey->looks + survey->count; look++) {
        cox_remote_close(&look->remote);
        free(look->host);
        free(look->ranks);
    }
    free(survey->looks);
    cox_poll_free(&survey->inspection);
    json_decref(survey->groups);
    json_decref(survey->tool);
}

static void note_failure(const struct look *look, const struct cox_error *err)
{
    char *text = cox_strdupf("%s: %s", look->host, err->message);
    json_array_append_new(look->survey->groups, json_pack("{s:s, s:o}", "ranks", look->ranks,
                                                          "error", cox_json_str(text)));
    free(text);
    look->survey->error = *err;
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct look *look = arg;
    struct survey *survey = look->survey;
    struct cox_error err;
    json_t *json = cox_frame_json(frame);
    const json_t *answer = json_object_get(json, "json");
    if (frame->type == COX_MSG_HEAD && !look->answered &&
        json_is_string(json_object_get(answer, "tool"))) {
        look->answered = true;
        json_array_extend(survey->groups, json_object_get(answer, "groups"));
        if (!survey->tool)
            survey->tool = json_incref(json_object_get(answer, "tool"));
    } else if (frame->type == COX_MSG_END) {
        if (cox_json_to_error(json, &err) < 0)
            note_failure(look, &err);
        if (--survey->unanswered == 0)
            cox_exchange_again(survey->exchange);
    }
    json_decref(json);
}

/* The job's PATH has the modules that its owner loaded, but a volunteer is not told of it. */
static json_t *make_request(const struct cox_run *part, json_t *inspection)
{
    struct cox_strv env = {0};
    const char *path = part->host->pool->kind->trusted && cox_job_load_launch_data(part->job)
                           ? cox_env_get(&part->job->spec->env, "PATH")
                           : NULL;
    if (path)
        cox_env_set(&env, "PATH", path);
    json_t *request = json_pack("{s:s, s:s, s:O, s:o}", "op", "stack", "root", "/", "inspect",
                                inspection, "env", cox_json_strv(&env));
    cox_strv_free(&env);
    return request;
}

static void look_at(struct survey *survey, const struct cox_run *part, json_t *inspection)
{
    if (inspection && !json_array_size(json_object_get(inspection, "ranks")))
        return;
    uint32_t first = cox_run_first_rank(part);
    uint32_t ranks = part->record.ranks ? part->record.ranks : part->job->spec->ranks;
    struct look *look = &survey->looks[survey->count++];
    *look = (struct look){.survey = survey,
                          .remote = {.frame = on_frame, .arg = look},
                          .host = cox_strdup(part->record.host),
                          .ranks = cox_strdupf("%u-%u", first, first + ranks - 1)};
    if (inspection && part->host->conn) {
        cox_remote_open(&look->remote, part->host, make_request(part, inspection));
        survey->unanswered++;
    } else if (!part->host->conn || survey->inspection.error.code == ETIMEDOUT) {
        struct cox_error err;
        cox_fail(&err, EHOSTDOWN, "its agent does not answer");
        note_failure(look, &err);
    }
}

static void start_looks(struct survey *survey)
{
    const struct cox_run *lead = cox_run_live(survey->exchange->server, survey->lead);
    struct cox_map inspections = {0};
    for (size_t i = 0; i < json_array_size(survey->inspection.replies); i++) {
        json_t *reply = json_array_get(survey->inspection.replies, i);
        cox_map_put(&inspections, cox_json_int(reply, "run", 0), reply);
    }
    survey->groups = json_array();
    survey->looks = cox_alloc(lead ? lead->record.parts + 1 : 1, sizeof(*survey->looks));
    for (const struct cox_run *part = NULL; lead && (part = cox_run_next_part(lead, part));)
        look_at(survey, part, cox_map_get(&inspections, part->record.id));
    cox_map_free(&inspections);
}

static void reply(const struct survey *survey)
{
    struct cox_exchange *exchange = survey->exchange;
    if (survey->tool)
        cox_reply_json(exchange, json_pack("{s:O, s:o}", "tool", survey->tool, "groups",
                                           cox_stacks_fold(survey->groups)));
    else if (survey->error.code)
        cox_reply_error(exchange, &survey->error);
    else
        cox_reply_failure(exchange, ESRCH, "no rank is running, so there is no stack");
}

void cox_get_stack(struct cox_exchange *exchange)
{
    struct survey *survey = exchange->state;
    if (!survey) {
        const struct cox_run *lead = cox_reach_next_run(exchange, NULL);
        if (lead && lead->record.parts < 2 && !cox_reach_host(exchange, lead->host))
            return;
        survey = cox_exchange_keep(exchange, sizeof(*survey), release);
        survey->exchange = exchange;
        survey->lead = lead ? lead->record.id : 0;
        if (lead)
            cox_poll_task(&survey->inspection, exchange, lead, json_pack("{s:s}", "op", "inspect"),
                          INSPECT_TIMEOUT_MS);
    }
    if (!cox_poll_over(&survey->inspection))
        return;
    if (!survey->groups)
        start_looks(survey);
    if (!survey->unanswered)
        reply(survey);
}
