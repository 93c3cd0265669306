/* A follower walks a job's runs in the order of their ids. Those up to `after` are either wholly
 * sent or in `open`, with an offset for each stream, and that is all that a cursor holds. Files are
 * read on a worker thread, one piece at a time and only as fast as the client takes them. */
#include "server/api/handlers.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/view.h"
#include "server/context/context.h"
#include "server/explain.h"
#include "server/portal/sight.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 256 << 10, MOST_OPEN = 1024, PING_MS = 20000, UNSTARTED = -1 };

struct open_run {
    int64_t id;
    int64_t offset[2]; /* in the file, or UNSTARTED */
    int64_t limit[2];  /* without `follow`, where the file ended when we came to it */
};

struct piece {
    int64_t run;
    uint32_t task;
    enum cox_output stream;
    char *path;
    int64_t offset, end;
    struct cox_buf data;
    int error;
};

struct follower {
    bool follow, framed, wanted[2];
    int64_t tail_bytes; /* -1 for all */
    int64_t after;
    struct open_run *open;
    size_t open_count, turn;
    struct piece piece; /* has a path while it is being read */
    char *last_note;
    int64_t wrote_ms;
};

static void release(void *state)
{
    struct follower *follower = state;
    free(follower->open);
    free(follower->piece.path);
    cox_buf_free(&follower->piece.data);
    free(follower->last_note);
}

static struct open_run *add_open(struct follower *follower, int64_t id)
{
    follower->open = cox_realloc(follower->open, follower->open_count + 1, sizeof(struct open_run));
    follower->open[follower->open_count] =
        (struct open_run){id, {UNSTARTED, UNSTARTED}, {UNSTARTED, UNSTARTED}};
    return &follower->open[follower->open_count++];
}

/* AFTER, then _RUN.OUT.ERR for each open run. */
static bool parse_cursor(struct follower *follower, const char *text)
{
    char *rest = NULL;
    follower->after = strtoll(text, &rest, 10);
    while (*rest == '_' && follower->open_count <= MOST_OPEN) {
        struct open_run *run = add_open(follower, strtoll(rest + 1, &rest, 10));
        for (int stream = 0; stream < 2; stream++) {
            if (*rest != '.')
                return false;
            run->offset[stream] = strtoll(rest + 1, &rest, 10);
        }
    }
    return !*rest;
}

static void send_frame(struct cox_exchange *exchange, const char *kind, int64_t task,
                       const void *data, size_t size)
{
    struct follower *follower = exchange->state;
    struct cox_buf head = {0};
    cox_buf_addf(&head, "%s %lld %zu %lld", kind, (long long)COX_MAX(task, 0), size,
                 (long long)follower->after);
    for (const struct open_run *run = follower->open; run < follower->open + follower->open_count;
         run++)
        cox_buf_addf(&head, "_%lld.%lld.%lld", (long long)run->id, (long long)run->offset[0],
                     (long long)run->offset[1]);
    cox_buf_add_char(&head, '\n');
    cox_request_write(exchange->request, head.data, head.size);
    cox_request_write(exchange->request, data, size);
    cox_buf_free(&head);
    follower->wrote_ms = cox_monotonic_ms();
}

static void send_job(struct cox_exchange *exchange, const char *kind, const json_t *view)
{
    struct cox_buf text = {0};
    cox_json_dump(view, &text);
    send_frame(exchange, kind, exchange->task, text.data, text.size);
    cox_buf_free(&text);
}

static void read_piece(void *state)
{
    struct piece *piece = &((struct follower *)state)->piece;
    size_t size = (size_t)COX_MIN(piece->end - piece->offset, PIECE_BYTES);
    cox_buf_truncate(&piece->data, 0);
    piece->error = cox_file_read_piece(piece->path, piece->offset, size, &piece->data);
}

static void deliver_piece(struct cox_exchange *exchange, struct follower *follower)
{
    struct piece *piece = &follower->piece;
    struct open_run *run = follower->open;
    while (run->id != piece->run)
        run++;
    run->offset[piece->stream] =
        piece->data.size ? piece->offset + (int64_t)piece->data.size : piece->end;
    if (!follower->framed) {
        cox_request_write(exchange->request, piece->data.data, piece->data.size);
    } else if (piece->data.size) {
        send_frame(exchange, piece->stream == COX_STDOUT ? "out" : "err", piece->task,
                   piece->data.data, piece->data.size);
    } else if (!cox_streq(piece->path, "/dev/null")) {
        char *path = cox_sight_text(exchange->server, &exchange->caller, piece->path);
        char *text = cox_strdupf("%lld bytes of output are missing from '%s': %s",
                                 (long long)(piece->end - piece->offset), path,
                                 piece->error ? strerror(piece->error) : "it has been cut short");
        send_frame(exchange, "warn", piece->task, text, strlen(text));
        free(text);
        free(path);
    }
    free(piece->path);
    piece->path = NULL;
}

static bool load_run(struct cox_exchange *exchange, int64_t id, struct cox_run_record *record)
{
    const struct cox_run *run = cox_map_get(&exchange->server->runs, id);
    if (run)
        *record = run->record;
    return (run || cox_store_load_run(exchange->server->store, id, record)) &&
           cox_id_context(record->job) == exchange->job_id;
}

/* What a spawned task keeps for its parent, or sends to a file, is no part of the job's output. */
static char *path_of(const struct cox_exchange *exchange, const struct cox_run_record *record,
                     enum cox_output stream)
{
    if (record->job == exchange->job->record.id)
        return cox_job_output_path(exchange->job, record, stream);
    struct cox_job *job = cox_job_get(exchange->server, record->job);
    bool apart = !job || (stream == COX_STDOUT ? job->spec->captured || job->spec->output
                                               : job->spec->error != NULL);
    char *path = apart ? NULL : cox_job_output_path(job, record, stream);
    cox_job_put(job);
    return path;
}

/* Start reading what the run has in this stream beyond its offset, if anything. */
static bool start_piece(struct cox_exchange *exchange, struct open_run *run,
                        const struct cox_run_record *record, enum cox_output stream)
{
    struct follower *follower = exchange->state;
    struct cox_extent extent = record->result.output[stream];
    if (!follower->follow && run->limit[stream] == UNSTARTED)
        run->limit[stream] = extent.end;
    int64_t end = follower->follow ? extent.end : COX_MIN(extent.end, run->limit[stream]);
    int64_t offset = COX_MAX(run->offset[stream], extent.start);
    if (run->offset[stream] == UNSTARTED && follower->tail_bytes >= 0 && end > offset)
        run->offset[stream] = offset = COX_MAX(offset, end - follower->tail_bytes);
    if (!follower->wanted[stream] || offset >= end)
        return false;

    follower->piece = (struct piece){
        run->id, record->task,         stream, path_of(exchange, record, stream), offset,
        end,     follower->piece.data, 0};
    if (follower->piece.path)
        cox_exchange_chore(exchange, read_piece);
    return follower->piece.path != NULL;
}

/* Look through the open runs for something to send, closing those that have no more. */
static bool serve_open_runs(struct cox_exchange *exchange, struct follower *follower)
{
    for (size_t left = follower->open_count; left; left--) {
        follower->turn %= follower->open_count;
        struct open_run *run = &follower->open[follower->turn];
        struct cox_run_record record;
        bool exists = load_run(exchange, run->id, &record);
        bool growing = exists && follower->follow && !cox_state_ended(record.result.state);
        if (exists && (start_piece(exchange, run, &record, COX_STDOUT) ||
                       start_piece(exchange, run, &record, COX_STDERR))) {
            follower->turn += growing; /* one that never stops must not starve the rest */
            return true;
        }
        if (growing)
            follower->turn++;
        else
            memmove(run, run + 1, (--follower->open_count - follower->turn) * sizeof(*run));
    }
    return false;
}

/* The runs in memory that the request is about: the first with `run` NULL. */
static const struct cox_run *next_run(const struct cox_exchange *exchange,
                                      const struct cox_run *run)
{
    do
        run = cox_context_next_run(exchange->job, exchange->task < 0, run);
    while (run && exchange->task >= 0 && run->record.task != exchange->task);
    return run;
}

static int64_t next_stored_output(const struct cox_exchange *exchange, int64_t after)
{
    struct cox_store *store = exchange->server->store;
    const struct cox_job_record *job = &exchange->job->record;
    int64_t own = cox_store_next_output(store, job->id, exchange->task, after);
    int64_t spawned = exchange->task < 0 && job->spawned
                          ? cox_store_next_spawned_output(store, job->id, after)
                          : 0;
    return own && spawned ? COX_MIN(own, spawned) : own + spawned;
}

/* Open the next run that has output, and any before it that may yet have some. */
static bool open_next_runs(struct cox_exchange *exchange, struct follower *follower)
{
    int64_t next = next_stored_output(exchange, follower->after);
    for (const struct cox_run *run = NULL; (run = next_run(exchange, run));) {
        if (run->record.id > follower->after && (!next || run->record.id <= next) &&
            cox_extents_size(run->record.result.output))
            next = run->record.id;
    }
    for (const struct cox_run *run = NULL; next && (run = next_run(exchange, run));) {
        if (run->grant && run->record.id > follower->after && run->record.id < next)
            add_open(follower, run->record.id);
    }
    if (!next)
        return false;
    add_open(follower, next);
    follower->after = next;
    return true;
}

/* Tell the client why the job waits, and whenever that or its state changes. */
static void note_changes(struct cox_exchange *exchange, struct follower *follower)
{
    enum cox_state state = exchange->job->record.state;
    bool all_well = state == COX_STARTING || state == COX_RUNNING;
    struct cox_buf note = {0};
    cox_explain_job(exchange->job, &exchange->caller, &note, NULL);
    if (!cox_state_ended(state) && (follower->last_note || note.size || !all_well)) {
        cox_buf_add_char(&note, (char)('0' + state));
        if (!cox_streq(note.data, follower->last_note)) {
            json_t *view = cox_view_job(exchange->job, exchange->task, &exchange->caller);
            send_job(exchange, "job", view);
            json_decref(view);
        }
        cox_str_replace(&follower->last_note, note.data);
    }
    cox_buf_free(&note);
}

static struct follower *begin(struct cox_exchange *exchange)
{
    struct follower *follower = cox_exchange_keep(exchange, sizeof(*follower), release);
    const char *stream = cox_param(exchange, "stream");
    const char *cursor = cox_param(exchange, "cursor");
    *follower = (struct follower){
        .follow = cox_param_flag(exchange, "follow"),
        .framed = cox_streq(cox_param(exchange, "format"), "frames"),
        .wanted = {!stream || cox_streq(stream, "out"), !stream || cox_streq(stream, "err")},
        .tail_bytes = -1,
        .wrote_ms = cox_monotonic_ms()};
    if (!cox_param_int(exchange, "tail", 0, INT64_MAX, &follower->tail_bytes))
        return NULL;
    if (!follower->wanted[0] && !follower->wanted[1])
        cox_reply_failure(exchange, EINVAL, "'stream' must be out or err");
    else if (cursor && !parse_cursor(follower, cursor))
        cox_reply_failure(exchange, EINVAL, "'cursor' is not one that this server has sent");
    if (cox_request_done(exchange->request))
        return NULL;
    cox_reply_begin(exchange, 200, "application/octet-stream", -1, NULL);
    if (follower->follow)
        cox_exchange_watch(exchange, exchange->job_id);
    return follower;
}

static void wait_for_more(struct cox_exchange *exchange, struct follower *follower)
{
    if (!follower->framed)
        return;
    note_changes(exchange, follower);
    if (cox_monotonic_ms() - follower->wrote_ms >= PING_MS)
        send_frame(exchange, "ping", exchange->task, NULL, 0);
    cox_exchange_delay(exchange, follower->wrote_ms + PING_MS - cox_monotonic_ms());
}

/* Making and reading the whole view would be a fair part of a short `cox run`. */
static json_t *view_ending(const struct cox_exchange *exchange)
{
    struct cox_job *job = exchange->job;
    bool has_more_to_say = job->record.state != COX_DONE || job->spec->kind != COX_PLAIN ||
                           job->spec->depth || job->spec->trace || job->spec->paused ||
                           job->record.live;
    if (has_more_to_say || !cox_param_flag(exchange, "brief"))
        return cox_view_job(job, exchange->task, &exchange->caller);
    return json_pack("{s:I,s:s,s:i,s:I}", "id", (json_int_t)exchange->job_id, "state", "done",
                     "exit_code", 0, "stdin_bytes", (json_int_t)job->record.stdin_bytes);
}

void cox_get_logs(struct cox_exchange *exchange)
{
    struct follower *follower = exchange->state ? exchange->state : begin(exchange);
    if (!follower)
        return;
    if (follower->piece.path)
        deliver_piece(exchange, follower);
    if (cox_request_congested(exchange->request))
        return;
    do {
        if (serve_open_runs(exchange, follower))
            return;
    } while (follower->open_count < MOST_OPEN && open_next_runs(exchange, follower));

    if (follower->follow && !cox_has_settled(exchange->job, exchange->task)) {
        wait_for_more(exchange, follower);
        return;
    }
    if (follower->framed) {
        json_t *view = view_ending(exchange);
        send_job(exchange, "end", view);
        json_decref(view);
    }
    cox_request_finish(exchange->request);
}
