/* What each object costs. Only the clock of a thread's CPU time is right when ranks share a core,
 * and reading it is a system call. So whole steps are sampled, as seldom as keeps that cheap, and
 * at uneven gaps, lest they fall in with a rhythm of the program's. */
#include "libcox/objects.h"

#include <inttypes.h>
#include <time.h>

enum {
    WORK_PER_OVERHEAD = 500, /* measuring takes 0.2% of the time */
    LONGEST_GAP_STEPS = 2000,
    EAGER_SAMPLES = 8, /* after a change, so many steps in a row are measured */
    COLD_SAMPLES = 3,  /* of an object's first few, only the lowest counts */
    SPIKE_FACTOR = 3,  /* a sample counts for no more than this times the recent peak */
    CLOCK_TRIALS = 8,
    BOOKKEEPING_NS = 50 /* for each object of a sample, apart from the clock */
};

#define MEMORY_NS 1e9F    /* older samples fade over about this long, */
#define MOST_WEIGHT 0.25F /* but never faster than this for each new one */
#define PEAK_FADING 0.95F
#define NO_OBJECT INT64_MIN

static struct {
    int64_t next_step; /* before which there is nothing to do */
    bool sampling;     /* in that step */
    int64_t timed_id, began_ns;
    int64_t clock_ns, clock_reads; /* what reading it costs, and how often this sample has */
    int64_t settled_at_ns, settled_step;
    uint32_t samples, eager;
    uint64_t dice;
} meter = {.next_step = INT64_MAX, .timed_id = NO_OBJECT};

static int64_t read_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void calibrate(void)
{
    meter.clock_ns = INT64_MAX;
    int64_t before = read_clock(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < CLOCK_TRIALS; i++) {
        int64_t now = read_clock(CLOCK_THREAD_CPUTIME_ID);
        if (now - before < meter.clock_ns)
            meter.clock_ns = now - before;
        before = now;
    }
}

void cox_meter_reset(void)
{
    bool wanted = cox_own.pack && cox_self.stepper.gate;
    meter.next_step = wanted ? 0 : INT64_MAX;
    meter.settled_step = cox_self.stepper.step;
    meter.sampling = false;
    meter.timed_id = NO_OBJECT;
    meter.eager = EAGER_SAMPLES;
    if (wanted)
        calibrate();
}

static void charge(int64_t id, double spent_ns)
{
    struct cox_object *object = cox_object_find(id);
    if (object && spent_ns > 0) {
        spent_ns += object->sample_ns;
        object->sample_ns = spent_ns < COX_MAX_OBJECT_NS ? (float)spent_ns : COX_MAX_OBJECT_NS;
    }
}

static void switch_to(int64_t id)
{
    int64_t now = read_clock(CLOCK_THREAD_CPUTIME_ID);
    if (meter.timed_id != NO_OBJECT)
        charge(meter.timed_id, (double)(now - meter.began_ns - meter.clock_ns));
    meter.timed_id = id;
    meter.began_ns = now;
    meter.clock_reads++;
}

/* An interrupt, or a hypervisor's turn, is charged to whatever runs. A spike is believed only once
 * it has been seen before. */
static void learn(struct cox_object *object, float least_weight)
{
    float sample = object->sample_ns;
    object->sample_ns = 0;
    object->samples += object->samples < UINT32_MAX;
    if (object->samples <= COLD_SAMPLES) {
        if (object->samples == 1 || sample < object->mean_ns)
            object->mean_ns = object->peak_ns = sample;
        return;
    }
    float ceiling = SPIKE_FACTOR * object->peak_ns, weight = 1 / (float)object->samples;
    object->mean_ns += ((sample < ceiling ? sample : ceiling) - object->mean_ns) *
                       (weight > least_weight ? weight : least_weight);
    object->peak_ns *= PEAK_FADING;
    if (sample > object->peak_ns)
        object->peak_ns = sample;
    if (object->peak_ns < 1) /* before they fade into subnormal numbers, which are slow */
        object->mean_ns = object->peak_ns = 0;
}

static double known_total_ns(size_t *known)
{
    double total = 0;
    *known = 0;
    for (size_t i = 0; i < cox_own.slot_count; i++) {
        if (cox_own.slots[i].used && cox_own.slots[i].mean_ns >= 0) {
            total += cox_own.slots[i].mean_ns;
            ++*known;
        }
    }
    return total;
}

float cox_meter_report(void)
{
    size_t known;
    double total = known_total_ns(&known), usual = known ? total / (double)known : 0;
    if (cox_self.shared) {
        struct cox_load *load = &cox_self.shared->load;
        atomic_store(&load->step_ns, (int64_t)(usual * (double)cox_own.count));
        atomic_store(&load->samples, meter.samples);
    }
    return (float)usual;
}

static int64_t choose_gap(double step_ns)
{
    if (meter.eager && --meter.eager)
        return 1;
    double overhead_ns =
        (double)meter.clock_reads * (double)meter.clock_ns + (double)cox_own.count * BOOKKEEPING_NS;
    double gap = WORK_PER_OVERHEAD * overhead_ns / (step_ns + 1);
    meter.dice = meter.dice * UINT64_C(6364136223846793005) + 1;
    double chance = (double)(meter.dice >> 40) / (1 << 24);
    return 1 + (int64_t)((gap < LONGEST_GAP_STEPS ? gap : LONGEST_GAP_STEPS) * (0.5 + chance));
}

void cox_meter_settle(void)
{
    if (!meter.sampling)
        return;
    cox_object_end();
    int64_t now = read_clock(CLOCK_MONOTONIC);
    float weight = (float)(now - meter.settled_at_ns) / MEMORY_NS;
    for (size_t i = 0; i < cox_own.slot_count; i++)
        if (cox_own.slots[i].used)
            learn(&cox_own.slots[i], weight < MOST_WEIGHT ? weight : MOST_WEIGHT);
    meter.samples++;
    double step_ns = cox_meter_report() * (double)cox_own.count;
    double busy_ns = step_ns * (double)(meter.next_step - meter.settled_step);
    if (cox_self.shared && busy_ns < (double)INT64_MAX)
        atomic_fetch_add(&cox_self.shared->load.busy_ns, (int64_t)busy_ns);
    meter.settled_step = meter.next_step;
    meter.next_step += choose_gap(step_ns);
    meter.settled_at_ns = now;
    meter.clock_reads = 0;
    meter.sampling = false;
}

void cox_objects_remeasure(void)
{
    if (meter.next_step == INT64_MAX)
        return;
    cox_meter_settle();
    for (size_t i = 0; i < cox_own.slot_count; i++)
        cox_own.slots[i].samples = 0;
    meter.next_step = 0;
    meter.eager = EAGER_SAMPLES;
}

/* Whether the object is to be measured now. Out of line, so that the usual case needs no frame. */
__attribute__((noinline)) static bool is_sampled(int64_t id)
{
    if (cox_self.stepper.inside)
        return false;
    if (meter.next_step != cox_self.stepper.step)
        cox_meter_settle();
    if (!cox_self.stepper.gate)
        cox_meter_reset();
    if (cox_self.stepper.step < meter.next_step)
        return false;
    meter.next_step = cox_self.stepper.step;
    meter.sampling = true;
    if (!cox_object_find(id))
        cox_lib_fail("object %" PRId64 " is timed, but this rank does not have it", id);
    return true;
}

__attribute__((noinline)) static void begin_if_sampled(int64_t id)
{
    if (is_sampled(id))
        switch_to(id);
}

void cox_object_begin(int64_t id)
{
    if (cox_self.stepper.step >= meter.next_step)
        begin_if_sampled(id);
}

void cox_object_end(void)
{
    if (meter.timed_id != NO_OBJECT)
        switch_to(NO_OBJECT);
}

void cox_object_cost(int64_t id, double seconds)
{
    if (cox_self.stepper.step >= meter.next_step && is_sampled(id))
        charge(id, seconds * 1e9);
}
