/* A proxy stands between the server and one host's agent, and lets either be away. Orders and
 * reports go through its book, and all else is passed on. To the node it is always the server.
 *
 * When either side comes or goes, the other's link is closed too. The HELLO of the next then puts
 * everything right, as it does after any lost link. */
#include "agent/via/parts.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "stage/files.h"

#include <stdlib.h>
#include <unistd.h>

enum { RETRY_MS = 1000, FAREWELL_MS = 2000, NODE_SILENCE_MS = 25000 };

static json_t *facts_of(const struct cox_proxy *proxy)
{
    return proxy->file.book.facts;
}

enum cox_standing cox_proxy_standing(const struct cox_proxy *proxy)
{
    if (cox_json_bool(facts_of(proxy), "departed"))
        return COX_DEPARTED;
    return json_object_get(facts_of(proxy), "hello") ? COX_JOINED : COX_PROMISED;
}

json_t *cox_proxy_describe(const struct cox_proxy *proxy)
{
    const json_t *facts = facts_of(proxy);
    return json_pack("{s:s, s:b, s:b, s:O*}", "host", proxy->name, "joined",
                     json_object_get(facts, "hello") != NULL, "departed",
                     cox_json_bool(facts, "departed"), "joined_us",
                     json_object_get(facts, "joined_us"));
}

void cox_proxy_enter(struct cox_proxy *proxy, const struct cox_frame *entry)
{
    cox_book_file_enter(&proxy->file, entry);
    cox_timer_ensure(proxy->settle, 0);
}

void cox_proxy_decide(struct cox_proxy *proxy, struct cox_buf *entries)
{
    cox_book_file_enter_all(&proxy->file, entries);
    if (proxy->server && entries->size)
        cox_buf_add(&proxy->decisions, entries->data, entries->size);
    cox_timer_ensure(proxy->settle, 0);
    cox_buf_free(entries);
}

void cox_proxy_give_back(struct cox_proxy *proxy, int64_t job)
{
    struct cox_buf entries = {0};
    cox_book_give_back(&proxy->file.book, job, &entries);
    cox_proxy_decide(proxy, &entries);
}

bool cox_proxy_save(struct cox_proxy *proxy, const struct cox_buf *ahead, bool durable)
{
    struct cox_error err;
    bool saved = cox_book_file_save(&proxy->file, ahead, durable, &err) == 0;
    if (!saved) {
        cox_error_prefix(&err, "its relay starts no task there");
        cox_timer_set(proxy->settle, RETRY_MS);
    }
    if (!saved && !proxy->trouble)
        cox_log("%s: %s", proxy->name, err.message);
    cox_str_replace(&proxy->trouble, saved ? NULL : err.message);
    return saved;
}

static void tell_jobs(struct cox_proxy *proxy)
{
    struct cox_book_job *job = NULL;
    TAILQ_FOREACH (job, &proxy->file.book.jobs, link) {
        if (job->order.size && !job->told)
            cox_conn_send(proxy->node, COX_MSG_JOB, job->id, job->order.data, job->order.size);
        if (job->order.size && (!job->told || job->told_width != job->width))
            cox_conn_send_i64(proxy->node, COX_MSG_WIDTH, job->id, job->width);
        job->told = true;
        job->told_width = job->width;
    }
}

/* That a run has been handed over is stored before it is, so no later relay gives it out again. */
static void settle(void *arg)
{
    struct cox_proxy *proxy = arg;
    struct cox_book *book = &proxy->file.book;
    struct cox_buf due = {0};
    bool feeding = proxy->hello && !proxy->told_to_quit && !cox_ferry_holds_back(proxy);
    cox_ferry_review(proxy);
    if (feeding)
        cox_book_due(book, &due);
    bool saved = cox_proxy_save(proxy, &due, proxy->decisions.size > 0);
    cox_upstream_send_all(proxy, &proxy->decisions);
    if (saved && feeding) {
        tell_jobs(proxy);
        struct cox_frame entry;
        for (size_t at = 0; at < due.size; at += COX_FRAME_HEADER_BYTES) {
            cox_frame_decode(due.data + at, due.size - at, 0, &entry);
            const struct cox_book_run *run = cox_map_get(&book->runs, entry.id);
            cox_conn_send(proxy->node, COX_MSG_RUN, run->id, run->order.data, run->order.size);
        }
    }
    cox_buf_free(&due);
}

void cox_proxy_drop_node(struct cox_proxy *proxy)
{
    cox_routes_close(proxy);
    cox_ferry_close(proxy);
    cox_conn_destroy(proxy->node);
    cox_tls_destroy(proxy->tls);
    json_decref(proxy->hello);
    proxy->node = NULL;
    proxy->tls = NULL;
    proxy->hello = NULL;
    proxy->told_to_quit = false;
}

void cox_proxy_server_changed(struct cox_proxy *proxy)
{
    if (proxy->server || proxy->depot->attended)
        cox_proxy_drop_node(proxy);
    cox_upstream_close(proxy);
    cox_upstream_offer(proxy);
}

static void depart(void *arg)
{
    struct cox_proxy *proxy = arg;
    struct cox_book *book = &proxy->file.book;
    cox_timer_stop(proxy->farewell);
    cox_upstream_close(proxy);
    cox_proxy_drop_node(proxy);
    char *reason = cox_json_dup(book->facts, "ended");
    int64_t left_us = cox_wall_us() - (cox_monotonic_ms() - proxy->seen_ms) * 1000;
    struct cox_buf entries = {0};
    cox_book_give_back(book, 0, &entries);
    cox_book_reconcile(book, NULL, false, reason ? reason : "", left_us, &entries);
    cox_proxy_decide(proxy, &entries);
    free(reason);
    cox_book_file_note(&proxy->file, json_pack("{s:b}", "departed", true));
    cox_upstream_offer(proxy);
}

void cox_proxy_end(struct cox_proxy *proxy, json_t *reason)
{
    if (cox_proxy_standing(proxy) == COX_DEPARTED || cox_timer_is_set(proxy->farewell))
        return;
    cox_book_file_note(&proxy->file, json_pack("{s:O}", "ended", reason));
    if (proxy->node) /* its last results may be on their way */
        cox_timer_set(proxy->farewell, FAREWELL_MS);
    else
        depart(proxy);
}

static void on_node_closed(void *arg)
{
    struct cox_proxy *proxy = arg;
    bool given_back =
        proxy->told_to_quit && !proxy->depot->attended && !cox_book_is_busy(&proxy->file.book);
    if (given_back || cox_timer_is_set(proxy->farewell)) {
        depart(proxy);
        return;
    }
    if (proxy->hello)
        cox_upstream_close(proxy);
    cox_proxy_drop_node(proxy);
    cox_proxy_save(proxy, NULL, true);
}

void cox_proxy_beat(struct cox_proxy *proxy)
{
    if (proxy->node && cox_monotonic_ms() - proxy->seen_ms > NODE_SILENCE_MS)
        on_node_closed(proxy);
    if (!proxy->hello)
        cox_upstream_beat(proxy, json_object());
    if (!proxy->depot->attended)
        cox_mates_review(proxy);
}

/* What a server would hand out: the pool's count, or the node's own, within its offer. */
static int64_t handed_out(const struct cox_proxy *proxy, const char *key)
{
    const json_t *fixed = json_object_get(proxy->depot->roster, "fixed");
    int64_t count = cox_json_int(fixed, key, cox_json_int(proxy->hello, key, 0));
    return COX_MIN(count, cox_json_int(json_object_get(proxy->hello, "offer"), key, count));
}

static void welcome(struct cox_proxy *proxy)
{
    struct cox_resources total = {handed_out(proxy, "cpus"), handed_out(proxy, "mem_bytes"),
                                  handed_out(proxy, "gpus")};
    cox_conn_send_json(proxy->node, COX_MSG_WELCOME, 0,
                       json_pack("{s:i, s:s, s:I, s:I, s:I}", "version", COX_PROTOCOL_VERSION,
                                 "host", proxy->name, "cpus", (json_int_t)total.cpus, "mem_bytes",
                                 (json_int_t)total.mem_bytes, "gpus", (json_int_t)total.gpus));
    struct cox_buf entries = {0};
    cox_book_give_back_misfits(&proxy->file.book, total, &entries);
    cox_proxy_decide(proxy, &entries);
}

static void on_hello(struct cox_proxy *proxy, json_t *hello)
{
    struct cox_book *book = &proxy->file.book;
    const json_t *earlier = json_object_get(book->facts, "hello");
    bool remembers =
        cox_streq(cox_json_word(hello, "instance"), cox_json_word(earlier, "instance"));
    bool first = !earlier;
    cox_upstream_close(proxy);
    struct cox_buf entries = {0};
    cox_book_reconcile(book, json_object_get(hello, "runs"), remembers,
                       "its node was restarted, or lost its record of the task", cox_wall_us(),
                       &entries);
    cox_proxy_decide(proxy, &entries);
    json_object_del(hello, "runs");
    proxy->hello = hello;
    if (first) {
        proxy->busy_ms = cox_monotonic_ms();
        cox_book_file_note(&proxy->file,
                           json_pack("{s:I}", "joined_us", (json_int_t)cox_wall_us()));
    }
    cox_book_file_note(&proxy->file, json_pack("{s:O}", "hello", hello));
    if (first)
        cox_proxy_save(proxy, NULL, true);
    welcome(proxy);
    struct cox_book_job *job = NULL;
    TAILQ_FOREACH (job, &book->jobs, link)
        job->told = false;
    cox_upstream_offer(proxy);
}

static void on_node_frame(void *arg, const struct cox_frame *frame)
{
    struct cox_proxy *proxy = arg;
    uint32_t type = frame->type;
    proxy->seen_ms = cox_monotonic_ms();
    bool is_json = type == COX_MSG_HELLO || type == COX_MSG_HEARTBEAT;
    json_t *json = is_json ? cox_frame_json(frame) : NULL;
    if (!proxy->hello) {
        if (json && type == COX_MSG_HELLO)
            on_hello(proxy, json_incref(json));
        else
            cox_proxy_drop_node(proxy);
    } else if (json && type == COX_MSG_HEARTBEAT) {
        cox_upstream_beat(proxy, json_incref(json));
    } else if (type >= COX_MSG_STARTED && type <= COX_MSG_RETURNED) {
        struct cox_buf storage = {0};
        struct cox_frame report = cox_mates_reword(proxy, frame, &storage);
        cox_proxy_enter(proxy, &report);
        proxy->busy_ms = proxy->seen_ms;
        cox_upstream_pass_on(proxy, &report);
        cox_buf_free(&storage);
    } else if (!cox_ferry_on_frame(proxy, frame) && !cox_routes_on_frame(proxy, frame)) {
        cox_upstream_pass_on(proxy, frame);
    }
    json_decref(json);
}

/* What it had written is still to be read from the plain end, which then closes. */
static void on_tunnel_closed(void *arg, const struct cox_error *why)
{
    (void)why;
    struct cox_proxy *proxy = arg;
    cox_tls_destroy(proxy->tls);
    proxy->tls = NULL;
}

void cox_proxy_admit(struct cox_proxy *proxy, struct cox_tls *tls)
{
    static const struct cox_conn_ops ops = {.frame = on_node_frame, .closed = on_node_closed};
    int pair[2];
    if (cox_proxy_standing(proxy) == COX_DEPARTED ||
        cox_socket_pair(pair, &(struct cox_error){0}) < 0) {
        cox_tls_destroy(tls);
        return;
    }
    if (proxy->hello)
        cox_upstream_close(proxy);
    cox_proxy_drop_node(proxy);
    proxy->tls = tls;
    proxy->seen_ms = cox_monotonic_ms();
    cox_tls_carry(tls, pair[0], on_tunnel_closed, proxy);
    proxy->node = cox_conn_create(proxy->depot->agent->base, pair[1], &ops, proxy);
    cox_conn_trust(proxy->node);
}

struct cox_proxy *cox_proxy_create(struct cox_depot *depot, const char *name, const json_t *entry)
{
    struct event_base *base = depot->agent->base;
    struct cox_proxy *proxy = cox_alloc(1, sizeof(*proxy));
    proxy->depot = depot;
    char *path = cox_strdupf("%s/books/%s", depot->dir, name);
    char *boot = cox_stage_boot_id();
    json_t *facts = json_copy((json_t *)entry);
    cox_json_set_str(facts, "scratch_dir", depot->scratch_dir);
    cox_book_file_take_up(&proxy->file, path, facts, boot);
    json_decref(facts);
    free(boot);
    free(path);
    proxy->name = cox_strdup(name);
    proxy->busy_ms = proxy->seen_ms = cox_monotonic_ms();
    proxy->settle = cox_timer_create(base, settle, proxy);
    proxy->relink = cox_timer_create(base, cox_upstream_offer, proxy);
    proxy->farewell = cox_timer_create(base, depart, proxy);
    json_t *settings =
        json_pack("{s:O*}", "scratch_dir", json_object_get(facts_of(proxy), "scratch_dir"));
    proxy->stand_in = (struct cox_agent){.base = base, .settings = settings, .welcomed = true};
    TAILQ_INSERT_TAIL(&depot->proxies, proxy, link);
    cox_timer_set(proxy->settle, 0);
    cox_timer_set(proxy->relink, 0);
    return proxy;
}

void cox_proxy_destroy(struct cox_proxy *proxy, bool with_file)
{
    cox_upstream_close(proxy);
    cox_proxy_drop_node(proxy);
    if (with_file)
        unlink(proxy->file.path);
    else
        cox_book_file_seal(&proxy->file);
    TAILQ_REMOVE(&proxy->depot->proxies, proxy, link);
    cox_timer_destroy(proxy->settle);
    cox_timer_destroy(proxy->relink);
    cox_timer_destroy(proxy->farewell);
    json_decref(proxy->stand_in.settings);
    cox_book_file_close(&proxy->file);
    json_decref(proxy->spare_copies);
    free(proxy->trouble);
    free(proxy->name);
    free(proxy);
}
