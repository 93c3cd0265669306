/* A viewer is no more than its next call, which says what it has seen and what it wants drawn. So
 * one that is slow or gone holds nothing here, and nothing is drawn for it. */
#include "keeper/publish/newsroom.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/timer.h"
#include "keeper/publish/canvass.h"
#include "keeper/run.h"
#include "keeper/steer/helm.h"
#include "keeper/trace/scribe.h"
#include "model/live.h"

#include <stdlib.h>
#include <string.h>

enum { TICK_MS = 50, STATUS_GAP_MS = 1000, LONGEST_SILENCE_MS = 2000, TAKEN_BYTES = 1 << 20 };

struct viewer {
    LIST_ENTRY(viewer) link;
    json_t *request;
    struct cox_ticket ticket;
    int64_t called_ns;
};

struct cox_newsroom {
    struct cox_deck *deck;
    struct cox_timer *tick;
    LIST_HEAD(, viewer) viewers;
    int64_t *untold_bytes; /* by part: taken, which it has yet to be told */

    /* From the first launch on. */
    struct cox_bulletin *bulletin;
    struct cox_canvass *canvass;
    json_t *hosts;
    struct cox_scribe *scribe, *own_scribe; /* the second without --trace */
    int64_t origin_ns, origin_us;
    char status[COX_BOARD_STATUS_SIZE]; /* as the job last had it */
    int64_t status_ms;
};

static bool has_ranks(const struct cox_newsroom *room)
{
    const struct cox_cast *cast = cox_helm_cast(room->deck->helm);
    return room->bulletin && cast->left < cast->joined;
}

static int64_t serial_seen(const struct cox_newsroom *room, const json_t *request)
{
    bool same =
        room->bulletin && cox_json_int(request, "launch", 0) == room->bulletin->scene.launch;
    return same ? cox_json_int(request, "after", 0) : 0;
}

static json_t *make_update(const struct cox_newsroom *room, const json_t *request)
{
    json_t *update = cox_live_blank(!request ? "ended" : room->bulletin ? "running" : "waiting");
    cox_json_set_int(update, "revision", cox_helm_revision(room->deck->helm));
    if (!room->bulletin)
        return update;
    cox_json_set_real(update, "origin", (double)room->origin_us / 1e6);
    cox_bulletin_describe(room->bulletin, request, serial_seen(room, request), update);
    if (json_object_get(update, "load"))
        json_object_set(json_object_get(update, "load"), "hosts", room->hosts);
    return update;
}

static bool has_news_for(const struct cox_newsroom *room, const struct viewer *viewer)
{
    const json_t *request = viewer->request;
    const struct cox_bulletin *bulletin = room->bulletin;
    int64_t waited_ms = (cox_trace_now_ns() - viewer->called_ns) / 1000000;
    if (!cox_json_bool(request, "follow"))
        return !has_ranks(room) || waited_ms >= COX_LIVE_LONGEST_CALL_MS ||
               cox_gallery_is_fresh(bulletin->gallery, request, viewer->called_ns);
    return waited_ms >= LONGEST_SILENCE_MS ||
           cox_json_int(request, "revision", -1) != cox_helm_revision(room->deck->helm) ||
           (bulletin && bulletin->scene.serial != serial_seen(room, request));
}

static void dismiss(struct viewer *viewer)
{
    LIST_REMOVE(viewer, link);
    json_decref(viewer->request);
    free(viewer);
}

static void answer(const struct cox_newsroom *room, struct viewer *viewer)
{
    json_t *update = make_update(room, viewer->request);
    cox_json_set_int(update, "serial", room->bulletin ? room->bulletin->scene.serial : 0);
    cox_report_reply(room->deck->site->report, viewer->ticket, update);
    dismiss(viewer);
}

static void answer_viewers(void *arg)
{
    struct cox_newsroom *room = arg;
    for (struct viewer *viewer = LIST_FIRST(&room->viewers), *next; viewer; viewer = next) {
        next = LIST_NEXT(viewer, link);
        if (has_news_for(room, viewer))
            answer(room, viewer);
        else if (room->bulletin && !cox_json_bool(viewer->request, "follow"))
            cox_gallery_wish(room->bulletin->gallery, viewer->request);
    }
}

/* Each change of a job's status is an event in its log. */
static void pass_status(struct cox_newsroom *room, bool is_last)
{
    const char *status = room->bulletin->status;
    if (strcmp(status, room->status) == 0 || (!is_last && cox_monotonic_ms() < room->status_ms))
        return;
    memcpy(room->status, status, sizeof(room->status));
    room->status_ms = cox_monotonic_ms() + STATUS_GAP_MS;
    cox_keeper_run_set_status(room->deck->run, status);
}

static void on_tick(void *arg)
{
    struct cox_newsroom *room = arg;
    if (has_ranks(room)) {
        cox_canvass_review(room->canvass);
        cox_bulletin_settle(room->bulletin);
        pass_status(room, false);
    }
    answer_viewers(room);
    if (has_ranks(room) || !LIST_EMPTY(&room->viewers))
        cox_timer_set(room->tick, TICK_MS);
}

struct cox_newsroom *cox_newsroom_create(struct cox_deck *deck)
{
    struct cox_newsroom *room = cox_alloc(1, sizeof(*room));
    room->deck = deck;
    room->tick = cox_timer_create(deck->site->base, on_tick, room);
    room->untold_bytes = cox_alloc(deck->part_count, sizeof(*room->untold_bytes));
    return room;
}

static void forget_launch(struct cox_newsroom *room)
{
    cox_canvass_destroy(room->canvass);
    cox_bulletin_destroy(room->bulletin);
    json_decref(room->hosts);
}

void cox_newsroom_destroy(struct cox_newsroom *room)
{
    if (!room)
        return;
    for (struct viewer *viewer = LIST_FIRST(&room->viewers), *next; viewer; viewer = next) {
        next = LIST_NEXT(viewer, link);
        dismiss(viewer);
    }
    forget_launch(room);
    cox_scribe_destroy(room->own_scribe);
    cox_timer_destroy(room->tick);
    free(room->untold_bytes);
    free(room);
}

/* A trace has each rank's load already. */
static void on_mark(void *arg, const struct cox_mark *mark)
{
    const struct cox_newsroom *room = arg;
    if (room->own_scribe || !mark->unit || mark->rank < 0)
        cox_scribe_mark(room->scribe, mark);
}

static void open_timeline(struct cox_newsroom *room)
{
    struct cox_deck *deck = room->deck;
    if (deck->run->trace)
        room->scribe = cox_keeper_trace_scribe(deck->run->trace);
    else
        room->scribe = room->own_scribe = cox_scribe_create(deck->site, deck->task, NULL);
    room->origin_ns = cox_scribe_origin_ns(room->scribe);
    room->origin_us = cox_wall_us() - (cox_trace_now_ns() - room->origin_ns) / 1000;
    cox_report_live(deck->site->report);
}

static void close_launch(struct cox_newsroom *room)
{
    struct cox_bulletin *bulletin = room->bulletin;
    bulletin->scene.now_ns = cox_trace_now_ns();
    bulletin->scene.serial++;
    for (uint32_t rank = 0; rank < bulletin->scene.ranks; rank++)
        cox_bulletin_lose(bulletin, rank);
    cox_bulletin_settle(bulletin);
    cox_activity_close(bulletin->activity);
    pass_status(room, true);
}

static void open_launch(struct cox_newsroom *room, const struct cox_cast *cast)
{
    if (!room->scribe)
        open_timeline(room);
    else
        close_launch(room); /* which some ranks may never have joined */
    forget_launch(room);
    int64_t now_ns = cox_trace_now_ns();
    room->bulletin = cox_bulletin_create(
        &(struct cox_scene){cast->launch, cast->ranks, .serial = 1, .origin_ns = room->origin_ns,
                            .began_ns = now_ns, .now_ns = now_ns, .mark = on_mark, .arg = room});
    room->canvass = cox_canvass_create(room->deck, room->bulletin, answer_viewers, room);
    room->hosts = json_array();
    for (uint32_t rank = 0; rank < cast->ranks; rank++)
        json_array_append_new(room->hosts, json_null());
}

void cox_newsroom_cast_changed(struct cox_newsroom *room, uint32_t rank)
{
    struct cox_deck *deck = room->deck;
    const struct cox_cast *cast = cox_helm_cast(deck->helm);
    if (rank >= cast->ranks)
        return;
    if (!room->bulletin || room->bulletin->scene.launch != cast->launch)
        open_launch(room, cast);
    const struct cox_player *player = &cast->players[rank];
    json_array_set_new(room->hosts, rank,
                       cox_json_str(deck->crew ? cox_crew_gang(deck->crew)->parts[player->part].host
                                               : deck->site->host));
    if (player->left)
        cox_bulletin_lose(room->bulletin, rank);
    if (!has_ranks(room) && cast->joined == cast->ranks)
        close_launch(room);
    cox_timer_ensure(room->tick, TICK_MS);
}

void cox_newsroom_hear(struct cox_newsroom *room, size_t part, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    if (room->bulletin && cox_get_u32(&reader) == room->bulletin->scene.launch)
        cox_canvass_hear(room->canvass, part, reader);
    int64_t *untold_bytes = &room->untold_bytes[part];
    *untold_bytes += (int64_t)frame->size;
    if (*untold_bytes >= TAKEN_BYTES) {
        cox_deck_send(room->deck, part, COX_STEER_NEWS_TAKEN, untold_bytes, sizeof(*untold_bytes));
        *untold_bytes = 0;
    }
}

void cox_newsroom_call(struct cox_newsroom *room, const json_t *request, struct cox_ticket ticket)
{
    struct viewer *viewer = cox_alloc(1, sizeof(*viewer));
    *viewer = (struct viewer){
        .request = json_deep_copy(request), .ticket = ticket, .called_ns = cox_trace_now_ns()};
    if (has_ranks(room)) {
        room->bulletin->scene.now_ns = viewer->called_ns;
        cox_gallery_wish(room->bulletin->gallery, request);
        cox_canvass_review(room->canvass);
    }
    LIST_INSERT_HEAD(&room->viewers, viewer,
                     link); /* only now, since a review may answer viewers */
    if (has_news_for(room, viewer))
        answer(room, viewer);
    else
        cox_timer_ensure(room->tick, TICK_MS);
}

static int write_keepsake(const struct cox_newsroom *room, struct cox_error *err)
{
    json_t *keepsake = make_update(room, NULL);
    cox_json_set_int(keepsake, "version", COX_KEEPSAKE_VERSION);
    struct cox_buf text = {0};
    cox_json_dump(keepsake, &text);
    char *path = cox_task_keepsake(room->deck->task);
    char *dir = cox_path_dir(path);
    int result = cox_dir_make(dir, 0700, err);
    if (result == 0)
        result = cox_file_replace(path, text.data, text.size, 0600, false, err);
    free(dir);
    free(path);
    cox_buf_free(&text);
    json_decref(keepsake);
    return result;
}

void cox_newsroom_finish(struct cox_newsroom *room, struct cox_outcome *outcome)
{
    struct cox_buf remark = {0};
    struct cox_error err;
    if (room->bulletin)
        close_launch(room);
    if (room->own_scribe)
        cox_scribe_finish(room->own_scribe, &remark);
    if (room->bulletin && write_keepsake(room, &err) < 0 && !remark.size)
        cox_buf_addf(&remark, "what it published is not kept: %.300s", err.message);
    if (remark.size)
        cox_outcome_add(outcome, remark.data);
    cox_buf_free(&remark);
    for (struct viewer *viewer = LIST_FIRST(&room->viewers), *next; viewer; viewer = next) {
        next = LIST_NEXT(viewer, link);
        answer(room, viewer);
    }
}
