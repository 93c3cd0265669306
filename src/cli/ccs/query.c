/* Sending blocks, but only on the server, without which no query could go on. */
#include "cli/ccs/query.h"

#include "base/mem.h"
#include "base/timer.h"
#include "cli/client.h"

#include <event2/event.h>
#include <stdlib.h>

enum { READ_BYTES = 64 << 10 };

struct cox_query {
    struct event_base *base;
    char *path;
    struct cox_buf body, reply;
    struct cox_client *client;
    struct cox_timer *start;
    struct event *readable;
    cox_query_fn *done;
    void *arg;
};

static void stop_listening(struct cox_query *query)
{
    if (query->readable)
        event_free(query->readable);
    query->readable = NULL;
}

static void fail(struct cox_query *query, struct cox_error *err)
{
    stop_listening(query);
    if (query->client && cox_client_should_repeat(query->client, err))
        cox_timer_set(query->start, 0);
    else
        query->done(query->arg, NULL, err);
}

static void conclude(struct cox_query *query)
{
    struct cox_error err;
    stop_listening(query);
    json_t *reply = cox_json_parse(cox_buf_str(&query->reply), query->reply.size, &err);
    query->done(query->arg, reply && cox_json_to_error(reply, &err) == 0 ? reply : NULL, &err);
    json_decref(reply);
}

static void read_reply(struct cox_query *query)
{
    struct cox_error err;
    while (cox_client_buffered(query->client)) {
        char *room = cox_buf_reserve(&query->reply, READ_BYTES);
        ssize_t count = cox_client_read(query->client, room, READ_BYTES, &err);
        if (count <= 0) {
            conclude(query);
            return;
        }
        cox_buf_commit(&query->reply, (size_t)count);
    }
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_query *query = arg;
    struct cox_error err;
    event_del(query->readable); /* before the client can close it */
    if (cox_client_receive(query->client, &err) < 0) {
        fail(query, &err);
        return;
    }
    if (cox_client_fd(query->client) >= 0)
        event_add(query->readable, NULL);
    read_reply(query);
}

static void start(void *arg)
{
    struct cox_query *query = arg;
    const struct cox_buf *body = &query->body;
    struct cox_error err;
    cox_buf_truncate(&query->reply, 0);
    if ((!query->client && !(query->client = cox_client_create(&err))) ||
        cox_client_begin(query->client, body->size ? "POST" : "GET", query->path,
                         (int64_t)body->size, &err) < 0 ||
        (body->size && cox_client_send(query->client, body->data, body->size, &err) < 0)) {
        fail(query, &err);
        return;
    }
    int fd = cox_client_fd(query->client);
    query->readable = event_new(query->base, fd, EV_READ | EV_PERSIST, on_readable, query);
    if (fd >= 0)
        event_add(query->readable, NULL);
    read_reply(query);
}

struct cox_query *cox_query_create(struct event_base *base, const char *path, json_t *body,
                                   cox_query_fn *done, void *arg)
{
    struct cox_query *query = cox_alloc(1, sizeof(*query));
    *query = (struct cox_query){.base = base,
                                .path = cox_strdup(path),
                                .start = cox_timer_create(base, start, query),
                                .done = done,
                                .arg = arg};
    if (body)
        cox_json_dump(body, &query->body);
    json_decref(body);
    cox_timer_set(query->start, 0);
    return query;
}

void cox_query_destroy(struct cox_query *query)
{
    if (!query)
        return;
    stop_listening(query);
    cox_timer_destroy(query->start);
    cox_client_destroy(query->client);
    cox_buf_free(&query->body);
    cox_buf_free(&query->reply);
    free(query->path);
    free(query);
}
