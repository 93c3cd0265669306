/* Every fault has one cure: the hosts that it cuts off become loose, and are assigned again as our
 * own children, from the oldest input that we hold and the first piece that we lack. That is safe
 * to do at any time, so a relay that is only slow can be gone around too. */
#include "server/fanout.h"

#include "base/clock.h"
#include "base/mem.h"
#include "server/fanout_tree.h"
#include "server/pool.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MIN_TICK_MS = 100,
    MAX_TICK_MS = 500,
    TICKS_IN_TIMEOUT = 16,
    ABSENCE_LIMIT_MS = 25000, /* the silence after which a host is down */
    LATE_ANSWER_MS = 3000,    /* past the time limit, which each host keeps itself */
    ECHOES = 4
};

struct cox_operation {
    struct cox_server *server;
    int64_t id;
    const struct cox_operation_ops *ops;
    void *arg;
    struct cox_fanout_tree tree;
    size_t unfinished, linked, reattached;

    struct cox_buf order;
    uint32_t epoch, tick_ms, window_bytes;
    int64_t timeout_ms, deadline_ms; /* 0 for none */
    int64_t progress_ms;             /* when output last came, or was held up by our client */

    bool has_input, input_read, told_read;
    struct cox_broadcast input;
    int64_t told_taken;
    struct cox_timer *tick, *settle, *move_input;
};

/* The first echoes are taken when all hosts are busy at once, so the least of several is kept. */
static void measure_round_trip(struct cox_host *host)
{
    if (host->echoes >= ECHOES || host->echo_sent_us)
        return;
    host->echoes++;
    host->echo_sent_us = cox_wall_us();
    cox_host_send(host, COX_MSG_ECHO, 0, NULL, 0);
}

static void on_echo(struct cox_host *host)
{
    int64_t taken_us = cox_wall_us() - host->echo_sent_us;
    if (host->echo_sent_us && taken_us > 0 &&
        (!host->round_trip_us || taken_us < host->round_trip_us))
        host->round_trip_us = taken_us;
    host->echo_sent_us = 0;
}

static void dismiss(struct cox_host *host, int64_t operation, bool all_over)
{
    cox_conn_send_i64(host->conn, COX_MSG_DISMISS, operation, all_over);
}

static void split(struct cox_operation *operation, struct cox_branch *branch)
{
    cox_branch_split(branch);
    cox_timer_ensure(operation->settle, 0);
}

static void finish(struct cox_operation *operation, struct cox_branch *branch)
{
    branch->finished = true;
    if (--operation->unfinished == 0)
        cox_timer_ensure(operation->settle, 0);
}

static void give_up(struct cox_operation *operation, struct cox_branch *branch, const char *state,
                    const char *reason)
{
    split(operation, branch);
    if (branch->finished)
        return;
    finish(operation, branch);
    struct cox_operation_news news = {.hosts = json_pack("[o]", cox_json_str(branch->name)),
                                      .state = state,
                                      .reason = reason,
                                      .exit_code = -1};
    operation->ops->news(operation->arg, &news);
    json_decref(news.hosts);
}

/* One that has never been assigned is not waited for if it is known to be out of reach. */
static void judge_absence(struct cox_operation *operation, struct cox_branch *branch)
{
    const struct cox_host *host = cox_host_find(operation->server, branch->name);
    int64_t since_ms = COX_MIN(branch->absent_since_ms, host ? host->silent_since_ms : 0);
    if (!host || host->abandoned)
        give_up(operation, branch, "unreachable", "no pool has such a host");
    else if (host->promised || host->departed)
        give_up(operation, branch, "unreachable", "its pilot is not running");
    else if (cox_monotonic_ms() - since_ms >= ABSENCE_LIMIT_MS || host->dismissed ||
             (!branch->epoch && host->failure))
        give_up(operation, branch, "unreachable",
                host->failure ? host->failure : "its agent does not answer");
}

static void assign(struct cox_operation *operation, struct cox_branch *branch)
{
    int64_t left_ms = COX_MAX(operation->deadline_ms - cox_monotonic_ms(), 0);
    struct cox_assignment assignment = {.epoch = ++operation->epoch,
                                        .tick_ms = operation->tick_ms,
                                        .window_bytes = operation->window_bytes,
                                        .left_ms = operation->deadline_ms ? left_ms : -1,
                                        .input_offset =
                                            operation->has_input ? operation->input.start : -1,
                                        .order = operation->order.data,
                                        .order_size = operation->order.size};
    operation->reattached += branch->epoch != 0;
    cox_branch_link(&operation->tree, branch, &assignment);
    branch->outlet = cox_outlet_open(&operation->input);
    cox_assignment_send(&assignment, branch->host->conn, operation->id);
    free(assignment.members);
}

static void wake_input(struct cox_operation *operation)
{
    if (operation->has_input)
        cox_timer_ensure(operation->move_input, 0);
}

static void tell_of_input(struct cox_operation *operation)
{
    if (operation->input.start == operation->told_taken &&
        operation->input_read == operation->told_read)
        return;
    operation->told_taken = operation->input.start;
    operation->told_read = operation->input_read;
    operation->ops->input_moved(operation->arg, operation->told_taken, operation->told_read);
}

static void settle(void *arg)
{
    struct cox_operation *operation = arg;
    operation->linked = 0;
    for (size_t i = 0; i < operation->tree.count && operation->unfinished; i++) {
        struct cox_branch *branch = &operation->tree.branches[i];
        if (branch->place == COX_BRANCH_LOOSE && !branch->host && !branch->finished)
            judge_absence(operation, branch);
        if (branch->place == COX_BRANCH_LOOSE && branch->host && !branch->finished)
            assign(operation, branch);
        operation->linked += branch->place == COX_BRANCH_LINKED;
        if (branch->place != COX_BRANCH_LOOSE)
            continue;
        cox_branch_split(branch);
        if (branch->finished && branch->host)
            dismiss(branch->host, operation->id, false);
        if (branch->finished)
            branch->place = COX_BRANCH_OUT;
    }
    wake_input(operation);
    if (operation->unfinished)
        return;
    tell_of_input(operation);
    operation->ops->over(operation->arg, operation->reattached);
}

static void move_input(void *arg)
{
    struct cox_operation *operation = arg;
    int64_t needed = COX_INPUT_UNWANTED;
    for (size_t i = 0; i < operation->tree.count; i++) {
        struct cox_branch *branch = &operation->tree.branches[i];
        if (branch->place == COX_BRANCH_LOOSE)
            needed = operation->input.start;
        if (branch->place != COX_BRANCH_LINKED)
            continue;
        cox_outlet_send(&branch->outlet, &operation->input, operation->linked, branch->host->conn,
                        operation->id);
        needed = COX_MIN(needed, branch->outlet.needed);
    }
    if (needed != COX_INPUT_UNWANTED) /* or endless input would be read for nothing */
        cox_broadcast_drop(&operation->input, needed);
    tell_of_input(operation);
}

size_t cox_operation_add_input(struct cox_operation *operation, const void *data, size_t size)
{
    operation->input.ended |= !size;
    wake_input(operation);
    return cox_broadcast_add(&operation->input, data, size);
}

static void send_receipt(struct cox_operation *operation, struct cox_branch *branch)
{
    if (branch->finished || !branch->host ||
        branch->unreceipted_bytes < operation->window_bytes / 2 ||
        operation->ops->congested(operation->arg))
        return;
    branch->unreceipted_bytes = 0;
    cox_conn_send_i64(branch->host->conn, COX_MSG_RECEIPT, operation->id, branch->next_piece);
}

void cox_operation_resume(struct cox_operation *operation)
{
    for (size_t i = 0; i < operation->tree.count; i++)
        send_receipt(operation, &operation->tree.branches[i]);
}

static void on_tick(void *arg)
{
    struct cox_operation *operation = arg;
    int64_t now = cox_monotonic_ms();
    if (operation->ops->congested(operation->arg))
        operation->progress_ms = now;
    bool late = operation->deadline_ms &&
                now > COX_MAX(operation->deadline_ms, operation->progress_ms) + LATE_ANSWER_MS;
    for (size_t i = 0; i < operation->tree.count; i++) {
        struct cox_branch *branch = &operation->tree.branches[i];
        if (!branch->finished && late)
            give_up(operation, branch, "unreachable", "its agent did not answer in time");
        else if (!branch->finished && !branch->host)
            judge_absence(operation, branch);
        if (branch->place == COX_BRANCH_LINKED && branch->relays &&
            ++branch->silent_ticks > COX_SILENT_TICKS)
            split(operation, branch);
    }
    cox_timer_set(operation->tick, operation->tick_ms);
    operation->ops->tick(operation->arg);
}

static void describe_end(const struct cox_operation *operation, struct cox_operation_news *news,
                         char *reason, size_t size)
{
    int code = (int)news->piece.code;
    news->reason = reason;
    news->state = "failed";
    if (news->piece.end == COX_PIECE_TIMED_OUT) {
        news->state = "timeout";
        snprintf(reason, size, "timed out after %s",
                 cox_duration_label(operation->timeout_ms).text);
    } else if (news->piece.end == COX_PIECE_SIGNALLED) {
        news->exit_code = 128 + code;
        snprintf(reason, size, "killed by %s", cox_signal_label(code).text);
    } else if ((news->exit_code = code)) {
        snprintf(reason, size, "exited with code %d", code);
    } else {
        news->state = "done";
        news->reason = NULL;
    }
}

/* A host speaks only for those that were assigned through it. */
static struct cox_branch *spoken_for(const struct cox_operation *operation,
                                     const struct cox_branch *sender, uint32_t index)
{
    struct cox_branch *branches = operation->tree.branches;
    return index < operation->tree.count && branches[index].top == sender ? &branches[index] : NULL;
}

/* A piece out of turn is a repeat, or has overtaken one that an assignment is asking for again. */
static void on_answer(struct cox_operation *operation, const struct cox_branch *sender,
                      const struct cox_frame *frame)
{
    struct cox_answer answer;
    struct cox_operation_news news = {.exit_code = -1};
    char reason[80];
    if (!cox_answer_decode(frame, &answer, &news.piece))
        return;
    if (news.piece.end != COX_PIECE_MORE)
        describe_end(operation, &news, reason, sizeof(reason));
    news.hosts = json_array();
    while (answer.members.size) {
        struct cox_branch *branch = spoken_for(operation, sender, cox_get_u32(&answer.members));
        if (!branch || branch->finished || branch->next_piece != answer.number)
            continue;
        if (branch->unreceipted_bytes > operation->window_bytes + 2 * COX_MAX_PIECE_BYTES) {
            give_up(operation, branch, "failed", "it sent more than it was asked for");
            continue;
        }
        json_array_append_new(news.hosts, cox_json_str(branch->name));
        branch->next_piece++;
        branch->unreceipted_bytes += answer.piece_size;
        if (news.state)
            finish(operation, branch);
        send_receipt(operation, branch);
    }
    if (json_array_size(news.hosts)) {
        if (!news.state && sender->host->pool->kind->trusted)
            operation->progress_ms = cox_monotonic_ms();
        operation->ops->news(operation->arg, &news);
    }
    json_decref(news.hosts);
}

static void on_broken(struct cox_operation *operation, const struct cox_branch *sender,
                      const struct cox_frame *frame)
{
    struct cox_break broken;
    struct cox_branch *branch =
        cox_break_decode(frame, &broken) ? spoken_for(operation, sender, broken.member) : NULL;
    if (!branch || branch->epoch != broken.epoch)
        return;
    if (broken.forgotten)
        give_up(operation, branch, "lost", "its agent was restarted, or cut off for too long");
    else if (branch != sender)
        split(operation, branch);
}

static void on_report(struct cox_operation *operation, struct cox_branch *sender,
                      const struct cox_frame *frame)
{
    struct cox_pulse pulse;
    sender->silent_ticks = 0;
    if (frame->type == COX_MSG_ANSWER) {
        on_answer(operation, sender, frame);
    } else if (frame->type == COX_MSG_BROKEN) {
        on_broken(operation, sender, frame);
    } else if (frame->type == COX_MSG_PULSE && cox_pulse_decode(frame, &pulse) &&
               pulse.epoch == sender->epoch) {
        cox_outlet_on_pulse(&sender->outlet, &pulse);
        operation->input_read |= pulse.read;
        wake_input(operation);
    }
}

void cox_operations_on_frame(struct cox_host *host, const struct cox_frame *frame)
{
    struct cox_operation *operation = cox_map_get(&host->server->operations, frame->id);
    struct cox_branch *branch =
        operation ? cox_fanout_tree_find(&operation->tree, host->record.name) : NULL;
    if (frame->type == COX_MSG_ECHO) {
        on_echo(host);
    } else if (frame->type != COX_MSG_ADRIFT) {
        if (branch && branch->place == COX_BRANCH_LINKED)
            on_report(operation, branch, frame);
    } else if (cox_conn_unsent(host->conn) > COX_BROADCAST_BYTES) {
        return; /* it asks without reading our answers */
    } else if (!branch) {
        dismiss(host, frame->id, true);
    } else if (branch->place != COX_BRANCH_LINKED) {
        branch->place = COX_BRANCH_LOOSE;
        cox_timer_ensure(operation->settle, 0);
    }
}

void cox_operations_on_link(struct cox_host *host)
{
    host->round_trip_us = host->echo_sent_us = host->echoes = 0;
    if (host->conn)
        measure_round_trip(host);
    size_t cursor = 0;
    for (struct cox_operation *operation;
         (operation = cox_map_next(&host->server->operations, &cursor));) {
        struct cox_branch *branch = cox_fanout_tree_find(&operation->tree, host->record.name);
        if (!branch)
            continue;
        if (!host->conn) {
            branch->host = NULL;
            branch->absent_since_ms = cox_monotonic_ms();
            if (branch->place == COX_BRANCH_LINKED)
                split(operation, branch);
        } else if (!cox_branch_meet(branch, host)) {
            give_up(operation, branch, "lost", "its agent was restarted, or cut off for too long");
        } else if (branch->place == COX_BRANCH_LOOSE) {
            cox_timer_ensure(operation->settle, 0);
        }
    }
}

static int64_t next_id(struct cox_server *server)
{
    if (!server->last_operation_id) {
        char key[COX_KEY_SIZE];
        cox_key_generate(key);
        key[7] = '\0';
        server->last_operation_id = (strtoll(key, NULL, 16) + 1) << 32;
    }
    return ++server->last_operation_id;
}

struct cox_operation *cox_operation_start(struct cox_server *server,
                                          const struct cox_operation_request *request,
                                          const struct cox_operation_ops *ops, void *arg)
{
    struct cox_operation *operation = cox_alloc(1, sizeof(*operation));
    int64_t timeout_ms = request->timeout_ms;
    int64_t tick_ms = timeout_ms ? timeout_ms / TICKS_IN_TIMEOUT : MAX_TICK_MS;
    *operation = (struct cox_operation){
        .server = server,
        .id = next_id(server),
        .ops = ops,
        .arg = arg,
        .tick_ms = (uint32_t)COX_MIN(COX_MAX(tick_ms, MIN_TICK_MS), MAX_TICK_MS),
        .window_bytes = cox_fanout_share_bytes(request->hosts->count),
        .timeout_ms = timeout_ms,
        .deadline_ms = timeout_ms ? cox_monotonic_ms() + timeout_ms : 0,
        .has_input = request->has_input,
        .tick = cox_timer_create(server->base, on_tick, operation),
        .settle = cox_timer_create(server->base, settle, operation),
        .move_input = cox_timer_create(server->base, move_input, operation)};
    cox_json_dump(request->order, &operation->order);
    cox_fanout_tree_plan(&operation->tree, server, request);
    operation->unfinished = operation->tree.count;
    cox_map_put(&server->operations, operation->id, operation);
    cox_timer_set(operation->settle, 0);
    cox_timer_set(operation->tick, operation->tick_ms);
    return operation;
}

json_t *cox_operation_tree(const struct cox_operation *operation)
{
    json_t *hosts = json_array();
    for (size_t i = 0; i < operation->tree.count; i++) {
        const struct cox_branch *branch = &operation->tree.branches[i];
        const char *via = branch->planned_parent ? branch->planned_parent->name : NULL;
        json_array_append_new(hosts, json_pack("{s:o, s:o}", "name", cox_json_str(branch->name),
                                               "via", cox_json_str(via)));
    }
    return hosts;
}

void cox_operation_destroy(struct cox_operation *operation)
{
    if (!operation)
        return;
    for (size_t i = 0; i < operation->tree.count; i++) {
        const struct cox_branch *branch = &operation->tree.branches[i];
        /* What has finished can hear it from its parent; what has not must not depend on one. */
        bool told_by_parent = branch->place == COX_BRANCH_BELOW && branch->finished;
        if (branch->host && branch->place != COX_BRANCH_OUT && !told_by_parent)
            dismiss(branch->host, operation->id, true);
        if (branch->host)
            measure_round_trip(branch->host);
    }
    struct cox_map *operations = &operation->server->operations;
    cox_map_remove(operations, operation->id);
    if (!operations->count)
        cox_map_free(operations);
    cox_fanout_tree_free(&operation->tree);
    cox_broadcast_free(&operation->input);
    cox_buf_free(&operation->order);
    cox_timer_destroy(operation->tick);
    cox_timer_destroy(operation->settle);
    cox_timer_destroy(operation->move_input);
    free(operation);
}
