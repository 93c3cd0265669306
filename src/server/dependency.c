#include "server/dependency.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/control.h"
#include "server/portal/sight.h"
#include "server/watch.h"

#include <stdlib.h>

enum verdict { MET, NOT_YET, NEVER };
enum { MOST_NAMED = 5 };

static enum verdict judge_ending(enum cox_after kind, enum cox_state state)
{
    if (kind == COX_AFTER_OK || kind == COX_AFTER_NOT_OK)
        return (state == COX_DONE) == (kind == COX_AFTER_OK) ? MET : NEVER;
    return MET;
}

static enum verdict judge(enum cox_after kind, const struct cox_job_record *other)
{
    if (cox_state_ended(other->state))
        return judge_ending(kind, other->state);
    return kind == COX_AFTER_START && other->started_us ? MET : NOT_YET;
}

/* Endings are remembered, or a job that waits for thousands would read them all at each change. */
static enum verdict judge_item(struct cox_job *job, size_t index)
{
    const struct cox_dependency *item = &job->spec->dependencies.items[index];
    if (job->endings[index] && !cox_map_get(&job->server->jobs, item->job))
        return judge_ending(item->kind, job->endings[index]);
    struct cox_job *other = cox_job_get(job->server, item->job);
    if (!other)
        return MET; /* it was removed only after it had been judged */
    other->awaited = true;
    job->endings[index] = cox_state_ended(other->record.state) ? (uint8_t)other->record.state : 0;
    enum verdict verdict = judge(item->kind, &other->record);
    cox_job_put(other);
    return verdict;
}

static struct cox_job *earlier_namesake(const struct cox_job *job)
{
    size_t cursor = 0;
    for (struct cox_job *other; (other = cox_map_next(&job->server->jobs, &cursor));) {
        if (other->record.id < job->record.id && !cox_state_ended(other->record.state) &&
            other->record.owner == job->record.owner &&
            cox_streq(other->spec->name, job->spec->name))
            return other;
    }
    return NULL;
}

/* One namesake at a time is enough to wait for. */
static enum verdict judge_singleton(struct cox_job *job)
{
    struct cox_job *other = earlier_namesake(job);
    job->namesake = other ? other->record.id : 0;
    if (other)
        other->awaited = true;
    return other ? NOT_YET : MET;
}

static enum verdict judge_all(struct cox_job *job, struct cox_buf *why_never)
{
    const struct cox_dependencies *list = &job->spec->dependencies;
    size_t counts[3] = {0};
    for (size_t i = 0; i < list->count; i++) {
        enum verdict verdict = judge_item(job, i);
        if (verdict == NEVER && !why_never->size)
            cox_buf_addf(why_never, COX_DEPENDENCY_FAILED ": job %lld ended as %s",
                         (long long)list->items[i].job, cox_state_name(job->endings[i]));
        counts[verdict]++;
    }
    if (list->singleton)
        counts[judge_singleton(job)]++;
    if (list->any ? counts[MET] : !counts[NOT_YET] && !counts[NEVER])
        return MET;
    return (list->any ? !counts[NOT_YET] : counts[NEVER]) ? NEVER : NOT_YET;
}

static void mark_stale(struct cox_job *job)
{
    job->dependencies_stale = job->server->dependencies_changed = true;
}

void cox_dependencies_begin(struct cox_job *job)
{
    free(job->endings);
    job->endings = cox_alloc(job->spec->dependencies.count, 1);
    mark_stale(job);
}

void cox_dependents_notify(const struct cox_job *job)
{
    if (!job->awaited)
        return;
    struct cox_job *blocked = NULL;
    TAILQ_FOREACH (blocked, &job->server->blocked, line_link) {
        const struct cox_dependencies *list = &blocked->spec->dependencies;
        for (size_t i = 0; i < list->count; i++) {
            if (list->items[i].job == job->record.id) {
                blocked->endings[i] = 0;
                mark_stale(blocked);
            }
        }
        if (blocked->namesake == job->record.id)
            mark_stale(blocked);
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
        else if (verdict == MET)
            cox_job_touch(job);
        else
            cox_watches_wake(server, job->record.id); /* its reason may have changed */
        cox_buf_free(&why_never);
    }
    server->dependencies_changed = false;
}

void cox_dependencies_collect(const struct cox_server *server, struct cox_map *ids)
{
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        const struct cox_dependencies *list = &job->spec->dependencies;
        for (size_t i = 0; !job->dependencies_met && i < list->count; i++)
            cox_map_put(ids, list->items[i].job, job);
    }
}

void cox_dependencies_explain(const struct cox_job *job, const struct cox_caller *reader,
                              struct cox_buf *out)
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
        if (other && cox_sight_rights(reader, other) &&
            judge(item->kind, &other->record) == NOT_YET && ++unmet <= MOST_NAMED)
            cox_buf_addf(out, "%sjob %lld to %s", unmet > 1 ? joint : "", (long long)item->job,
                         verbs[item->kind]);
    }
    if (unmet > MOST_NAMED)
        cox_buf_addf(out, "%s%zu more", joint, unmet - MOST_NAMED);
    const struct cox_job *namesake = list->singleton ? earlier_namesake(job) : NULL;
    if (namesake && !cox_sight_rights(reader, namesake))
        namesake = NULL;
    if (namesake)
        cox_buf_addf(out, "%sjob %lld, of the same name, to end", unmet ? joint : "",
                     (long long)namesake->record.id);
    cox_buf_add_str(out, unmet || namesake ? " (its dependency)" : "its dependency");
}
