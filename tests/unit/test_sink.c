#include "unit.h"

#include "keeper/sink.h"

#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static void ignore_change(void *arg)
{
    (void)arg;
}

/* The disk is /dev/full, and room is made by putting a file behind the sink's descriptor. */
static void nothing_is_lost_on_a_full_disk(void **state)
{
    struct event_base *base = event_base_new();
    struct cox_sink_owner owner = {base, ignore_change, NULL};
    char *path = cox_path_join(*state, "out");
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    int disk = open("/dev/full", O_WRONLY);
    struct cox_sink *sink = cox_sink_to_descriptor(owner, disk);

    cox_sink_write(sink, "one ", 4);
    cox_sink_write(sink, "two ", 4);
    event_base_loop(base, EVLOOP_ONCE);
    assert_true(cox_sink_stalled(sink));
    assert_non_null(strstr(cox_sink_trouble(sink), "'/dev/full': No space left"));

    dup2(file, disk);
    event_base_loop(base, EVLOOP_ONCE);
    assert_false(cox_sink_stalled(sink));
    assert_null(cox_sink_trouble(sink));
    cox_sink_write(sink, "three", 5);
    struct cox_error err;
    assert_int_equal(cox_sink_destroy(sink, &err), 0);
    char *text = cox_file_first_line(path);
    assert_string_equal(text, "one two three");
    free(text);
    free(path);
    close(file);
    event_base_free(base);
}

static void a_shared_pipe_stalls_it_and_stays_blocking(void **state)
{
    (void)state;
    static const char data[2 << 20];
    struct event_base *base = event_base_new();
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct cox_sink *sink =
        cox_sink_to_descriptor((struct cox_sink_owner){base, ignore_change, NULL}, dup(ends[1]));
    cox_sink_write(sink, data, sizeof(data));
    assert_true(cox_sink_stalled(sink));
    assert_null(cox_sink_trouble(sink));
    assert_false(fcntl(ends[1], F_GETFL) & O_NONBLOCK);
    struct cox_error err;
    assert_int_equal(cox_sink_destroy(sink, &err), -1);
    close(ends[0]);
    close(ends[1]);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(nothing_is_lost_on_a_full_disk),
        cmocka_unit_test(a_shared_pipe_stalls_it_and_stays_blocking),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
