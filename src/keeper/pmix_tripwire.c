/* Every version of libpmix names its namespace in its greeting, and then waits for an answer. Any
 * other user of the host can connect too, so nothing but that name counts. */
#include "keeper/pmix_tripwire.h"

#include "base/channel.h"
#include "base/mem.h"

#include <event2/event.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_CALLERS = 16, MAX_GREETING_BYTES = 16 << 10 };

struct caller {
    struct cox_pmix_tripwire *tripwire;
    struct cox_channel *channel; /* NULL in a free place */
};

struct cox_pmix_tripwire {
    struct event *listener;
    char *name;
    void (*tripped)(void *arg);
    void *arg;
    struct caller callers[MAX_CALLERS]; /* a new one takes the place of the oldest */
    size_t call_count;
};

static void hang_up(void *arg, int code)
{
    (void)code;
    struct caller *caller = arg;
    cox_channel_destroy(caller->channel);
    caller->channel = NULL;
}

static void on_greeting(void *arg)
{
    struct caller *caller = arg;
    const struct cox_pmix_tripwire *tripwire = caller->tripwire;
    const struct cox_buf *input = cox_channel_input(caller->channel);
    if (input->size > MAX_GREETING_BYTES)
        hang_up(caller, 0);
    else if (memmem(input->data, input->size, tripwire->name, strlen(tripwire->name)))
        tripwire->tripped(tripwire->arg);
}

static void on_call(evutil_socket_t listener, short what, void *arg)
{
    (void)what;
    static const struct cox_channel_ops ops = {.readable = on_greeting, .closed = hang_up};
    struct cox_pmix_tripwire *tripwire = arg;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    struct caller *caller = &tripwire->callers[tripwire->call_count++ % MAX_CALLERS];
    hang_up(caller, 0);
    caller->tripwire = tripwire;
    caller->channel = cox_channel_create(event_get_base(tripwire->listener), fd, &ops, caller);
}

static int listen_on_loopback(uint16_t *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0) {
        close(fd);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd;
}

struct cox_pmix_tripwire *cox_pmix_tripwire_create(struct event_base *base, const char *name,
                                                   struct cox_strv *env, void (*tripped)(void *arg),
                                                   void *arg)
{
    uint16_t port = 0;
    int fd = listen_on_loopback(&port);
    if (fd < 0)
        return NULL;
    struct cox_pmix_tripwire *tripwire = cox_alloc(1, sizeof(*tripwire));
    tripwire->name = cox_strdup(name);
    tripwire->tripped = tripped;
    tripwire->arg = arg;
    tripwire->listener = event_new(base, fd, EV_READ | EV_PERSIST, on_call, tripwire);
    event_add(tripwire->listener, NULL);

    static const char *const versions[] = {"2", "21", "3", "4", "41"};
    for (size_t i = 0; i < COX_COUNT(versions); i++)
        cox_strv_take(
            env, cox_strdupf("PMIX_SERVER_URI%s=cox.0;tcp4://127.0.0.1:%u", versions[i], port));
    cox_env_set(env, "PMIX_NAMESPACE", name);
    cox_env_set(env, "PMIX_SECURITY_MODE", "native");
    cox_env_set(env, "PMIX_GDS_MODULE", "hash");
    return tripwire;
}

void cox_pmix_tripwire_destroy(struct cox_pmix_tripwire *tripwire)
{
    if (!tripwire)
        return;
    for (size_t i = 0; i < MAX_CALLERS; i++)
        hang_up(&tripwire->callers[i], 0);
    int fd = event_get_fd(tripwire->listener);
    event_free(tripwire->listener);
    close(fd);
    free(tripwire->name);
    free(tripwire);
}
