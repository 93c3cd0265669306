#include "keeper/part.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/timer.h"
#include "base/units.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COMPLAIN_MS = 2000 };

struct cox_part {
    struct cox_site *site;
    struct cox_crew *crew;
    const struct cox_gang *gang;
    const struct cox_part_ops *ops;
    void *arg;
    struct cox_crew_listener listener;
    bool started, winding_up, told_cause;
    char *breach;

    /* The lead's. */
    struct cox_output_relay *relay; /* NULL until it is ready itself */
    bool script;
    char **host_names; /* of the parts that are ready */
    size_t unready;
    int64_t join_ms;
    struct cox_timer *join_timer, *complain_timer;
    bool complained;
};

bool cox_part_is_member(const struct cox_part *part)
{
    return part && part->gang->own > 0;
}

/* The members with which the lead has this contact, as a new string; NULL if there are none. */
static char *members_that_are(const struct cox_part *part, enum cox_crew_contact contact)
{
    struct cox_strv names = {0};
    for (size_t i = 1; i < part->gang->count; i++) {
        if (cox_crew_contact(part->crew, i) == contact)
            cox_strv_add(&names, part->gang->parts[i].host);
    }
    struct cox_buf text = {0};
    cox_hostlist_fold(&names, &text);
    char *folded = names.count ? cox_strdup(text.data) : NULL;
    cox_buf_free(&text);
    cox_strv_free(&names);
    return folded;
}

static void on_complain(void *arg)
{
    struct cox_part *part = arg;
    char *awaited = members_that_are(part, COX_CREW_AWAITED);
    char *cut_off = members_that_are(part, COX_CREW_CUT_OFF);
    char *text = NULL;
    if (awaited)
        text = cox_strdupf("waiting for %.300s to join", awaited);
    else if (cut_off)
        text = cox_strdupf("out of touch with %.300s, whose output waits there", cut_off);
    if (text || part->complained)
        cox_report_trouble(part->site->report, COX_TROUBLE_HOSTS, text);
    part->complained = text != NULL;
    free(text);
    free(cut_off);
    free(awaited);
}

static void on_contact_changed(void *arg)
{
    struct cox_part *part = arg;
    cox_timer_ensure(part->complain_timer, part->complained ? 0 : COMPLAIN_MS);
}

static void on_join_overdue(void *arg)
{
    struct cox_part *part = arg;
    char *awaited = members_that_are(part, COX_CREW_AWAITED);
    if (!awaited)
        return;
    struct cox_outcome cause = {0};
    cox_outcome_fail(&cause, COX_EXIT_REFUSED,
                     "%.300s did not join %s within %s; see cox hosts, or allow longer with "
                     "COX_JOIN_TIMEOUT",
                     awaited, part->site->host, cox_duration_label(part->join_ms).text);
    free(awaited);
    part->ops->stop(part->arg, COX_FAILED, &cause);
}

static void start_if_ready(struct cox_part *part)
{
    if (part->unready || part->started || part->winding_up)
        return;
    part->started = true;
    cox_timer_stop(part->join_timer);
    size_t count = part->gang->count;
    struct cox_share *shares = cox_alloc(count, sizeof(*shares));
    for (uint32_t i = 0; i < count; i++)
        shares[i] =
            (struct cox_share){.part = i, .ranks = part->script ? !i : part->gang->parts[i].ranks};
    struct cox_span *span = cox_span_head(part->crew, COX_SPAN_OF_TASK, shares, count, part->relay);
    free(shares);

    struct cox_buf text = {0};
    json_t *order = cox_span_order(span);
    cox_json_dump(order, &text);
    json_decref(order);
    for (size_t i = 1; i < count; i++)
        cox_crew_send(part->crew, i, &(struct cox_frame){COX_GANG_START, 0, text.data, text.size});
    cox_buf_free(&text);
    part->ops->start(part->arg, span);
}

static void note_ready(struct cox_part *part, size_t index, const char *name, size_t size)
{
    if (part->host_names[index])
        return;
    part->host_names[index] = cox_memdup(name, COX_MIN(size, HOST_NAME_MAX));
    part->unready--;
    start_if_ready(part);
}

static void on_verdict(struct cox_part *part, size_t from, struct cox_reader reader)
{
    enum cox_state state = cox_get_u32(&reader);
    struct cox_outcome cause;
    cox_outcome_decode(&reader, &cause);
    if (state != COX_CANCELLED && state != COX_TIMEOUT && state != COX_LOST) {
        state = COX_FAILED;
        cause.exit_code = cause.exit_code ? cause.exit_code : COX_EXIT_REFUSED;
        cox_outcome_locate(&cause, part->gang->parts[from].host);
    }
    part->ops->stop(part->arg, state, &cause);
}

static void on_start(struct cox_part *part, const json_t *order)
{
    bool expected = !part->started && !part->winding_up;
    struct cox_span *span = expected ? cox_span_join(part->crew, 0, order) : NULL;
    part->started = true;
    if (span) {
        part->ops->start(part->arg, span);
        return;
    }
    struct cox_outcome why = {0};
    cox_outcome_fail(&why, COX_EXIT_REFUSED, "%s did not start its ranks", part->site->host);
    cox_span_decline(part->crew, 0, order, &why);
}

static void on_message(void *arg, size_t from, const struct cox_frame *frame)
{
    struct cox_part *part = arg;
    bool leads = !cox_part_is_member(part);
    bool is_order = frame->type == COX_GANG_START || frame->type == COX_GANG_STEP;
    json_t *order = is_order ? cox_frame_json(frame) : NULL;
    if (frame->type == COX_GANG_STEP)
        part->ops->step(part->arg, from, order);
    else if (frame->type == COX_GANG_READY && leads)
        note_ready(part, from, frame->data, frame->size);
    else if (frame->type == COX_GANG_VERDICT && leads)
        on_verdict(part, from, cox_frame_reader(frame));
    else if (frame->type == COX_GANG_START && !from)
        on_start(part, order);
    else if (frame->type == COX_GANG_WARN && !from)
        part->ops->warn(part->arg);
    json_decref(order);
}

/* Once ranks have started, it is their span that misses a member. */
static void on_gone(void *arg, size_t index, const char *why)
{
    struct cox_part *part = arg;
    struct cox_outcome cause = {0};
    if (!index) {
        if (*why)
            part->breach =
                cox_strdupf("%s, which led the task, %s", part->gang->parts[0].host, why);
        part->ops->stop(part->arg, COX_DONE, &cause);
    } else if (!cox_part_is_member(part) && !part->started) {
        cox_outcome_fail(&cause, COX_EXIT_REFUSED, "%s %s", part->gang->parts[index].host, why);
        part->ops->stop(part->arg, COX_FAILED, &cause);
    }
}

struct cox_part *cox_part_create(struct cox_site *site, struct cox_gang *gang, int64_t join_ms,
                                 const struct cox_part_ops *ops, void *arg)
{
    struct cox_part *part = cox_alloc(1, sizeof(*part));
    *part = (struct cox_part){.site = site, .ops = ops, .arg = arg, .join_ms = join_ms};
    part->crew = cox_crew_create(site, gang);
    part->gang = cox_crew_gang(part->crew);
    part->listener = (struct cox_crew_listener){on_message, on_gone, part};
    cox_crew_listen(part->crew, 0, &part->listener);
    part->host_names = cox_alloc(part->gang->count, sizeof(*part->host_names));
    part->unready = part->gang->count;
    part->join_timer = cox_timer_create(site->base, on_join_overdue, part);
    part->complain_timer = cox_timer_create(site->base, on_complain, part);
    if (cox_part_is_member(part))
        return part;
    cox_crew_watch(part->crew, on_contact_changed, part);
    cox_timer_set(part->complain_timer, COMPLAIN_MS);
    if (join_ms)
        cox_timer_set(part->join_timer, join_ms);
    return part;
}

void cox_part_destroy(struct cox_part *part)
{
    if (!part)
        return;
    if (part->complained)
        cox_report_trouble(part->site->report, COX_TROUBLE_HOSTS, NULL);
    for (size_t i = 0; i < part->gang->count; i++)
        free(part->host_names[i]);
    free(part->host_names);
    free(part->breach);
    cox_timer_destroy(part->join_timer);
    cox_timer_destroy(part->complain_timer);
    cox_crew_destroy(part->crew);
    free(part);
}

struct cox_crew *cox_part_crew(const struct cox_part *part)
{
    return part->crew;
}

char *const *cox_part_host_names(const struct cox_part *part)
{
    return part->host_names;
}

const char *cox_part_breach(const struct cox_part *part)
{
    return part ? part->breach : NULL;
}

void cox_part_ready(struct cox_part *part, struct cox_output_relay *relay, bool script)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof(name) - 1);
    part->relay = relay;
    part->script = script;
    if (cox_part_is_member(part))
        cox_crew_send(part->crew, 0, &(struct cox_frame){COX_GANG_READY, 0, name, strlen(name)});
    else
        note_ready(part, 0, name, strlen(name));
}

void cox_part_warn(struct cox_part *part)
{
    for (size_t i = 1; i < part->gang->count; i++)
        cox_crew_send(part->crew, i, &(struct cox_frame){.type = COX_GANG_WARN});
}

void cox_part_wind_up(struct cox_part *part, enum cox_state state, const struct cox_outcome *cause,
                      int64_t grace_ms)
{
    part->winding_up = true;
    cox_timer_stop(part->join_timer);
    if (!cox_part_is_member(part) || state == COX_DONE || part->told_cause)
        return;
    part->told_cause = true;
    struct cox_buf payload = {0};
    cox_put_u32(&payload, state);
    cox_outcome_encode(cause, &payload);
    cox_crew_send(part->crew, 0,
                  &(struct cox_frame){COX_GANG_VERDICT, 0, payload.data, payload.size});
    cox_buf_free(&payload);
    if (state != COX_TIMEOUT) /* whose output is worth waiting for, through a cut link too */
        cox_crew_hurry(part->crew, grace_ms);
}
