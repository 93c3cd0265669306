/* For an engine whose nodes share no disk with the relay. The inputs of booked runs are taken to
 * the node before it is given those runs. While the server is away, the files of each run that ends
 * are fetched, so that they outlast the node.
 *
 * A *crossing* joins a service here to one on the node, under one stream's id. */
#include "agent/via/parts.h"

#include "base/log.h"
#include "base/mem.h"
#include "base/sock.h"

#include <stdlib.h>

enum { RUNS_IN_CROSSING = 128, MOST_FAILURES = 3 };

struct cox_crossing {
    struct cox_proxy *proxy;
    struct cox_agent services; /* only so much of one as serves streams */
    struct cox_conn *conn;     /* the other end of its link */
    int64_t stream;
    json_t *runs; /* that it fetches, or NULL */
    bool with_node;
};

static bool is_in_use(const struct cox_proxy *proxy)
{
    return cox_json_bool(proxy->depot->roster, "ferries");
}

void cox_ferry_close(struct cox_proxy *proxy)
{
    struct cox_crossing *crossing = proxy->crossing;
    if (!crossing)
        return;
    if (crossing->with_node && proxy->node)
        cox_conn_send(proxy->node, COX_MSG_RESET, crossing->stream, NULL, 0);
    cox_streams_close_all(&crossing->services);
    cox_conn_destroy(crossing->services.uplink);
    cox_conn_destroy(crossing->conn);
    json_decref(crossing->runs);
    free(crossing);
    proxy->crossing = NULL;
}

/* What cannot be moved is given up on, so that the pilot is not kept for it. */
static void finish(struct cox_crossing *crossing, const struct cox_frame *end)
{
    struct cox_proxy *proxy = crossing->proxy;
    json_t *verdict = cox_frame_json(end);
    struct cox_error err;
    bool failed = cox_json_to_error(verdict, &err) < 0;
    json_decref(verdict);
    if (failed)
        cox_log("cannot move the files of %s: %s", proxy->name, err.message);
    proxy->ferry_failures = failed ? proxy->ferry_failures + 1 : 0;
    bool over = !failed || proxy->ferry_failures >= MOST_FAILURES;
    for (size_t i = 0; over && i < json_array_size(crossing->runs); i++) {
        int64_t id = cox_json_int(json_array_get(crossing->runs, i), "run", 0);
        struct cox_book_run *run = cox_map_get(&proxy->file.book.runs, id);
        if (run)
            run->fetched = true;
    }
    if (over && crossing->with_node && !crossing->runs) {
        cox_book_file_note(&proxy->file, json_pack("{s:b}", "stocked", true));
        if (failed)
            cox_proxy_give_back(proxy, 0);
    }
    cox_ferry_close(proxy);
    cox_timer_ensure(proxy->settle, 0);
}

/* A crossing is over when the side that lands says so, or when either fails. */
static void on_own_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_crossing *crossing = arg;
    if (frame->type == COX_MSG_END && (crossing->runs || frame->size || !crossing->with_node))
        finish(crossing, frame);
    else if (crossing->with_node)
        cox_conn_send(crossing->proxy->node, frame->type, frame->id, frame->data, frame->size);
}

bool cox_ferry_on_frame(struct cox_proxy *proxy, const struct cox_frame *frame)
{
    struct cox_crossing *crossing = proxy->crossing;
    if (!crossing || frame->id != crossing->stream || frame->type < COX_MSG_DATA ||
        frame->type > COX_MSG_RESET)
        return false;
    if (frame->type == COX_MSG_END && (!crossing->runs || frame->size))
        finish(crossing, frame);
    else
        cox_streams_on_frame(&crossing->services, frame);
    return true;
}

static void on_closed(void *arg)
{
    const struct cox_crossing *crossing = arg;
    cox_ferry_close(crossing->proxy);
}

/* `request` serves both sides. `far_op` is NULL if the node has no part in it. */
static void cross(struct cox_proxy *proxy, const char *own_op, const char *far_op, json_t *request)
{
    static const struct cox_conn_ops ops = {.frame = on_own_frame, .closed = on_closed};
    struct event_base *base = proxy->depot->agent->base;
    int pair[2];
    if (cox_socket_pair(pair, &(struct cox_error){0}) < 0)
        return;
    struct cox_crossing *crossing = proxy->crossing = cox_alloc(1, sizeof(*crossing));
    *crossing = (struct cox_crossing){
        .proxy = proxy,
        .services = {.base = base,
                     .settings = proxy->stand_in.settings,
                     .welcomed = true,
                     .uplink = cox_conn_create(base, pair[0], &ops, crossing)},
        .conn = cox_conn_create(base, pair[1], &ops, crossing),
        .stream = COX_FIRST_RELAY_STREAM + ++proxy->depot->last_stream,
        .runs = far_op ? json_incref(json_object_get(request, "runs")) : NULL,
        .with_node = far_op != NULL};
    cox_conn_trust(crossing->conn);
    struct cox_buf text = {0};
    cox_json_set_str(request, "op", own_op);
    cox_json_dump(request, &text);
    cox_streams_on_frame(&crossing->services,
                         &(struct cox_frame){COX_MSG_OPEN, crossing->stream, text.data, text.size});
    cox_buf_free(&text);
    cox_json_set_str(request, "op", far_op);
    if (far_op)
        cox_conn_send_json(proxy->node, COX_MSG_OPEN, crossing->stream, json_incref(request));
}

static void add_run(json_t *runs, const struct cox_book_run *run)
{
    struct cox_run_order order;
    if (!cox_book_run_order(run, &order))
        order = (struct cox_run_order){0};
    json_array_append_new(runs, json_pack("{s:I, s:I, s:I}", "run", (json_int_t)run->id, "job",
                                          (json_int_t)order.job, "task", (json_int_t)order.task));
    cox_run_order_free(&order);
}

static void add_cargo(json_t *cargoes, const struct cox_book_run *run)
{
    struct cox_run_order order;
    if (!cox_book_run_order(run, &order))
        return;
    json_t *cargo = json_object_get(order.terms, "cargo");
    if (!json_equal(cargo, json_array_get(cargoes, json_array_size(cargoes) - 1)))
        json_array_append(cargoes, cargo);
    cox_run_order_free(&order);
}

bool cox_ferry_holds_back(const struct cox_proxy *proxy)
{
    return is_in_use(proxy) && !cox_json_bool(proxy->file.book.facts, "stocked");
}

void cox_ferry_note_stored(struct cox_proxy *proxy, int64_t id)
{
    const struct cox_book_run *run = cox_map_get(&proxy->file.book.runs, id);
    if (!run || !run->fetched || !proxy->hello) /* or else the copy here is what was collected */
        return;
    proxy->spare_copies = proxy->spare_copies ? proxy->spare_copies : json_array();
    add_run(proxy->spare_copies, run);
}

void cox_ferry_review(struct cox_proxy *proxy)
{
    if (!is_in_use(proxy) || proxy->crossing || !proxy->hello)
        return;
    json_t *list = json_array();
    json_t *request = json_object();
    bool stocking = cox_ferry_holds_back(proxy);
    size_t cursor = 0;
    for (const struct cox_book_run *run; (run = cox_map_next(&proxy->file.book.runs, &cursor));) {
        if (stocking)
            add_cargo(list, run);
        else if (!proxy->depot->attended && run->result.size && !run->fetched &&
                 json_array_size(list) < RUNS_IN_CROSSING)
            add_run(list, run);
    }
    if (stocking || json_array_size(list)) {
        json_object_set(request, stocking ? "cargoes" : "runs", list);
        cross(proxy, stocking ? "ship" : "land", stocking ? "land" : "ship", request);
    } else if (proxy->spare_copies) {
        json_object_set_new(request, "runs", proxy->spare_copies);
        proxy->spare_copies = NULL;
        cross(proxy, "discard", NULL, request);
    }
    json_decref(request);
    json_decref(list);
}
