#include "agent/via/book.h"

#include "base/mem.h"
#include "link/via.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_WIDTH = 1 << 20 };

void cox_book_init(struct cox_book *book)
{
    *book = (struct cox_book){.facts = json_object()};
    TAILQ_INIT(&book->jobs);
}

static struct cox_book_job *job_with_id(struct cox_book *book, int64_t id)
{
    struct cox_book_job *job = TAILQ_FIRST(&book->jobs);
    while (job && job->id != id)
        job = TAILQ_NEXT(job, link);
    if (job)
        return job;
    job = cox_alloc(1, sizeof(*job));
    job->id = id;
    TAILQ_INIT(&job->held);
    TAILQ_INSERT_TAIL(&book->jobs, job, link);
    return job;
}

static void drop_job_if_over(struct cox_book *book, struct cox_book_job *job)
{
    if (job->runs || job->order.size)
        return;
    TAILQ_REMOVE(&book->jobs, job, link);
    cox_buf_free(&job->order);
    free(job);
}

static void free_run(struct cox_book_run *run)
{
    cox_buf_free(&run->order);
    cox_buf_free(&run->started);
    cox_buf_free(&run->output);
    cox_buf_free(&run->result);
    json_decref(run->progress);
    free(run);
}

void cox_book_free(struct cox_book *book)
{
    size_t cursor = 0;
    for (struct cox_book_run *run; (run = cox_map_next(&book->runs, &cursor));)
        free_run(run);
    struct cox_book_job *next = TAILQ_FIRST(&book->jobs);
    for (struct cox_book_job *job; (job = next);) {
        next = TAILQ_NEXT(job, link);
        cox_buf_free(&job->order);
        free(job);
    }
    cox_map_free(&book->runs);
    json_decref(book->facts);
}

static void keep(struct cox_buf *latest, const struct cox_frame *entry)
{
    cox_buf_truncate(latest, 0);
    cox_buf_add(latest, entry->data, entry->size);
}

static struct cox_book_run *add_run(struct cox_book *book, int64_t id, int64_t job)
{
    struct cox_book_run *run = cox_alloc(1, sizeof(*run));
    *run = (struct cox_book_run){.id = id, .job = job_with_id(book, job)};
    run->job->runs++;
    TAILQ_INSERT_TAIL(&run->job->held, run, link);
    cox_map_put(&book->runs, id, run);
    return run;
}

static void enter_run(struct cox_book *book, const struct cox_frame *entry)
{
    struct cox_run_order order;
    if (!cox_run_order_decode(entry, &order))
        return;
    struct cox_book_run *run = add_run(book, entry->id, order.job);
    keep(&run->order, entry);
    run->manner = (int)cox_json_int(json_object_get(order.terms, "cargo"), "manner", 0);
    cox_run_order_free(&order);
}

static void hand_over(struct cox_book_run *run)
{
    if (run->handed)
        return;
    run->handed = true;
    run->job->at_node++;
    TAILQ_REMOVE(&run->job->held, run, link);
}

static void strike_out(struct cox_book *book, struct cox_book_run *run)
{
    struct cox_book_job *job = run->job;
    hand_over(run);
    job->at_node -= !run->result.size;
    job->runs--;
    free_run(cox_map_remove(&book->runs, run->id));
    drop_job_if_over(book, job);
}

static void enter_result(struct cox_book_run *run, const struct cox_frame *entry)
{
    struct cox_book_job *job = run->job;
    struct cox_result result;
    keep(&run->result, entry);
    job->at_node--;
    if (!cox_result_decode(entry, &result) || result.state != COX_DONE)
        return;
    int64_t took_us = COX_MAX(result.ended_us - result.started_us, 1);
    job->typical_us = job->typical_us ? job->typical_us - (job->typical_us - took_us) / 8 : took_us;
}

static bool enter_report(struct cox_book_run *run, const struct cox_frame *entry)
{
    if (!run->handed || run->result.size || !entry->size)
        return false;
    if (entry->type == COX_MSG_PROGRESS) {
        run->progress = run->progress ? run->progress : json_object();
        json_object_update_new(run->progress, cox_frame_json(entry));
    } else if (entry->type == COX_MSG_ENDED) {
        enter_result(run, entry);
    } else {
        keep(entry->type == COX_MSG_STARTED ? &run->started : &run->output, entry);
    }
    return entry->type == COX_MSG_STARTED || entry->type == COX_MSG_ENDED;
}

static void enter_for_job(struct cox_book *book, const struct cox_frame *entry)
{
    struct cox_book_job *job = job_with_id(book, entry->id);
    struct cox_reader reader = cox_frame_reader(entry);
    int64_t width = cox_get_i64(&reader);
    if (entry->type == COX_MSG_WIDTH) {
        job->width = COX_MAX(COX_MIN(width, MAX_WIDTH), 0);
    } else if (entry->type == COX_MSG_JOB) {
        keep(&job->order, entry);
        job->told = false;
    } else if (TAILQ_EMPTY(&job->held)) {
        cox_buf_free(&job->order);
    }
    drop_job_if_over(book, job);
}

bool cox_book_enter(struct cox_book *book, const struct cox_frame *entry)
{
    struct cox_book_run *run = cox_map_get(&book->runs, entry->id);
    switch (entry->type) {
    case COX_MSG_FACTS:
        json_object_update_new(book->facts, cox_frame_json(entry));
        return true;
    case COX_MSG_JOB:
    case COX_MSG_WIDTH:
    case COX_MSG_FORGET:
        enter_for_job(book, entry);
        return true;
    case COX_MSG_RUN:
        if (!run)
            enter_run(book, entry);
        return !run;
    case COX_MSG_LAUNCH:
        hand_over(run ? run : add_run(book, entry->id, 0));
        return true;
    case COX_MSG_STARTED:
    case COX_MSG_OUTPUT:
    case COX_MSG_PROGRESS:
    case COX_MSG_ENDED:
        return run && enter_report(run, entry);
    case COX_MSG_STORED:
    case COX_MSG_RETURNED:
        if (run)
            strike_out(book, run);
        return run != NULL;
    default:
        return false;
    }
}

void cox_book_replay(struct cox_book *book, const char *data, size_t size)
{
    struct cox_frame entry;
    for (int64_t taken; (taken = cox_frame_decode(data, size, COX_MAX_FRAME_BYTES, &entry)) > 0;) {
        cox_book_enter(book, &entry);
        data += taken;
        size -= (size_t)taken;
    }
}

void cox_book_encode(const struct cox_frame *entry, struct cox_buf *out)
{
    cox_put_u32(out, (uint32_t)entry->size);
    cox_put_u32(out, entry->type);
    cox_put_i64(out, entry->id);
    cox_buf_add(out, entry->size ? entry->data : "", entry->size);
}

static void put_bare(struct cox_buf *out, uint32_t type, int64_t id)
{
    cox_book_encode(&(struct cox_frame){.type = type, .id = id}, out);
}

/* Nothing, if the payload is empty. */
static void put(struct cox_buf *out, uint32_t type, int64_t id, const struct cox_buf *payload)
{
    if (payload->size)
        cox_book_encode(&(struct cox_frame){type, id, payload->data, payload->size}, out);
}

static void put_json(struct cox_buf *out, uint32_t type, int64_t id, const json_t *json)
{
    struct cox_buf text = {0};
    if (json)
        cox_json_dump(json, &text);
    put(out, type, id, &text);
    cox_buf_free(&text);
}

void cox_book_dump(const struct cox_book *book, struct cox_buf *out)
{
    put_json(out, COX_MSG_FACTS, 0, book->facts);
    const struct cox_book_job *job = NULL;
    const struct cox_book_run *run = NULL;
    TAILQ_FOREACH (job, &book->jobs, link) {
        put(out, COX_MSG_JOB, job->id, &job->order);
        TAILQ_FOREACH (run, &job->held, link)
            put(out, COX_MSG_RUN, run->id, &run->order);
    }
    for (size_t cursor = 0; (run = cox_map_next(&book->runs, &cursor));) {
        if (!run->handed)
            continue;
        put(out, COX_MSG_RUN, run->id, &run->order);
        put_bare(out, COX_MSG_LAUNCH, run->id);
        put(out, COX_MSG_STARTED, run->id, &run->started);
        put(out, COX_MSG_ENDED, run->id, &run->result);
    }
    TAILQ_FOREACH (job, &book->jobs, link) {
        struct cox_buf width = {0};
        cox_put_i64(&width, job->width);
        put(out, COX_MSG_WIDTH, job->id, &width);
        cox_buf_free(&width);
    }
}

/* What the node holds when it dies is lost, so it holds no more than keeps its lanes busy. */
void cox_book_due(const struct cox_book *book, struct cox_buf *entries)
{
    const struct cox_book_job *job = NULL;
    TAILQ_FOREACH (job, &book->jobs, link) {
        int64_t room = job->width + cox_prefetch_depth(job->width, job->typical_us, true);
        const struct cox_book_run *run = TAILQ_FIRST(&job->held);
        for (room -= job->at_node; run && room > 0; room--, run = TAILQ_NEXT(run, link))
            put_bare(entries, COX_MSG_LAUNCH, run->id);
    }
}

static void put_loss(const struct cox_book_run *run, const char *reason, int64_t now_us,
                     struct cox_buf *entries)
{
    struct cox_reader started = {.data = run->started.data, .size = run->started.size};
    struct cox_result result = {.state = COX_LOST,
                                .exit_code = COX_EXIT_REFUSED,
                                .started_us = cox_get_i64(&started),
                                .ended_us = now_us};
    snprintf(result.reason, sizeof(result.reason), "%s", reason);
    struct cox_buf payload = {0};
    cox_result_encode(&result, &payload);
    put(entries, COX_MSG_ENDED, run->id, &payload);
    cox_buf_free(&payload);
}

void cox_book_reconcile(const struct cox_book *book, const json_t *ids, bool remembers,
                        const char *reason, int64_t now_us, struct cox_buf *entries)
{
    struct cox_map at_node = {0};
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int64_t id = json_integer_value(json_array_get(ids, i));
        cox_map_put(&at_node, id, &at_node);
        put_bare(entries, COX_MSG_LAUNCH, id);
    }
    size_t cursor = 0;
    for (const struct cox_book_run *run; (run = cox_map_next(&book->runs, &cursor));) {
        if (!run->handed || run->result.size || cox_map_get(&at_node, run->id))
            continue;
        if (remembers && !run->started.size)
            put_bare(entries, COX_MSG_RETURNED, run->id);
        else
            put_loss(run, reason, now_us, entries);
    }
    cox_map_free(&at_node);
}

void cox_book_give_back(const struct cox_book *book, int64_t job, struct cox_buf *entries)
{
    const struct cox_book_job *each = NULL;
    TAILQ_FOREACH (each, &book->jobs, link) {
        const struct cox_book_run *run = !job || each->id == job ? TAILQ_FIRST(&each->held) : NULL;
        for (; run; run = TAILQ_NEXT(run, link))
            put_bare(entries, COX_MSG_RETURNED, run->id);
    }
}

bool cox_book_run_order(const struct cox_book_run *run, struct cox_run_order *order)
{
    return cox_run_order_decode(
        &(struct cox_frame){COX_MSG_RUN, run->id, run->order.data, run->order.size}, order);
}

static bool fits(const struct cox_book_run *run, const struct cox_spec *spec,
                 struct cox_resources total)
{
    struct cox_run_order order;
    if (!cox_book_run_order(run, &order))
        return false;
    const json_t *share = json_object_get(order.terms, "share");
    struct cox_resources needs = {order.cpus, cox_json_int(share, "mem_bytes", spec->mem_bytes),
                                  cox_json_int(share, "gpus", spec->gpus)};
    cox_run_order_free(&order);
    return cox_shortage_of(needs, total) == COX_ENOUGH;
}

void cox_book_give_back_misfits(const struct cox_book *book, struct cox_resources total,
                                struct cox_buf *entries)
{
    const struct cox_book_job *job = NULL;
    TAILQ_FOREACH (job, &book->jobs, link) {
        struct cox_frame frame = {COX_MSG_JOB, job->id, job->order.data, job->order.size};
        struct cox_job_order order;
        if (TAILQ_EMPTY(&job->held) || !cox_job_order_decode(&frame, &order))
            continue;
        const struct cox_book_run *run = NULL;
        TAILQ_FOREACH (run, &job->held, link) {
            if (!fits(run, order.spec, total))
                put_bare(entries, COX_MSG_RETURNED, run->id);
        }
        cox_job_order_free(&order);
    }
}

/* As an agent does: the manners, which say what the rest means; results; and what goes on. */
void cox_book_reports(const struct cox_book *book, struct cox_buf *frames)
{
    const struct cox_book_run *run = NULL;
    for (size_t cursor = 0; (run = cox_map_next(&book->runs, &cursor));) {
        json_t *news = run->manner ? json_pack("{s:i}", "manner", run->manner) : NULL;
        put_json(frames, COX_MSG_PROGRESS, run->id, news);
        json_decref(news);
    }
    for (size_t cursor = 0; (run = cox_map_next(&book->runs, &cursor));)
        put(frames, COX_MSG_ENDED, run->id, &run->result);
    for (size_t cursor = 0; (run = cox_map_next(&book->runs, &cursor));) {
        if (run->result.size)
            continue;
        put(frames, COX_MSG_STARTED, run->id, &run->started);
        put(frames, COX_MSG_OUTPUT, run->id, &run->output);
        put_json(frames, COX_MSG_PROGRESS, run->id, run->progress);
    }
}

json_t *cox_book_run_ids(const struct cox_book *book)
{
    json_t *ids = json_array();
    size_t cursor = 0;
    for (const struct cox_book_run *run; (run = cox_map_next(&book->runs, &cursor));)
        json_array_append_new(ids, json_integer(run->id));
    return ids;
}

bool cox_book_is_busy(const struct cox_book *book)
{
    const struct cox_book_job *job = TAILQ_FIRST(&book->jobs);
    while (job && !job->at_node && TAILQ_EMPTY(&job->held))
        job = TAILQ_NEXT(job, link);
    return job != NULL;
}
