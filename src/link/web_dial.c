#include "link/web_dial.h"

#include "base/clock.h"
#include "base/mem.h"
#include "link/dial_tool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum { READ_BYTES = 16 << 10, MAX_LOOKUP_BYTES = 64 << 10, MOST_ADDRESSES = 8 };

static bool await(int fd, short events, int64_t deadline_ms)
{
    for (int64_t left_ms; (left_ms = deadline_ms - cox_monotonic_ms()) > 0;) {
        if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, (int)left_ms) > 0)
            return true;
    }
    errno = ETIMEDOUT;
    return false;
}

/* False, with errno, at the end. */
static bool read_more(int fd, struct cox_buf *out, int64_t deadline_ms)
{
    if (!await(fd, POLLIN, deadline_ms))
        return false;
    errno = ECONNRESET;
    ssize_t count = read(fd, cox_buf_reserve(out, READ_BYTES), READ_BYTES);
    cox_buf_commit(out, (size_t)COX_MAX(count, 0));
    return count > 0;
}

static size_t read_addresses(char *text, int port, union cox_address addresses[MOST_ADDRESSES])
{
    size_t count = 0;
    for (char *line; count < MOST_ADDRESSES && (line = strsep(&text, "\n"));) {
        line[strcspn(line, " \t")] = '\0';
        if (cox_address_parse(line, port, &addresses[count]) &&
            (!count || !cox_address_same_host(&addresses[count - 1], &addresses[count])))
            count++;
    }
    return count;
}

static size_t look_up(const struct cox_endpoint *endpoint, int64_t patience_ms,
                      union cox_address addresses[MOST_ADDRESSES], struct cox_error *err)
{
    if (cox_address_parse(endpoint->host, endpoint->port, addresses))
        return 1;
    int fd = -1;
    struct cox_dial_tool *tool = cox_dial_tool_look_up(endpoint->host, &fd, err);
    if (!tool)
        return 0;
    struct cox_buf answer = {0};
    int64_t deadline_ms = cox_monotonic_ms() + patience_ms;
    for (bool more = true; more && answer.size < MAX_LOOKUP_BYTES;)
        more = read_more(fd, &answer, deadline_ms);
    close(fd);
    cox_dial_tool_end(tool);
    size_t count = read_addresses(answer.data, endpoint->port, addresses);
    cox_buf_free(&answer);
    if (!count)
        cox_fail(err, EHOSTUNREACH, "the name '%s' is not known", endpoint->host);
    return count;
}

static int connect_to(const union cox_address *address, int64_t patience_ms, struct cox_error *err)
{
    int fd = cox_tcp_connect(address);
    int code = 0;
    if (fd < 0 || !await(fd, POLLOUT, cox_monotonic_ms() + patience_ms) ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)}) < 0)
        code = errno;
    if (code) {
        if (fd >= 0)
            close(fd);
        return cox_fail(err, code, "%s", strerror(code));
    }
    fcntl(fd, F_SETFL, 0);
    return fd;
}

int cox_web_dial(const struct cox_endpoint *endpoint, int64_t patience_ms, struct cox_error *err)
{
    union cox_address addresses[MOST_ADDRESSES];
    size_t count = look_up(endpoint, patience_ms, addresses, err);
    int fd = -1;
    for (size_t i = 0; i < count && fd < 0; i++)
        fd = connect_to(&addresses[i], patience_ms, err);
    return fd;
}

struct cox_secure *cox_web_shake(int fd, const char *host, int64_t patience_ms,
                                 struct cox_buf *received, struct cox_error *err)
{
    struct cox_secure *secure = cox_secure_connect(host);
    struct cox_buf to_send = {0};
    int64_t deadline_ms = cox_monotonic_ms() + patience_ms;
    int state = 0;
    do {
        state = cox_secure_shake(secure, received, &to_send);
        if (to_send.size) /* it is small, and a failure shows in reading */
            send(fd, to_send.data, to_send.size, MSG_NOSIGNAL);
        cox_buf_truncate(&to_send, 0);
    } while (state == 0 && read_more(fd, received, deadline_ms));
    if (state == 0)
        cox_fail_errno(err, "the TLS handshake has failed");
    else if (state < 0)
        cox_fail(err, EPROTO, "what answers there does not speak HTTPS");
    cox_buf_free(&to_send);
    if (state > 0)
        return secure;
    cox_secure_destroy(secure);
    return NULL;
}
