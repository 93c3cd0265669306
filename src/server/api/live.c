/* What a program publishes. The server keeps none of it: for each viewer it asks the task's keeper,
 * and asks again only once the answer has been read. Afterwards there is the task's keepsake. */
#include "model/live.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/journal.h"
#include "server/api/reach.h"
#include "server/api/tasks.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_NAME_BYTES = 63,
    ASK_AGAIN_MS = 100,
    KEEP_ALIVE_MS = 10000,
    ANSWER_MS = COX_LIVE_LONGEST_CALL_MS + 10000,
    MOST_KEEPSAKE_BYTES = 64 << 20
};

struct viewer {
    struct cox_exchange *exchange;
    json_t *request; /* the next call, which says what has been told */
    bool follows;
    struct cox_remote remote;
    json_t *reply;
    int64_t run, called_ms, due_ms;

    json_t *told; /* the head of the latest update, or NULL */
    int64_t told_ms, last_message;

    char *keepsake_path;
    struct cox_error keepsake_error;
};

static void release(void *state)
{
    struct viewer *viewer = state;
    json_decref(viewer->request);
    json_decref(viewer->reply);
    json_decref(viewer->told);
    free(viewer->keepsake_path);
}

static void hang_up(struct cox_exchange *exchange)
{
    struct viewer *viewer = exchange->state;
    cox_remote_close(&viewer->remote);
}

static void on_reply(void *arg, const struct cox_frame *frame)
{
    struct viewer *viewer = arg;
    viewer->reply = cox_frame_json(frame);
    cox_exchange_again(viewer->exchange);
}

static bool read_number(struct cox_exchange *exchange, json_t *request, const char *name,
                        int64_t least, int64_t most, int64_t number)
{
    if (!cox_param_int(exchange, name, least, most, &number))
        return false;
    cox_json_set_int(request, name, number);
    return true;
}

static size_t read_names(const struct cox_exchange *exchange, json_t *request, const char *param,
                         const char *list)
{
    const struct cox_strv *params = &exchange->url.params;
    json_t *names = json_array();
    for (size_t i = 0; i + 1 < params->count; i += 2) {
        const char *name = params->items[i + 1];
        if (cox_streq(params->items[i], param))
            json_array_append_new(names, cox_json_bytes(name, strnlen(name, MOST_NAME_BYTES + 1)));
    }
    json_object_set_new(request, list, names);
    return json_array_size(names);
}

static bool read_region(const char *text, json_t *request)
{
    double edges[4];
    for (size_t i = 0; i < COX_COUNT(edges); i++) {
        char *end = NULL;
        edges[i] = strtod(text, &end);
        if (end == text || *end != (i < 3 ? ',' : '\0') || !(fabs(edges[i]) < 1e300))
            return false;
        text = end + 1;
    }
    json_object_set_new(request, "region",
                        json_pack("[f, f, f, f]", edges[0], edges[1], edges[2], edges[3]));
    return edges[0] < edges[2] && edges[1] < edges[3];
}

/* False if an error has been sent. */
static bool read_request(struct cox_exchange *exchange, json_t *request)
{
    if (!read_number(exchange, request, "fps", 1, COX_LIVE_MOST_FPS, 10) ||
        !read_number(exchange, request, "width", 1, COX_LIVE_MOST_SIDE, 512) ||
        !read_number(exchange, request, "height", 1, COX_LIVE_MOST_SIDE, 512) ||
        !read_number(exchange, request, "bits", 8, 32, 8))
        return false;
    const char *region = cox_param(exchange, "region");
    size_t pictures = read_names(exchange, request, "field", "fields") +
                      read_names(exchange, request, "particles", "particles");
    cox_json_set_bool(request, "follow", cox_param_flag(exchange, "follow"));
    cox_json_set_bool(request, "history",
                      !cox_param(exchange, "history") || cox_param_flag(exchange, "history"));
    if (cox_json_int(request, "bits", 0) != 8 && cox_json_int(request, "bits", 0) != 32)
        cox_reply_failure(exchange, EINVAL, "'bits' must be 8 or 32");
    else if (region && !read_region(region, request))
        cox_reply_failure(exchange, EINVAL,
                          "'region' must be X0,Y0,X1,Y1 with X0 < X1 and Y0 < Y1");
    else if (pictures > COX_LIVE_MOST_PICTURES)
        cox_reply_failure(exchange, EINVAL, "one viewer can have %d fields and sets of particles",
                          COX_LIVE_MOST_PICTURES);
    else if (read_names(exchange, request, "tag", "tags") > COX_LIVE_MOST_TAGS)
        cox_reply_failure(exchange, EINVAL, "one viewer can name %d tags; '*' stands for all",
                          COX_LIVE_MOST_TAGS);
    else
        return true;
    return false;
}

/* NULL if an error has been sent. */
static struct viewer *viewer_of(struct cox_exchange *exchange)
{
    struct cox_error err;
    if (cox_exchange_single_out(exchange, &err) < 0) {
        cox_reply_error(exchange, &err);
        return NULL;
    }
    if (exchange->state)
        return exchange->state;
    struct viewer *viewer = cox_exchange_keep(exchange, sizeof(*viewer), release);
    *viewer = (struct viewer){exchange, json_pack("{s:s}", "op", "live"),
                              cox_param_flag(exchange, "follow"),
                              .remote = {.frame = on_reply, .arg = viewer}};
    exchange->on_over = hang_up;
    cox_exchange_watch(exchange, exchange->job_id);
    return read_request(exchange, viewer->request) ? viewer : NULL;
}

static json_t *head_of(json_t *update)
{
    static const char *const news[] = {"series", "load", "fields", "particles", "messages"};
    json_t *head = json_copy(update);
    for (size_t i = 0; i < COX_COUNT(news); i++)
        json_object_del(head, news[i]);
    return head;
}

/* Takes `update`. */
static void tell(struct viewer *viewer, json_t *update)
{
    struct cox_exchange *exchange = viewer->exchange;
    if (cox_json_int(update, "launch", 0) != cox_json_int(viewer->request, "launch", 0))
        viewer->last_message = 0;
    cox_json_set_int(viewer->request, "launch", cox_json_int(update, "launch", 0));
    cox_json_set_int(viewer->request, "after", cox_json_int(update, "serial", 0));
    cox_json_set_int(viewer->request, "revision",
                     json_object_del(update, "serial") == 0 ? cox_json_int(update, "revision", 0)
                                                            : -1);
    if (!viewer->follows) {
        cox_reply_json(exchange, update);
        return;
    }
    const json_t *messages = json_object_get(update, "messages");
    viewer->last_message = cox_json_int(json_array_get(messages, json_array_size(messages) - 1),
                                        "number", viewer->last_message);
    if (!viewer->told)
        cox_reply_begin(exchange, 200, "application/x-ndjson", -1, NULL);
    if (json_equal(update, viewer->told)) {
        json_decref(update);
        return;
    }
    json_decref(viewer->told);
    viewer->told = head_of(update);
    viewer->told_ms = cox_monotonic_ms();
    cox_reply_line(exchange, update);
}

static void fail(struct viewer *viewer, const struct cox_error *err)
{
    if (!viewer->told) {
        cox_reply_error(viewer->exchange, err);
        return;
    }
    cox_reply_line(viewer->exchange, cox_json_from_error(err));
    cox_request_finish(viewer->exchange->request);
}

static void keep_wanted(const struct viewer *viewer, json_t *keepsake, const char *list,
                        const char *wishes, const char *key)
{
    bool same = cox_json_int(keepsake, "launch", 0) == cox_json_int(viewer->request, "launch", 0);
    const json_t *items = json_object_get(keepsake, list);
    json_t *wanted = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        if (cox_live_lists(viewer->request, wishes, cox_json_word(item, key)) &&
            (!same || cox_json_int(item, "number", INT64_MAX) > viewer->last_message))
            json_array_append(wanted, item);
    }
    json_object_del(keepsake, list);
    if (json_array_size(wanted))
        json_object_set(keepsake, list, wanted);
    json_decref(wanted);
}

static void load_keepsake(void *state)
{
    struct viewer *viewer = state;
    struct cox_error *err = &viewer->keepsake_error;
    struct cox_buf text = {0};
    json_t *keepsake = cox_file_read(viewer->keepsake_path, MOST_KEEPSAKE_BYTES, &text, err) == 0
                           ? cox_json_parse(text.data, text.size, err)
                           : NULL;
    cox_buf_free(&text);
    if (cox_json_int(keepsake, "version", 0) != COX_KEEPSAKE_VERSION) {
        if (err->code != ENOENT)
            cox_fail(err, EBADMSG, "'%s' is damaged, or from a newer cox", viewer->keepsake_path);
        json_decref(keepsake);
        return;
    }
    json_object_del(keepsake, "version");
    if (!cox_json_bool(viewer->request, "history")) {
        json_object_del(keepsake, "series");
        json_object_del(keepsake, "load");
    }
    keep_wanted(viewer, keepsake, "fields", "fields", "name");
    keep_wanted(viewer, keepsake, "particles", "particles", "name");
    keep_wanted(viewer, keepsake, "messages", "tags", "tag");
    viewer->reply = keepsake;
}

/* A task that was lost has no keepsake. A viewer that was there keeps what it has seen. */
static void tell_end(struct viewer *viewer)
{
    struct cox_exchange *exchange = viewer->exchange;
    json_t *update = viewer->reply;
    viewer->reply = NULL;
    if (!update)
        update = viewer->told ? json_copy(viewer->told) : cox_live_blank("ended");
    if (viewer->keepsake_error.code && viewer->keepsake_error.code != ENOENT)
        json_object_set_new(update, "problems",
                            json_pack("[o]", cox_json_str(viewer->keepsake_error.message)));
    cox_json_set_str(update, "state", "ended");
    tell(viewer, update);
    if (viewer->follows)
        cox_request_finish(exchange->request);
}

/* False if the exchange is over. */
static bool take_reply(struct viewer *viewer)
{
    json_t *reply = viewer->reply;
    struct cox_error err = {0};
    viewer->reply = NULL;
    if (cox_json_to_error(reply, &err) == 0 && json_is_object(reply)) {
        tell(viewer, reply);
        return viewer->follows;
    }
    json_decref(reply); /* the task is ending, or its host is away */
    viewer->due_ms = cox_monotonic_ms() + ASK_AGAIN_MS;
    if (err.code == ENOSYS)
        fail(viewer, &err);
    return err.code != ENOSYS;
}

static void wait_at_most(struct viewer *viewer, int64_t delay_ms)
{
    if (viewer->told && cox_monotonic_ms() - viewer->told_ms >= KEEP_ALIVE_MS) {
        cox_request_write(viewer->exchange->request, "\n", 1);
        viewer->told_ms = cox_monotonic_ms();
    }
    cox_exchange_delay(viewer->exchange, COX_MIN(delay_ms, KEEP_ALIVE_MS));
}

static void call(struct viewer *viewer, const struct cox_run *lead)
{
    int64_t now_ms = cox_monotonic_ms();
    if (now_ms < viewer->due_ms || (viewer->told && !lead->host->conn)) {
        wait_at_most(viewer, COX_MAX(viewer->due_ms - now_ms, lead->host->conn ? 0 : 1000));
    } else if (cox_reach_host(viewer->exchange, lead->host)) {
        viewer->called_ms = now_ms;
        viewer->due_ms = now_ms + 1000 / cox_json_int(viewer->request, "fps", 1);
        cox_remote_call(&viewer->remote, lead->host,
                        &(struct cox_call){.run = lead->record.id, .request = viewer->request});
        wait_at_most(viewer, ANSWER_MS);
    }
}

static void await_reply(struct viewer *viewer)
{
    int64_t left_ms = viewer->called_ms + ANSWER_MS - cox_monotonic_ms();
    if (viewer->told || left_ms > 0)
        wait_at_most(viewer, viewer->told ? KEEP_ALIVE_MS : left_ms);
    else
        cox_reply_failure(viewer->exchange, ETIMEDOUT, "%s did not answer in time",
                          viewer->remote.host->record.name);
}

static void seek_keepsake(struct viewer *viewer, uint32_t attempt)
{
    struct cox_exchange *exchange = viewer->exchange;
    viewer->keepsake_path = cox_task_keepsake(&(struct cox_task){
        .number = (uint32_t)exchange->task, .attempt = attempt, .job_dir = exchange->job->dir});
    cox_exchange_chore(exchange, load_keepsake);
}

static void get_live(struct cox_exchange *exchange)
{
    struct viewer *viewer = viewer_of(exchange);
    if (!viewer)
        return;
    if (viewer->keepsake_path) {
        tell_end(viewer);
        return;
    }
    if (viewer->remote.host) {
        await_reply(viewer);
        return;
    }
    if ((viewer->reply && !take_reply(viewer)) || cox_request_congested(exchange->request))
        return;
    struct cox_run_record current = cox_task_current(exchange->job, (uint32_t)exchange->task);
    const struct cox_run *lead = cox_reach_next_run(exchange, NULL);
    if (!lead && cox_state_ended(current.result.state)) {
        seek_keepsake(viewer, current.attempt);
        return;
    }
    /* Another attempt starts afresh, and one that has ended on its host is on its way. */
    bool has_begun = exchange->job->record.live && current.result.state == COX_RUNNING;
    if (!has_begun || (viewer->run && viewer->run != current.id)) {
        tell(viewer, cox_live_blank("waiting"));
        if (!viewer->follows)
            return;
    }
    viewer->run = current.id;
    if (has_begun && lead)
        call(viewer, lead);
    else
        wait_at_most(viewer, has_begun ? ASK_AGAIN_MS : KEEP_ALIVE_MS);
}

const struct cox_route cox_live_routes[] = {
    {"GET", "/jobs/{job}/live", get_live, COX_NO_BODY, COX_FOR_VIEW},
    {0},
};
