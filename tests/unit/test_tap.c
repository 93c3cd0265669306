/* The keeper's end of a ring, with the test as the process. */
#include "unit.h"

#include "keeper/trace/tap.h"

#include <event2/event.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

static void put(struct cox_trace_ring *ring, uint16_t kind, uint16_t thread, int64_t time_ns)
{
    ring->records[ring->written++ % COX_TRACE_RING_RECORDS] =
        (struct cox_trace_record){time_ns, kind, thread, 0, 0, 0};
}

/* Those of the process's own, as KIND.THREAD. */
static void assert_drains(struct cox_tap *tap, const char *expected)
{
    struct cox_buf bytes = {0};
    struct cox_buf text = {0};
    assert_true(cox_tap_drain(tap, &bytes, false));
    const struct cox_trace_record *records = (const void *)bytes.data;
    for (size_t i = 0; i < bytes.size / sizeof(*records); i++) {
        if (records[i].kind && records[i].kind < COX_TRACE_PROCESS)
            cox_buf_addf(&text, "%s%u.%u", text.size ? " " : "", records[i].kind,
                         records[i].thread);
    }
    assert_string_equal(cox_buf_str(&text), expected);
    cox_buf_free(&text);
    cox_buf_free(&bytes);
}

static void a_ring_is_drained_whatever_its_process_does(void **state)
{
    (void)state;
    struct cox_error err;
    struct event_base *base = event_base_new();
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    int fd = memfd_create("ring", MFD_ALLOW_SEALING);
    assert_int_equal(ftruncate(fd, sizeof(struct cox_trace_ring)), 0);
    struct cox_trace_ring *ring =
        mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    ring->version = COX_TRACE_VERSION;
    assert_null(cox_tap_create(base, 0, fd, ends[0], &err)); /* it could still shrink */
    assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
    struct cox_tap *tap = cox_tap_create(base, 0, fd, ends[0], &err);

    ring->written = (uint64_t)COX_TRACE_RING_RECORDS * 5 - 2;
    ring->thread_count = UINT32_MAX;
    assert_drains(tap, "");

    put(ring, COX_TRACE_SEND, 0, 10);
    put(ring, COX_TRACE_SEND, 0, 20);
    put(ring, COX_TRACE_SEND, 1, 20);
    put(ring, COX_TRACE_UNSEND, 0, 20);
    assert_drains(tap, "3.0 3.1");
    put(ring, COX_TRACE_UNSEND, 1, 20);
    assert_drains(tap, "5.1");

    put(ring, COX_TRACE_ENTER, 7, 30);
    ring->pauses[7].since_ns = INT64_MAX;
    assert_drains(tap, "1.7");
    ring->pauses[7].since_ns = 40;
    assert_drains(tap, "2.7");
    assert_drains(tap, "");

    cox_tap_destroy(tap);
    munmap(ring, sizeof(*ring));
    close(fd);
    close(ends[0]);
    close(ends[1]);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_is_drained_whatever_its_process_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
