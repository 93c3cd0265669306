/* One operation's process on this host. Its output is cut into pieces, which are kept until the
 * server has them; while those fill the window, its pipes are not read. As under ssh, it is over
 * once it has exited and its output has been closed. */
#include "agent/fanout/core.h"

#include "base/clock.h"
#include "base/mem.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,
    BULK_PIPE_BYTES = 512 << 10,
    GATHER_MS = 20, /* a brief command's output then leaves together with its end, and can fold */
    MAX_LOOK_MS = 50,
    GRACE_MS = 1000, /* between SIGTERM and SIGKILL */
    GIVE_UP_MS = 2000,
    CANNOT_START = 126
};

struct kept_piece {
    int64_t number;
    struct cox_buf encoded;
    STAILQ_ENTRY(kept_piece) link;
};

struct cox_work {
    const struct cox_work_ops *ops; /* NULL once it is abandoned */
    void *arg;
    struct cox_launched process;
    bool reaped, timed_out, over;
    int status;
    int64_t ending_since_ms; /* 0 unless we are ending it */
    struct cox_timer *end;

    struct event *pipes[3]; /* our ends; NULL once closed */
    int64_t input_taken, look_ms;
    bool has_read;
    struct cox_timer *look;

    struct cox_buf fresh[2];
    struct cox_timer *cut;
    STAILQ_HEAD(, kept_piece) pieces;
    int64_t piece_count;
    size_t kept_bytes, window_bytes;
    bool paused;
    LIST_ENTRY(cox_work) link;
};

/* No event tells that a pipe which is not full has been read from. */
static void look_at_input(struct cox_work *work)
{
    int unread = 0;
    if (work->pipes[0] && !work->has_read &&
        ioctl(event_get_fd(work->pipes[0]), FIONREAD, &unread) == 0)
        work->has_read = unread < work->input_taken;
}

static void close_pipe(struct cox_work *work, int which)
{
    if (!work->pipes[which])
        return;
    if (which == 0)
        look_at_input(work);
    int fd = event_get_fd(work->pipes[which]);
    event_free(work->pipes[which]);
    close(fd);
    work->pipes[which] = NULL;
}

static void pace(struct cox_work *work)
{
    bool full = work->kept_bytes >= work->window_bytes;
    for (int i = 1; i < 3 && full != work->paused; i++) {
        if (work->pipes[i] && full)
            event_del(work->pipes[i]);
        else if (work->pipes[i])
            event_add(work->pipes[i], NULL);
    }
    work->paused = full;
}

static void cut_piece(struct cox_work *work, enum cox_piece_end end, int code)
{
    struct cox_piece piece = {.end = end, .code = (uint32_t)code};
    for (int i = 0; i < 2; i++) {
        piece.output[i] = cox_buf_str(&work->fresh[i]);
        piece.size[i] = work->fresh[i].size;
    }
    struct kept_piece *kept = cox_alloc(1, sizeof(*kept));
    kept->number = work->piece_count++;
    cox_piece_encode(&piece, &kept->encoded);
    STAILQ_INSERT_TAIL(&work->pieces, kept, link);
    work->kept_bytes += kept->encoded.size;
    cox_buf_truncate(&work->fresh[0], 0);
    cox_buf_truncate(&work->fresh[1], 0);
    cox_timer_stop(work->cut);
    pace(work);
    work->ops->piece(work->arg, kept->number, &kept->encoded);
}

static void on_cut(void *work)
{
    cut_piece(work, COX_PIECE_MORE, 0);
}

/* Returns whether there may be more to read at once. */
static bool read_output(struct cox_work *work, int which)
{
    char chunk[READ_BYTES];
    size_t room = COX_MIN(sizeof(chunk), work->window_bytes);
    ssize_t count = read(event_get_fd(work->pipes[which]), chunk, room);
    if (count <= 0) {
        if (count == 0 || (errno != EAGAIN && errno != EINTR))
            close_pipe(work, which);
        return false;
    }
    cox_buf_add(&work->fresh[which - 1], chunk, (size_t)count);
    if (work->fresh[0].size + work->fresh[1].size >= room)
        on_cut(work);
    else
        cox_timer_ensure(work->cut, GATHER_MS);
    return (size_t)count == room;
}

static void conclude(struct cox_work *work)
{
    for (int i = 0; i < 3; i++)
        close_pipe(work, i);
    work->over = true;
    cox_timer_stop(work->end);
    cox_launched_free(&work->process);
    if (work->timed_out)
        cut_piece(work, COX_PIECE_TIMED_OUT, 0);
    else if (WIFSIGNALED(work->status))
        cut_piece(work, COX_PIECE_SIGNALLED, WTERMSIG(work->status));
    else
        cut_piece(work, COX_PIECE_EXITED, WEXITSTATUS(work->status));
    work->ops->input_moved(work->arg);
}

static void conclude_if_over(struct cox_work *work)
{
    if (!work->over && !work->ending_since_ms && work->reaped && !work->pipes[1] && !work->pipes[2])
        conclude(work);
}

static void on_output(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct cox_work *work = arg;
    read_output(work, work->pipes[1] && event_get_fd(work->pipes[1]) == fd ? 1 : 2);
    conclude_if_over(work);
}

static void on_look(void *arg)
{
    struct cox_work *work = arg;
    work->ops->input_moved(work->arg);
}

static void on_room(evutil_socket_t fd, short what, void *work)
{
    (void)fd;
    (void)what;
    on_look(work);
}

void cox_work_feed(struct cox_work *work, const struct cox_broadcast *input)
{
    while (work->pipes[0]) {
        const char *data = NULL;
        size_t size = cox_broadcast_peek(input, work->input_taken, &data);
        if (!size && !input->ended)
            break;
        ssize_t count = size ? write(event_get_fd(work->pipes[0]), data, size) : 0;
        if (count == 0 || (count < 0 && errno != EAGAIN)) {
            close_pipe(work, 0);
            break;
        }
        work->input_taken += COX_MAX(count, 0);
        if (count < (ssize_t)size) {
            event_add(work->pipes[0], NULL);
            break;
        }
    }
    look_at_input(work);
    if (work->pipes[0] && work->input_taken && !work->has_read) {
        work->look_ms = COX_MIN(2 * work->look_ms + 1, MAX_LOOK_MS);
        cox_timer_ensure(work->look, work->look_ms);
    }
}

int64_t cox_work_input_taken(const struct cox_work *work)
{
    return work->pipes[0] ? work->input_taken : COX_INPUT_UNWANTED;
}

bool cox_work_has_read(const struct cox_work *work)
{
    return work->has_read;
}

void cox_work_receipt(struct cox_work *work, int64_t next_piece)
{
    for (struct kept_piece *kept; (kept = STAILQ_FIRST(&work->pieces));) {
        if (kept->number >= next_piece)
            break;
        STAILQ_REMOVE_HEAD(&work->pieces, link);
        work->kept_bytes -= kept->encoded.size;
        cox_buf_free(&kept->encoded);
        free(kept);
    }
    pace(work);
}

void cox_work_repeat(struct cox_work *work)
{
    const struct kept_piece *kept = NULL;
    STAILQ_FOREACH(kept, &work->pieces, link)
    work->ops->piece(work->arg, kept->number, &kept->encoded);
}

static void destroy(struct cox_work *work)
{
    cox_launched_free(&work->process);
    cox_timer_destroy(work->end);
    LIST_REMOVE(work, link);
    free(work);
}

/* First at the time limit or when it is abandoned, and then until none of its processes is left. */
static void on_end(void *arg)
{
    struct cox_work *work = arg;
    int64_t now = cox_monotonic_ms();
    int number = work->ending_since_ms ? 0 : SIGTERM;
    if (!work->ending_since_ms)
        work->ending_since_ms = now;
    int64_t spent_ms = now - work->ending_since_ms;
    if (cox_launched_signal(&work->process, work->reaped, spent_ms < GRACE_MS ? number : SIGKILL) &&
        spent_ms < GIVE_UP_MS) {
        int64_t pause_ms = 20 + 3 * (spent_ms % GRACE_MS);
        cox_timer_set(work->end, COX_MIN(pause_ms, GRACE_MS + 1 - spent_ms % GRACE_MS));
    } else if (work->ops) {
        for (int i = 1; i < 3; i++) {
            for (size_t taken = 0; work->pipes[i] && taken < READ_BYTES && read_output(work, i);)
                taken += work->window_bytes;
        }
        work->timed_out = true;
        conclude(work);
    } else {
        destroy(work);
    }
}

void cox_work_abandon(struct cox_work *work)
{
    for (int i = 0; i < 3; i++)
        close_pipe(work, i);
    cox_work_receipt(work, INT64_MAX);
    cox_buf_free(&work->fresh[0]);
    cox_buf_free(&work->fresh[1]);
    cox_timer_destroy(work->cut);
    cox_timer_destroy(work->look);
    work->ops = NULL;
    if (work->over)
        destroy(work);
    else if (!work->ending_since_ms)
        cox_timer_set(work->end, 0);
}

static int open_pipe(struct cox_work *work, struct event_base *base, int which, bool bulk,
                     struct cox_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return cox_fail_errno(err, "cannot make a pipe");
    int ours = ends[which == 0];
    fcntl(ours, F_SETFL, O_NONBLOCK);
    if (bulk)
        fcntl(ours, F_SETPIPE_SZ, BULK_PIPE_BYTES);
    work->pipes[which] = which ? event_new(base, ours, EV_READ | EV_PERSIST, on_output, work)
                               : event_new(base, ours, EV_WRITE, on_room, work);
    if (which)
        event_add(work->pipes[which], NULL);
    return ends[which != 0];
}

static int launch(struct cox_work *work, struct cox_agent *agent, int64_t operation,
                  const struct cox_assignment *assignment, struct cox_error *err)
{
    int fds[3] = {-1, -1, -1};
    json_t *order = cox_json_parse(assignment->order, assignment->order_size, err);
    int result = order ? 0 : -1;
    for (int i = assignment->input_offset < 0; i < 3 && result == 0; i++) {
        bool bulk = i == 0 && json_object_get(order, "destination");
        fds[i] = open_pipe(work, agent->base, i, bulk, err);
        result = fds[i] < 0 ? -1 : 0;
    }
    if (result == 0)
        result = cox_launch_order(agent, operation, order, fds, &work->process, err);
    for (int i = 0; i < 3; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    json_decref(order);
    return result;
}

struct cox_work *cox_work_start(struct cox_fanout *fanout, int64_t operation,
                                const struct cox_assignment *assignment,
                                const struct cox_work_ops *ops, void *arg)
{
    struct event_base *base = fanout->agent->base;
    struct cox_work *work = cox_alloc(1, sizeof(*work));
    *work = (struct cox_work){.ops = ops,
                              .arg = arg,
                              .window_bytes = assignment->window_bytes,
                              .end = cox_timer_create(base, on_end, work),
                              .look = cox_timer_create(base, on_look, work),
                              .cut = cox_timer_create(base, on_cut, work)};
    STAILQ_INIT(&work->pieces);
    LIST_INSERT_HEAD(&fanout->works, work, link);
    struct cox_error err;
    if (assignment->left_ms == 0) {
        work->timed_out = true;
        conclude(work);
    } else if (launch(work, fanout->agent, operation, assignment, &err) < 0) {
        cox_buf_addf(&work->fresh[1], "%s\n", err.message);
        work->status = W_EXITCODE(CANNOT_START, 0);
        conclude(work);
    } else if (assignment->left_ms > 0) {
        cox_timer_set(work->end, assignment->left_ms);
    }
    return work;
}

void cox_works_reaped(struct cox_fanout *fanout, pid_t pid, int status)
{
    struct cox_work *work = LIST_FIRST(&fanout->works);
    while (work && (work->process.pid != pid || work->reaped))
        work = LIST_NEXT(work, link);
    if (!work)
        return;
    work->reaped = true;
    work->status = status;
    if (work->ops)
        conclude_if_over(work);
}

/* All have been abandoned. */
void cox_works_stop(struct cox_fanout *fanout)
{
    struct cox_work *next = LIST_FIRST(&fanout->works);
    for (struct cox_work *work; (work = next);) {
        next = LIST_NEXT(work, link);
        if (work->process.mark) /* a copy tidies up and ends, now that its pipes are closed */
            cox_launched_signal(&work->process, work->reaped, SIGKILL);
        destroy(work);
    }
}
