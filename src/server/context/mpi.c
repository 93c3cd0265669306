/* All that we know is in open asks, which keepers repeat to a new server and which go with their
 * runs. Those that concern one name wait in one *room*. docs/protocol/mpi.md has the ops. */
#include "server/context/mpi.h"

#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "server/context/context.h"
#include "server/context/impasse.h"
#include "server/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LOOK_AGAIN_MS = 1000 };

struct seat {
    LIST_ENTRY(seat) link;
    struct cox_ask *ask;
    struct room *room;
    int64_t starved; /* the hidden id of an awaited child that needs what connected tasks hold */
    struct cox_timer *timer;
};

struct room {
    int64_t key;
    LIST_HEAD(, seat) seats;
};

static void offer(struct cox_ask *ask);
static void meet(struct cox_ask *ask);
static void await(struct cox_ask *ask);

static int64_t key_of(const struct cox_ask *ask, const char *name)
{
    char *text = cox_strdupf("%" PRId64 " %s", cox_id_context(ask->run->record.job), name);
    char hash[COX_HASH_SIZE];
    cox_hash(text, strlen(text), hash);
    free(text);
    hash[15] = '\0';
    return strtoll(hash, NULL, 16);
}

static void leave(struct cox_ask *ask)
{
    struct seat *seat = ask->state;
    LIST_REMOVE(seat, link);
    if (LIST_EMPTY(&seat->room->seats))
        free(cox_map_remove(&ask->server->mpi_rooms, seat->room->key));
    if (!ask->server->mpi_rooms.count)
        cox_map_free(&ask->server->mpi_rooms);
    cox_timer_destroy(seat->timer);
    free(seat);
}

static struct room *enter(struct cox_ask *ask, const char *name)
{
    struct seat *seat = ask->state;
    if (seat)
        return seat->room;
    int64_t key = key_of(ask, name);
    struct room *room = cox_map_get(&ask->server->mpi_rooms, key);
    if (!room) {
        room = cox_alloc(1, sizeof(*room));
        room->key = key;
        cox_map_put(&ask->server->mpi_rooms, key, room);
    }
    ask->state = seat = cox_alloc(1, sizeof(*seat));
    ask->release = leave;
    *seat = (struct seat){.ask = ask, .room = room};
    LIST_INSERT_HEAD(&room->seats, seat, link);
    return room;
}

/* NULL if the ask has failed for want of a name. */
static struct room *enter_named(struct cox_ask *ask)
{
    const char *name = cox_json_word(ask->request, "name");
    if (name)
        return enter(ask, name);
    cox_ask_fail(ask, EINVAL, "'name' must be a string");
    return NULL;
}

/* Names are told apart by their hashes, but contexts by more than that. */
static bool is_fellow(const struct seat *seat, const struct cox_ask *ask,
                      void (*step)(struct cox_ask *))
{
    return seat->ask->op->step == step &&
           cox_id_context(seat->ask->run->record.job) == cox_id_context(ask->run->record.job);
}

static void wake_others(const struct room *room, const struct cox_ask *ask)
{
    for (struct seat *seat = room ? LIST_FIRST(&room->seats) : NULL; seat;
         seat = LIST_NEXT(seat, link)) {
        if (seat->ask->op != ask->op)
            cox_ask_wake(seat->ask);
    }
}

/* Lending. A task that has offered a card is *connected*, and may be waiting in MPI where we cannot
 * see it. So when a child could start only on the CPUs of such tasks, they count as blocked until
 * it has. That is the last resort: while the queue could find it room, the child waits. */

static bool is_connected(const struct cox_run *lead)
{
    for (const struct cox_run *part = NULL; (part = cox_run_next_part(lead, part));) {
        size_t cursor = 0;
        for (const struct cox_ask *ask; (ask = cox_asks_next(part, &cursor));) {
            if (ask->op->step == offer)
                return true;
        }
    }
    return false;
}

/* Until `visit` returns true, which is then the result. It may end no ask. */
static bool visit_asks(const struct cox_job *job, void (*step)(struct cox_ask *),
                       bool (*visit)(struct cox_ask *ask))
{
    const struct cox_purse *purse = cox_purse_find(job);
    for (const struct cox_stake *stake = purse ? TAILQ_FIRST(&purse->stakes) : NULL; stake;
         stake = TAILQ_NEXT(stake, link)) {
        size_t cursor = 0;
        for (struct cox_ask *ask; (ask = cox_asks_next(stake->run, &cursor));) {
            if (ask->op->step == step && visit(ask))
                return true;
        }
    }
    return false;
}

static bool starves(struct cox_ask *ask)
{
    const struct seat *seat = ask->state;
    const struct cox_job *child = seat ? cox_map_get(&ask->server->jobs, seat->starved) : NULL;
    return child && child->pending;
}

static bool wake_unless_blocked(struct cox_ask *ask)
{
    if (!ask->blocked)
        cox_ask_wake(ask);
    return false;
}

static void look_again(void *arg)
{
    cox_ask_wake(arg);
}

static void mind_starvation(struct cox_ask *ask, const struct cox_job *child)
{
    struct seat *seat = ask->state;
    if (seat->starved || !child->pending)
        return;
    if (!seat->timer)
        seat->timer = cox_timer_create(ask->server->base, look_again, ask);
    cox_timer_set(seat->timer, LOOK_AGAIN_MS); /* hosts and limits may change */
    if (child->bid.account && cox_impasse_beside(child, is_connected)) {
        seat->starved = child->record.id;
        visit_asks(child, offer, wake_unless_blocked);
    }
}

/* Cards */

/* It is answered only to end a loan, and then made again. */
static void offer(struct cox_ask *ask)
{
    const struct room *room = enter_named(ask);
    if (!room)
        return;
    wake_others(room, ask);
    if (visit_asks(ask->run->job, await, starves)) {
        cox_ask_watch(ask, cox_id_context(ask->run->record.job));
        cox_ask_block(ask, NULL);
    } else if (ask->blocked) {
        cox_ask_answer(ask, NULL);
    }
}

static void fetch(struct cox_ask *ask)
{
    struct room *room = enter_named(ask);
    int64_t rank = 0;
    if (!room || !cox_ask_int(ask, "rank", 0, UINT32_MAX, &rank))
        return;
    struct seat *seat = NULL;
    LIST_FOREACH (seat, &room->seats, link) {
        const struct cox_ask *card = seat->ask;
        if (is_fellow(seat, ask, offer) && rank >= cox_json_int(card->request, "first", 0) &&
            rank < cox_json_int(card->request, "end", 0)) {
            cox_ask_answer_body(ask, json_pack("{sI}", "task", (json_int_t)card->run->record.task),
                                card->body.data, card->body.size);
            return;
        }
    }
}

/* Meetings */

/* Where a parent waits for that task to come to its first meeting. */
static struct cox_label door_of(uint32_t task)
{
    return cox_id_label(task);
}

static bool lacks_a_task(struct cox_ask *ask)
{
    const struct cox_job *root = cox_job_root(ask->run->job);
    const json_t *tasks = json_object_get(ask->request, "tasks");
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        int64_t task = json_integer_value(json_array_get(tasks, i));
        if (!cox_context_has_task(root, task) || cox_context_task_ended(root, (uint32_t)task)) {
            cox_ask_fail(ask, ESRCH, "task %" PRId64 ".%" PRId64 " has ended", root->record.id,
                         task);
            return true;
        }
    }
    if (json_array_size(tasks))
        cox_ask_watch(ask, root->record.id);
    return false;
}

static int64_t weight_of(const struct cox_ask *ask)
{
    return COX_MIN(COX_MAX(cox_json_int(ask->request, "here", 1), 1), (int64_t)UINT32_MAX);
}

/* The one that has waited longest at the other `side`, for a meeting of two. */
static struct cox_ask *find_partner(const struct room *room, const struct cox_ask *ask)
{
    struct cox_ask *partner = NULL;
    struct seat *seat = NULL;
    LIST_FOREACH (seat, &room->seats, link) {
        if (is_fellow(seat, ask, meet) && !json_equal(json_object_get(seat->ask->request, "side"),
                                                      json_object_get(ask->request, "side")))
            partner = seat->ask;
    }
    return partner;
}

static void swap(struct cox_ask *ask, struct cox_ask *partner)
{
    struct cox_buf given = {0};
    cox_buf_add(&given, ask->body.data, ask->body.size);
    cox_ask_answer_body(ask, NULL, partner->body.data, partner->body.size);
    cox_ask_answer_body(partner, NULL, given.data, given.size);
    cox_buf_free(&given);
}

static bool release_if_full(const struct room *room, struct cox_ask *ask)
{
    int64_t present = 0;
    struct seat *seat = NULL;
    LIST_FOREACH (seat, &room->seats, link)
        present += is_fellow(seat, ask, meet) ? weight_of(seat->ask) : 0;
    if (present < cox_json_int(ask->request, "of", 0))
        return false;
    struct seat *next = NULL;
    for (seat = LIST_FIRST(&room->seats); seat; seat = next) {
        next = LIST_NEXT(seat, link);
        if (seat->ask != ask && is_fellow(seat, ask, meet))
            cox_ask_answer(seat->ask, NULL);
    }
    cox_ask_answer(ask, NULL);
    return true;
}

/* All are answered in one commit, so that no restart leaves some of them behind. */
static void meet(struct cox_ask *ask)
{
    const struct room *room = enter_named(ask);
    if (!room)
        return;
    if (!json_object_get(ask->request, "side")) {
        if (!release_if_full(room, ask))
            lacks_a_task(ask);
        return;
    }
    struct cox_ask *partner = find_partner(room, ask);
    if (partner)
        swap(ask, partner);
    else
        wake_others(
            cox_map_get(&ask->server->mpi_rooms, key_of(ask, door_of(ask->run->record.task).text)),
            ask);
}

/* Children */

/* The unfinished child that the ask names. Otherwise the ask has been answered with its end. */
static struct cox_job *find_child(struct cox_ask *ask)
{
    struct cox_job *root = cox_job_root(ask->run->job);
    int64_t task = cox_json_int(ask->request, "task", -1);
    if (!cox_context_kin(root, task)) {
        cox_ask_fail(ask, ESRCH, "'task' must be the number of a spawned task");
        return NULL;
    }
    if (!cox_context_task_ended(root, (uint32_t)task))
        return cox_context_job_of(root, (uint32_t)task);
    struct cox_job *child = cox_context_get_job(root, task);
    json_t *fields = json_object();
    cox_json_set_str(fields, "ended",
                     cox_id_label(cox_hidden_id(root->record.id, (uint32_t)task)).text);
    if (child && child->record.worst.state != COX_DONE) {
        cox_json_set_str(fields, "state", cox_state_name(child->record.worst.state));
        cox_json_set_int(fields, "exit_code", child->record.worst.exit_code);
        cox_json_set_str(fields, "reason", child->record.worst.reason);
    }
    cox_job_put(child);
    cox_ask_answer(ask, fields);
    return NULL;
}

static void watch(struct cox_ask *ask)
{
    if (find_child(ask))
        cox_ask_watch(ask, cox_id_context(ask->run->record.job));
}

static const struct cox_ask *first_meeting(const struct cox_job *child)
{
    const struct cox_run *run = TAILQ_FIRST(&child->runs);
    size_t cursor = 0;
    const struct cox_ask *ask = NULL;
    while (run && (ask = cox_asks_next(run, &cursor)) && ask->op->step != meet)
        continue;
    return ask;
}

static void await(struct cox_ask *ask)
{
    const struct cox_job *child = find_child(ask);
    if (!child)
        return;
    const struct cox_ask *meeting = first_meeting(child);
    if (meeting) {
        cox_ask_answer(ask,
                       json_pack("{sO?}", "group", json_object_get(meeting->request, "group")));
        return;
    }
    enter(ask, door_of(cox_id_number(child->record.id)).text);
    cox_ask_watch(ask, cox_id_context(child->record.id));
    if (cox_ask_block(ask, NULL))
        mind_starvation(ask, child);
    else
        cox_ask_fail(ask, ETIMEDOUT, "the task has not started in time");
}

const struct cox_ask_op cox_mpi_ask_ops[] = {
    {.name = "mpi_offer", .step = offer},
    {.name = "mpi_fetch", .step = fetch},
    {.name = "mpi_meet", .step = meet, .changes = true},
    {.name = "mpi_await", .step = await},
    {.name = "mpi_watch", .step = watch},
    {0},
};
