#include "server/dependency.h"

#include "base/text.h"
#include "server/control.h"

enum verdict { MET, NOT_YET, NEVER };
enum { MOST_NAMED = 5 };

static enum verdict judge(enum cox_after kind, const struct cox_job_record *other)
{
    bool ended = cox_state_ended(other->state);
    if (!ended)
        return kind == COX_AFTER_START && other->started_us ? MET : NOT_YET;
    if (kind == COX_AFTER_OK || kind == COX_AFTER_NOT_OK)
        return (other->state == COX_DONE) == (kind == COX_AFTER_OK) ? MET : NEVER;
    return MET;
}

static int64_t earlier_namesake(const struct cox_job *job)
{
    size_t cursor = 0;
    for (const struct cox_job *other; (other = cox_map_next(&job->server->jobs, &cursor));) {
        if (other->record.id < job->record.id && !cox_state_ended(other->record.state) &&
            cox_streq(other->spec->name, job->spec->name))
            return other->record.id;
    }
    return 0;
}

static enum verdict judge_all(const struct cox_job *job, struct cox_buf *why_never)
{
    const struct cox_dependencies *list = &job->spec->dependencies;
    size_t counts[3] = {0};
    for (const struct cox_dependency *item = list->items; item < list->items + list->count;
         item++) {
        /* One that has been removed had ended, and was judged then. */
        struct cox_job *other = cox_job_get(job->server, item->job);
        enum verdict verdict = other ? judge(item->kind, &other->record) : MET;
        if (verdict == NEVER && !why_never->size)
            cox_buf_addf(why_never, "its dependency can never be met: job %lld ended as %s",
                         (long long)item->job, cox_state_name(other->record.state));
        counts[verdict]++;
        cox_job_put(other);
    }
    if (list->singleton)
        counts[earlier_namesake(job) ? NOT_YET : MET]++;
    if (list->any ? counts[MET] : !counts[NOT_YET] && !counts[NEVER])
        return MET;
    return (list->any ? !counts[NOT_YET] : counts[NEVER]) ? NEVER : NOT_YET;
}

static bool waits_for(const struct cox_job *job, const struct cox_job *other)
{
    const struct cox_dependencies *list = &job->spec->dependencies;
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].job == other->record.id)
            return true;
    }
    return list->singleton && cox_streq(job->spec->name, other->spec->name);
}

void cox_dependents_notify(const struct cox_job *job)
{
    struct cox_job *blocked = NULL;
    TAILQ_FOREACH (blocked, &job->server->blocked, line_link) {
        if (waits_for(blocked, job))
            blocked->dependencies_stale = job->server->dependencies_changed = true;
    }
}

void cox_dependencies_settle(struct cox_server *server)
{
    if (!server->dependencies_changed)
        return;
    /* A job depends only on older ones, so one walk in order settles a whole chain. */
    struct cox_job *next = TAILQ_FIRST(&server->blocked);
    for (struct cox_job *job; (job = next);) {
        next = TAILQ_NEXT(job, line_link);
        if (!job->dependencies_stale)
            continue;
        job->dependencies_stale = false;
        struct cox_buf why_never = {0};
        enum verdict verdict = judge_all(job, &why_never);
        job->dependencies_met = verdict == MET;
        if (verdict == NEVER)
            cox_job_stop(job, why_never.data);
        else
            cox_job_touch(job);
        cox_buf_free(&why_never);
    }
    server->dependencies_changed = false;
}

void cox_dependencies_explain(const struct cox_job *job, struct cox_buf *out)
{
    static const char *const verbs[] = {[COX_AFTER_START] = "start",
                                        [COX_AFTER_ANY] = "end",
                                        [COX_AFTER_OK] = "succeed",
                                        [COX_AFTER_NOT_OK] = "fail"};
    const struct cox_dependencies *list = &job->spec->dependencies;
    const char *joint = list->any ? " or " : " and ";
    size_t unmet = 0;
    cox_buf_add_str(out, "waiting for ");
    for (const struct cox_dependency *item = list->items; item < list->items + list->count;
         item++) {
        const struct cox_job *other = cox_map_get(&job->server->jobs, item->job);
        if (other && judge(item->kind, &other->record) == NOT_YET && ++unmet <= MOST_NAMED)
            cox_buf_addf(out, "%sjob %lld to %s", unmet > 1 ? joint : "", (long long)item->job,
                         verbs[item->kind]);
    }
    if (unmet > MOST_NAMED)
        cox_buf_addf(out, "%s%zu more", joint, unmet - MOST_NAMED);
    int64_t namesake = list->singleton ? earlier_namesake(job) : 0;
    if (namesake)
        cox_buf_addf(out, "%sjob %lld, of the same name, to end", unmet ? joint : "",
                     (long long)namesake);
    cox_buf_add_str(out, unmet || namesake ? " (its dependency)" : "its dependency");
}
