#include "keeper/trace/tap.h"

#include "base/mem.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SAMPLE_NS = 95000000, LONGEST_PAUSE_NS = 1000000, FAR_BACK = 4096 };

struct cox_tap {
    struct cox_trace_ring *ring;
    uint32_t number;
    int socket_fd;
    struct event *hangup;
    uint64_t taken;
    int64_t sampled_ns, ended_ns; /* each 0 until then */
};

static void on_hangup(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_tap *tap = arg;
    tap->ended_ns = cox_trace_now_ns();
}

static struct cox_trace_ring *map_ring(int fd, struct cox_error *err)
{
    struct stat status;
    int seals = fcntl(fd, F_GET_SEALS);
    bool fits = seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(fd, &status) == 0 &&
                status.st_size == sizeof(struct cox_trace_ring);
    struct cox_trace_ring *ring =
        fits ? mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : NULL;
    if (ring == MAP_FAILED) {
        cox_fail_errno(err, "cannot map a process's records");
        return NULL;
    }
    if (ring && ring->version == COX_TRACE_VERSION)
        return ring;
    if (ring)
        munmap(ring, sizeof(*ring));
    cox_fail(err, EPROTO, "a process has the tracer of another version of cox");
    return NULL;
}

struct cox_tap *cox_tap_create(struct event_base *base, uint32_t number, int memory_fd,
                               int socket_fd, struct cox_error *err)
{
    int own_fd = fcntl(socket_fd, F_DUPFD_CLOEXEC, 3);
    if (own_fd < 0) {
        cox_fail_errno(err, "cannot follow another process");
        return NULL;
    }
    struct cox_trace_ring *ring = map_ring(memory_fd, err);
    if (!ring) {
        close(own_fd);
        return NULL;
    }
    struct cox_tap *tap = cox_alloc(1, sizeof(*tap));
    *tap = (struct cox_tap){.ring = ring, .number = number, .socket_fd = own_fd};
    tap->hangup = event_new(base, own_fd, EV_READ, on_hangup, tap);
    event_add(tap->hangup, NULL);
    return tap;
}

void cox_tap_destroy(struct cox_tap *tap)
{
    event_free(tap->hangup);
    close(tap->socket_fd);
    munmap(tap->ring, sizeof(*tap->ring));
    free(tap);
}

static void copy_records(struct cox_tap *tap, struct cox_buf *records, uint64_t written)
{
    if (written - tap->taken > COX_TRACE_RING_RECORDS) /* it has scribbled over the count */
        tap->taken = written;
    while (tap->taken != written) {
        size_t first = tap->taken % COX_TRACE_RING_RECORDS;
        size_t count = COX_MIN(written - tap->taken, COX_TRACE_RING_RECORDS - first);
        cox_buf_add(records, &tap->ring->records[first], count * sizeof(struct cox_trace_record));
        tap->taken += count;
    }
    tap->ring->taken = tap->taken;
}

/* The LEAVE must come after all that the thread has written, and before all that it will. */
static void end_pause(struct cox_tap *tap, struct cox_buf *records, uint16_t thread,
                      int64_t before_ns)
{
    struct cox_trace_pause *pause = &tap->ring->pauses[thread];
    int64_t since_ns = pause->since_ns;
    if (!since_ns || since_ns > before_ns)
        return;
    uint64_t written = tap->ring->written;
    struct cox_trace_record leave = {since_ns, COX_TRACE_LEAVE, thread, .amount = pause->calls};
    if (!atomic_compare_exchange_strong(&pause->since_ns, &since_ns, 0))
        return;
    copy_records(tap, records, written);
    cox_trace_append(records, leave);
}

/* The lead may have the receive of the next message already, and would pair it with this one before
 * hearing that it failed. An UNSEND whose SEND has gone is older than any such receive. */
static void strike_failed_sends(struct cox_trace_record *records, size_t count)
{
    for (size_t at = 0; at < count; at++) {
        struct cox_trace_record *failure = &records[at];
        for (size_t back = 1; failure->kind == COX_TRACE_UNSEND && back <= COX_MIN(at, FAR_BACK);
             back++) {
            struct cox_trace_record *send = failure - back;
            if (send->kind == COX_TRACE_SEND && send->thread == failure->thread &&
                send->time_ns == failure->time_ns)
                send->kind = failure->kind = 0;
        }
    }
}

static void sample(struct cox_tap *tap, struct cox_buf *records)
{
    uint64_t inside = (uint64_t)tap->ring->inside;
    tap->sampled_ns = tap->ended_ns ? tap->ended_ns : cox_trace_now_ns();
    uint64_t inside_ns = (uint64_t)((int64_t)(inside & ~(uint64_t)1) / 2);
    inside_ns += inside & 1 ? (uint64_t)tap->sampled_ns : 0;
    cox_trace_append(
        records, (struct cox_trace_record){tap->sampled_ns, COX_TRACE_SAMPLE, .amount = inside_ns});
}

bool cox_tap_drain(struct cox_tap *tap, struct cox_buf *records, bool last)
{
    struct cox_trace_ring *ring = tap->ring;
    int64_t now_ns = cox_trace_now_ns();
    size_t old_size = records->size;
    if (last && !tap->ended_ns)
        tap->ended_ns = now_ns;
    cox_trace_append(records,
                     (struct cox_trace_record){now_ns, COX_TRACE_PROCESS, .number = tap->number});
    if (!tap->sampled_ns) {
        cox_trace_append(records, (struct cox_trace_record){ring->start_ns, COX_TRACE_BEGIN, 0,
                                                            ring->rank, ring->launch, ring->ranks});
        tap->sampled_ns = now_ns;
    }
    uint32_t threads = ring->thread_count;
    for (uint32_t thread = 0; thread < COX_MIN(threads, COX_TRACE_MOST_THREADS); thread++)
        end_pause(tap, records, (uint16_t)thread,
                  tap->ended_ns ? INT64_MAX : now_ns - LONGEST_PAUSE_NS);
    copy_records(tap, records, ring->written);
    strike_failed_sends((void *)(records->data + old_size),
                        (records->size - old_size) / sizeof(struct cox_trace_record));
    if (tap->ended_ns || now_ns - tap->sampled_ns >= SAMPLE_NS)
        sample(tap, records);
    if (tap->ended_ns)
        cox_trace_append(records, (struct cox_trace_record){tap->ended_ns, .kind = COX_TRACE_END});
    return !tap->ended_ns;
}
