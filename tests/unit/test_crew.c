/* A lead and two members on one loop, joined by pipes of the test's own that break at random. */
#include "base/channel.h"
#include "base/sock.h"
#include "keeper/span.h"
#include "unit.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PARTS = 3, MESSAGES = 300, NOTE = 200, TOPIC = 5 };

struct keeper {
    struct cox_site site;
    struct cox_crew *crew;
    struct cox_crew_listener listener;
    uint32_t heard[PARTS];
    char *gone[PARTS];
    bool left;
};

/* What the agents do between a member and the lead. */
struct pipe {
    struct world *world;
    struct cox_channel *ends[2]; /* the member's, and the lead's */
    bool dialled;
    size_t bytes_left;
};

struct world {
    struct event_base *base;
    char *dir;
    int dial_fd;
    struct event *dials;
    struct keeper keepers[PARTS];
    struct cox_map pipes;
    struct cox_buf first_join;
    uint64_t seed;
    size_t most_bytes, cuts;
};

static void cut(struct pipe *pipe)
{
    cox_map_remove(&pipe->world->pipes, (intptr_t)pipe);
    pipe->world->cuts++;
    cox_channel_destroy(pipe->ends[0]);
    cox_channel_destroy(pipe->ends[1]);
    free(pipe);
}

static void on_pipe_closed(void *arg, int code)
{
    (void)code;
    cut(arg);
}

static void on_pipe_readable(void *arg)
{
    struct pipe *pipe = arg;
    struct cox_buf *from_member = cox_channel_input(pipe->ends[0]);
    if (!pipe->dialled) {
        struct cox_frame dial;
        int64_t size = cox_frame_decode(from_member->data, from_member->size, 1000, &dial);
        assert_true(size > 0);
        cox_buf_consume(from_member, (size_t)size);
        pipe->dialled = true;
        if (!pipe->world->first_join.size)
            cox_buf_add(&pipe->world->first_join, from_member->data, from_member->size);
    }
    for (size_t end = 0; end < 2; end++) {
        struct cox_buf *input = cox_channel_input(pipe->ends[end]);
        size_t size = COX_MIN(input->size, pipe->bytes_left);
        if (size)
            cox_channel_write(pipe->ends[!end], input->data, size);
        cox_buf_consume(input, size);
        pipe->bytes_left -= size;
    }
    if (!pipe->bytes_left)
        cut(pipe);
}

static int call_lead(const struct world *world)
{
    int fds[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    cox_crew_admit(world->keepers[0].crew, fds[1]);
    return fds[0];
}

static void on_dial(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    static const struct cox_channel_ops ops = {on_pipe_readable, NULL, on_pipe_closed};
    struct world *world = arg;
    struct pipe *pipe = cox_alloc(1, sizeof(*pipe));
    pipe->world = world;
    pipe->bytes_left =
        world->most_bytes ? 1 + random_below(&world->seed, world->most_bytes) : SIZE_MAX;
    pipe->ends[0] = cox_channel_create(world->base, accept(fd, NULL, NULL), &ops, pipe);
    pipe->ends[1] = cox_channel_create(world->base, call_lead(world), &ops, pipe);
    cox_map_put(&world->pipes, (intptr_t)pipe, pipe);
}

static void make_note(size_t from, uint32_t number, struct cox_buf *note)
{
    uint64_t seed = from * MESSAGES + number;
    for (size_t words = random_below(&seed, 400); words > 0; words--)
        cox_put_i64(note, (int64_t)random_next(&seed));
}

static void on_message(void *arg, size_t from, const struct cox_frame *frame)
{
    struct keeper *keeper = arg;
    struct cox_buf expected = {0};
    make_note(from, keeper->heard[from]++, &expected);
    assert_int_equal(frame->type, NOTE);
    assert_int_equal(frame->size, expected.size);
    assert_memory_equal(frame->data, cox_buf_str(&expected), expected.size);
    cox_buf_free(&expected);
}

static void on_gone(void *arg, size_t part, const char *why)
{
    struct keeper *keeper = arg;
    assert_null(keeper->gone[part]);
    keeper->gone[part] = cox_strdup(why);
}

static int setup(void **state)
{
    struct world *world = cox_alloc(1, sizeof(*world));
    struct cox_error err;
    if (scratch_setup(state) < 0)
        return -1;
    *world = (struct world){.base = event_base_new(), .dir = *state, .seed = 1};
    *state = world;
    for (size_t own = 0; own < PARTS; own++) {
        struct keeper *keeper = &world->keepers[own];
        struct cox_gang gang = {.key = "secret", .own = own, .count = PARTS};
        gang.parts = cox_alloc(PARTS, sizeof(*gang.parts));
        keeper->site.base = world->base;
        keeper->site.dial_path = cox_path_join(world->dir, "dial");
        keeper->crew = cox_crew_create(&keeper->site, &gang);
        keeper->listener = (struct cox_crew_listener){on_message, on_gone, keeper};
        cox_crew_listen(keeper->crew, TOPIC, &keeper->listener);
    }
    world->dial_fd = cox_unix_listen(world->keepers[0].site.dial_path, &err);
    world->dials = event_new(world->base, world->dial_fd, EV_READ | EV_PERSIST, on_dial, world);
    return event_add(world->dials, NULL);
}

static int teardown(void **state)
{
    struct world *world = *state;
    for (struct pipe *pipe; (pipe = cox_map_next(&world->pipes, &(size_t){0}));)
        cut(pipe);
    for (struct keeper *keeper = world->keepers; keeper < world->keepers + PARTS; keeper++) {
        cox_crew_destroy(keeper->crew);
        free(keeper->site.dial_path);
        for (size_t part = 0; part < PARTS; part++)
            free(keeper->gone[part]);
    }
    event_free(world->dials);
    close(world->dial_fd);
    event_base_free(world->base);
    cox_map_free(&world->pipes);
    cox_buf_free(&world->first_join);
    *state = world->dir;
    free(world);
    return scratch_teardown(state);
}

#define RUN_UNTIL(world, condition)                                                                \
    while (!(condition))                                                                           \
    event_base_loop((world)->base, EVLOOP_ONCE)

static void send_note(struct world *world, size_t from, size_t to, uint32_t number)
{
    struct cox_buf note = {0};
    make_note(from, number, &note);
    cox_crew_send(world->keepers[from].crew, to,
                  &(struct cox_frame){NOTE, TOPIC, note.data, note.size});
    cox_buf_free(&note);
}

static void await_members(struct world *world)
{
    for (size_t part = 1; part < PARTS; part++)
        RUN_UNTIL(world, cox_crew_contact(world->keepers[part].crew, 0) == COX_CREW_CONNECTED);
}

static void broken_pipes_lose_and_repeat_nothing(void **state)
{
    struct world *world = *state;
    world->most_bytes = 60000;
    for (uint32_t number = 0; number < MESSAGES; number++) {
        for (size_t pair = 0; pair < (size_t)PARTS * PARTS; pair++) {
            if (pair / PARTS != pair % PARTS)
                send_note(world, pair / PARTS, pair % PARTS, number);
        }
        event_base_loop(world->base, EVLOOP_NONBLOCK);
    }
    for (size_t pair = 0; pair < (size_t)PARTS * PARTS; pair++) {
        struct keeper *keeper = &world->keepers[pair / PARTS];
        if (pair / PARTS != pair % PARTS)
            RUN_UNTIL(world, keeper->heard[pair % PARTS] == MESSAGES || keeper->gone[pair % PARTS]);
        assert_null(keeper->gone[pair % PARTS]);
    }
    assert_true(world->cuts > 50);
}

/* Whether the lead hangs up on it without a word. */
static bool is_refused(struct world *world, const char *data, size_t size)
{
    int fd = call_lead(world);
    assert_int_equal(cox_write_all(fd, data, size), 0);
    char byte = 0;
    ssize_t count = 0;
    RUN_UNTIL(world, (count = recv(fd, &byte, 1, MSG_DONTWAIT)) >= 0);
    close(fd);
    return count == 0;
}

static bool is_join_refused(struct world *world, const char *key, int part)
{
    char *join = cox_strdupf(
        "{\"version\": 1, \"key\": \"%s\", \"part\": %d, \"dial\": 9, \"received\": 0}", key, part);
    struct cox_buf frame = {0};
    cox_put_u32(&frame, (uint32_t)strlen(join));
    cox_put_u32(&frame, COX_GANG_JOIN);
    cox_put_i64(&frame, 0);
    cox_buf_add_str(&frame, join);
    bool refused = is_refused(world, frame.data, frame.size);
    cox_buf_free(&frame);
    free(join);
    return refused;
}

static void only_a_members_latest_dial_is_answered(void **state)
{
    struct world *world = *state;
    await_members(world);
    assert_true(is_join_refused(world, "wrong", 1));
    assert_true(is_join_refused(world, "secret", 0));
    assert_true(is_join_refused(world, "secret", PARTS));
    assert_true(is_refused(world, world->first_join.data, world->first_join.size));
    assert_int_equal(world->cuts, 0);
    assert_false(is_join_refused(world, "secret", 1));
}

static void on_left(void *arg)
{
    ((struct keeper *)arg)->left = true;
}

static void members_hear_all_before_the_lead_leaves(void **state)
{
    struct world *world = *state;
    struct keeper *keepers = world->keepers;
    await_members(world);
    send_note(world, 0, 2, 0);
    for (size_t part = 0; part < PARTS; part++)
        cox_crew_leave(keepers[part].crew, on_left, &keepers[part]);
    RUN_UNTIL(world, keepers[0].left && keepers[1].left && keepers[2].left);
    assert_int_equal(keepers[2].heard[0], 1);
    assert_string_equal(keepers[1].gone[0], "");
    assert_non_null(keepers[1].gone[2]);
}

static void a_member_that_is_given_up_is_gone_for_the_others_too(void **state)
{
    struct world *world = *state;
    struct keeper *keepers = world->keepers;
    await_members(world);
    cox_crew_destroy(keepers[2].crew);
    keepers[2].crew = NULL;
    send_note(world, 1, 2, 0);
    cox_crew_hurry(keepers[0].crew, 60000);
    RUN_UNTIL(world, keepers[1].gone[2]);
    assert_string_equal(keepers[0].gone[2], "did not answer");
    assert_null(keepers[0].gone[1]);
}

/* What a group of ranks would be told. */
struct told {
    size_t failures, ends, messages;
};

static void on_failed(void *arg, const struct cox_outcome *outcome, bool unprompted)
{
    (void)unprompted;
    assert_in_range(outcome->exit_code, 1, 255);
    assert_in_range(outcome->signal, 0, NSIG - 1);
    ((struct told *)arg)->failures++;
}

static void on_end(void *arg, int64_t grace_ms)
{
    assert_true(grace_ms >= 0);
    ((struct told *)arg)->ends++;
}

static void on_mpi(void *arg, size_t from_share, const void *data, size_t size)
{
    (void)data;
    (void)size;
    assert_in_range(from_share, 0, PARTS - 1);
    ((struct told *)arg)->messages++;
}

static void ignore(void *arg)
{
    (void)arg;
}

static void ignore_signal(void *arg, int number)
{
    (void)arg;
    (void)number;
}

static void send_noise(struct world *world, size_t from, size_t to)
{
    struct cox_buf noise = {0};
    for (size_t words = random_below(&world->seed, 5); words > 0; words--) {
        uint64_t bits = random_next(&world->seed);
        cox_put_u32(&noise, (uint32_t)(bits % 4 ? bits >> 62 : bits >> 8));
    }
    uint32_t type = COX_GANG_MPI + (uint32_t)random_below(&world->seed, 9); /* but FINISHED */
    cox_crew_send(world->keepers[from].crew, to,
                  &(struct cox_frame){type, COX_SPAN_OF_TASK, noise.data, noise.size});
    cox_buf_free(&noise);
}

static void a_span_checks_what_other_hosts_say(void **state)
{
    static const struct cox_span_ops ops = {on_failed,     ignore, on_end,
                                            ignore_signal, ignore, on_mpi};
    static const struct cox_output_ops output_ops = {0};
    static const struct cox_share shares[PARTS] = {{0, 0, 1}, {1, 1, 1}, {2, 2, 1}};
    struct world *world = *state;
    struct keeper *keepers = world->keepers;
    struct cox_output_relay *relay = cox_output_create(world->base);
    int null_fd = open("/dev/null", O_WRONLY);
    cox_output_open_descriptors(relay, (int[]){null_fd, dup(null_fd)}, false, &output_ops, NULL);
    struct cox_span *head = cox_span_head(keepers[0].crew, COX_SPAN_OF_TASK, shares, PARTS, relay);
    json_t *order = cox_span_order(head);
    assert_null(cox_span_join(keepers[1].crew, 2, order)); /* the id is not that part's to give */
    struct cox_span *guest = cox_span_join(keepers[1].crew, 0, order);
    assert_null(cox_span_join(keepers[1].crew, 0, order));
    json_decref(order);
    struct told at_head = {0};
    struct told at_guest = {0};
    cox_span_bind(head, &ops, &at_head);
    cox_span_bind(guest, &ops, &at_guest);

    for (int i = 0; i < 3000; i++) {
        send_noise(world, 2, 0);
        send_noise(world, 2, 1);
    }
    send_note(world, 2, 1, 0);
    RUN_UNTIL(world, keepers[1].heard[2]);
    assert_true(at_head.failures && at_head.messages);
    assert_int_equal(at_guest.ends, 0); /* only its head may say so */
    for (int i = 0; i < 3000; i++)
        send_noise(world, 0, 1);
    send_note(world, 0, 1, 0);
    RUN_UNTIL(world, keepers[1].heard[0]);
    assert_true(at_guest.ends);
    cox_span_destroy(guest);
    cox_span_destroy(head);
    cox_output_destroy(relay);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(broken_pipes_lose_and_repeat_nothing, setup, teardown),
        cmocka_unit_test_setup_teardown(only_a_members_latest_dial_is_answered, setup, teardown),
        cmocka_unit_test_setup_teardown(members_hear_all_before_the_lead_leaves, setup, teardown),
        cmocka_unit_test_setup_teardown(a_member_that_is_given_up_is_gone_for_the_others_too, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_span_checks_what_other_hosts_say, setup, teardown),
    };
    alarm(60); /* a lost message would be awaited for ever */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
