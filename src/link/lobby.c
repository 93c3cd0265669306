#include "link/lobby.h"

#include "base/mem.h"
#include "base/timer.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

enum { MAX_GUESTS = 1024, MAX_FIRST_FRAME_BYTES = 4096, PATIENCE_MS = 30000 };

struct guest {
    struct cox_lobby *lobby;
    struct event *readable;
    struct cox_timer *deadline;
    struct cox_buf input;
    size_t wanted;
    TAILQ_ENTRY(guest) link;
};

struct cox_lobby {
    struct event_base *base;
    cox_lobby_greeted *greeted;
    void *arg;
    TAILQ_HEAD(, guest) guests;
    size_t count;
};

static void forget(struct guest *guest)
{
    TAILQ_REMOVE(&guest->lobby->guests, guest, link);
    guest->lobby->count--;
    event_free(guest->readable);
    cox_timer_destroy(guest->deadline);
    cox_buf_free(&guest->input);
    free(guest);
}

static void turn_away(void *arg)
{
    struct guest *guest = arg;
    int fd = event_get_fd(guest->readable);
    forget(guest);
    close(fd);
}

static void let_in(struct guest *guest, const struct cox_frame *frame)
{
    struct cox_lobby *lobby = guest->lobby;
    int fd = event_get_fd(guest->readable);
    char *storage = cox_buf_take(&guest->input);
    forget(guest);
    lobby->greeted(lobby->arg, fd, frame);
    free(storage);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct guest *guest = arg;
    struct cox_buf *input = &guest->input;
    size_t room = guest->wanted - input->size;
    ssize_t count = read(fd, cox_buf_reserve(input, room), room);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        turn_away(guest);
        return;
    }
    cox_buf_commit(input, (size_t)count);
    struct cox_frame frame = {0};
    int64_t size = cox_frame_decode(input->data, input->size, MAX_FIRST_FRAME_BYTES, &frame);
    if (size > 0)
        let_in(guest, &frame);
    else if (size < 0)
        turn_away(guest);
    else
        guest->wanted = COX_FRAME_HEADER_BYTES + frame.size;
}

void cox_lobby_admit(void *arg, int fd)
{
    struct cox_lobby *lobby = arg;
    if (lobby->count == MAX_GUESTS)
        turn_away(TAILQ_FIRST(&lobby->guests));
    struct guest *guest = cox_alloc(1, sizeof(*guest));
    *guest = (struct guest){.lobby = lobby, .wanted = COX_FRAME_HEADER_BYTES};
    evutil_make_socket_nonblocking(fd);
    guest->readable = event_new(lobby->base, fd, EV_READ | EV_PERSIST, on_readable, guest);
    guest->deadline = cox_timer_create(lobby->base, turn_away, guest);
    event_add(guest->readable, NULL);
    cox_timer_set(guest->deadline, PATIENCE_MS);
    TAILQ_INSERT_TAIL(&lobby->guests, guest, link);
    lobby->count++;
}

struct cox_lobby *cox_lobby_create(struct event_base *base, cox_lobby_greeted *greeted, void *arg)
{
    struct cox_lobby *lobby = cox_alloc(1, sizeof(*lobby));
    *lobby = (struct cox_lobby){.base = base, .greeted = greeted, .arg = arg};
    TAILQ_INIT(&lobby->guests);
    return lobby;
}

void cox_lobby_destroy(struct cox_lobby *lobby)
{
    if (!lobby)
        return;
    struct guest *next = TAILQ_FIRST(&lobby->guests);
    for (struct guest *guest; (guest = next);) {
        next = TAILQ_NEXT(guest, link);
        turn_away(guest);
    }
    free(lobby);
}
