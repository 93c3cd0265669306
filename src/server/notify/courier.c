/* A target is given one notice at a time, so one that is slow holds up one thread and no other
 * target. The threads exist only once there has been something to deliver. */
#include "server/notify/courier.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/notice.h"
#include "server/job.h"
#include "server/notify/notifier.h"
#include "server/portal/users.h"

#include <errno.h>
#include <stdlib.h>

enum {
    VERSION = 1,
    THREADS = 4,
    MOST_WAITING = 10000,  /* for each user */
    MOST_FOR_MEMBER = 100, /* in an hour, since they go out in the owner's name */
    HOUR_MS = 3600 * 1000,
    COMMIT_WAIT_MS = 25, /* so that no commit is hurried for a notice */
    TROUBLE_WAIT_MS = 1000
};

static const int64_t retry_after_ms[] = {2000, 20000, 180000, 1800000};

struct letter {
    struct cox_courier *courier;
    int64_t id;
    json_t *record; /* as it is stored */
    uint64_t target_hash, batch;
    int64_t due_ms;
    enum { WAITING, UNDER_WAY, TRIED } stage;
    struct cox_delivery delivery;
    TAILQ_ENTRY(letter) link;
};

struct sender {
    int64_t waiting, sent, hour_ends_ms;
};

struct cox_courier {
    struct cox_server *server;
    TAILQ_HEAD(, letter) letters; /* oldest first */
    struct letter *out[THREADS];  /* those that are not waiting */
    struct cox_map senders;       /* by user */
    int64_t last_id;
    struct cox_workers *workers;
    struct cox_waiter round;
    struct cox_timer *retry;
    atomic_bool stopping;
};

static int64_t user_of(const json_t *record)
{
    return cox_json_int(record, "user", COX_NOBODY);
}

static struct sender *sender_of(struct cox_courier *courier, int64_t user)
{
    struct sender *sender = cox_map_get(&courier->senders, user);
    if (!sender) {
        sender = cox_alloc(1, sizeof(*sender));
        cox_map_put(&courier->senders, user, sender);
    }
    return sender;
}

static void free_letter(struct letter *letter)
{
    TAILQ_REMOVE(&letter->courier->letters, letter, link);
    sender_of(letter->courier, user_of(letter->record))->waiting--;
    cox_delivery_free(&letter->delivery);
    json_decref(letter->record);
    free(letter);
}

static void discard(struct letter *letter)
{
    cox_store_remove_notice(letter->courier->server->store, letter->id);
    free_letter(letter);
}

/* Takes `record`. */
static struct letter *add_letter(struct cox_courier *courier, int64_t id, json_t *record)
{
    struct letter *letter = cox_alloc(1, sizeof(*letter));
    *letter = (struct letter){courier, id, record,
                              .target_hash = cox_text_hash(cox_json_word(record, "target"))};
    TAILQ_INSERT_TAIL(&courier->letters, letter, link);
    sender_of(courier, user_of(record))->waiting++;
    return letter;
}

/* Takes `text`. The job may have been removed since. */
static void tell_job(struct cox_server *server, const json_t *notice, char *text)
{
    struct cox_job *job = cox_job_get(server, cox_json_int(notice, "job", 0));
    if (job)
        cox_job_event(job, "notice", -1, text);
    cox_job_put(job);
    free(text);
}

static void conclude(struct letter *letter)
{
    struct cox_server *server = letter->courier->server;
    const struct cox_delivery *delivery = &letter->delivery;
    const char *kind = cox_target_kind_name(cox_target_kind_of(delivery->target));
    uint64_t tries = (uint64_t)cox_json_int(letter->record, "tries", 0);
    cox_notifier_note_outcome(server, cox_json_int(letter->record, "subscription", 0), delivery);
    if (delivery->delivered || !delivery->may_retry || tries >= COX_COUNT(retry_after_ms)) {
        tell_job(server, delivery->notice,
                 delivery->delivered
                     ? cox_strdupf("sent a notice by %s", kind)
                     : cox_strdupf("gave up a notice by %s: %s", kind, delivery->verdict));
        discard(letter);
        return;
    }
    tell_job(server, delivery->notice,
             cox_strdupf("a notice by %s has failed, and will be tried again in %s: %s", kind,
                         cox_duration_label(retry_after_ms[tries]).text, delivery->verdict));
    letter->due_ms = cox_monotonic_ms() + retry_after_ms[tries];
    letter->stage = WAITING;
    cox_json_set_int(letter->record, "tries", (int64_t)tries + 1);
    cox_store_save_notice(server->store, letter->id, letter->record);
    cox_delivery_free(&letter->delivery);
}

static void attempt(void *arg)
{
    struct letter *letter = arg;
    cox_delivery_attempt(&letter->delivery);
}

static void on_attempted(void *arg)
{
    struct letter *letter = arg;
    letter->stage = TRIED;
    cox_store_when_readable(letter->courier->server->store, &letter->courier->round);
}

static struct cox_workers *prepare(struct cox_courier *courier, const json_t *record,
                                   struct cox_delivery *delivery)
{
    struct cox_server *server = courier->server;
    *delivery =
        (struct cox_delivery){json_deep_copy(json_object_get(record, "notice")),
                              cox_json_dup(record, "target"), cox_json_dup(record, "ca_file"),
                              cox_strdup(cox_notifier_mailer_for(server, user_of(record))),
                              .stopping = &courier->stopping};
    if (!courier->workers)
        courier->workers = cox_workers_create(server->base, THREADS);
    return courier->workers;
}

/* The free place in `out`; or NULL if there is none, or if the letter's target is busy. */
static struct letter **place_for(const struct letter *letter)
{
    struct letter **place = NULL;
    for (size_t i = 0; i < THREADS; i++) {
        struct letter **other = &letter->courier->out[i];
        if (*other && (*other)->target_hash == letter->target_hash)
            return NULL;
        place = *other ? place : other;
    }
    return place;
}

static void dispatch(struct letter *letter)
{
    struct cox_courier *courier = letter->courier;
    struct letter **place = place_for(letter);
    if (!place)
        return;
    if (!cox_notifier_allows(courier->server, user_of(letter->record),
                             cox_json_word(letter->record, "target"))) {
        discard(letter);
        return;
    }
    *place = letter;
    letter->stage = UNDER_WAY;
    cox_workers_submit(prepare(courier, letter->record, &letter->delivery), attempt, on_attempted,
                       letter);
}

static void go_round(void *arg)
{
    struct cox_courier *courier = arg;
    struct cox_store *store = courier->server->store;
    for (size_t i = 0; i < THREADS; i++) {
        if (courier->out[i] && courier->out[i]->stage == TRIED) {
            conclude(courier->out[i]);
            courier->out[i] = NULL;
        }
    }
    int64_t now_ms = cox_monotonic_ms();
    int64_t next_ms = INT64_MAX;
    for (struct letter *letter = TAILQ_FIRST(&courier->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (!cox_store_is_stored(store, letter->batch))
            next_ms = COX_MIN(
                next_ms, now_ms + (cox_store_trouble(store) ? TROUBLE_WAIT_MS : COMMIT_WAIT_MS));
        else if (letter->due_ms > now_ms)
            next_ms = COX_MIN(next_ms, letter->due_ms);
        else if (letter->stage == WAITING)
            dispatch(letter);
    }
    if (next_ms < INT64_MAX)
        cox_timer_set(courier->retry, next_ms - now_ms);
}

static void on_retry(void *arg)
{
    struct cox_courier *courier = arg;
    cox_store_when_readable(courier->server->store, &courier->round);
}

static void restore(void *arg, int64_t id, json_t *record)
{
    struct cox_courier *courier = arg;
    char *target = cox_json_dup(record, "target");
    courier->last_id = id;
    if (target && cox_json_int(record, "version", 0) == VERSION) {
        add_letter(courier, id, record);
        cox_timer_set(courier->retry, 1);
    } else {
        cox_store_remove_notice(courier->server->store, id);
        json_decref(record);
    }
    free(target);
}

struct cox_courier *cox_courier_create(struct cox_server *server)
{
    struct cox_courier *courier = cox_alloc(1, sizeof(*courier));
    courier->server = server;
    courier->round = (struct cox_waiter){.run = go_round, .arg = courier};
    courier->retry = cox_timer_create(server->base, on_retry, courier);
    TAILQ_INIT(&courier->letters);
    cox_store_scan_notices(server->store, restore, courier);
    return courier;
}

/* What is broken off here is left for the next server. */
void cox_courier_destroy(struct cox_courier *courier)
{
    courier->stopping = true;
    cox_workers_destroy(courier->workers);
    cox_waiter_cancel(&courier->round);
    cox_timer_destroy(courier->retry);
    for (struct letter *letter = TAILQ_FIRST(&courier->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (letter->delivery.delivered)
            discard(letter);
        else
            free_letter(letter);
    }
    size_t cursor = 0;
    for (struct sender *sender; (sender = cox_map_next(&courier->senders, &cursor));)
        free(sender);
    cox_map_free(&courier->senders);
    free(courier);
}

static int charge(struct cox_courier *courier, int64_t user, struct cox_error *err)
{
    struct sender *sender = sender_of(courier, user);
    if (cox_monotonic_ms() >= sender->hour_ends_ms) {
        sender->hour_ends_ms = cox_monotonic_ms() + HOUR_MS;
        sender->sent = 0;
    }
    if (sender->waiting >= MOST_WAITING)
        return cox_fail(err, EAGAIN, "%d others are waiting, which is the limit", MOST_WAITING);
    if (sender->sent >= MOST_FOR_MEMBER && cox_users_role(courier->server, user) < COX_DEVELOPER)
        return cox_fail(err, EAGAIN, "a member can have %d notices in an hour", MOST_FOR_MEMBER);
    sender->sent++;
    return 0;
}

static json_t *make_record(const struct cox_subscription_record *to, const json_t *notice)
{
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    json_t *own = json_deep_copy(notice);
    cox_json_set_str(own, "id", key);
    return json_pack("{s:i, s:I, s:I, s:o, s:o, s:o}", "version", VERSION, "subscription",
                     (json_int_t)to->id, "user", (json_int_t)to->user, "target",
                     cox_json_str(to->target), "ca_file", cox_json_str(to->ca_file), "notice", own);
}

void cox_courier_send(struct cox_courier *courier, const struct cox_subscription_record *to,
                      struct cox_job *job, const json_t *notice)
{
    struct cox_store *store = courier->server->store;
    struct cox_error err;
    if (charge(courier, to->user, &err) < 0) {
        cox_error_prefix(&err, "gave up a notice by %s",
                         cox_target_kind_name(cox_target_kind_of(to->target)));
        cox_job_event(job, "notice", -1, err.message);
        return;
    }
    struct letter *letter = add_letter(courier, ++courier->last_id, make_record(to, notice));
    letter->batch = cox_store_open_batch(store);
    cox_store_save_notice(store, letter->id, letter->record);
    if (cox_timer_left_ms(courier->retry) > COMMIT_WAIT_MS || !cox_timer_is_set(courier->retry))
        cox_timer_set(courier->retry, COMMIT_WAIT_MS);
}

void cox_courier_recall(struct cox_courier *courier, int64_t subscription)
{
    for (struct letter *letter = TAILQ_FIRST(&courier->letters), *next; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (cox_json_int(letter->record, "subscription", 0) != subscription)
            continue;
        if (letter->stage == WAITING)
            discard(letter);
        else
            cox_json_set_int(letter->record, "tries", COX_COUNT(retry_after_ms));
    }
}

struct cox_workers *cox_courier_prepare(struct cox_courier *courier,
                                        const struct cox_subscription_record *to,
                                        const json_t *notice, struct cox_delivery *delivery,
                                        struct cox_error *err)
{
    if (charge(courier, to->user, err) < 0)
        return NULL;
    json_t *record = make_record(to, notice);
    struct cox_workers *workers = prepare(courier, record, delivery);
    json_decref(record);
    return workers;
}
