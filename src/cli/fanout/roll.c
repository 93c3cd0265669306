/* Input is sent only while the server has room for it, so sending never waits, and a host that does
 * not read holds up nobody's output. */
#include "cli/fanout/roll.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/route.h"
#include "link/broadcast.h"
#include "sched/shape.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { READ_BYTES = 96 << 10, MAX_ROUTE_BYTES = 60 << 10 };

struct round {
    struct cox_roll *roll;
    const struct cox_roll_ops *ops;
    void *arg;
    struct cox_buf reply, input, text;
    json_t *line; /* that waits for the bytes after it */
    bool over;
};

static volatile sig_atomic_t caught_signal;

static void on_signal(int number)
{
    caught_signal = number;
}

void cox_roll_init(struct cox_roll *roll, struct cox_client *client)
{
    *roll = (struct cox_roll){.client = client, .indexes = json_object()};
    static const int numbers[] = {SIGINT, SIGTERM};
    struct sigaction once = {.sa_handler = on_signal, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    for (size_t i = 0; i < COX_COUNT(numbers); i++) {
        struct sigaction inherited;
        if (sigaction(numbers[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(numbers[i], &once, NULL);
    }
}

void cox_host_outcome_reset(struct cox_host_outcome *host)
{
    cox_str_replace(&host->state, NULL);
    cox_str_replace(&host->reason, NULL);
    cox_buf_free(&host->output[0]);
    cox_buf_free(&host->output[1]);
    host->exit_code = -1;
}

void cox_roll_free(struct cox_roll *roll)
{
    for (size_t i = 0; i < roll->count; i++) {
        cox_host_outcome_reset(&roll->hosts[i]);
        free(roll->hosts[i].name);
        free(roll->hosts[i].via);
    }
    free(roll->hosts);
    json_decref(roll->indexes);
}

/* A list given twice is one list, as in pdsh. */
static void route_list(struct cox_buf *route, const char *param, const struct cox_args *args,
                       const char *option)
{
    struct cox_buf list = {0};
    for (size_t i = 0; i < args->option_count; i++) {
        if (cox_streq(args->options[i].option->name, option))
            cox_buf_addf(&list, "%s%s", list.size ? "," : "", args->options[i].value);
    }
    cox_route_param(route, param, list.data);
    cox_buf_free(&list);
}

int cox_roll_route_hosts(struct cox_buf *route, const struct cox_args *args)
{
    if (!cox_args_flag(args, "nodelist") && !cox_args_flag(args, "pool") &&
        !cox_args_flag(args, "all"))
        return cox_usage_error(args, "choose hosts with -w HOSTS, -p POOL or --all");
    route_list(route, "hosts", args, "nodelist");
    route_list(route, "exclude", args, "exclude");
    cox_route_param(route, "pool", cox_args_value(args, "pool"));
    cox_route_param(route, "constraint", cox_args_value(args, "constraint"));
    cox_route_param(route, "all", cox_args_flag(args, "all") ? "1" : NULL);
    return 0;
}

int cox_roll_route_options(struct cox_buf *route, const struct cox_args *args)
{
    struct cox_error err;
    struct cox_shape shape;
    if (cox_shape_parse(cox_args_value(args, "tree"), &shape, &err) < 0)
        return cox_usage_failure(args, &err);
    cox_route_param(route, "tree", cox_args_value(args, "tree"));
    const char *timeout = cox_args_value(args, "timeout");
    int64_t timeout_ms = 0;
    if (timeout && cox_timeout_parse(timeout, &timeout_ms, &err) < 0) {
        cox_error_prefix(&err, "--timeout");
        return cox_usage_failure(args, &err);
    }
    if (timeout_ms)
        cox_route_param_int(route, "timeout_ms", timeout_ms);
    return 0;
}

static struct cox_host_outcome *find(const struct cox_roll *roll, const json_t *name)
{
    const json_t *index = json_object_get(roll->indexes, json_string_value(name));
    return index ? &roll->hosts[json_integer_value(index)] : NULL;
}

static void take_tree(struct cox_roll *roll, const json_t *tree)
{
    roll->begun = true;
    roll->hosts =
        cox_realloc(roll->hosts, roll->count + json_array_size(tree), sizeof(*roll->hosts));
    for (size_t i = 0; i < json_array_size(tree); i++) {
        const json_t *node = json_array_get(tree, i);
        const json_t *name = json_object_get(node, "name");
        struct cox_host_outcome *host = find(roll, name);
        if (!host) {
            cox_json_set_int(roll->indexes, json_string_value(name), (int64_t)roll->count);
            host = &roll->hosts[roll->count++];
            *host = (struct cox_host_outcome){.name = cox_json_to_str(name)};
        }
        cox_host_outcome_reset(host);
        free(host->via);
        host->via = cox_json_dup(node, "via");
    }
}

static int offer_output(struct round *round, const json_t *hosts, int stream, const char *data,
                        size_t size, struct cox_error *err)
{
    for (size_t i = 0; size && round->ops->output && i < json_array_size(hosts); i++) {
        struct cox_host_outcome *host = find(round->roll, json_array_get(hosts, i));
        if (host && round->ops->output(round->arg, host, stream, data, size, err) < 0)
            return -1;
    }
    return 0;
}

static int take_news(struct round *round, const json_t *line, const char *raw, size_t raw_size,
                     struct cox_error *err)
{
    static const char *const streams[] = {"stdout", "stderr"};
    const json_t *hosts = json_object_get(line, "hosts");
    if (offer_output(round, hosts, 0, raw, raw_size, err) < 0)
        return -1;
    for (int i = 0; i < 2; i++) {
        cox_buf_truncate(&round->text, 0);
        cox_json_to_buf(json_object_get(line, streams[i]), &round->text);
        if (offer_output(round, hosts, i, round->text.data, round->text.size, err) < 0)
            return -1;
    }
    for (size_t i = 0; json_object_get(line, "state") && i < json_array_size(hosts); i++) {
        struct cox_host_outcome *host = find(round->roll, json_array_get(hosts, i));
        if (!host || host->state)
            continue;
        host->state = cox_json_dup(line, "state");
        host->reason = cox_json_dup(line, "reason");
        host->exit_code = (int)cox_json_int(line, "exit_code", -1);
        if (round->ops->ended && round->ops->ended(round->arg, host, err) < 0)
            return -1;
    }
    return 0;
}

static int take_line(struct round *round, const char *raw, size_t raw_size, struct cox_error *err)
{
    struct cox_roll *roll = round->roll;
    json_t *line = round->line;
    round->line = NULL;
    if (json_object_get(line, "tree"))
        take_tree(roll, json_object_get(line, "tree"));
    roll->taken_bytes = cox_json_int(line, "taken", roll->taken_bytes);
    roll->input_read |= cox_json_bool(line, "read");
    int result = take_news(round, line, raw, raw_size, err);
    json_decref(line);
    return result;
}

static int take_reply(struct round *round, struct cox_error *err)
{
    struct cox_buf *reply = &round->reply;
    ssize_t count =
        cox_client_read(round->roll->client, cox_buf_reserve(reply, READ_BYTES), READ_BYTES, err);
    round->over = count == 0;
    if (count <= 0)
        return (int)count;
    cox_buf_commit(reply, (size_t)count);
    char *at = reply->data;
    for (const char *end = at + reply->size;;) {
        char *newline = round->line ? NULL : memchr(at, '\n', (size_t)(end - at));
        if (newline > at && !(round->line = cox_json_parse(at, (size_t)(newline - at), err)))
            return -1;
        at = newline ? newline + 1 : at;
        int64_t raw_size = cox_json_int(round->line, "size", 0);
        if ((!newline && !round->line) || raw_size > end - at)
            break;
        if (take_line(round, at, (size_t)raw_size, err) < 0)
            return -1;
        at += raw_size;
    }
    cox_buf_consume(reply, (size_t)(at - reply->data));
    return 0;
}

static int send_input(struct round *round, struct cox_error *err)
{
    struct cox_roll *roll = round->roll;
    struct cox_buf *input = &round->input;
    cox_buf_truncate(input, 0);
    int more = round->ops->input(round->arg, input, err);
    if (more < 0 ||
        (input->size && cox_client_send(roll->client, input->data, input->size, err) < 0))
        return -1;
    roll->sent_bytes += (int64_t)input->size;
    roll->input_ended = !more;
    return more ? 0 : cox_client_send(roll->client, NULL, 0, err);
}

static int take_turn(struct round *round, struct cox_error *err)
{
    const struct cox_roll_ops *ops = round->ops;
    struct cox_roll *roll = round->roll;
    if (caught_signal)
        return cox_fail(err, EINTR, "interrupted");
    if (cox_client_buffered(roll->client))
        return take_reply(round, err);
    if (ops->idle && ops->idle(round->arg, err) < 0)
        return -1;
    bool has_room = !roll->input_ended && roll->sent_bytes - roll->taken_bytes <=
                                              COX_BROADCAST_BYTES - COX_ROLL_INPUT_BYTES;
    bool at_once = has_room && !ops->input_ready;
    struct pollfd ready[] = {
        {.fd = cox_client_fd(roll->client), .events = POLLIN},
        {.fd = has_room && !at_once ? ops->input_ready(round->arg) : -1, .events = POLLIN}};
    /* The limit is for a signal that came just before the wait. */
    if (poll(ready, COX_COUNT(ready), at_once ? 0 : 1000) < 0)
        return errno == EINTR ? 0 : cox_fail_errno(err, "cannot wait for the server");
    if (ready[0].revents && cox_client_receive(roll->client, err) < 0)
        return -1;
    return at_once || ready[1].revents ? send_input(round, err) : 0;
}

int cox_roll_run(struct cox_roll *roll, const char *route, const struct cox_roll_ops *ops,
                 void *arg, struct cox_error *err)
{
    if (strlen(route) > MAX_ROUTE_BYTES) {
        cox_fail(err, E2BIG, "the command line is over the limit of 60 KiB, once it is encoded");
        return cox_error_hint(err, "pipe a long script into `cox exec ... sh`, and write hosts as "
                                   "ranges or by their pool");
    }
    roll->sent_bytes = roll->taken_bytes = 0;
    roll->begun = roll->input_read = false;
    roll->input_ended = !ops->input;
    struct round round = {.roll = roll, .ops = ops, .arg = arg};
    int result =
        cox_client_begin(roll->client, "POST", route, ops->input ? COX_BODY_CHUNKED : 0, err);
    if (result == 0)
        result = cox_client_await(roll->client, err);
    while (result == 0 && !round.over)
        result = take_turn(&round, err);
    cox_client_disconnect(roll->client);
    json_decref(round.line);
    cox_buf_free(&round.reply);
    cox_buf_free(&round.input);
    cox_buf_free(&round.text);
    return result;
}

void cox_host_outcome_fail(struct cox_host_outcome *host, const char *reason)
{
    cox_str_replace(&host->state, "failed");
    cox_str_replace(&host->reason, reason);
}

json_t *cox_host_outcome_to_json(const struct cox_host_outcome *host)
{
    json_t *json = json_object();
    cox_json_set_str(json, "state", host->state ? host->state : "unreachable");
    cox_json_set_str(json, "reason", host->state ? host->reason : "it had not answered yet");
    return json;
}

struct sorting {
    const struct cox_roll *roll;
    cox_host_outcome_compare *compare;
};

static int by_likeness(const void *left, const void *right, void *arg)
{
    const struct sorting *sorting = arg;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int order = sorting->compare(&sorting->roll->hosts[a], &sorting->roll->hosts[b]);
    return order ? order : (a > b) - (a < b);
}

static int by_first_host(const void *left, const void *right)
{
    const struct cox_host_set *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

static int by_number(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

struct cox_host_set *cox_roll_fold(const struct cox_roll *roll, cox_host_outcome_compare *compare)
{
    size_t *order = cox_alloc(roll->count, sizeof(*order));
    for (size_t i = 0; i < roll->count; i++)
        order[i] = i;
    qsort_r(order, roll->count, sizeof(*order), by_likeness, &(struct sorting){roll, compare});
    struct cox_host_set *sets = cox_alloc(roll->count + 1, sizeof(*sets));
    size_t set_count = 0;
    for (size_t i = 0; i < roll->count;) {
        const struct cox_host_outcome *first = &roll->hosts[order[i]];
        struct cox_strv names = {0};
        do
            cox_strv_add(&names, roll->hosts[order[i]].name);
        while (++i < roll->count && compare(first, &roll->hosts[order[i]]) == 0);
        qsort(names.items, names.count, sizeof(*names.items), by_number);
        struct cox_buf folded = {0};
        cox_hostlist_fold(&names, &folded);
        sets[set_count++] = (struct cox_host_set){first, names.count, cox_buf_take(&folded)};
        cox_strv_free(&names);
    }
    qsort(sets, set_count, sizeof(*sets), by_first_host);
    free(order);
    return sets;
}

void cox_host_sets_free(struct cox_host_set *sets)
{
    for (struct cox_host_set *set = sets; set->first; set++)
        free(set->names);
    free(sets);
}

int cox_compare_endings(const struct cox_host_outcome *a, const struct cox_host_outcome *b)
{
    int order = strcmp(a->state ? a->state : "", b->state ? b->state : "");
    return order ? order : strcmp(a->reason ? a->reason : "", b->reason ? b->reason : "");
}

int cox_roll_conclude(const struct cox_roll *roll, int result, struct cox_error *err)
{
    bool failed = false;
    if (result == 0)
        result = cox_print_flush(err);
    fflush(stdout);
    struct cox_host_set *sets = cox_roll_fold(roll, cox_compare_endings);
    for (const struct cox_host_set *set = sets; set->first; set++) {
        const struct cox_host_outcome *host = set->first;
        failed |= !cox_streq(host->state, "done");
        if (!host->state)
            cox_print_note("%s: no answer yet", set->names);
        else if (cox_streq(host->state, "unreachable") || cox_streq(host->state, "lost"))
            cox_print_note("%s: no answer: %s", set->names, host->reason);
        else if (host->reason)
            cox_print_note("%s: %s", set->names, host->reason);
    }
    cox_host_sets_free(sets);
    if (caught_signal)
        raise(caught_signal); /* so that a shell loop around us ends too */
    return result < 0 ? -1 : failed;
}
