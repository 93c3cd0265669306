/* States are recorded as they come, since each thread's are in order. Messages are traffic.c's. */
#include "keeper/trace/assembly_core.h"

#include "base/mem.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_BYTES = 64 };

static const double longest_lag_s = 1.5;    /* of a host, before the others stop waiting for it */
static const double writing_time_s = 0.005; /* from reading the clock to having written */

struct cox_assembly *cox_assembly_create(struct cox_recorder *recorder,
                                         const struct cox_strv *hosts, int64_t start_ns)
{
    struct cox_assembly *assembly = cox_alloc(1, sizeof(*assembly));
    assembly->recorder = recorder;
    assembly->catalog = cox_recorder_catalog(recorder);
    assembly->start_ns = start_ns;
    assembly->host_count = hosts->count;
    assembly->hosts = cox_alloc(hosts->count, sizeof(*assembly->hosts));
    for (size_t i = 0; i < hosts->count; i++)
        assembly->hosts[i].name = cox_strdup(hosts->items[i]);
    assembly->hosts->has_base = true;
    assembly->hosts->base_ns = start_ns;
    TAILQ_INIT(&assembly->open_ranks);
    cox_legend_begin(&assembly->legend, assembly->catalog);
    cox_recorder_advance(recorder, 0);
    return assembly;
}

void cox_assembly_destroy(struct cox_assembly *assembly)
{
    if (!assembly)
        return;
    cox_traffic_free(assembly);
    for (struct cox_traced_launch *launch; (launch = SLIST_FIRST(&assembly->launches));) {
        size_t cursor = 0;
        for (struct cox_traced_rank *rank; (rank = cox_map_next(&launch->ranks, &cursor));) {
            free(rank->threads);
            free(rank->changes);
            free(rank);
        }
        cox_map_free(&launch->ranks);
        SLIST_REMOVE_HEAD(&assembly->launches, link);
        free(launch);
    }
    for (size_t i = 0; i < assembly->host_count; i++) {
        cox_map_free(&assembly->hosts[i].processes);
        free(assembly->hosts[i].name);
    }
    cox_map_free(&assembly->latest_launches);
    cox_buf_free(&assembly->details);
    free(assembly->hosts);
    free(assembly);
}

/* Whole nanoseconds take least room in a store. Nothing can be from the future. */
static double tidy_time(const struct cox_assembly *assembly, double time)
{
    time = time > 0 ? COX_MIN(time, assembly->now) : 0;
    return (double)(int64_t)(time * 1e9 + 0.5) / 1e9;
}

static double host_time(const struct cox_assembly *assembly, const struct cox_traced_host *host,
                        int64_t time_ns)
{
    return tidy_time(assembly,
                     cox_host_clock_convert(&host->clock, cox_traced_seconds(host, time_ns)));
}

/* When its host's clock has been set back, a rank's time runs at half speed until the two meet. */
double cox_assembly_time(const struct cox_assembly *assembly, struct cox_traced_rank *rank,
                         int64_t time_ns)
{
    double own = cox_traced_seconds(rank->host, time_ns);
    double time = host_time(assembly, rank->host, time_ns);
    if (own < rank->own_latest) {
        time = COX_MAX(time, tidy_time(assembly, rank->latest - (rank->own_latest - own)));
        return COX_MAX(rank->start, COX_MIN(time, rank->latest));
    }
    double slowest = rank->latest + (own - rank->own_latest) / 2;
    rank->latest = time < slowest ? tidy_time(assembly, slowest) : time;
    rank->own_latest = own;
    return rank->latest;
}

void cox_assembly_detail(struct cox_assembly *assembly, int tag, const char *name, uint64_t number)
{
    char digits[24];
    char *end = digits + sizeof(digits) - 1;
    char *start = end;
    *end = '\0';
    if (tag == COX_FIELD_HEX) {
        end = digits + snprintf(digits, sizeof(digits), "0x%llx", (unsigned long long)number);
        start = digits;
    } else {
        do
            *--start = (char)('0' + number % 10);
        while (number /= 10);
    }
    size_t name_size = strlen(name) + 1;
    size_t size = 1 + name_size + (size_t)(end - start) + 1;
    char *room = cox_buf_reserve(&assembly->details, size);
    *room = (char)tag;
    memcpy(mempcpy(room + 1, name, name_size), start, (size_t)(end - start) + 1);
    cox_buf_commit(&assembly->details, size);
}

static const char *only_detail(struct cox_assembly *assembly, int tag, const char *name,
                               uint64_t number)
{
    cox_buf_truncate(&assembly->details, 0);
    cox_assembly_detail(assembly, tag, name, number);
    return assembly->details.data;
}

static uint32_t add_container(struct cox_assembly *assembly, const char *name, uint32_t type,
                              uint32_t parent, double start)
{
    struct cox_container container = {.name = name, .type = type, .parent = parent, .start = start};
    uint32_t id = cox_catalog_add_container(assembly->catalog, container, &assembly->failure);
    assembly->failed |= !id;
    return id;
}

struct cox_traced_rank *cox_assembly_rank(struct cox_assembly *assembly,
                                          struct cox_traced_launch *launch, uint32_t number)
{
    struct cox_traced_rank *rank = cox_map_get(&launch->ranks, number);
    if (rank || number >= launch->size || assembly->rank_count == COX_TRACE_MOST_RANKS)
        return rank;
    rank = cox_alloc(1, sizeof(*rank));
    *rank =
        (struct cox_traced_rank){.launch = launch, .id = assembly->rank_count++, .number = number};
    cox_map_put(&launch->ranks, number, rank);
    return rank;
}

static void add_launch_to(char name[NAME_BYTES], const struct cox_traced_rank *rank)
{
    size_t size = strlen(name);
    if (rank->launch->number > 1)
        snprintf(name + size, NAME_BYTES - size, " of launch %u", rank->launch->number);
}

/* Those before it are made too, so that the limit on containers bounds the memory. */
struct cox_traced_thread *cox_assembly_thread(struct cox_assembly *assembly,
                                              struct cox_traced_rank *rank, uint16_t number)
{
    if (number >= COX_TRACE_MOST_THREADS)
        return NULL;
    if (number >= rank->thread_count)
        rank->threads = cox_realloc(rank->threads, number + 1U, sizeof(*rank->threads));
    while (number >= rank->thread_count && !assembly->failed) {
        char name[NAME_BYTES];
        snprintf(name, sizeof(name), "thread %u.%zu", rank->number, rank->thread_count);
        add_launch_to(name, rank);
        rank->threads[rank->thread_count++] = (struct cox_traced_thread){
            add_container(assembly, name, assembly->legend.thread, rank->container, rank->start),
            false};
    }
    return assembly->failed ? NULL : &rank->threads[number];
}

static void leave(struct cox_assembly *assembly, struct cox_traced_thread *thread, double time,
                  uint64_t calls)
{
    if (!thread->in_state)
        return;
    thread->in_state = false;
    struct cox_moment at = {time, thread->container, assembly->legend.state};
    const char *details = calls > 1 ? only_detail(assembly, 'I', "calls", calls) : NULL;
    cox_assembly_check(assembly,
                       cox_record_pop(assembly->recorder, at, details, &assembly->failure));
}

static void enter(struct cox_assembly *assembly, const struct cox_traced_thread *thread,
                  double time, const struct cox_trace_record *record)
{
    struct cox_value_ref value = {
        cox_legend_function(&assembly->legend, assembly->catalog, record->number), NULL};
    struct cox_moment at = {time, thread->container, assembly->legend.state};
    const char *details =
        record->key ? only_detail(assembly, COX_FIELD_HEX, "lock", record->key) : NULL;
    cox_assembly_check(
        assembly, cox_record_state(assembly->recorder, at, value, details, &assembly->failure));
}

static void on_state(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                     const struct cox_trace_record *record)
{
    struct cox_traced_thread *thread =
        assembly->thin ? NULL : cox_assembly_thread(assembly, rank, record->thread);
    if (!thread)
        return;
    if (record->kind == COX_TRACE_LEAVE) {
        leave(assembly, thread, time, record->amount);
    } else if (record->number > COX_CALL_NONE && record->number < COX_CALL_COUNT) {
        enter(assembly, thread, time, record);
        thread->in_state = true;
    }
}

static void begin_trouble(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                          bool lost)
{
    struct cox_value_ref value = {cox_legend_trouble(&assembly->legend, assembly->catalog, lost),
                                  NULL};
    struct cox_moment at = {COX_MAX(time, rank->start), rank->container, assembly->legend.tracing};
    cox_assembly_check(assembly,
                       cox_record_state(assembly->recorder, at, value, NULL, &assembly->failure));
}

static void end_trouble(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                        const char *details)
{
    struct cox_moment at = {time, rank->container, assembly->legend.tracing};
    cox_assembly_check(assembly,
                       cox_record_pop(assembly->recorder, at, details, &assembly->failure));
}

static void begin_loss(struct cox_assembly *assembly, struct cox_traced_rank *rank)
{
    for (size_t i = 0; i < rank->thread_count; i++)
        leave(assembly, &rank->threads[i], rank->latest, 1);
    if (!rank->losing)
        begin_trouble(assembly, rank, rank->latest, true);
    rank->losing = true;
}

static void on_recovery(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                        const struct cox_trace_record *record)
{
    if (record->key)
        cox_traffic_lose_count(assembly, rank);
    if (assembly->thin || !rank->losing)
        return;
    end_trouble(assembly, rank, time, only_detail(assembly, 'I', "records", record->amount));
    rank->losing = false;
}

static double percent_outside(int64_t inside_ns, int64_t span_ns)
{
    double share = (double)inside_ns / (double)COX_MAX(span_ns, 1);
    return round(1000 * (1 - COX_MAX(0, COX_MIN(share, 1)))) / 10;
}

static int64_t difference(int64_t later, int64_t earlier)
{
    return (int64_t)((uint64_t)later - (uint64_t)earlier);
}

/* The value is that of the time since the sample before, and so begins there. */
static void on_sample(struct cox_assembly *assembly, struct cox_traced_rank *rank, double time,
                      const struct cox_trace_record *record)
{
    int64_t span_ns = difference(record->time_ns, rank->sampled_ns);
    if (span_ns <= 0)
        return;
    double percent = percent_outside(difference((int64_t)record->amount, rank->inside_ns), span_ns);
    struct cox_moment at = {rank->sampled, rank->container, assembly->legend.utilisation};
    if (percent != rank->utilisation || rank->sampled_ns == rank->began_ns)
        cox_assembly_check(
            assembly, cox_record_set(assembly->recorder, at, percent, NULL, &assembly->failure));
    rank->utilisation = percent;
    rank->sampled = time;
    rank->sampled_ns = record->time_ns;
    rank->inside_ns = (int64_t)record->amount;
}

static void end_rank(struct cox_assembly *assembly, struct cox_traced_rank *rank)
{
    for (size_t i = 0; i < rank->thread_count; i++)
        leave(assembly, &rank->threads[i], rank->latest, 1);
    rank->ended = true;
    if (cox_map_get(&rank->host->processes, rank->process) == rank)
        cox_map_remove(&rank->host->processes, rank->process);
    if (rank->host->current == rank)
        rank->host->current = NULL;
}

/* A key that comes again with a rank that has begun is another run of the same launcher. */
static struct cox_traced_rank *find_new_rank(struct cox_assembly *assembly,
                                             const struct cox_trace_record *record)
{
    if (record->number >= record->amount || assembly->rank_count == COX_TRACE_MOST_RANKS)
        return NULL;
    struct cox_traced_launch *launch =
        cox_map_get(&assembly->latest_launches, (int64_t)record->key);
    const struct cox_traced_rank *same =
        launch ? cox_map_get(&launch->ranks, record->number) : NULL;
    if (!launch || launch->size != record->amount || (same && same->host)) {
        launch = cox_alloc(1, sizeof(*launch));
        launch->number = ++assembly->launch_count;
        launch->size = record->amount;
        SLIST_INSERT_HEAD(&assembly->launches, launch, link);
        cox_map_put(&assembly->latest_launches, (int64_t)record->key, launch);
    }
    return cox_assembly_rank(assembly, launch, record->number);
}

static void begin_rank(struct cox_assembly *assembly, struct cox_traced_host *host,
                       const struct cox_trace_record *record)
{
    struct cox_traced_rank *rank = host->current ? NULL : find_new_rank(assembly, record);
    if (!rank)
        return;
    char name[NAME_BYTES];
    snprintf(name, sizeof(name), "rank %u", rank->number);
    add_launch_to(name, rank);
    double time = host_time(assembly, host, record->time_ns);
    if (!host->container)
        host->container = add_container(assembly, host->name, assembly->legend.host, 0, 0);
    rank->container = add_container(assembly, name, assembly->legend.rank, host->container, time);
    if (assembly->failed)
        return;
    rank->host = host;
    rank->process = host->process;
    rank->start = rank->latest = rank->sampled = rank->pending_time = time;
    rank->own_latest = cox_traced_seconds(host, record->time_ns);
    rank->began_ns = rank->sampled_ns = record->time_ns;
    host->current = rank;
    cox_map_put(&host->processes, host->process, rank);
    TAILQ_INSERT_TAIL(&assembly->open_ranks, rank, link);
    assembly->totals.ranks++;
    struct cox_moment at = {time, rank->container, assembly->legend.pending};
    cox_assembly_check(assembly,
                       cox_record_set(assembly->recorder, at, 0, NULL, &assembly->failure));
    if (assembly->thin)
        begin_loss(assembly, rank);
}

static void take_of_rank(struct cox_assembly *assembly, struct cox_traced_rank *rank,
                         const struct cox_trace_record *record)
{
    double time = cox_assembly_time(assembly, rank, record->time_ns);
    switch (record->kind) {
    case COX_TRACE_ENTER:
    case COX_TRACE_LEAVE:
        on_state(assembly, rank, time, record);
        break;
    case COX_TRACE_SEND:
    case COX_TRACE_RECEIVE:
    case COX_TRACE_UNSEND:
    case COX_TRACE_LOST_SENDS:
    case COX_TRACE_LOST_RECEIVES:
        cox_traffic_take(assembly, rank, time, record);
        break;
    case COX_TRACE_STALL:
        if (!rank->losing && record->amount) {
            begin_trouble(assembly, rank, time - (double)record->amount * 1e-9, false);
            end_trouble(assembly, rank, time, NULL);
        }
        break;
    case COX_TRACE_LOSS:
        assembly->totals.fell_behind = true;
        begin_loss(assembly, rank);
        break;
    case COX_TRACE_RECOVERY:
        on_recovery(assembly, rank, time, record);
        break;
    case COX_TRACE_SAMPLE:
        on_sample(assembly, rank, time, record);
        break;
    case COX_TRACE_END:
        end_rank(assembly, rank);
        break;
    default:
        break;
    }
}

static void on_clock(const struct cox_assembly *assembly, struct cox_traced_host *host,
                     const struct cox_trace_record *record)
{
    double trip = (double)record->amount * 1e-9;
    double at = cox_traced_seconds(host, record->time_ns) + trip / 2;
    double lead = cox_traced_seconds(assembly->hosts, (int64_t)record->key);
    if (host != assembly->hosts)
        cox_host_clock_read(&host->clock, (struct cox_clock_reading){at, lead - at, trip});
}

static void set_now(struct cox_assembly *assembly, int64_t now_ns)
{
    assembly->now = (double)(now_ns - assembly->start_ns) / 1e9;
}

static int result_of(const struct cox_assembly *assembly, struct cox_error *err)
{
    if (assembly->failed)
        *err = assembly->failure;
    return assembly->failed ? -1 : 0;
}

int cox_assembly_take(struct cox_assembly *assembly, size_t part,
                      const struct cox_trace_record *records, size_t count, int64_t now_ns,
                      struct cox_error *err)
{
    struct cox_traced_host *host = &assembly->hosts[part];
    set_now(assembly, now_ns);
    if (count && !host->has_base) { /* until its clock is read, the latest is taken to be now */
        host->has_base = true;
        host->base_ns = records[count - 1].time_ns;
        host->clock.offset = assembly->now;
    }
    for (size_t i = 0; i < count && !assembly->failed; i++) {
        const struct cox_trace_record *record = &records[i];
        if (record->kind == COX_TRACE_PROCESS) {
            host->process = record->number;
            host->current = cox_map_get(&host->processes, record->number);
        } else if (record->kind == COX_TRACE_BEGIN) {
            begin_rank(assembly, host, record);
        } else if (record->kind == COX_TRACE_CLOCK) {
            on_clock(assembly, host, record);
        } else if (record->kind == COX_TRACE_SETTLED) {
            host->settled = host_time(assembly, host, record->time_ns);
        } else if (host->current) {
            take_of_rank(assembly, host->current, record);
        }
    }
    return result_of(assembly, err);
}

static void close_rank(struct cox_assembly *assembly, struct cox_traced_rank *rank)
{
    char percent[16];
    snprintf(percent, sizeof(percent), "%.1f",
             percent_outside(rank->inside_ns, difference(rank->sampled_ns, rank->began_ns)));
    cox_buf_truncate(&assembly->details, 0);
    cox_details_add(&assembly->details,
                    (struct cox_detail){COX_FIELD_DOUBLE, true, "utilisation", percent});
    cox_assembly_detail(assembly, 'I', "sent", rank->sent);
    cox_assembly_detail(assembly, 'I', "received", rank->received);
    cox_assembly_detail(assembly, 'I', "pending", (uint64_t)COX_MAX(rank->pending, 0));
    cox_assembly_check(assembly,
                       cox_record_destroy(assembly->recorder, rank->latest, rank->container,
                                          assembly->details.data, &assembly->failure));
    TAILQ_REMOVE(&assembly->open_ranks, rank, link);
    rank->closed = true;
    free(rank->changes);
    rank->changes = NULL;
}

/* A rank that has ended is closed only once no other can have sent to it before. */
static void settle_until(struct cox_assembly *assembly, double time)
{
    for (struct cox_traced_rank *rank = TAILQ_FIRST(&assembly->open_ranks), *next = NULL;
         rank && !assembly->failed; rank = next) {
        next = TAILQ_NEXT(rank, link);
        bool closes = rank->ended && rank->latest <= time;
        cox_traffic_settle(assembly, rank, closes ? INFINITY : time);
        if (closes)
            close_rank(assembly, rank);
    }
}

int cox_assembly_settle(struct cox_assembly *assembly, int64_t now_ns, struct cox_error *err)
{
    set_now(assembly, now_ns);
    double time = assembly->now;
    for (size_t i = 0; i < assembly->host_count; i++) {
        if (assembly->hosts[i].processes.count)
            time = COX_MIN(time, assembly->hosts[i].settled);
    }
    time = COX_MAX(time - writing_time_s, assembly->now - longest_lag_s);
    if (!TAILQ_EMPTY(&assembly->open_ranks) && time > 0)
        cox_recorder_advance(assembly->recorder, round(time * 1e9) / 1e9);
    settle_until(assembly, time);
    return result_of(assembly, err);
}

/* A rank whose host was lost ends with the last that was heard of it. */
int cox_assembly_finish(struct cox_assembly *assembly, int64_t now_ns, struct cox_error *err)
{
    set_now(assembly, now_ns);
    struct cox_traced_rank *rank = NULL;
    TAILQ_FOREACH (rank, &assembly->open_ranks, link)
        end_rank(assembly, rank);
    settle_until(assembly, INFINITY);
    if (!assembly->failed)
        cox_assembly_check(assembly, cox_recorder_finish(assembly->recorder, &assembly->failure));
    return result_of(assembly, err);
}

void cox_assembly_thin(struct cox_assembly *assembly)
{
    assembly->thin = true;
    struct cox_traced_rank *rank = NULL;
    TAILQ_FOREACH (rank, &assembly->open_ranks, link) {
        if (!rank->ended)
            begin_loss(assembly, rank);
    }
}

struct cox_assembly_totals cox_assembly_totals(const struct cox_assembly *assembly)
{
    return assembly->totals;
}

json_t *cox_assembly_describe(const struct cox_assembly *assembly)
{
    json_t *views = json_array();
    const struct cox_traced_rank *rank = NULL;
    TAILQ_FOREACH (rank, &assembly->open_ranks, link) {
        if (rank->ended)
            continue;
        json_t *view = json_object();
        cox_json_set_int(view, "rank", rank->number);
        cox_json_set_int(view, "launch", rank->launch->number);
        cox_json_set_str(view, "host", rank->host->name);
        cox_json_set_real(view, "utilisation", rank->utilisation);
        cox_json_set_int(view, "pending_messages", rank->pending);
        json_array_append_new(views, view);
    }
    return views;
}
