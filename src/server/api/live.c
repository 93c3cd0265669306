/* What a program publishes. The server keeps none of it: while the task runs a viewer listens to a
 * feed from its keeper, and afterwards there is the task's keepsake. */
#include "model/live.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/journal.h"
#include "server/api/live_feed.h"
#include "server/api/reach.h"
#include "server/api/tasks.h"
#include "server/portal/sight.h"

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
    json_t *wish;
    bool follows;
    struct cox_live_listener listener;
    int64_t run, joined_ms;
    bool is_held_up; /* the handler is to run once the output has drained */

    json_t *told; /* the head of the latest update, or NULL */
    int64_t told_ms, last_message;

    char *keepsake_path;
    struct cox_live_update keepsake; /* with no JSON if there is none */
    struct cox_error keepsake_error;
};

static void release(void *state)
{
    struct viewer *viewer = state;
    json_decref(viewer->wish);
    json_decref(viewer->told);
    cox_live_update_free(&viewer->keepsake);
    free(viewer->keepsake_path);
}

static void hang_up(struct cox_exchange *exchange)
{
    struct viewer *viewer = exchange->state;
    cox_live_feed_leave(&viewer->listener);
}

static void on_drained(struct cox_exchange *exchange)
{
    struct viewer *viewer = exchange->state;
    viewer->listener.is_busy = false;
    cox_live_feed_nudge(&viewer->listener);
    if (viewer->is_held_up)
        cox_exchange_again(exchange);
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

/* Unlike history, a message must not come twice. */
static void write_without_old_messages(struct viewer *viewer, const struct cox_live_update *update)
{
    json_t *own = json_copy(update->json);
    json_t *messages = json_copy(json_object_get(own, "messages"));
    while (cox_json_int(json_array_get(messages, 0), "number", INT64_MAX) <= viewer->last_message)
        json_array_remove(messages, 0);
    json_object_set_new(own, "messages", messages);
    if (!json_array_size(messages))
        json_object_del(own, "messages");
    cox_reply_line(viewer->exchange, own);
}

static void hear(void *arg, const struct cox_live_update *update)
{
    struct viewer *viewer = arg;
    struct cox_exchange *exchange = viewer->exchange;
    if (update->place.launch != viewer->listener.place.launch)
        viewer->last_message = 0;
    viewer->listener.place = update->place;
    if (!viewer->follows) {
        viewer->listener.is_busy = true;
        cox_reply_bytes(exchange, 200, "application/json", update->line.data, update->line.size,
                        NULL);
        return;
    }
    if (!viewer->told)
        cox_reply_begin(exchange, 200, "application/x-ndjson", -1, NULL);
    if (json_equal(update->json, viewer->told))
        return;
    const json_t *messages = json_object_get(update->json, "messages");
    if (cox_json_int(json_array_get(messages, 0), "number", INT64_MAX) <= viewer->last_message)
        write_without_old_messages(viewer, update);
    else
        cox_request_write(exchange->request, update->line.data, update->line.size);
    viewer->last_message = cox_json_int(json_array_get(messages, json_array_size(messages) - 1),
                                        "number", viewer->last_message);
    json_decref(viewer->told);
    viewer->told = json_incref(update->head);
    viewer->told_ms = cox_monotonic_ms();
    viewer->listener.is_busy = true;
}

/* Takes `json`. */
static void tell(struct viewer *viewer, json_t *json)
{
    struct cox_live_update update = cox_live_update_make(json);
    hear(viewer, &update);
    cox_live_update_free(&update);
}

static void on_trouble(void *arg, const struct cox_error *err)
{
    struct viewer *viewer = arg;
    if (err->code != ENOSYS) {
        viewer->joined_ms = cox_monotonic_ms();
        cox_exchange_again(viewer->exchange);
    } else if (!viewer->told) {
        cox_reply_error(viewer->exchange, err);
    } else {
        cox_reply_line(viewer->exchange, cox_json_from_error(err));
        cox_request_finish(viewer->exchange->request);
    }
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
                              .listener = {hear, on_trouble, viewer, .place.revision = -1}};
    exchange->on_over = hang_up;
    exchange->on_drained = on_drained;
    cox_exchange_watch(exchange, exchange->job_id);
    return read_request(exchange, viewer->wish) ? viewer : NULL;
}

static void keep_wanted(const struct viewer *viewer, json_t *keepsake, const char *list,
                        const char *wishes, const char *key)
{
    bool same = cox_json_int(keepsake, "launch", 0) == viewer->listener.place.launch;
    const json_t *items = json_object_get(keepsake, list);
    json_t *wanted = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        if (cox_live_lists(viewer->wish, wishes, cox_json_word(item, key)) &&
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
    if (!cox_json_bool(viewer->wish, "history")) {
        json_object_del(keepsake, "series");
        json_object_del(keepsake, "load");
    }
    keep_wanted(viewer, keepsake, "fields", "fields", "name");
    keep_wanted(viewer, keepsake, "particles", "particles", "name");
    keep_wanted(viewer, keepsake, "messages", "tags", "tag");
    cox_json_set_str(keepsake, "state", "ended");
    viewer->keepsake = cox_live_update_make(keepsake);
}

/* A task that was lost has no keepsake. A viewer that was there keeps what it has seen. */
static json_t *bare_end(const struct viewer *viewer)
{
    json_t *update = viewer->told ? json_copy(viewer->told) : cox_live_blank("ended");
    const struct cox_exchange *exchange = viewer->exchange;
    char *problem =
        cox_sight_text(exchange->server, &exchange->caller, viewer->keepsake_error.message);
    if (viewer->keepsake_error.code != ENOENT)
        json_object_set_new(update, "problems", json_pack("[o]", cox_json_str(problem)));
    free(problem);
    cox_json_set_str(update, "state", "ended");
    return update;
}

static void tell_end(struct viewer *viewer)
{
    if (viewer->keepsake.json)
        hear(viewer, &viewer->keepsake);
    else
        tell(viewer, bare_end(viewer));
    cox_request_finish(viewer->exchange->request);
}

static void wait_at_most(struct viewer *viewer, int64_t delay_ms)
{
    if (viewer->told && cox_monotonic_ms() - viewer->told_ms >= KEEP_ALIVE_MS) {
        cox_request_write(viewer->exchange->request, "\n", 1);
        viewer->told_ms = cox_monotonic_ms();
    }
    cox_exchange_delay(viewer->exchange, COX_MIN(delay_ms, KEEP_ALIVE_MS));
}

static void listen_to(struct viewer *viewer, const struct cox_run *lead)
{
    if (!viewer->told && !cox_reach_host(viewer->exchange, lead->host))
        return;
    if (!viewer->listener.feed)
        viewer->joined_ms = cox_monotonic_ms();
    cox_live_feed_join(&viewer->listener, lead, viewer->wish);
    int64_t left_ms = viewer->joined_ms + ANSWER_MS - cox_monotonic_ms();
    if (viewer->told || left_ms > 0)
        wait_at_most(viewer, viewer->told ? KEEP_ALIVE_MS : left_ms);
    else
        cox_reply_failure(viewer->exchange, ETIMEDOUT, "%s did not answer in time",
                          lead->host->record.name);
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
    viewer->is_held_up = cox_request_congested(exchange->request);
    if (viewer->is_held_up)
        return;
    struct cox_run_record current = cox_task_current(exchange->job, (uint32_t)exchange->task);
    const struct cox_run *lead = cox_reach_next_run(exchange, NULL);
    /* Another attempt starts afresh, and one that has ended on its host is on its way. */
    bool has_begun = exchange->job->record.live && current.result.state == COX_RUNNING;
    bool is_afresh = !has_begun || (viewer->run && viewer->run != current.id);
    if (!lead || is_afresh)
        cox_live_feed_leave(&viewer->listener);
    if (!lead && cox_state_ended(current.result.state)) {
        seek_keepsake(viewer, current.attempt);
        return;
    }
    if (is_afresh) {
        tell(viewer, cox_live_blank("waiting"));
        if (!viewer->follows)
            return;
    }
    viewer->run = current.id;
    if (has_begun && lead)
        listen_to(viewer, lead);
    else
        wait_at_most(viewer, has_begun ? ASK_AGAIN_MS : KEEP_ALIVE_MS);
}

const struct cox_route cox_live_routes[] = {
    {"GET", "/jobs/{job}/live", get_live, COX_NO_BODY, COX_FOR_VIEW},
    {0},
};
