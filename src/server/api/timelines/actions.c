/* A request names an action and points at a subject. The command is cox.ini's, and the subject's
 * words are read from the timeline here; the client's `check` only proves that it saw the same. */
#include "server/api/timelines/offers.h"

#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "server/api/hosts.h"
#include "server/control.h"
#include "server/timelines/errand.h"
#include "store/events.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct deed {
    struct cox_inquiry inquiry;
    char *name;
    struct cox_subject subject;
    struct cox_action_errand errand;
    bool launched, logged;
};

static bool try_subject(struct deed *deed, const struct cox_catalog *catalog, uint32_t container,
                        const struct cox_found *found)
{
    const json_t *reference = json_object_get(deed->inquiry.exchange->json, "subject");
    char hash[COX_HASH_SIZE];
    cox_subject_free(&deed->subject);
    deed->subject = cox_subject_make(catalog, deed->inquiry.source, container, found);
    cox_subject_hash(&deed->subject, hash);
    return cox_streq(hash, cox_json_word(reference, "check"));
}

/* 1 if it is there, 0 or -1. */
static int find_entity(struct deed *deed, struct cox_timeline *timeline, uint32_t container,
                       uint32_t type, double start, struct cox_error *err)
{
    char row[16];
    char types[16];
    snprintf(row, sizeof(row), "%u", container);
    snprintf(types, sizeof(types), "%u", type);
    struct cox_lines lines;
    struct cox_nearby nearby = {.lines = &lines, .at = start, .limit = COX_MOST_NEARBY};
    struct cox_query query = cox_nearby_query(&nearby);
    struct cox_line_choice choice = {.rows = row, .types = types};
    int result = cox_lines_make(&lines, timeline->catalog, choice, err);
    if (result == 0)
        result = cox_timeline_read(timeline, &query, cox_nearby_sink(&nearby), err);
    for (size_t i = 0; result == 0 && i < nearby.count; i++)
        result =
            try_subject(deed, timeline->catalog,
                        cox_found_container(timeline->catalog, &nearby.found[i]), &nearby.found[i]);
    cox_nearby_free(&nearby);
    cox_lines_free(&lines);
    return result;
}

static int find_subject(struct cox_inquiry *inquiry, struct cox_volume *volume,
                        struct cox_error *err)
{
    struct deed *deed = (struct deed *)inquiry;
    struct cox_timeline *timeline = cox_volume_timeline(volume);
    const json_t *reference = json_object_get(inquiry->exchange->json, "subject");
    int64_t container = cox_json_int(reference, "container", -1);
    int64_t type = cox_json_int(reference, "type", 0);
    int found = 0;
    if (container < 0 || type < 0 || !cox_json_word(reference, "check"))
        return cox_fail(err, EINVAL, "'subject' must be as GET /timelines/entities gave it");
    if (container < timeline->catalog->container_count && type < timeline->catalog->type_count)
        found = type ? find_entity(deed, timeline, (uint32_t)container, (uint32_t)type,
                                   cox_json_real(reference, "start", 0), err)
                     : try_subject(deed, timeline->catalog, (uint32_t)container, NULL);
    if (found)
        return found < 0 ? -1 : 0;
    cox_fail(err, ESTALE, "what this action was for is no longer in the timeline as it was");
    return cox_error_hint(err, "choose it again");
}

static void log_deed(const struct deed *deed, const char *what)
{
    const struct cox_exchange *exchange = deed->inquiry.exchange;
    char *text = cox_strdupf("%s on %.100s '%.200s' of %.200s %s", deed->name, deed->subject.type,
                             deed->subject.value, deed->subject.source, what);
    cox_store_add_event(exchange->server->store, &(struct cox_event){.kind = "action",
                                                                     .job = exchange->job_id,
                                                                     .task = exchange->task,
                                                                     .state = -1,
                                                                     .text = text});
    free(text);
}

static void conclude(struct deed *deed)
{
    const struct cox_action_errand *errand = &deed->errand;
    log_deed(deed, errand->verdict);
    deed->logged = true;
    cox_reply_when_stored(
        deed->inquiry.exchange,
        json_pack("{s:b,s:i,s:o,s:o}", "ok", errand->exit_code == 0, "exit_code", errand->exit_code,
                  "text", cox_json_str(errand->verdict), "output",
                  cox_json_bytes(cox_buf_str(&errand->output), errand->output.size)));
}

static int do_built_in(struct deed *deed, struct cox_error *err)
{
    bool cancels = cox_streq(deed->name, COX_CANCEL_ACTION);
    struct cox_job *job = cancels ? cox_offered_job(&deed->inquiry, &deed->subject) : NULL;
    struct cox_host *host = cancels ? NULL : cox_offered_host(&deed->inquiry, &deed->subject);
    char *verdict = deed->errand.verdict;
    if (job) {
        snprintf(verdict, sizeof(deed->errand.verdict), "cancelled job %lld",
                 (long long)job->record.id);
        cox_job_cancel(job, -1, "cancelled by its user");
    } else if (host) {
        snprintf(verdict, sizeof(deed->errand.verdict), "drained %s",
                 deed->subject.hierarchy.items[1]);
        cox_drain_host(host, NULL);
    } else {
        return cox_fail(err, ESTALE,
                        cancels ? "this is of no job that can still be cancelled"
                                : "this is no host that can still be drained");
    }
    conclude(deed);
    return 0;
}

static void on_thread(void *state)
{
    struct deed *deed = state;
    cox_action_errand_run(&deed->errand);
}

static int launch(struct deed *deed, const struct cox_action *action, struct cox_error *err)
{
    struct cox_action_errand *errand = &deed->errand;
    struct cox_bureau *bureau = deed->inquiry.bureau;
    if (!cox_action_applies(action, &deed->subject, cox_source_kind_name(deed->inquiry.kind)))
        return cox_fail(err, EINVAL, "the action '%s' is not for this %s", action->name,
                        deed->subject.kind);
    if (cox_action_argv(action, &deed->subject, &errand->argv, err) < 0)
        return -1;
    if (bureau->errand_count == COX_MOST_ERRANDS)
        return cox_fail(err, EAGAIN, "%d actions are running already; try later", COX_MOST_ERRANDS);
    if (cox_streq(errand->argv.items[0], "cox")) {
        free(errand->argv.items[0]);
        errand->argv.items[0] = cox_proc_self_path();
    }
    cox_strv_add_all(&errand->env, environ);
    cox_env_set(&errand->env, "COX_ACTION", action->name);
    cox_subject_export(&deed->subject, &errand->env);
    errand->timeout_ms = action->timeout_ms;
    errand->stopping = &bureau->stopping;
    log_deed(deed, "began");
    deed->launched = true;
    bureau->errand_count++;
    cox_exchange_chore_on(deed->inquiry.exchange, bureau->errands, on_thread);
    return 0;
}

/* An action goes on to its end though the client has gone. */
static void release(struct cox_inquiry *inquiry)
{
    struct deed *deed = (struct deed *)inquiry;
    if (deed->launched && !deed->logged)
        log_deed(deed, deed->errand.verdict);
    inquiry->bureau->errand_count -= deed->launched;
    cox_action_errand_free(&deed->errand);
    cox_subject_free(&deed->subject);
    free(deed->name);
}

void cox_post_action(struct cox_exchange *exchange)
{
    struct deed *deed = exchange->state;
    if (!deed) {
        if (!(deed = cox_inquiry_begin(exchange, sizeof(*deed), find_subject)))
            return;
        deed->inquiry.release = release;
        deed->name = cox_json_dup(exchange->json, "name");
    }
    const struct cox_config *config = &exchange->server->config;
    const struct cox_action *action = cox_actions_find(&config->actions, deed->name);
    struct cox_error err;
    if (!action && !cox_streq(deed->name, COX_CANCEL_ACTION) &&
        !cox_streq(deed->name, COX_DRAIN_ACTION))
        cox_reply_failure(exchange, ENOENT, "%s has no [action %s]", config->path,
                          deed->name ? deed->name : "");
    else if (deed->launched)
        conclude(deed);
    else if (cox_inquiry_is_answered(&deed->inquiry) &&
             (action ? launch(deed, action, &err) : do_built_in(deed, &err)) < 0)
        cox_reply_error(exchange, &err);
}
