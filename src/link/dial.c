#include "link/dial.h"

#include "base/address.h"
#include "base/buf.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/timer.h"
#include "link/dial_tool.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

enum {
    HEAD_START_MS = 250,
    LOOKUP_MS = 15000,
    TUNNEL_MS = 30000,
    MAX_LOOKUP_BYTES = 16 << 10,
    MAX_ATTEMPTS = 64
};

struct attempt {
    struct cox_dial *dial;
    struct cox_endpoint endpoint;
    bool tunnelled;
    struct cox_timer *deadline; /* NULL until it has begun */
    struct event *event;        /* on a socket that is connecting, or on a look-up's output */
    struct cox_buf answer;
    struct cox_dial_tool *tool;
    struct cox_tls *tls;
    TAILQ_ENTRY(attempt) link;
};

struct cox_dial {
    struct event_base *base;
    char *identity, *key, *via;
    struct cox_strv via_env;
    int64_t connect_ms, handshake_ms;
    TAILQ_HEAD(, attempt) attempts; /* those that have not failed, in the order of trying */
    struct cox_strv seen;
    struct cox_timer *next;
    struct cox_buf failures;
    int code;
    cox_dial_done *done;
    void *arg;
};

static int take_socket(struct attempt *attempt)
{
    int fd = event_get_fd(attempt->event);
    event_free(attempt->event);
    attempt->event = NULL;
    return fd;
}

static void drop(struct attempt *attempt)
{
    TAILQ_REMOVE(&attempt->dial->attempts, attempt, link);
    if (attempt->event)
        close(take_socket(attempt));
    cox_tls_destroy(attempt->tls);
    cox_dial_tool_end(attempt->tool);
    cox_timer_destroy(attempt->deadline);
    cox_buf_free(&attempt->answer);
    free(attempt);
}

void cox_dial_cancel(struct cox_dial *dial)
{
    if (!dial)
        return;
    struct attempt *next = TAILQ_FIRST(&dial->attempts);
    for (struct attempt *attempt; (attempt = next);) {
        next = TAILQ_NEXT(attempt, link);
        drop(attempt);
    }
    cox_timer_destroy(dial->next);
    cox_strv_free(&dial->via_env);
    cox_strv_free(&dial->seen);
    cox_buf_free(&dial->failures);
    free(dial->identity);
    free(dial->key);
    free(dial->via);
    free(dial);
}

static void conclude(struct cox_dial *dial, struct cox_tls *tls)
{
    struct cox_error err;
    cox_fail(&err, dial->code ? dial->code : EDESTADDRREQ, "%s",
             dial->failures.size ? dial->failures.data : "there is no address to try");
    cox_dial_done *done = dial->done;
    void *arg = dial->arg;
    cox_dial_cancel(dial);
    done(arg, tls, tls ? NULL : &err);
}

static void fail(struct attempt *attempt, int code, const char *reason)
{
    struct cox_dial *dial = attempt->dial;
    char *address = cox_endpoint_format(&attempt->endpoint);
    cox_buf_addf(&dial->failures, "%s%s%s%s: %s", dial->failures.size ? "; " : "", address,
                 attempt->tunnelled ? " via " : "", attempt->tunnelled ? dial->via : "", reason);
    free(address);
    if (dial->code != EKEYREJECTED)
        dial->code = code;
    drop(attempt);
    cox_timer_set(dial->next, 0);
}

static void on_deadline(void *arg)
{
    fail(arg, ETIMEDOUT, "no answer");
}

static void on_ready(void *arg)
{
    struct attempt *attempt = arg;
    struct cox_tls *tls = attempt->tls;
    cox_dial_tool_release(attempt->tool);
    attempt->tool = NULL;
    attempt->tls = NULL;
    conclude(attempt->dial, tls);
}

static void on_refused(void *arg, const struct cox_error *why)
{
    struct attempt *attempt = arg;
    char *complaint = why->code == EKEYREJECTED ? NULL : cox_dial_tool_complaint(attempt->tool);
    fail(attempt, why->code, complaint ? complaint : why->message);
    free(complaint);
}

static void shake_hands(struct attempt *attempt, int fd, int64_t patience_ms)
{
    static const struct cox_tls_ops ops = {on_ready, on_refused};
    const struct cox_dial *dial = attempt->dial;
    attempt->tls = cox_tls_connect(dial->base, fd, dial->identity, dial->key, &ops, attempt);
    cox_timer_set(attempt->deadline, patience_ms);
}

static void on_connected(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct attempt *attempt = arg;
    int code = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
    if (code)
        fail(attempt, code, strerror(code));
    else
        shake_hands(attempt, take_socket(attempt), attempt->dial->handshake_ms);
}

/* Before `later`, or last if that is NULL. */
static void add_attempt(struct cox_dial *dial, const struct cox_endpoint *endpoint, bool tunnelled,
                        struct attempt *later)
{
    char *name = cox_strdupf("%d %d %s", tunnelled, endpoint->port, endpoint->host);
    bool wanted = dial->seen.count < MAX_ATTEMPTS;
    for (size_t i = 0; i < dial->seen.count; i++)
        wanted &= !cox_streq(dial->seen.items[i], name);
    if (!wanted) {
        free(name);
        return;
    }
    cox_strv_take(&dial->seen, name);
    struct attempt *attempt = cox_alloc(1, sizeof(*attempt));
    *attempt = (struct attempt){.dial = dial, .endpoint = *endpoint, .tunnelled = tunnelled};
    if (later)
        TAILQ_INSERT_BEFORE(later, attempt, link);
    else
        TAILQ_INSERT_TAIL(&dial->attempts, attempt, link);
}

static bool is_this_machine(const union cox_address *address)
{
    return cox_address_is_loopback(address) || cox_address_is_wildcard(address);
}

/* Each line starts with an address. A loopback one means that this machine has the server's name.
 */
static void take_answer(struct attempt *lookup)
{
    bool any = false;
    char *rest = lookup->answer.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        line[strcspn(line, " \t")] = '\0';
        union cox_address address;
        if (!cox_address_parse(line, lookup->endpoint.port, &address) || is_this_machine(&address))
            continue;
        struct cox_endpoint found = cox_address_endpoint(&address);
        add_attempt(lookup->dial, &found, false, lookup);
        any = true;
    }
    cox_timer_set(lookup->dial->next, 0);
    if (any)
        drop(lookup);
    else
        fail(lookup, EHOSTUNREACH,
             lookup->answer.size ? "here that name means this machine itself" : "unknown name");
}

static void on_answer(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct attempt *lookup = arg;
    ssize_t count = read(fd, cox_buf_reserve(&lookup->answer, MAX_LOOKUP_BYTES), MAX_LOOKUP_BYTES);
    cox_buf_commit(&lookup->answer, (size_t)COX_MAX(count, 0));
    if (count <= 0 || lookup->answer.size >= MAX_LOOKUP_BYTES)
        take_answer(lookup);
}

static void await(struct attempt *attempt, int fd, short what, event_callback_fn callback,
                  int64_t patience_ms)
{
    attempt->event = event_new(attempt->dial->base, fd, what, callback, attempt);
    event_add(attempt->event, NULL);
    cox_timer_set(attempt->deadline, patience_ms);
}

static void begin(struct attempt *attempt)
{
    struct cox_dial *dial = attempt->dial;
    const struct cox_endpoint *endpoint = &attempt->endpoint;
    attempt->deadline = cox_timer_create(dial->base, on_deadline, attempt);
    union cox_address address;
    int fd = -1;
    if (!attempt->tunnelled && cox_address_parse(endpoint->host, endpoint->port, &address)) {
        fd = cox_tcp_connect(&address);
        if (fd < 0)
            fail(attempt, errno, strerror(errno));
        else
            await(attempt, fd, EV_WRITE, on_connected, dial->connect_ms);
        return;
    }
    struct cox_error err;
    attempt->tool = attempt->tunnelled
                        ? cox_dial_tool_tunnel(dial->via, &dial->via_env, endpoint, &fd, &err)
                        : cox_dial_tool_look_up(endpoint->host, &fd, &err);
    if (!attempt->tool)
        fail(attempt, err.code, err.message);
    else if (attempt->tunnelled)
        shake_hands(attempt, fd, TUNNEL_MS);
    else
        await(attempt, fd, EV_READ | EV_PERSIST, on_answer, LOOKUP_MS);
}

static void try_next(void *arg)
{
    struct cox_dial *dial = arg;
    struct attempt *first = TAILQ_FIRST(&dial->attempts);
    struct attempt *attempt = first;
    while (attempt && attempt->deadline)
        attempt = TAILQ_NEXT(attempt, link);
    if (!first) {
        conclude(dial, NULL);
    } else if (attempt && (!attempt->tunnelled || attempt == first)) { /* one login at a time */
        cox_timer_set(dial->next, HEAD_START_MS);
        begin(attempt);
    }
}

static void add_planned(struct cox_dial *dial, const struct cox_strv *addresses, bool tunnelled)
{
    for (size_t i = 0; i < addresses->count; i++) {
        struct cox_endpoint endpoint;
        struct cox_error ignored;
        union cox_address address;
        if (cox_endpoint_parse(addresses->items[i], &endpoint, &ignored) < 0 || endpoint.port < 1)
            continue;
        bool of_the_tunnel =
            dial->via && cox_address_parse(endpoint.host, 0, &address) && is_this_machine(&address);
        if (tunnelled || !of_the_tunnel)
            add_attempt(dial, &endpoint, tunnelled, NULL);
    }
}

struct cox_dial *cox_dial_start(struct event_base *base, const struct cox_dial_plan *plan,
                                cox_dial_done *done, void *arg)
{
    struct cox_dial *dial = cox_alloc(1, sizeof(*dial));
    *dial = (struct cox_dial){.base = base,
                              .identity = cox_strdup(plan->identity),
                              .key = cox_strdup(plan->key),
                              .via = cox_strdup(plan->via),
                              .connect_ms = plan->connect_ms,
                              .handshake_ms = plan->handshake_ms,
                              .done = done,
                              .arg = arg};
    TAILQ_INIT(&dial->attempts);
    add_planned(dial, plan->addresses, false);
    if (plan->via) {
        cox_strv_add_all(&dial->via_env, plan->via_env->items);
        add_planned(dial, plan->addresses, true);
    }
    dial->next = cox_timer_create(base, try_next, dial);
    cox_timer_set(dial->next, 0);
    return dial;
}
