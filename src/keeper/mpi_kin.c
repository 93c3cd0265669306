/* A spawn is three asks in turn: `spawn`, `mpi_await` until the children are inside MPI_Init, and
 * `mpi_watch` for as long as they live. Each of the helper's other calls is one ask. */
#include "keeper/mpi_kin.h"

#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/timer.h"
#include "keeper/asks.h"
#include "keeper/mpi_host.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum { CARD_TIMEOUT_S = 600 }; /* as long as Open MPI waits at a port */

struct call;
/* True if the call is over. `err` is NULL unless the ask has failed. */
typedef bool call_hearer(struct call *call, const json_t *answer, struct cox_ask_bytes body,
                         const struct cox_error *err);

struct call {
    LIST_ENTRY(call) link;
    struct cox_mpi_kin *kin;
    struct cox_inquirer *inquirer;
    call_hearer *hear;
    uint32_t ticket;
    struct cox_timer *deadline; /* may be NULL */
    char *subject;              /* the program that is spawned, or the group that is asked about */
    int64_t child;              /* the task, or -1 */
    bool without_mpi;
};

struct cox_mpi_kin {
    struct cox_site *site;
    const struct cox_group_plan *plan;
    const char *name;
    const struct cox_mpi_kin_ops *ops;
    void *arg;
    LIST_HEAD(, call) calls;
    struct cox_buf card; /* ours, once it is offered */
    json_t *tasks;       /* of the groups whose cards we have seen, by their names */
};

static struct call *begin_call(struct cox_mpi_kin *kin, uint32_t ticket)
{
    struct call *call = cox_alloc(1, sizeof(*call));
    *call = (struct call){.kin = kin, .ticket = ticket, .child = -1};
    LIST_INSERT_HEAD(&kin->calls, call, link);
    return call;
}

static void end_call(struct call *call)
{
    LIST_REMOVE(call, link);
    cox_inquirer_destroy(call->inquirer);
    cox_timer_destroy(call->deadline);
    free(call->subject);
    free(call);
}

static void on_answer(void *arg, const json_t *answer, struct cox_ask_bytes body)
{
    struct call *call = arg;
    struct cox_error err;
    if (call->hear(call, answer, body, cox_json_to_error(answer, &err) < 0 ? &err : NULL))
        end_call(call);
}

/* Takes `request`. True if the call is over already. */
static bool ask(struct call *call, json_t *request, const struct cox_buf *body, call_hearer *hear)
{
    struct cox_error err;
    cox_inquirer_destroy(call->inquirer);
    call->hear = hear;
    call->inquirer = cox_keeper_ask(call->kin->site->asks, request,
                                    body ? (struct cox_ask_bytes){body->data, body->size}
                                         : (struct cox_ask_bytes){0},
                                    on_answer, call, &err);
    return !call->inquirer && hear(call, NULL, (struct cox_ask_bytes){0}, &err);
}

static void on_deadline(void *arg)
{
    struct call *call = arg;
    struct cox_error err;
    cox_fail(&err, ETIMEDOUT, "the other side has not come in time");
    call->hear(call, NULL, (struct cox_ask_bytes){0}, &err);
    end_call(call);
}

static void set_deadline(struct call *call, int seconds)
{
    call->deadline = cox_timer_create(call->kin->site->base, on_deadline, call);
    if (seconds > 0)
        cox_timer_set(call->deadline, seconds * INT64_C(1000));
}

static bool reply(const struct call *call, int code, struct cox_ask_bytes body)
{
    const struct cox_mpi_kin *kin = call->kin;
    kin->ops->answer(kin->arg, call->ticket, code,
                     &(struct cox_buf){.data = (char *)body.data, .size = body.size});
    return true;
}

static char *describe_error(const char *context, const struct cox_error *err)
{
    return cox_strdupf("%s: %s%s%s", context, err->message, *err->hint ? "; " : "", err->hint);
}

/* Spawning */

static void ignore_answer(void *arg, const json_t *answer, struct cox_ask_bytes body)
{
    (void)arg;
    (void)answer;
    (void)body;
}

static json_t *about_child(const struct call *call, const char *op)
{
    return json_pack("{ss sI}", "op", op, "task", (json_int_t)call->child);
}

static void cancel_child(const struct call *call)
{
    const struct cox_site *site = call->kin->site;
    struct cox_error ignored;
    if (call->child >= 0)
        cox_mpi_host_keep(site->family.mpi_host,
                          cox_keeper_ask(site->asks, about_child(call, "cancel"),
                                         (struct cox_ask_bytes){0}, ignore_answer, NULL, &ignored));
}

static bool refuse_spawn(const struct call *call, const struct cox_error *err)
{
    char *context = cox_strdupf("MPI_Comm_spawn of '%s' failed", call->subject);
    char *why = describe_error(context, err);
    call->kin->ops->refused(call->kin->arg, call->ticket, why);
    free(why);
    free(context);
    return true;
}

/* From the answer to `mpi_await` or `mpi_watch` for a task that has ended. */
static void describe_end(const json_t *answer, struct cox_error *err)
{
    const char *state = cox_json_word(answer, "state");
    const char *task = cox_json_word(answer, "ended");
    char *reason = cox_json_dup(answer, "reason");
    if (!state)
        cox_fail(err, ESRCH, "task %s ended without calling Open MPI's MPI_Init", task);
    else
        cox_fail(err, ESRCH, "task %s %s: %s", task,
                 cox_streq(state, "cancelled") ? "was cancelled" : "failed",
                 reason ? reason : state);
    free(reason);
}

static bool on_child_ended(struct call *call, const json_t *answer, struct cox_ask_bytes body,
                           const struct cox_error *err)
{
    (void)body;
    if (!err && !cox_json_word(answer, "state"))
        return true;
    struct cox_error end;
    if (!err)
        describe_end(answer, &end);
    char *why = describe_error("MPI cannot go on without what it has spawned", err ? err : &end);
    call->kin->ops->bereaved(call->kin->arg, (int)cox_json_int(answer, "exit_code", 1), why);
    free(why);
    return true;
}

static bool on_child_started(struct call *call, const json_t *answer, struct cox_ask_bytes body,
                             const struct cox_error *err)
{
    (void)body;
    if (err) {
        cancel_child(call);
        return refuse_spawn(call, err);
    }
    if (cox_json_word(answer, "ended")) {
        struct cox_error end;
        describe_end(answer, &end);
        return refuse_spawn(call, &end);
    }
    const char *group = cox_json_word(answer, "group");
    reply(call, 0, (struct cox_ask_bytes){group, group ? strlen(group) : 0});
    return ask(call, about_child(call, "mpi_watch"), NULL, on_child_ended);
}

static bool on_spawned(struct call *call, const json_t *answer, struct cox_ask_bytes body,
                       const struct cox_error *err)
{
    (void)body;
    static const char no_group[] = "cox-without-mpi";
    if (err)
        return refuse_spawn(call, err);
    if (call->without_mpi)
        return reply(call, 0, (struct cox_ask_bytes){no_group, strlen(no_group)});
    call->child = cox_json_int(answer, "task", -1);
    return ask(call, about_child(call, "mpi_await"), NULL, on_child_started);
}

static bool spawn(struct call *call, const struct cox_pmix_message *message)
{
    const struct cox_mpi_kin *kin = call->kin;
    struct cox_mpi_wish wish = {0};
    struct cox_mpi_birth birth = {0};
    cox_mpi_wish_decode(&message->data, &wish);
    cox_str_replace(&call->subject, wish.programs[0].argv.items[0]);
    kin->ops->describe(kin->arg, &birth);
    json_t *request = cox_mpi_birth_request(kin->plan, &wish, &birth);
    call->without_mpi = !birth.port;
    cox_mpi_birth_free(&birth);
    cox_mpi_wish_free(&wish);
    return ask(call, request, NULL, on_spawned);
}

/* Connecting and disconnecting */

static bool pass_on(struct call *call, const json_t *answer, struct cox_ask_bytes body,
                    const struct cox_error *err)
{
    struct cox_mpi_kin *kin = call->kin;
    if (call->subject && !err)
        cox_json_set_int(kin->tasks, call->subject, cox_json_int(answer, "task", 0));
    if (err) {
        char *why = describe_error("MPI cannot reach the ranks of another task", err);
        kin->ops->warn(kin->arg, why);
        free(why);
    }
    return reply(call, err ? COX_MAX(err->code, 1) : 0, body);
}

static json_t *meeting_about(const char *text, size_t size)
{
    char hash[COX_HASH_SIZE];
    cox_hash(text, size, hash);
    return json_pack("{ss ss}", "op", "mpi_meet", "name", hash);
}

static bool swap(struct call *call, const struct cox_pmix_message *message)
{
    char *const *keys = message->words.items;
    bool side = strcmp(keys[0], keys[1]) > 0;
    char *both = cox_strdupf("%s\n%s", keys[side], keys[!side]);
    json_t *request = meeting_about(both, strlen(both));
    free(both);
    cox_json_set_bool(request, "side", side);
    cox_json_set_str(request, "group", call->kin->name);
    set_deadline(call, message->code);
    return ask(call, request, &message->data, pass_on);
}

static bool meet(struct call *call, const struct cox_pmix_message *message)
{
    json_t *request = meeting_about(message->data.data, message->data.size);
    struct cox_reader counts = {.data = message->ranks.data, .size = message->ranks.size};
    cox_json_set_int(request, "here", cox_get_u32(&counts));
    cox_json_set_int(request, "of", cox_get_u32(&counts));
    json_t *tasks = json_array();
    for (size_t i = 0; i < message->words.count; i++)
        json_array_append(tasks, json_object_get(call->kin->tasks, message->words.items[i]));
    json_object_set_new(request, "tasks", tasks);
    return ask(call, request, NULL, pass_on);
}

/* Also hears its own answer, which comes when our CPUs need be lent no longer. */
static bool offer_card(struct call *call, const json_t *answer, struct cox_ask_bytes body,
                       const struct cox_error *err)
{
    (void)answer;
    (void)body;
    const struct cox_mpi_kin *kin = call->kin;
    if (err) {
        char *why = describe_error("MPI cannot go on", err);
        kin->ops->bereaved(kin->arg, 1, why);
        free(why);
        return true;
    }
    struct cox_reader reader = {.data = kin->card.data, .size = kin->card.size};
    json_int_t first = cox_get_u32(&reader);
    json_t *request = json_pack("{ss ss sI sI}", "op", "mpi_offer", "name", kin->name, "first",
                                first, "end", first + cox_get_u32(&reader));
    return ask(call, request, &kin->card, offer_card);
}

static bool keep_card(struct call *call, const struct cox_buf *card)
{
    if (call->kin->card.size)
        return true;
    cox_buf_add(&call->kin->card, card->data, card->size);
    return offer_card(call, NULL, (struct cox_ask_bytes){0}, NULL);
}

static bool fetch_card(struct call *call, const struct cox_pmix_message *message)
{
    cox_str_replace(&call->subject, message->words.items[0]);
    set_deadline(call, CARD_TIMEOUT_S);
    json_t *request = json_pack("{ss so si}", "op", "mpi_fetch", "name",
                                cox_json_str(call->subject), "rank", message->code);
    return ask(call, request, NULL, pass_on);
}

static bool start(struct call *call, const struct cox_pmix_message *message)
{
    switch (message->type) {
    case COX_PMIX_SPAWN:
        return spawn(call, message);
    case COX_PMIX_SWAP:
        return swap(call, message);
    case COX_PMIX_MEET:
        return meet(call, message);
    case COX_PMIX_CARD:
        return keep_card(call, &message->data);
    default:
        return fetch_card(call, message);
    }
}

void cox_mpi_kin_handle(struct cox_mpi_kin *kin, const struct cox_pmix_message *message)
{
    struct call *call = begin_call(kin, message->rank);
    if (start(call, message))
        end_call(call);
}

struct cox_mpi_kin *cox_mpi_kin_create(struct cox_site *site, const struct cox_group_plan *plan,
                                       const char *name, const struct cox_mpi_kin_ops *ops,
                                       void *arg)
{
    struct cox_mpi_kin *kin = cox_alloc(1, sizeof(*kin));
    *kin = (struct cox_mpi_kin){
        .site = site, .plan = plan, .name = name, .ops = ops, .arg = arg, .tasks = json_object()};
    return kin;
}

void cox_mpi_kin_destroy(struct cox_mpi_kin *kin, bool finalized)
{
    if (!kin)
        return;
    for (struct call *call = LIST_FIRST(&kin->calls), *next; call; call = next) {
        next = LIST_NEXT(call, link);
        if (!finalized && kin->plan->step) /* when a whole task fails, the server sees to it */
            cancel_child(call);
        end_call(call);
    }
    cox_buf_free(&kin->card);
    json_decref(kin->tasks);
    free(kin);
}
