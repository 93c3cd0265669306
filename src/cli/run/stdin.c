/* A thread peeks at the input and posts what it sees. The server answers when the program has read
 * that, and only then is it consumed here. A terminal cannot be peeked at, so it is just read. */
#include "cli/run/stdin.h"

#include "base/fs.h"
#include "base/mem.h"
#include "cli/route.h"
#include "cli/run/thread.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

enum { FIRST_PIECE_BYTES = 64 << 10, MAX_PIECE_BYTES = 1 << 20, PAUSE_MS = 100 };
enum source { FROM_FILE, FROM_PIPE, FROM_SOCKET, FROM_OTHER };

/* There is one standard input, and its thread may be in use until the process ends. */
static struct {
    int64_t job;
    struct cox_client *client;
    enum source source;
    int copy[2]; /* a pipe that tee(2) fills */
    char *piece;

    pthread_mutex_t lock; /* guards the rest */
    int64_t consumed_bytes;
    bool settled;
} input = {.lock = PTHREAD_MUTEX_INITIALIZER};

bool cox_stdin_exists(void)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) < 0 ||
        (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3)))
        return false;
    if (S_ISREG(status.st_mode))
        input.source = FROM_FILE;
    else if (S_ISFIFO(status.st_mode))
        input.source = FROM_PIPE;
    else
        input.source = S_ISSOCK(status.st_mode) ? FROM_SOCKET : FROM_OTHER;
    return true;
}

static bool readable(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) > 0;
}

static ssize_t peek_once(size_t size)
{
    switch (input.source) {
    case FROM_FILE:
        return pread(STDIN_FILENO, input.piece, size, lseek(STDIN_FILENO, 0, SEEK_CUR));
    case FROM_SOCKET:
        return recv(STDIN_FILENO, input.piece, size, MSG_PEEK);
    case FROM_PIPE: {
        ssize_t count = tee(STDIN_FILENO, input.copy[1], size, 0);
        return count > 0 ? cox_read_all(input.copy[0], input.piece, (size_t)count) : count;
    }
    default:
        return read(STDIN_FILENO, input.piece, size);
    }
}

/* The size of the next piece; 0 at the end, which is also what an unreadable input gives. */
static size_t peek(size_t size)
{
    for (;;) {
        readable(-1);
        if (input.source == FROM_OTHER && !cox_terminal_foreground(STDIN_FILENO)) {
            poll(NULL, 0, PAUSE_MS); /* nothing announces a return to the foreground */
            continue;
        }
        ssize_t count = peek_once(size);
        if (count >= 0)
            return (size_t)count;
        if (errno == EAGAIN || errno == EINTR)
            continue;
        if (input.source == FROM_OTHER && cox_terminal_foreground(STDIN_FILENO))
            return 0;
        input.source = FROM_OTHER; /* some kernels and files allow no peeking */
    }
}

static void discard(int64_t size)
{
    char sink[FIRST_PIECE_BYTES];
    while (size > 0 && readable(0)) {
        ssize_t count = read(STDIN_FILENO, sink, (size_t)COX_MIN(size, (int64_t)sizeof(sink)));
        if (count <= 0)
            return;
        size -= count;
    }
}

/* Returns false once the input has been settled. */
static bool consume_up_to(int64_t total_bytes, bool settle)
{
    pthread_mutex_lock(&input.lock);
    int64_t size = total_bytes - input.consumed_bytes;
    if (!input.settled && size > 0) {
        if (input.source == FROM_FILE)
            lseek(STDIN_FILENO, size, SEEK_CUR);
        else if (input.source != FROM_OTHER)
            discard(size);
        input.consumed_bytes = total_bytes;
    }
    input.settled |= settle;
    bool open = !input.settled;
    pthread_mutex_unlock(&input.lock);
    return open;
}

/* An empty piece is the end of the input. */
static json_t *post(struct cox_client *client, int64_t offset, size_t size, struct cox_error *err)
{
    char *path = cox_strdupf("/jobs/%" PRId64 "/stdin?offset=%" PRId64 "%s", input.job, offset,
                             size ? "" : "&eof=1");
    bool answered = cox_client_begin(client, "POST", path, (int64_t)size, err) == 0 &&
                    cox_client_send(client, input.piece, size, err) == 0 &&
                    cox_client_await(client, err) == 0;
    free(path);
    return answered ? cox_client_read_json(client, err) : NULL;
}

/* The thread that follows the output brings a lost server back, and reports if it cannot. */
static json_t *deliver(int64_t offset, size_t size)
{
    for (;; poll(NULL, 0, PAUSE_MS)) {
        struct cox_error err;
        json_t *reply = post(input.client, offset, size, &err);
        if (reply || err.code == ESRCH || err.code == ENOENT || err.code == EINVAL)
            return reply;
    }
}

/* A program that reads much gets large pieces, since each costs a round trip. */
static size_t enlarge_pieces(void)
{
    if (input.source == FROM_PIPE && fcntl(input.copy[1], F_SETPIPE_SZ, MAX_PIECE_BYTES) > 0)
        fcntl(STDIN_FILENO, F_SETPIPE_SZ, MAX_PIECE_BYTES);
    return MAX_PIECE_BYTES;
}

static void *feed(void *unused)
{
    size_t room = FIRST_PIECE_BYTES;
    for (int64_t offset = 0;;) {
        size_t size = peek(room);
        json_t *reply = deliver(offset, size);
        bool closed = !reply || !size || cox_json_bool(reply, "closed");
        offset = cox_json_int(reply, "consumed", offset);
        json_decref(reply);
        if (!consume_up_to(offset, false) || closed)
            return unused;
        if (room < MAX_PIECE_BYTES && offset >= MAX_PIECE_BYTES)
            room = enlarge_pieces();
    }
}

int cox_stdin_start(int64_t job, struct cox_error *err)
{
    if (input.source == FROM_PIPE && pipe2(input.copy, O_CLOEXEC) < 0)
        return cox_fail_errno(err, "cannot pass on standard input");
    input.client = cox_client_create(err);
    if (!input.client)
        return -1;
    cox_client_set_passive(input.client, true);
    input.piece = cox_realloc(NULL, MAX_PIECE_BYTES, 1);
    pthread_mutex_lock(&input.lock);
    input.job = job;
    pthread_mutex_unlock(&input.lock);
    return cox_thread_start(feed, err);
}

void cox_stdin_settle(int64_t read_bytes)
{
    consume_up_to(read_bytes, true);
}

void cox_stdin_close(struct cox_client *client)
{
    consume_up_to(0, true);
    struct cox_error err;
    if (input.job)
        json_decref(post(client, input.consumed_bytes, 0, &err));
}
