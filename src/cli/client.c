/* The connection is kept between requests, and a request's head waits for its body so that both
 * leave in one system call. */
#include "cli/client.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "cli/portal.h"
#include "cli/print.h"
#include "cli/reply.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    RECEIVE_BYTES = 96 << 10,        /* more would cost every command a mapping of its own */
    MAX_READ_AHEAD_BYTES = 16 << 20, /* taken in while the server will not take ours */
    MAX_STARTS = 10,
    MAX_QUICK_LOSSES = 200,
    QUICK_LOSS_MS = 1000,
    PAUSE_MS = 10,
    FAR_PAUSE_MS = 300,
};

struct cox_client {
    struct cox_home home;
    bool passive;
    int64_t deadline_ms;

    const struct cox_portal *portal;
    struct cox_portal login;
    bool answered; /* it has been there, so if it is gone it may be back soon */

    struct cox_portal_line line;
    char *token;
    int64_t connected_ms;
    unsigned quick_losses;

    struct cox_buf output, records;
    bool chunked;
    int64_t unsent_bytes; /* of the request's body; negative until a chunked one has ended */
    struct cox_reply reply;
    struct cox_buf input;
};

struct cox_client *cox_client_create_for(const struct cox_portal *portal, struct cox_error *err)
{
    struct cox_client *client = cox_alloc(1, sizeof(*client));
    client->line.fd = -1;
    client->portal = portal;
    if (cox_home_open(&client->home, err) == 0)
        return client;
    free(client);
    return NULL;
}

struct cox_client *cox_client_create(struct cox_error *err)
{
    struct cox_client *client = cox_client_create_for(NULL, err);
    int logins = client ? cox_portal_load(&client->login, err) : -1;
    if (logins > 0)
        client->portal = &client->login;
    if (logins >= 0)
        return client;
    cox_client_destroy(client);
    return NULL;
}

const struct cox_portal *cox_client_portal(const struct cox_client *client)
{
    return client->portal;
}

void cox_client_destroy(struct cox_client *client)
{
    if (!client)
        return;
    cox_client_disconnect(client);
    cox_home_free(&client->home);
    cox_reply_free(&client->reply);
    cox_buf_free(&client->output);
    cox_buf_free(&client->records);
    cox_buf_free(&client->input);
    cox_portal_free(&client->login);
    free(client->token);
    free(client);
}

const struct cox_home *cox_client_home(const struct cox_client *client)
{
    return &client->home;
}

void cox_client_set_passive(struct cox_client *client, bool passive)
{
    client->passive = passive;
}

void cox_client_set_deadline(struct cox_client *client, int64_t deadline_ms)
{
    client->deadline_ms = deadline_ms;
}

void cox_client_disconnect(struct cox_client *client)
{
    cox_portal_hang_up(&client->line);
    cox_buf_truncate(&client->records, 0);
}

bool cox_client_should_repeat(struct cox_client *client, const struct cox_error *err)
{
    if (err->code != ECONNRESET)
        return false;
    if (cox_monotonic_ms() - client->connected_ms > QUICK_LOSS_MS)
        client->quick_losses = 0;
    poll(NULL, 0, client->portal && client->quick_losses ? FAR_PAUSE_MS : PAUSE_MS);
    return ++client->quick_losses < MAX_QUICK_LOSSES;
}

/* A server may be stopping, or be killed, at any point between our starting and reaching it. */
static int reach_server(struct cox_client *client, struct cox_error *err)
{
    for (int starts = 0;; starts++) {
        int fd = cox_unix_connect(client->home.api_socket, err);
        if (fd >= 0 || (err->code != ENOENT && err->code != ECONNREFUSED))
            return fd;
        if (client->passive)
            return cox_fail(err, ECONNREFUSED, "no server is running");
        if (starts == MAX_STARTS) {
            cox_fail(err, ECONNREFUSED, "the server does not stay up");
            return cox_error_hint(err, "its log is '%s'", client->home.log_path);
        }
        if (starts)
            poll(NULL, 0, PAUSE_MS * starts);
        if (cox_home_start_server(&client->home, err) < 0 && err->code != ECONNRESET)
            return -1;
    }
}

static int reach_portal(struct cox_client *client, struct cox_error *err)
{
    int result = cox_portal_connect(client->portal, &client->line, err);
    client->connected_ms = cox_monotonic_ms();
    cox_str_replace(&client->token, client->portal->token);
    if (result < 0 && err->code == EHOSTUNREACH && client->answered)
        err->code = client->passive ? ECONNREFUSED : ECONNRESET;
    return result;
}

static int connect_anew(struct cox_client *client, struct cox_error *err)
{
    cox_client_disconnect(client);
    if (client->portal)
        return reach_portal(client, err);
    client->line.fd = reach_server(client, err);
    if (client->line.fd < 0)
        return -1;
    client->connected_ms = cox_monotonic_ms();
    free(client->token);
    client->token = cox_file_first_line(client->home.token_path);
    if (client->token)
        return 0;
    cox_fail_errno(err, "cannot read the token '%s'", client->home.token_path);
    struct ucred server = {0};
    getsockopt(client->line.fd, SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){sizeof(server)});
    cox_client_disconnect(client);
    return cox_error_hint(err,
                          "end the server with `kill %d`; jobs go on, and the next server "
                          "makes a new token",
                          (int)server.pid);
}

/* What happened on the socket, or -1 once the deadline has passed. */
static int await_socket(struct cox_client *client, short events, struct cox_error *err)
{
    for (;;) {
        int64_t left_ms = client->deadline_ms - cox_monotonic_ms();
        int timeout_ms = client->deadline_ms ? (int)COX_MIN(COX_MAX(left_ms, 0), INT_MAX) : -1;
        struct pollfd socket = {.fd = client->line.fd, .events = events};
        if (poll(&socket, 1, timeout_ms) > 0)
            return socket.revents;
        if (client->deadline_ms && left_ms <= 0) {
            cox_client_disconnect(client);
            return cox_fail(err, ETIMEDOUT, "the server does not answer");
        }
    }
}

/* What has come may hold no whole record, or the last of them. */
static int take_records(struct cox_client *client, const char *data, size_t size,
                        struct cox_error *err)
{
    struct cox_buf plain = {0};
    cox_buf_add(&client->line.received, data, size);
    bool open =
        cox_secure_read(client->line.secure, &client->line.received, &plain, &client->records);
    int result = plain.size ? cox_reply_feed(&client->reply, plain.data, plain.size, err) : 0;
    cox_buf_free(&plain);
    if (result < 0 || open)
        return result;
    cox_client_disconnect(client);
    return cox_reply_feed(&client->reply, NULL, 0, err);
}

int cox_client_receive(struct cox_client *client, struct cox_error *err)
{
    ssize_t size = 0;
    char *data = cox_buf_reserve(&client->input, RECEIVE_BYTES);
    if (client->line.fd >= 0) {
        if (client->deadline_ms && await_socket(client, POLLIN, err) < 0)
            return -1;
        size = TEMP_FAILURE_RETRY(recv(client->line.fd, data, RECEIVE_BYTES, 0));
    }
    int result = client->line.secure && size > 0
                     ? take_records(client, data, (size_t)size, err)
                     : cox_reply_feed(&client->reply, data, (size_t)COX_MAX(size, 0), err);
    if (result < 0 || size <= 0)
        cox_client_disconnect(client);
    if (result < 0 && !client->portal)
        return cox_error_hint(err, "the server's log is '%s'", client->home.log_path);
    return result;
}

/* An answer that is not ours comes from a proxy, or from some other site. */
static void explain_foreign_status(const struct cox_client *client, struct cox_error *err)
{
    int status = client->reply.status;
    bool gone = status >= 502 && status <= 504;
    cox_fail(err, gone && client->answered ? ECONNRESET : EIO, "the server answered with status %d",
             status);
    if (gone)
        cox_error_hint(err, "a proxy is there, and cannot reach cox: `cox server start` on its "
                            "machine brings it back");
    else if (status == 413)
        cox_error_hint(err, "a proxy limits the size; in nginx that is client_max_body_size");
    else if (client->portal)
        cox_error_hint(err, "that was not cox: is the URL right, with its path?");
}

static int read_refusal(struct cox_client *client, struct cox_error *err)
{
    json_t *reply = cox_client_read_json(client, err);
    if (cox_json_to_error(reply, err) == 0 && client->reply.complete) {
        explain_foreign_status(client, err);
    } else if (client->reply.status == 401 && client->portal == &client->login) {
        char *url = cox_site_url_format(&client->portal->url);
        cox_fail(err, EACCES, "your login at %s has expired or been revoked", url);
        cox_error_hint(err, "run `cox login %s` again", url);
        free(url);
    }
    json_decref(reply);
    return -1;
}

static bool is_refused(const struct cox_client *client)
{
    return client->reply.status >= 300;
}

/* The server takes no more: find out whether it said why. */
static int explain_failed_send(struct cox_client *client, struct cox_error *err)
{
    while (!client->reply.complete) {
        if (cox_client_receive(client, err) < 0)
            return -1;
    }
    cox_client_disconnect(client);
    return is_refused(client) ? read_refusal(client, err) : 0;
}

/* Listens while it waits, since the server may refuse early or have output of its own. */
static int await_room(struct cox_client *client, struct cox_error *err)
{
    bool listen = cox_reply_unread(&client->reply) < MAX_READ_AHEAD_BYTES;
    int events = await_socket(client, listen ? POLLIN | POLLOUT : POLLOUT, err);
    if (events < 0 || (listen && (events & POLLIN) && cox_client_receive(client, err) < 0))
        return -1;
    return is_refused(client) ? read_refusal(client, err) : 0;
}

static int flush(struct cox_client *client, struct cox_error *err)
{
    int result = 0;
    struct cox_buf *bytes = client->line.secure ? &client->records : &client->output;
    if (client->line.secure && client->output.size)
        cox_secure_write(client->line.secure, client->output.data, client->output.size, bytes);
    for (size_t sent = 0; result == 0 && sent < bytes->size;) {
        ssize_t count = send(client->line.fd, bytes->data + sent, bytes->size - sent,
                             MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count >= 0) {
            sent += (size_t)count;
        } else if (errno == EAGAIN) {
            result = await_room(client, err);
        } else {
            result = explain_failed_send(client, err);
            break;
        }
    }
    cox_buf_truncate(&client->output, 0);
    cox_buf_truncate(&client->records, 0);
    if (result < 0)
        cox_client_disconnect(client);
    return result;
}

/* An idle connection has nothing to read unless the server has closed it. */
static bool reusable(const struct cox_client *client)
{
    return client->line.fd >= 0 && client->reply.reusable && client->unsent_bytes == 0 &&
           poll(&(struct pollfd){.fd = client->line.fd, .events = POLLIN}, 1, 0) == 0;
}

static int begin(struct cox_client *client, const char *method, const char *path, const char *type,
                 int64_t body_bytes, struct cox_error *err)
{
    if (!reusable(client) && connect_anew(client, err) < 0)
        return -1;
    cox_reply_reset(&client->reply);
    client->chunked = body_bytes == COX_BODY_CHUNKED;
    client->unsent_bytes = body_bytes;

    struct cox_buf *head = &client->output;
    cox_buf_truncate(head, 0);
    const struct cox_site_url *url = client->portal ? &client->portal->url : NULL;
    cox_buf_addf(head, "%s %s/api/v1%s HTTP/1.1\r\nHost: %s\r\n", method, url ? url->prefix : "",
                 path, url ? url->authority : "localhost");
    if (client->token)
        cox_buf_addf(head, "Authorization: Bearer %s\r\n", client->token);
    if (body_bytes)
        cox_buf_addf(head, "Content-Type: application/%s\r\n", type);
    if (client->chunked)
        cox_buf_add_str(head, "Transfer-Encoding: chunked\r\n");
    else if (!cox_streq(method, "GET"))
        cox_buf_addf(head, "Content-Length: %" PRId64 "\r\n", body_bytes);
    cox_buf_add_str(head, "\r\n");
    return body_bytes > 0 ? 0 : flush(client, err);
}

int cox_client_begin(struct cox_client *client, const char *method, const char *path,
                     int64_t body_bytes, struct cox_error *err)
{
    return begin(client, method, path, "octet-stream", body_bytes, err);
}

int cox_client_send(struct cox_client *client, const void *data, size_t size, struct cox_error *err)
{
    if (client->chunked)
        cox_buf_addf(&client->output, "%zx\r\n", size);
    cox_buf_add(&client->output, data, size);
    if (client->chunked)
        cox_buf_add_str(&client->output, "\r\n");
    if (!client->chunked)
        client->unsent_bytes -= (int64_t)size;
    else if (!size)
        client->unsent_bytes = 0;
    return flush(client, err);
}

int cox_client_await(struct cox_client *client, struct cox_error *err)
{
    if (flush(client, err) < 0)
        return -1;
    while (!client->reply.status) {
        if (cox_client_receive(client, err) < 0)
            return -1;
    }
    client->answered |= !is_refused(client);
    const char *problems = cox_client_header(client, "Cox-Problems");
    if (problems)
        cox_print_note("%s", problems);
    return is_refused(client) ? read_refusal(client, err) : 0;
}

const char *cox_client_header(const struct cox_client *client, const char *name)
{
    return cox_reply_header(&client->reply, name);
}

int cox_client_fd(const struct cox_client *client)
{
    return client->line.fd;
}

bool cox_client_buffered(const struct cox_client *client)
{
    return client->reply.complete || cox_reply_unread(&client->reply) > 0;
}

ssize_t cox_client_read(struct cox_client *client, void *data, size_t size, struct cox_error *err)
{
    while (!cox_client_buffered(client)) {
        if (cox_client_receive(client, err) < 0)
            return -1;
    }
    return (ssize_t)cox_reply_take(&client->reply, data, size);
}

json_t *cox_client_read_json(struct cox_client *client, struct cox_error *err)
{
    struct cox_reply *reply = &client->reply;
    while (!reply->complete) {
        if (cox_client_receive(client, err) < 0)
            return NULL;
    }
    size_t size = cox_reply_unread(reply);
    if (!size)
        return json_object();
    return cox_json_parse(reply->body.data + reply->taken, size, err);
}

static json_t *exchange(struct cox_client *client, const char *method, const char *path,
                        const json_t *body, bool repeat, struct cox_error *err)
{
    struct cox_buf text = {0};
    if (body)
        cox_json_dump(body, &text);
    json_t *reply = NULL;
    do {
        if (begin(client, method, path, "json", (int64_t)text.size, err) == 0 &&
            cox_client_send(client, text.data, text.size, err) == 0 &&
            cox_client_await(client, err) == 0)
            reply = cox_client_read_json(client, err);
    } while (!reply && repeat && cox_client_should_repeat(client, err));
    cox_buf_free(&text);
    return reply;
}

json_t *cox_client_call(struct cox_client *client, const char *method, const char *path,
                        const json_t *body, struct cox_error *err)
{
    return exchange(client, method, path, body, cox_streq(method, "GET"), err);
}

json_t *cox_client_insist(struct cox_client *client, const char *method, const char *path,
                          const json_t *body, struct cox_error *err)
{
    return exchange(client, method, path, body, true, err);
}
