/* A feed has at most two calls under way, however many listen. The *front* call asks for what is
 * new since its last answer. The *rear* call serves all who have just come, or were busy and missed
 * an answer: it asks from the place of the hindmost, and its answer puts them in front. Since an
 * update may repeat history, one from an earlier place is right for every later one. */
#include "server/api/live_feed.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/api/tasks.h"
#include "server/remote.h"

#include <errno.h>
#include <stdlib.h>

enum {
    ASK_AGAIN_MS = 100,
    /* After this much has been handed out, other requests have their turn. */
    TURN_BYTES = 32 << 10,
    LISTENER_BYTES = 8 << 10 /* about what a write costs besides its bytes */
};

struct call {
    struct cox_live_feed *feed;
    struct cox_remote remote;
    struct cox_live_place from;
    int64_t due_ms;
    struct cox_live_update answer; /* has JSON until it has been handed out */
};

struct cox_live_feed {
    struct cox_server *server;
    int64_t run;
    json_t *wish;
    int64_t key; /* in server->live_feeds, or 0 */
    TAILQ_HEAD(, cox_live_listener) listeners;
    struct call front, rear;
    struct cox_live_place place; /* of those in front */
    struct cox_timer *turn;
    struct call *handing;           /* the earlier of the calls that have answers, or NULL */
    struct cox_live_listener *next; /* to be handed that */
};

struct cox_live_update cox_live_update_make(json_t *json)
{
    static const char *const news[] = {"series", "load", "fields", "particles", "messages"};
    struct cox_live_update update = {
        json, .place = {cox_json_int(json, "launch", 0), cox_json_int(json, "serial", 0), -1}};
    if (json_object_del(json, "serial") == 0)
        update.place.revision = cox_json_int(json, "revision", 0);
    update.head = json_copy(json);
    for (size_t i = 0; i < COX_COUNT(news); i++)
        json_object_del(update.head, news[i]);
    cox_json_dump(json, &update.line);
    cox_buf_add_char(&update.line, '\n');
    return update;
}

void cox_live_update_free(struct cox_live_update *update)
{
    json_decref(update->json);
    json_decref(update->head);
    cox_buf_free(&update->line);
    *update = (struct cox_live_update){0};
}

static bool is_in_front(const struct cox_live_listener *listener)
{
    struct cox_live_place own = listener->place;
    struct cox_live_place front = listener->feed->place;
    return own.launch == front.launch && own.serial >= front.serial &&
           own.revision >= front.revision;
}

static bool has_front(const struct cox_live_feed *feed)
{
    const struct cox_live_listener *listener = TAILQ_FIRST(&feed->listeners);
    while (listener && !is_in_front(listener))
        listener = TAILQ_NEXT(listener, link);
    return listener != NULL;
}

/* Whether the answer has all that the listener lacks, and does not take it back in time. */
static bool follows_on(const struct call *call, struct cox_live_place own)
{
    struct cox_live_place to = call->answer.place;
    int64_t after = to.launch == call->from.launch ? call->from.serial : 0;
    if (own.launch != to.launch)
        return own.launch < to.launch && !after;
    return after <= own.serial && own.serial <= to.serial;
}

static void begin_handing(struct cox_live_feed *feed, struct call *call)
{
    feed->handing = call;
    feed->next = TAILQ_FIRST(&feed->listeners);
}

static void end_handing(struct cox_live_feed *feed)
{
    struct call *call = feed->handing;
    struct call *other = call == &feed->front ? &feed->rear : &feed->front;
    if (call == &feed->front || !has_front(feed)) {
        feed->place = call->answer.place;
        feed->front.due_ms = call->due_ms;
    }
    cox_live_update_free(&call->answer);
    begin_handing(feed, other->answer.json ? other : NULL);
}

/* False if there is more for another turn. */
static bool hand_out(struct cox_live_feed *feed)
{
    const struct call *call = feed->handing;
    for (size_t bytes = 0; feed->next && bytes < TURN_BYTES;) {
        struct cox_live_listener *listener = feed->next;
        feed->next = TAILQ_NEXT(listener, link);
        if (listener->is_busy || !follows_on(call, listener->place) ||
            (call == &feed->rear && is_in_front(listener)))
            continue;
        listener->hear(listener->arg, &call->answer);
        bytes += LISTENER_BYTES + call->answer.line.size;
    }
    if (!feed->next)
        end_handing(feed);
    return !feed->handing;
}

static struct cox_live_place earlier(struct cox_live_place a, struct cox_live_place b)
{
    if (a.launch != b.launch)
        return (struct cox_live_place){.revision = -1};
    return (struct cox_live_place){a.launch, COX_MIN(a.serial, b.serial),
                                   COX_MIN(a.revision, b.revision)};
}

/* False if the call has nobody to serve. */
static bool find_hindmost(const struct call *call, struct cox_live_place *place)
{
    const struct cox_live_feed *feed = call->feed;
    const struct cox_live_listener *listener = NULL;
    bool found = false;
    TAILQ_FOREACH (listener, &feed->listeners, link) {
        if (listener->is_busy || is_in_front(listener) != (call == &feed->front))
            continue;
        *place = found ? earlier(*place, listener->place) : listener->place;
        found = true;
    }
    return found;
}

/* Returns in how long to look again, or INT64_MAX if something else will say when. */
static int64_t consider_call(struct call *call)
{
    struct cox_live_feed *feed = call->feed;
    int64_t now_ms = cox_monotonic_ms();
    if (call->remote.host)
        return INT64_MAX;
    if (now_ms < call->due_ms)
        return call->due_ms - now_ms;
    if (!find_hindmost(call, &call->from))
        return INT64_MAX;
    const struct cox_run *lead = cox_run_live(feed->server, feed->run);
    if (!lead || !lead->host || !lead->host->conn)
        return ASK_AGAIN_MS;
    if (call == &feed->front)
        call->from = feed->place; /* one that is busy now may not be when the answer comes */
    json_t *request = json_copy(feed->wish);
    cox_json_set_int(request, "launch", call->from.launch);
    cox_json_set_int(request, "after", call->from.serial);
    cox_json_set_int(request, "revision", call->from.revision);
    call->due_ms = now_ms + 1000 / cox_json_int(request, "fps", 1);
    cox_remote_call(&call->remote, lead->host,
                    &(struct cox_call){.run = feed->run, .request = request});
    json_decref(request);
    return INT64_MAX;
}

static void on_turn(void *arg)
{
    struct cox_live_feed *feed = arg;
    if (feed->handing && !hand_out(feed)) {
        cox_timer_yield(feed->turn);
        return;
    }
    int64_t front_ms = consider_call(&feed->front);
    int64_t rear_ms = consider_call(&feed->rear);
    if (COX_MIN(front_ms, rear_ms) < INT64_MAX)
        cox_timer_set(feed->turn, COX_MIN(front_ms, rear_ms));
}

static void hurry(struct cox_live_feed *feed)
{
    if (!feed->handing)
        cox_timer_set(feed->turn, 0);
}

static void on_reply(void *arg, const struct cox_frame *frame)
{
    struct call *call = arg;
    struct cox_live_feed *feed = call->feed;
    json_t *reply = cox_frame_json(frame);
    struct cox_error err = {.code = EPROTO};
    hurry(feed);
    if (cox_json_to_error(reply, &err) == 0 && json_is_object(reply)) {
        call->answer = cox_live_update_make(reply);
        if (!feed->handing)
            begin_handing(feed, call);
        return;
    }
    json_decref(reply); /* the task is ending, or its host is away */
    call->due_ms = cox_monotonic_ms() + ASK_AGAIN_MS;
    struct cox_live_listener *listener = NULL;
    TAILQ_FOREACH (listener, &feed->listeners, link)
        listener->trouble(listener->arg, &err);
}

static int64_t key_of(int64_t run, const json_t *wish)
{
    struct cox_buf text = {0};
    cox_buf_addf(&text, "%lld", (long long)run);
    cox_json_dump_exact(wish, &text);
    int64_t key = (int64_t)(cox_text_hash(text.data) | 1);
    cox_buf_free(&text);
    return key;
}

static struct cox_live_feed *create(struct cox_server *server, int64_t run, const json_t *wish)
{
    struct cox_live_feed *feed = cox_alloc(1, sizeof(*feed));
    *feed = (struct cox_live_feed){server,
                                   run,
                                   json_deep_copy(wish),
                                   .front = {feed, {.frame = on_reply, .arg = &feed->front}},
                                   .rear = {feed, {.frame = on_reply, .arg = &feed->rear}},
                                   .place.launch = -1,
                                   .turn = cox_timer_create(server->base, on_turn, feed)};
    TAILQ_INIT(&feed->listeners);
    return feed;
}

void cox_live_feed_join(struct cox_live_listener *listener, const struct cox_run *lead,
                        const json_t *wish)
{
    struct cox_server *server = lead->job->server;
    int64_t run = lead->record.id;
    if (listener->feed && listener->feed->run == run)
        return;
    cox_live_feed_leave(listener);
    int64_t key = cox_json_bool(wish, "follow") ? key_of(run, wish) : 0;
    struct cox_live_feed *known = cox_map_get(&server->live_feeds, key);
    bool is_same = known && known->run == run && json_equal(known->wish, wish);
    struct cox_live_feed *feed = listener->feed = is_same ? known : create(server, run, wish);
    if (key && !known) {
        feed->key = key;
        cox_map_put(&server->live_feeds, key, feed);
    }
    TAILQ_INSERT_TAIL(&feed->listeners, listener, link);
    hurry(feed);
}

static void destroy(struct cox_live_feed *feed)
{
    struct cox_map *feeds = &feed->server->live_feeds;
    cox_map_remove(feeds, feed->key);
    if (!feeds->count)
        cox_map_free(feeds);
    cox_remote_close(&feed->front.remote);
    cox_remote_close(&feed->rear.remote);
    cox_live_update_free(&feed->front.answer);
    cox_live_update_free(&feed->rear.answer);
    cox_timer_destroy(feed->turn);
    json_decref(feed->wish);
    free(feed);
}

void cox_live_feed_leave(struct cox_live_listener *listener)
{
    struct cox_live_feed *feed = listener->feed;
    if (!feed)
        return;
    if (feed->next == listener)
        feed->next = TAILQ_NEXT(listener, link);
    TAILQ_REMOVE(&feed->listeners, listener, link);
    listener->feed = NULL;
    if (TAILQ_EMPTY(&feed->listeners))
        destroy(feed);
}

void cox_live_feed_nudge(struct cox_live_listener *listener)
{
    if (listener->feed)
        hurry(listener->feed);
}
