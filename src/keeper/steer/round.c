/* Steers take turns. Each has the gates raised, learns the steps, and is then either written in the
 * journal and sent to the ranks, or given up; docs/protocol/steering.md says why that is enough. */
#include "keeper/steer/helm_core.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "keeper/steer/order.h"
#include "model/journal.h"

#include <errno.h>
#include <stdlib.h>

enum { ROUND_MS = 2000, MOST_WAITING = 256, MOST_PENDING = 4096, LONGEST_WAIT_MS = 60000 };

static void leave_queue(struct cox_helm *helm, struct cox_change *change)
{
    TAILQ_REMOVE(&helm->waiting, change, link);
    helm->waiting_count--;
}

/* For one that never comes into the journal. Takes `reply`. */
static void dismiss(struct cox_helm *helm, struct cox_change *change, json_t *reply)
{
    for (struct cox_asker *asker = LIST_FIRST(&change->askers), *next; asker; asker = next) {
        next = LIST_NEXT(asker, link);
        cox_asker_answer(asker, json_incref(reply));
    }
    json_decref(reply);
    cox_map_remove(&helm->by_key, change->key);
    leave_queue(helm, change);
    cox_change_destroy(change);
}

static void send_order(struct cox_helm *helm, const struct cox_change *change)
{
    struct cox_buf order = {0};
    cox_order_encode(change->entry, &order);
    struct cox_frame frame = {COX_STEER_CHANGE, change->number, order.data, order.size};
    const char *list = cox_json_word(change->entry, "ranks");
    uint8_t *chosen = list ? cox_cast_choose(&helm->cast, list) : NULL;
    for (uint32_t rank = 0; chosen && rank < helm->cast.ranks; rank++) {
        if (chosen[rank])
            cox_deck_post(helm->deck, rank, &frame);
    }
    if (!chosen)
        cox_deck_post_all(helm->deck, &frame);
    free(chosen);
    cox_buf_free(&order);
}

/* Takes `fields`, which wish.c has made of the request. */
static void commit(struct cox_helm *helm, struct cox_change *change, json_t *fields, int64_t step)
{
    const json_t *request = change->entry;
    int64_t time_ms = cox_json_int(request, "time_ms", cox_wall_us() / 1000);
    json_t *entry = json_object();
    cox_json_set_int(entry, "number", helm->last_number + 1);
    cox_json_set_int(entry, "launch", COX_MAX(helm->cast.launch, 1));
    cox_json_set_int(entry, "step", step);
    json_object_set(entry, "who", json_object_get(request, "who"));
    cox_json_set_real(entry, "time", (double)time_ms / 1000);
    json_object_set(entry, "request_id", json_object_get(request, "request_id"));
    json_object_update_new(entry, fields);
    cox_json_set_str(entry, "state", "pending");
    struct cox_error err;
    if (!cox_json_bool(entry, "read_only") && cox_journal_write(helm, entry, &err) < 0) {
        json_decref(entry);
        dismiss(helm, change, cox_json_from_error(&err));
        return;
    }
    leave_queue(helm, change);
    json_decref(change->entry);
    change->entry = entry;
    change->number = ++helm->last_number;
    const char *control = cox_json_word(entry, "control");
    if (control)
        cox_helm_set_until(helm, cox_streq(control, "resume") ? 0 : step);
    else
        send_order(helm, change);
    cox_change_follow(helm, change);
}

static int check_room(const struct cox_helm *helm, const json_t *fields, struct cox_error *err)
{
    if (helm->pending_count >= MOST_PENDING + json_array_size(helm->deck->core->replay))
        return cox_fail(err, EBUSY, "%d changes wait for ranks that have not come to their step",
                        MOST_PENDING);
    if (helm->journal_bytes < COX_MAX_JOURNAL_BYTES || cox_json_bool(fields, "read_only"))
        return 0;
    cox_fail(err, EFBIG, "the task's journal is full, at 64 MiB");
    return cox_error_hint(err, "cox_read_only keeps calls that change nothing out of it");
}

/* It is checked again when the gates are up, since a rank may have left meanwhile. */
static void begin(struct cox_helm *helm, struct cox_change *change)
{
    struct cox_error err;
    json_t *fields = cox_wish_check(helm, change->entry, &err);
    const char *control = cox_json_word(fields, "control");
    bool resumes = cox_streq(control, "resume");
    if (!fields || (!resumes && check_room(helm, fields, &err) < 0)) {
        const struct cox_cast *cast = &helm->cast;
        json_t *refusal = cox_json_from_error(&err);
        cox_json_set_bool(refusal, "early",
                          !cast->launch ||
                              (!cast->left && cast->ready + cast->passive < cast->ranks));
        dismiss(helm, change, refusal);
    } else if (resumes ? !helm->until : cox_streq(control, "pause") && cox_helm_is_paused(helm)) {
        cox_json_set_str(fields, "state", "unchanged");
        cox_json_set_int(fields, "step", helm->until);
        dismiss(helm, change, json_incref(fields));
    } else if (resumes) {
        commit(helm, change, json_incref(fields), helm->until);
    } else {
        struct cox_buf payload = {0};
        cox_put_i64(&payload, helm->round = ++helm->last_round);
        helm->unanswered = helm->deck->part_count;
        for (size_t part = 0; part < helm->deck->part_count; part++)
            cox_deck_send(helm->deck, part, COX_STEER_RAISE, payload.data, payload.size);
        cox_buf_free(&payload);
        cox_timer_set(helm->round_timer, ROUND_MS);
    }
    json_decref(fields);
}

static void go_on(struct cox_helm *helm)
{
    while (!helm->round && helm->waiting_count)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): one that is freed has left the queue */
        begin(helm, TAILQ_FIRST(&helm->waiting));
}

static void open_gates(struct cox_helm *helm)
{
    helm->round = 0;
    cox_timer_stop(helm->round_timer);
    cox_deck_post_all(helm->deck, &(struct cox_frame){.type = COX_STEER_OPEN});
}

static void abandon(struct cox_helm *helm, const struct cox_error *err)
{
    dismiss(helm, TAILQ_FIRST(&helm->waiting), cox_json_from_error(err));
    open_gates(helm);
    go_on(helm);
}

static void conclude(struct cox_helm *helm)
{
    struct cox_change *change = TAILQ_FIRST(&helm->waiting);
    struct cox_error err;
    json_t *fields = cox_wish_check(helm, change->entry, &err);
    if (!fields) {
        abandon(helm, &err);
        return;
    }
    int64_t highest = 0;
    for (size_t part = 0; part < helm->deck->part_count; part++)
        highest = COX_MAX(highest, helm->readings[part].highest);
    int64_t step = cox_gate_target(highest, helm->until);
    if (json_object_get(fields, "steps"))
        step = (helm->until ? helm->until : highest) + cox_json_int(fields, "steps", 1);
    commit(helm, change, fields, step);
    open_gates(helm);
    go_on(helm);
}

void cox_round_hear(struct cox_helm *helm, size_t part, struct cox_reader *reader)
{
    struct cox_reading *reading = &helm->readings[part];
    int64_t round = cox_get_i64(reader);
    reading->lowest = cox_get_i64(reader);
    int64_t highest = cox_get_i64(reader);
    if (helm->round && reading->round == helm->round)
        highest = COX_MAX(highest, reading->highest);
    reading->highest = COX_MIN(COX_MAX(highest, 0), COX_LAST_STEP);
    if (!round || round != helm->round || reading->round == round)
        return;
    reading->round = round;
    struct cox_error err;
    if (cox_get_u32(reader)) {
        cox_fail(&err, EBUSY, "a rank has not come to a step since 32 MiB of changes were made");
        abandon(helm, &err);
    } else if (--helm->unanswered == 0) {
        conclude(helm);
    }
}

void cox_round_on_timer(void *arg)
{
    struct cox_helm *helm = arg;
    struct cox_strv silent = {0};
    for (size_t part = 1; part < helm->deck->part_count; part++) {
        if (helm->readings[part].round != helm->round)
            cox_strv_add(&silent, cox_crew_gang(helm->deck->crew)->parts[part].host);
    }
    struct cox_buf hosts = {0};
    cox_hostlist_fold(&silent, &hosts);
    struct cox_error err;
    cox_fail(&err, ETIMEDOUT, "nothing was changed, since %.400s did not answer within 2 s",
             hosts.size ? hosts.data : helm->deck->site->host);
    cox_error_hint(&err, "the job goes on; try again, and see `cox hosts`");
    cox_buf_free(&hosts);
    cox_strv_free(&silent);
    abandon(helm, &err);
}

void cox_round_refuse_all(struct cox_helm *helm, const struct cox_error *err)
{
    if (helm->round)
        open_gates(helm);
    for (struct cox_change *change = TAILQ_FIRST(&helm->waiting), *next; change; change = next) {
        next = TAILQ_NEXT(change, link);
        dismiss(helm, change, cox_json_from_error(err));
    }
}

void cox_round_request(struct cox_helm *helm, json_t *request, struct cox_ticket ticket)
{
    const char *id = cox_json_word(request, "request_id");
    int64_t key = id ? (int64_t)(cox_text_hash(id) | 1) : 0;
    int64_t wait_ms = COX_MIN(COX_MAX(cox_json_int(request, "wait_ms", 0), 0), LONGEST_WAIT_MS);
    struct cox_change *change = key ? cox_map_get(&helm->by_key, key) : NULL;
    struct cox_error err;
    if (!change && helm->waiting_count == MOST_WAITING) {
        cox_fail(&err, EBUSY, "%d steers wait for their turn already", MOST_WAITING);
        cox_report_reply(helm->deck->site->report, ticket, cox_json_from_error(&err));
    } else if (!change) {
        change = cox_alloc(1, sizeof(*change));
        *change = (struct cox_change){.key = key, .entry = json_incref(request)};
        TAILQ_INSERT_TAIL(&helm->waiting, change, link);
        helm->waiting_count++;
        if (key)
            cox_map_put(&helm->by_key, key, change);
    }
    json_decref(request);
    if (change && ticket.connection)
        cox_change_ask(helm, change, ticket, wait_ms);
    go_on(helm);
}
