/* A task's output is read from where `cox logs` finds it, a piece at a time and on a thread. */
#include "server/context/tasks.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/context/context.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PIECE_BYTES = 256 << 10 };

struct piece {
    struct cox_ask *ask; /* NULL once it has gone */
    json_t *fields;
    char *path;
    int64_t offset;
    size_t size;
    struct cox_buf data;
    int error;
};

static void read_piece(void *arg)
{
    struct piece *piece = arg;
    piece->error = cox_file_read_piece(piece->path, piece->offset, piece->size, &piece->data);
}

static void on_read(void *arg)
{
    struct piece *piece = arg;
    if (piece->ask && piece->data.size)
        cox_ask_answer_body(piece->ask, json_incref(piece->fields), piece->data.data,
                            piece->data.size);
    else if (piece->ask)
        cox_ask_fail(piece->ask, EIO, "the file that held the task's output cannot be read: %s",
                     piece->error ? strerror(piece->error) : "it has been cut short");
    json_decref(piece->fields);
    cox_buf_free(&piece->data);
    free(piece->path);
    free(piece);
}

static void release(struct cox_ask *ask)
{
    ((struct piece *)ask->state)->ask = NULL;
}

static void step(struct cox_ask *ask)
{
    const char *name = cox_json_word(ask->request, "stream");
    enum cox_output stream = cox_streq(name, "err") ? COX_STDERR : COX_STDOUT;
    uint32_t number = 0;
    int64_t offset = 0;
    int64_t most = PIECE_BYTES;
    if (ask->state || !cox_ask_task(ask, &number) || !cox_ask_check_reach(ask, number) ||
        !cox_ask_int(ask, "offset", 0, INT64_MAX, &offset) ||
        !cox_ask_int(ask, "max_bytes", 0, INT64_MAX, &most))
        return;
    if (name && stream == COX_STDOUT && !cox_streq(name, "out")) {
        cox_ask_fail(ask, EINVAL, "'stream' must be out or err");
        return;
    }
    struct cox_job *job = cox_context_get_job(cox_job_root(ask->run->job), number);
    if (!job) {
        cox_ask_fail(ask, EIO, "the task's record was lost from the database");
        return;
    }
    struct cox_run_record run = cox_task_latest(job, number);
    struct cox_extent extent = run.result.output[stream];
    char *path = cox_job_output_path(job, &run, stream);
    cox_job_put(job);
    int64_t size =
        path && !cox_streq(path, "/dev/null") ? COX_MAX(extent.end - extent.start, 0) : 0;
    json_t *fields = json_pack("{s:I, s:b}", "size", (json_int_t)size, "ended",
                               cox_state_ended(run.result.state));
    if (offset >= size || !most) {
        free(path);
        cox_ask_answer(ask, fields);
        return;
    }
    struct piece *piece = ask->state = cox_alloc(1, sizeof(*piece));
    *piece = (struct piece){.ask = ask,
                            .fields = fields,
                            .path = path,
                            .offset = extent.start + offset,
                            .size = (size_t)COX_MIN(size - offset, COX_MIN(most, PIECE_BYTES))};
    ask->release = release;
    cox_workers_submit(ask->server->workers, read_piece, on_read, piece);
}

const struct cox_ask_op cox_result_ops[] = {{"result", step, .changes = false}, {0}};
