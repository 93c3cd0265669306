/* POST /apps/{app}/jobs. The body is JSON, which a NUL byte and the input files may follow. The
 * JSON gives their sizes, so a request is judged before a byte of them is taken, and once more
 * after. */
#include "server/api/apps.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/submit.h"
#include "server/portal/apps_admit.h"
#include "server/portal/apps_intake.h"
#include "server/portal/apps_prepare.h"
#include "server/portal/apps_uploads.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_JSON_BYTES = 1 << 20, BATCH_BYTES = 256 << 10 };

enum phase {
    READING,   /* the JSON */
    PREPARING, /* the spec */
    RECEIVING, /* the files */
    SKIPPING,  /* those of a dry run, or of a request that has its job already */
    SUBMITTING
};

struct start {
    struct cox_submit submit;
    enum phase phase;
    struct cox_server *server;
    struct cox_app_order order;
    int64_t entry_changed_us;
    bool dry_run;

    bool has_json, ended;
    struct cox_buf arriving; /* the loop's */
    int64_t skipped_bytes;
    struct cox_upload_dir *upload; /* until it is the job's */

    struct cox_intake intake; /* these are the thread's */
    struct cox_buf leaving;
    bool last;
    char *folder;
};

static void release(void *state)
{
    struct start *start = state;
    cox_intake_close(&start->intake);
    if (start->upload)
        cox_uploads_drop(cox_apps_uploads(start->server), start->upload);
    cox_app_order_free(&start->order);
    cox_buf_free(&start->arriving);
    cox_buf_free(&start->leaving);
    free(start->folder);
    cox_submit_release(&start->submit);
}

static void on_body(struct cox_exchange *exchange, const char *data, size_t size)
{
    struct start *start = exchange->state;
    start->ended = !size;
    if (size && !start->has_json) {
        const char *end = memchr(data, '\0', size);
        size_t length = end ? (size_t)(end - data) : size;
        if (exchange->body.size + length > MAX_JSON_BYTES) {
            cox_reply_failure(exchange, E2BIG, "the request's JSON is over the limit of 1 MiB");
            return;
        }
        cox_buf_add(&exchange->body, data, length);
        if (!end)
            return;
        start->has_json = true;
        data = end + 1;
        size -= length + 1;
    }
    if (size)
        cox_buf_add(&start->arriving, data, size);
    if (start->ended || start->phase < RECEIVING || start->arriving.size >= BATCH_BYTES) {
        cox_request_want_body(exchange->request, false);
        cox_exchange_again(exchange);
    }
}

static void prepare(void *state)
{
    struct start *start = state;
    struct cox_submit *submit = &start->submit;
    cox_look_take(&submit->look);
    submit->result = cox_apps_prepare(&start->order, &submit->submission, &submit->err);
}

/* It names the directory of the uploads, so every request has one, of plain characters. */
static char *make_id(const struct cox_exchange *exchange)
{
    char *given = cox_submit_id(exchange->json, exchange->caller.user);
    char *whole = cox_strdupf("%s/%s", exchange->subject, given ? given : "");
    char hash[COX_HASH_SIZE];
    if (given)
        cox_hash(whole, strlen(whole), hash);
    else
        cox_key_generate(hash);
    free(whole);
    free(given);
    return cox_strdupf("app-%lld-%.32s", (long long)exchange->caller.user, hash);
}

static int check_keys(const json_t *request, struct cox_error *err)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)request, key, value) {
        if (cox_streq(key, "dry_run") && !json_is_boolean(value))
            return cox_fail(err, EINVAL, "'dry_run' must be true or false");
        if (!cox_streq(key, "values") && !cox_streq(key, "inputs") && !cox_streq(key, "dry_run") &&
            !cox_streq(key, "request_id"))
            return cox_fail(err, EINVAL,
                            "a request has values, inputs, dry_run and request_id, but no '%.40s'",
                            key);
    }
    return cox_submit_check_id(request, err);
}

static void read_order(struct cox_exchange *exchange, struct start *start)
{
    struct cox_submit *submit = &start->submit;
    if (cox_exchange_parse_body(&exchange->body, &exchange->json, &submit->err) < 0 ||
        check_keys(exchange->json, &submit->err) < 0) {
        cox_reply_error(exchange, &submit->err);
        return;
    }
    const struct cox_entry *entry = cox_exchange_entry(exchange);
    if (!entry)
        return;
    struct cox_strv queues = {0};
    cox_apps_queues(exchange->server, entry->app, &queues);
    cox_app_order_fill(&start->order, entry->app, &queues, exchange->json);
    cox_strv_free(&queues);
    start->entry_changed_us = entry->changed_us;
    start->dry_run = cox_json_bool(exchange->json, "dry_run");
    submit->request = json_pack("{s:{s:b}}", "options", "dry_run", start->dry_run);
    submit->id = make_id(exchange);
    start->phase = PREPARING;
    cox_look_begin(&submit->look, exchange->server);
    cox_exchange_chore(exchange, prepare);
}

static void refuse_broken(struct cox_exchange *exchange, struct start *start)
{
    struct cox_error *err = &start->submit.err;
    if (!cox_caller_is_trusted(&exchange->caller)) {
        cox_log("the entry %s is out of order: %s", start->order.app, err->message);
        cox_fail(err, 0, "its program cannot be run");
        cox_error_hint(err, "tell the owner, whose log has the reason");
    }
    err->code = ESTALE;
    cox_error_prefix(err, "the entry %s is out of order", start->order.app);
    cox_reply_error(exchange, err);
}

/* Otherwise the request has been answered. */
static bool is_admitted(struct cox_exchange *exchange, struct start *start)
{
    const struct cox_entry *entry = cox_exchange_entry(exchange);
    if (entry && entry->changed_us != start->entry_changed_us)
        cox_reply_failure(exchange, ESTALE, "the entry %s has just been changed; try again",
                          entry->app->name);
    else if (entry && start->submit.result < 0)
        refuse_broken(exchange, start);
    if (cox_request_done(exchange->request))
        return false;
    struct cox_spec *spec = start->submit.submission.spec;
    cox_str_replace(&spec->user, exchange->caller.name);
    if (!start->upload)
        cox_apps_admit_inputs(exchange->server, &start->order, exchange->caller.user);
    cox_apps_admit(exchange->server, &start->order, exchange->caller.user, spec);
    json_t *refusal = cox_app_order_refusal(&start->order);
    if (refusal)
        cox_reply_json_with(exchange, 400, refusal, NULL);
    return !refusal;
}

static void reserve(struct cox_exchange *exchange, struct start *start)
{
    const struct cox_app_order *order = &start->order;
    start->upload = cox_uploads_reserve(cox_apps_uploads(exchange->server), exchange->caller.user,
                                        order->input_bytes, start->submit.id);
    start->intake = (struct cox_intake){.order = order, .dir = start->upload->path};
    for (size_t i = 0; i < order->input_count; i++) {
        char *path = cox_path_join(start->upload->path, order->inputs[i].file);
        cox_app_add_input(start->submit.submission.spec, path);
        free(path);
    }
}

static void judge(struct cox_exchange *exchange, struct start *start)
{
    cox_look_end(&start->submit.look, exchange->server);
    bool repeated = cox_job_of_request(exchange->server, start->submit.id);
    if (!repeated && !is_admitted(exchange, start))
        return;
    start->phase = repeated || start->dry_run || !start->order.input_count ? SKIPPING : RECEIVING;
    if (start->phase == RECEIVING)
        reserve(exchange, start);
    cox_exchange_again(exchange);
}

static void make_folder(void *state)
{
    const struct start *start = state;
    struct cox_error err;
    if (cox_dir_make(start->folder, 0700, &err) < 0)
        cox_log("%s", err.message);
}

static void submit(struct cox_exchange *exchange, struct start *start)
{
    struct cox_submit *state = &start->submit;
    const struct cox_job *job =
        state->job ? cox_map_get(&exchange->server->jobs, state->job) : NULL;
    if (job && !start->folder) { /* so that its files can be listed before it has any */
        start->folder = cox_strdup(job->spec->workdir);
        cox_exchange_chore(exchange, make_folder);
        return;
    }
    start->phase = SUBMITTING;
    cox_submit_step(exchange);
    if (start->upload && state->job && !state->submission.spec) { /* a new job has taken it */
        start->upload->job = state->job;
        start->upload = NULL;
    }
}

static void submit_if_admitted(struct cox_exchange *exchange, struct start *start)
{
    if (cox_job_of_request(exchange->server, start->submit.id) || is_admitted(exchange, start))
        submit(exchange, start);
}

static void skip(struct cox_exchange *exchange, struct start *start)
{
    start->skipped_bytes += (int64_t)start->arriving.size;
    cox_buf_truncate(&start->arriving, 0);
    if (start->skipped_bytes > start->order.input_bytes)
        cox_reply_failure(exchange, EINVAL,
                          "the request has more bytes than its 'inputs' announce");
    else if (start->ended)
        submit_if_admitted(exchange, start);
    else
        cox_request_want_body(exchange->request, true);
}

static void write_batch(void *state)
{
    struct start *start = state;
    start->submit.result = cox_intake_write(&start->intake, cox_buf_str(&start->leaving),
                                            start->leaving.size, start->last, &start->submit.err);
}

static void receive(struct cox_exchange *exchange, struct start *start)
{
    if (start->submit.result < 0) {
        cox_reply_error(exchange, &start->submit.err);
        return;
    }
    if (start->last) {
        submit_if_admitted(exchange, start);
        return;
    }
    if (start->ended || start->arriving.size >= BATCH_BYTES) {
        cox_buf_free(&start->leaving);
        start->leaving = start->arriving;
        start->arriving = (struct cox_buf){0};
        start->last = start->ended;
        cox_exchange_chore(exchange, write_batch);
    }
    cox_request_want_body(exchange->request, !start->ended);
}

void cox_post_app_job(struct cox_exchange *exchange)
{
    static void (*const steps[])(struct cox_exchange *, struct start *) = {[READING] = read_order,
                                                                           [PREPARING] = judge,
                                                                           [RECEIVING] = receive,
                                                                           [SKIPPING] = skip,
                                                                           [SUBMITTING] = submit};
    struct start *start = exchange->state;
    if (start) {
        steps[start->phase](exchange, start);
    } else if (cox_exchange_entry(exchange)) {
        start = cox_exchange_keep(exchange, sizeof(*start), release);
        start->server = exchange->server;
        exchange->on_body = on_body;
        cox_request_want_body(exchange->request, true);
    }
}
