#include "server/portal/quota.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "server/control.h"
#include "server/grant.h"
#include "server/portal/disk_survey.h"
#include "server/queues.h"
#include "server/run.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

/* The disk is left alone for RESTS times as long as it took to measure. */
enum { ROUND_EVERY_MS = 1000, SOON_MS = 20, RESTS = 20 };
enum { USUAL_MEMBER_JOBS = 1000 };

struct cox_meter {
    int64_t month_us; /* when the month of the users' `booked_cpu_ms` began */
    struct cox_timer *timer;
    struct cox_waiter round;
    struct cox_disk_survey *survey; /* under way */
    int64_t survey_ms;              /* when that began; otherwise, when the next may */
};

static int64_t month_start_us(void)
{
    struct tm date;
    gmtime_r(&(time_t){time(NULL)}, &date);
    return timegm(&(struct tm){.tm_year = date.tm_year, .tm_mon = date.tm_mon, .tm_mday = 1}) *
           INT64_C(1000000);
}

int64_t cox_quota_limit(const struct cox_server *server, const struct cox_user *user,
                        enum cox_user_limit limit)
{
    if (!user || user->record.id == COX_OWNER_ID)
        return COX_NO_LIMIT;
    int64_t own = user->record.limits[limit];
    int64_t chosen = own >= 0 ? own : server->users->settings.limits[limit];
    if (chosen >= 0)
        return chosen;
    return limit == COX_MAX_JOBS && user->record.role == COX_MEMBER ? USUAL_MEMBER_JOBS
                                                                    : COX_NO_LIMIT;
}

static void on_round(void *arg);

static void on_timer(void *arg)
{
    struct cox_server *server = arg;
    cox_store_when_readable(server->store, &server->users->meter->round);
}

/* With the month brought up to date. */
static struct cox_meter *meter_of(struct cox_server *server)
{
    struct cox_meter *meter = server->users->meter;
    if (!meter) {
        meter = server->users->meter = cox_alloc(1, sizeof(*meter));
        meter->timer = cox_timer_create(server->base, on_timer, server);
        meter->round = (struct cox_waiter){.run = on_round, .arg = server};
    }
    if (meter->month_us != month_start_us()) {
        meter->month_us = month_start_us();
        struct cox_user *user = NULL;
        TAILQ_FOREACH (user, &server->users->all, link)
            user->use.booked_cpu_ms = 0;
    }
    return meter;
}

static int64_t running_cpu_ms(const struct cox_job *job, int64_t since_us)
{
    int64_t now_us = cox_wall_us();
    int64_t sum_ms = 0;
    const struct cox_run *run = NULL;
    TAILQ_FOREACH (run, &job->runs, job_link) {
        int64_t started_us = run->record.result.started_us;
        if (run->grant && started_us > 0)
            sum_ms += COX_MAX(now_us - COX_MAX(started_us, since_us), 0) / 1000;
    }
    int64_t tasks = cox_job_width(job); /* what it has lent is not among the CPUs that it holds */
    return tasks ? sum_ms * job->bid.held.cpus / tasks : 0;
}

void cox_quota_tally(struct cox_server *server)
{
    int64_t month_us = meter_of(server)->month_us;
    struct cox_user *user = NULL;
    TAILQ_FOREACH (user, &server->users->all, link) {
        user->use.amounts[COX_MAX_CPUS] = user->use.amounts[COX_MAX_JOBS] = 0;
        user->use.amounts[COX_CPU_MS] = user->use.booked_cpu_ms;
    }
    size_t cursor = 0;
    for (const struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        user = cox_user_get(server, job->record.owner);
        if (!user || cox_state_ended(job->record.state))
            continue;
        user->use.amounts[COX_MAX_JOBS] += !job->spec->depth;
        user->use.amounts[COX_MAX_CPUS] += job->bid.held.cpus;
        user->use.amounts[COX_CPU_MS] += running_cpu_ms(job, month_us);
    }
}

static bool has_used_up(const struct cox_server *server, const struct cox_user *user,
                        enum cox_user_limit limit, int64_t times)
{
    int64_t most = cox_quota_limit(server, user, limit);
    return most && user->use.amounts[limit] / times >= most;
}

/* A job that is well under way is not lost to the disk just because another has brought results. */
static void stop_those_over(struct cox_server *server)
{
    size_t cursor = 0;
    for (struct cox_job *job; (job = cox_map_next(&server->jobs, &cursor));) {
        const struct cox_user *user = cox_user_get(server, job->record.owner);
        if (job->record.cancelled)
            continue;
        if (has_used_up(server, user, COX_CPU_MS, 1))
            cox_job_cancel(job, -1, "cancelled, since its user's core-hours are used up");
        else if (has_used_up(server, user, COX_DISK_BYTES, 2) && !user->use.disk_stale &&
                 !server->users->meter->survey)
            cox_job_cancel(job, -1, "cancelled, since its user has twice their quota of disk");
    }
}

static void on_measured(void *arg, int64_t id, int64_t bytes)
{
    struct cox_user *user = cox_user_get(arg, id);
    if (user)
        user->use.amounts[COX_DISK_BYTES] = bytes;
}

static void on_surveyed(void *arg)
{
    struct cox_server *server = arg;
    struct cox_meter *meter = server->users->meter;
    int64_t now_ms = cox_monotonic_ms();
    meter->survey = NULL;
    meter->survey_ms = now_ms + (now_ms - meter->survey_ms) * RESTS;
    cox_timer_set(meter->timer, SOON_MS);
}

static void survey_disk(struct cox_server *server, struct cox_meter *meter)
{
    if (meter->survey || cox_monotonic_ms() < meter->survey_ms)
        return;
    struct cox_user *user = NULL;
    TAILQ_FOREACH (user, &server->users->all, link) {
        if (user->use.disk_stale)
            cox_disk_survey_add(&meter->survey, server, user->record.id);
        user->use.disk_stale = false;
    }
    if (!meter->survey)
        return;
    meter->survey_ms = cox_monotonic_ms();
    cox_disk_survey_start(meter->survey, on_measured, on_surveyed);
}

static void on_round(void *arg)
{
    struct cox_server *server = arg;
    struct cox_meter *meter = server->users->meter;
    cox_quota_tally(server);
    stop_those_over(server);
    bool rested = cox_monotonic_ms() >= meter->survey_ms + ROUND_EVERY_MS;
    bool again = false;
    struct cox_user *user = NULL;
    TAILQ_FOREACH (user, &server->users->all, link) {
        bool has_disk = cox_quota_limit(server, user, COX_DISK_BYTES);
        user->use.disk_stale |= has_disk && rested && user->use.amounts[COX_MAX_CPUS];
        again |= user->use.disk_stale || (user->use.amounts[COX_MAX_JOBS] &&
                                          (has_disk || cox_quota_limit(server, user, COX_CPU_MS)));
    }
    survey_disk(server, meter);
    if (again)
        cox_timer_ensure(meter->timer, ROUND_EVERY_MS);
}

void cox_quota_note_files(struct cox_server *server, int64_t id)
{
    struct cox_user *user =
        id == COX_NOBODY ? TAILQ_FIRST(&server->users->all) : cox_user_get(server, id);
    for (; user; user = id == COX_NOBODY ? TAILQ_NEXT(user, link) : NULL) {
        if (!cox_quota_limit(server, user, COX_DISK_BYTES))
            continue;
        user->use.disk_stale = true;
        cox_timer_ensure(meter_of(server)->timer, SOON_MS);
    }
}

void cox_quota_book(struct cox_server *server, int64_t id, const struct cox_usage *entry)
{
    struct cox_user *user = id == COX_OWNER_ID ? NULL : cox_user_get(server, id);
    if (!user)
        return;
    int64_t start_us = COX_MAX(entry->start_us, meter_of(server)->month_us);
    double in_month =
        (double)COX_MAX(entry->end_us - start_us, 0) / (double)(entry->end_us - entry->start_us);
    user->use.booked_cpu_ms += (int64_t)(entry->granted * 1000 * in_month);
    cox_quota_note_files(server, id);
}

void cox_quota_apply(struct cox_server *server, const struct cox_user *user)
{
    cox_queues_reconsider(server);
    cox_quota_note_files(server, user->record.id);
    cox_timer_ensure(meter_of(server)->timer, SOON_MS);
}

static void on_booked(void *arg, const char *name, int64_t cpu_ms)
{
    struct cox_user *user = cox_user_find(arg, name);
    if (user && cox_streq(user->record.name, name))
        user->use.booked_cpu_ms = cpu_ms;
}

void cox_quota_start(struct cox_server *server)
{
    struct cox_meter *meter = meter_of(server);
    cox_store_sum_usage(server->store, meter->month_us, on_booked, server);
    cox_queues_reconsider(server);
    cox_quota_note_files(server, COX_NOBODY);
    cox_timer_ensure(meter->timer, SOON_MS);
}

void cox_quota_stop(struct cox_server *server)
{
    struct cox_meter *meter = server->users->meter;
    if (!meter)
        return;
    cox_waiter_cancel(&meter->round);
    cox_timer_destroy(meter->timer);
    free(meter);
}

int cox_quota_check_disk(struct cox_server *server, int64_t id, int64_t more_bytes,
                         struct cox_error *err)
{
    const struct cox_user *user = cox_user_get(server, id);
    int64_t most = cox_quota_limit(server, user, COX_DISK_BYTES);
    if (!most || COX_MAX(more_bytes, 1) <= most - user->use.amounts[COX_DISK_BYTES])
        return 0;
    const char *name = user->record.name;
    struct cox_label used = cox_size_label(user->use.amounts[COX_DISK_BYTES]);
    if (more_bytes > 0)
        cox_fail(err, EINVAL, "%s more do not fit: %s's jobs hold %s of a quota of %s",
                 cox_size_label(more_bytes).text, name, used.text, cox_size_label(most).text);
    else
        cox_fail(err, EINVAL, "%s's jobs hold %s of files, and the quota is %s", name, used.text,
                 cox_size_label(most).text);
    return cox_error_hint(err, "remove files of earlier jobs, or ask the owner for more disk");
}

static int check_use(struct cox_server *server, const struct cox_user *user, bool is_job,
                     struct cox_error *err)
{
    int64_t most_jobs = cox_quota_limit(server, user, COX_MAX_JOBS);
    int64_t most_ms = cox_quota_limit(server, user, COX_CPU_MS);
    if ((is_job && most_jobs) || most_ms)
        cox_quota_tally(server);
    if (is_job && has_used_up(server, user, COX_MAX_JOBS, 1)) {
        int64_t jobs = user->use.amounts[COX_MAX_JOBS];
        cox_fail(err, EINVAL, "%s has %lld unfinished job%s, and a quota of %lld",
                 user->record.name, (long long)jobs, cox_plural((uint64_t)jobs),
                 (long long)most_jobs);
        return cox_error_hint(err, "wait for one to end, or cancel one");
    }
    if (has_used_up(server, user, COX_CPU_MS, 1)) {
        cox_fail(err, EINVAL, "%s has used up this month's quota of %g core-hours",
                 user->record.name, (double)most_ms / 3600e3);
        return cox_error_hint(err,
                              "it starts afresh with the next month, or the owner can raise it");
    }
    return cox_quota_check_disk(server, user->record.id, 0, err);
}

int cox_quota_check(struct cox_server *server, int64_t id, const struct cox_spec *spec,
                    int64_t input_bytes, const char **field, struct cox_error *err)
{
    const struct cox_user *user = id == COX_OWNER_ID ? NULL : cox_user_get(server, id);
    if (!user)
        return 0;
    const char *wrong = NULL;
    if (cox_rules_check_user(user->record.name, cox_quota_limit(server, user, COX_MAX_CPUS), spec,
                             err) < 0)
        wrong = "cpus";
    else if (check_use(server, user, !spec->depth, err) < 0)
        wrong = "quota";
    else if (cox_quota_check_disk(server, id, input_bytes, err) < 0)
        wrong = "disk";
    else
        cox_timer_ensure(meter_of(server)->timer, ROUND_EVERY_MS);
    if (field)
        *field = wrong;
    return wrong ? -1 : 0;
}
