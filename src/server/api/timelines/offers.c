#include "server/api/timelines/offers.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/host.h"

#include <stdlib.h>

struct cox_job *cox_offered_job(const struct cox_inquiry *inquiry,
                                const struct cox_subject *subject)
{
    int64_t id = inquiry->exchange->job_id;
    const char *field = cox_subject_get(subject, "field.job");
    if (inquiry->kind == COX_SOURCE_HOSTS && !(field && cox_parse_int(field, 1, INT64_MAX, &id)))
        return NULL;
    struct cox_job *job = cox_map_get(&inquiry->bureau->server->jobs, id);
    return job && !cox_state_ended(job->record.state) ? job : NULL;
}

struct cox_host *cox_offered_host(const struct cox_inquiry *inquiry,
                                  const struct cox_subject *subject)
{
    if (inquiry->kind == COX_SOURCE_FILE || !cox_streq(subject->hierarchy.items[0], "host"))
        return NULL;
    struct cox_host *host = cox_host_find(inquiry->bureau->server, subject->hierarchy.items[1]);
    return host && !host->draining && inquiry->exchange->caller.role == COX_OWNER ? host : NULL;
}

/* Takes `label` and `question`. */
static void offer(json_t *offers, const char *name, char *label, char *question, json_t *reference)
{
    json_array_append_new(offers, json_pack("{s:o,s:o,s:o,s:O}", "name", cox_json_str(name),
                                            "label", cox_json_str(label), "confirm",
                                            cox_json_str(question), "subject", reference));
    free(label);
    free(question);
}

json_t *cox_offers_view(const struct cox_inquiry *inquiry, const struct cox_subject *subject,
                        json_t *reference)
{
    json_t *offers = json_array();
    if (!cox_caller_is_trusted(&inquiry->exchange->caller))
        return offers;
    const struct cox_job *job = cox_offered_job(inquiry, subject);
    if (job)
        offer(offers, COX_CANCEL_ACTION, cox_strdup("Cancel this job"),
              cox_strdupf("Cancel job %lld (%s)?", (long long)job->record.id, job->spec->name),
              reference);
    if (cox_offered_host(inquiry, subject))
        offer(offers, COX_DRAIN_ACTION, cox_strdup("Drain this host"),
              cox_action_fill("Start nothing more on {container}?", subject), reference);
    const struct cox_actions *actions = &inquiry->bureau->server->config.actions;
    for (size_t i = 0; i < actions->count; i++) {
        const struct cox_action *action = &actions->items[i];
        if (cox_action_applies(action, subject, cox_source_kind_name(inquiry->kind)))
            offer(offers, action->name,
                  action->label ? cox_action_fill(action->label, subject)
                                : cox_strdup(action->name),
                  action->confirm ? cox_action_fill(action->confirm, subject) : NULL, reference);
    }
    return offers;
}
