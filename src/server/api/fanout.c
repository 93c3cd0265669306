/* POST /exec, /copy and /gather. The request's body is every host's input, and the reply is a line
 * of JSON for each piece of news. Each side goes at the pace of the other. */
#include "server/api/handlers.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/choice.h"
#include "server/fanout.h"
#include "server/pool.h"

#include <errno.h>
#include <stdlib.h>

#define MAX_TIMEOUT_MS (INT64_C(366) * 24 * 60 * 60 * 1000)

struct stream {
    struct cox_exchange *exchange;
    struct cox_operation *operation;
    bool raw_output;        /* standard output follows its line as it is */
    struct cox_buf backlog; /* input that the operation has no room for yet */
    bool body_ended;
    json_t *input_news; /* the latest, while the client is slow to read */
};

static void release(void *state)
{
    struct stream *stream = state;
    cox_operation_destroy(stream->operation);
    cox_buf_free(&stream->backlog);
    json_decref(stream->input_news);
}

static void on_news(void *arg, const struct cox_operation_news *news)
{
    struct stream *stream = arg;
    const struct cox_piece *piece = &news->piece;
    json_t *line = json_pack("{s:O}", "hosts", news->hosts);
    if (piece->size[0] && stream->raw_output)
        cox_json_set_int(line, "size", (int64_t)piece->size[0]);
    else if (piece->size[0])
        json_object_set_new(line, "stdout", cox_json_bytes(piece->output[0], piece->size[0]));
    if (piece->size[1])
        json_object_set_new(line, "stderr", cox_json_bytes(piece->output[1], piece->size[1]));
    if (news->state)
        cox_json_set_str(line, "state", news->state);
    if (news->reason)
        cox_json_set_str(line, "reason", news->reason);
    if (news->exit_code >= 0)
        cox_json_set_int(line, "exit_code", news->exit_code);
    cox_reply_line(stream->exchange, line);
    if (stream->raw_output)
        cox_request_write(stream->exchange->request, piece->output[0], piece->size[0]);
}

static void pass_backlog(struct stream *stream)
{
    struct cox_buf *backlog = &stream->backlog;
    if (backlog->size)
        cox_buf_consume(backlog,
                        cox_operation_add_input(stream->operation, backlog->data, backlog->size));
    if (!backlog->size && stream->body_ended)
        cox_operation_add_input(stream->operation, NULL, 0);
    cox_request_want_body(stream->exchange->request, !backlog->size);
}

static void on_body(struct cox_exchange *exchange, const char *data, size_t size)
{
    struct stream *stream = exchange->state;
    size_t used =
        size && !stream->backlog.size ? cox_operation_add_input(stream->operation, data, size) : 0;
    if (used < size)
        cox_buf_add(&stream->backlog, data + used, size - used);
    stream->body_ended |= !size;
    pass_backlog(stream);
}

static void tell_of_input(struct stream *stream)
{
    if (stream->input_news)
        cox_reply_line(stream->exchange, stream->input_news);
    stream->input_news = NULL;
}

static void on_input_moved(void *arg, int64_t taken, bool read)
{
    struct stream *stream = arg;
    json_decref(stream->input_news);
    stream->input_news = json_pack("{s:I, s:b}", "taken", (json_int_t)taken, "read", read);
    if (!cox_request_congested(stream->exchange->request))
        tell_of_input(stream);
    pass_backlog(stream);
}

static bool is_congested(void *arg)
{
    const struct stream *stream = arg;
    return cox_request_congested(stream->exchange->request);
}

/* While its body is left unread, only a write can find that the client has gone. */
static void on_tick(void *arg)
{
    struct stream *stream = arg;
    if (stream->backlog.size && !is_congested(stream))
        cox_request_write(stream->exchange->request, "\n", 1);
}

static void on_over(void *arg, size_t reattached)
{
    struct stream *stream = arg;
    tell_of_input(stream);
    cox_reply_line(stream->exchange, json_pack("{s:I}", "reattached", (json_int_t)reattached));
    cox_request_finish(stream->exchange->request);
}

static void on_drained(struct cox_exchange *exchange)
{
    struct stream *stream = exchange->state;
    tell_of_input(stream);
    cox_operation_resume(stream->operation);
}

static void add_pool(const struct cox_pool *pool, struct cox_strv *names)
{
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (!host->abandoned && !host->removing)
            cox_strv_add(names, host->record.name);
    }
}

/* As in cox_select_hosts, but a name that means nothing is kept, to fail alone. */
static int add_list(struct cox_server *server, const char *list, struct cox_strv *names,
                    struct cox_error *err)
{
    struct cox_strv words = {0};
    int result = list ? cox_hostlist_expand(list, &words, err) : 0;
    struct cox_map added = {0};
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        struct cox_pool *pool =
            cox_streq(word, "localhost") ? server->local : cox_pool_find(server, word);
        if (!pool || cox_host_find(server, word)) {
            cox_strv_add(names, word);
        } else if (!cox_map_get(&added, (intptr_t)pool)) {
            cox_map_put(&added, (intptr_t)pool, pool);
            add_pool(pool, names);
        }
    }
    cox_map_free(&added);
    cox_strv_free(&words);
    return result;
}

static int add_pools(const struct cox_exchange *exchange, struct cox_strv *names,
                     struct cox_error *err)
{
    const char *name = cox_param(exchange, "pool");
    if (name && !cox_pool_find(exchange->server, name)) {
        cox_fail(err, ENOENT, "there is no pool '%s'", name);
        return cox_error_hint(err, "`cox pool list` lists them");
    }
    bool all = cox_param_flag(exchange, "all");
    const struct cox_pool *pool = NULL;
    TAILQ_FOREACH (pool, &exchange->server->pools, link) {
        if (cox_streq(pool->name, name) || (all && pool->kind->trusted))
            add_pool(pool, names);
    }
    return 0;
}

static const char *label_of(const void *host, const char *name)
{
    return cox_host_label(host, name);
}

static int narrow(const struct cox_exchange *exchange, struct cox_strv *names,
                  struct cox_error *err)
{
    const char *constraint = cox_param(exchange, "constraint");
    struct cox_strv excluded = {0}, kept = {0};
    if ((constraint && cox_constraint_check(constraint, err) < 0) ||
        add_list(exchange->server, cox_param(exchange, "exclude"), &excluded, err) < 0)
        return -1;
    json_t *unwanted = json_object();
    for (size_t i = 0; i < excluded.count; i++)
        json_object_set_new_nocheck(unwanted, excluded.items[i], json_true());
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const struct cox_host *host = constraint ? cox_host_find(exchange->server, name) : NULL;
        if (!json_object_get(unwanted, name) &&
            (!host || cox_constraint_holds(constraint, label_of, host)))
            cox_strv_add(&kept, name);
    }
    cox_strv_free(names);
    *names = kept;
    json_decref(unwanted);
    cox_strv_free(&excluded);
    return 0;
}

static int select_hosts(const struct cox_exchange *exchange, struct cox_strv *names,
                        struct cox_error *err)
{
    if (add_list(exchange->server, cox_param(exchange, "hosts"), names, err) < 0 ||
        add_pools(exchange, names, err) < 0 || narrow(exchange, names, err) < 0)
        return -1;
    if (names->count)
        return 0;
    cox_fail(err, EINVAL, "no host is selected");
    return cox_error_hint(err, "`cox hosts` lists them");
}

/* Takes `order`. */
static void start(struct cox_exchange *exchange, json_t *order,
                  struct cox_operation_request request)
{
    static const struct cox_operation_ops ops = {on_news, on_input_moved, is_congested, on_tick,
                                                 on_over};
    struct cox_error err;
    struct cox_strv names = {0};
    struct cox_shape shape;
    const char *tree = cox_param(exchange, "tree");
    if (select_hosts(exchange, &names, &err) < 0 || cox_shape_parse(tree, &shape, &err) < 0) {
        cox_reply_error(exchange, &err);
    } else if (cox_param_int(exchange, "timeout_ms", 0, MAX_TIMEOUT_MS, &request.timeout_ms)) {
        request.hosts = &names;
        request.order = order;
        request.shape = tree ? &shape : NULL;
        request.has_input &= cox_request_body_bytes(exchange->request) != 0;
        struct stream *stream = cox_exchange_keep(exchange, sizeof(*stream), release);
        stream->exchange = exchange;
        stream->raw_output = json_object_get(order, "sources");
        stream->operation = cox_operation_start(exchange->server, &request, &ops, stream);
        exchange->on_drained = on_drained;
        exchange->on_body = on_body;
        cox_request_want_body(exchange->request, request.has_input);
        cox_reply_begin(exchange, 200,
                        stream->raw_output ? "application/octet-stream" : "application/x-ndjson",
                        -1, NULL);
        cox_reply_line(exchange, json_pack("{s:o}", "tree", cox_operation_tree(stream->operation)));
    }
    cox_strv_free(&names);
    json_decref(order);
}

/* An order with this parameter, or NULL once its lack has been answered. */
static json_t *order_with(struct cox_exchange *exchange, const char *name)
{
    const char *value = cox_param(exchange, name);
    if (!value)
        cox_reply_failure(exchange, EINVAL, "the %s is missing", name);
    return value ? json_pack("{s:o}", name, cox_json_str(value)) : NULL;
}

void cox_post_exec(struct cox_exchange *exchange)
{
    json_t *order = order_with(exchange, "command");
    if (order)
        start(exchange, order,
              (struct cox_operation_request){.purpose = COX_TREE_GATHER, .has_input = true});
}

void cox_post_copy(struct cox_exchange *exchange)
{
    json_t *order = order_with(exchange, "destination");
    if (order && cox_param(exchange, "into"))
        cox_json_set_bool(order, "into", cox_param_flag(exchange, "into"));
    if (order)
        start(exchange, order,
              (struct cox_operation_request){.purpose = COX_TREE_SCATTER, .has_input = true});
}

/* Every byte has to reach the server anyway, so relays gain nothing unless they are asked for. */
void cox_post_gather(struct cox_exchange *exchange)
{
    const struct cox_strv *params = &exchange->url.params;
    json_t *sources = json_array();
    for (size_t i = 0; i < params->count; i += 2) {
        if (cox_streq(params->items[i], "source"))
            json_array_append_new(sources, cox_json_str(params->items[i + 1]));
    }
    if (json_array_size(sources))
        start(exchange, json_pack("{s:O}", "sources", sources),
              (struct cox_operation_request){.purpose = COX_TREE_GATHER,
                                             .flat = !cox_param(exchange, "tree")});
    else
        cox_reply_failure(exchange, EINVAL, "the source is missing");
    json_decref(sources);
}
