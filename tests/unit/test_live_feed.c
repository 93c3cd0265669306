/* A feed between seeded viewers and a stand-in for the keeper, which says in each update from
 * where it reaches back. */
#include "server/api/live_feed.h"
#include "server/api/tasks.h"
#include "server/remote.h"
#include "unit.h"

#include <event2/event.h>
#include <string.h>

enum { VIEWERS = 200, NO_PACE = 2000 };

static struct cox_server the_server;
static struct cox_host the_host = {.conn = (struct cox_conn *)&the_host};
static struct cox_job job = {.server = &the_server};
static struct cox_run run = {.record.id = 1, .job = &job, .host = &the_host};
static struct cox_live_listener viewers[VIEWERS];
static struct {
    struct cox_remote *remote;
    int64_t launch, after;
} calls[2];
static size_t waiting, asked, heard;
static int64_t launch, serial;

struct cox_run *cox_run_live(const struct cox_server *server, int64_t id)
{
    return server == &the_server && id == run.record.id ? &run : NULL;
}

void cox_remote_call(struct cox_remote *remote, struct cox_host *host, const struct cox_call *call)
{
    assert_true(waiting < COX_COUNT(calls));
    remote->host = host;
    calls[waiting].remote = remote;
    calls[waiting].launch = cox_json_int(call->request, "launch", -1);
    calls[waiting++].after = cox_json_int(call->request, "after", -1);
    asked++;
}

void cox_remote_close(struct cox_remote *remote)
{
    if (!remote->host)
        return;
    if (calls[0].remote == remote)
        calls[0] = calls[1];
    waiting--;
    remote->host = NULL;
}

static void answer(size_t which)
{
    struct cox_remote *remote = calls[which].remote;
    char *text = cox_strdupf(
        "{\"launch\": %lld, \"serial\": %lld, \"revision\": 1, \"from\": %lld}", (long long)launch,
        (long long)serial, (long long)(calls[which].launch == launch ? calls[which].after : 0));
    cox_remote_close(remote);
    remote->frame(remote->arg, &(struct cox_frame){.data = text, .size = strlen(text)});
    free(text);
}

static void hear(void *arg, const struct cox_live_update *update)
{
    struct cox_live_listener *viewer = arg;
    int64_t known = viewer->place.launch == update->place.launch ? viewer->place.serial : 0;
    assert_false(viewer->is_busy);
    assert_true(update->place.launch >= viewer->place.launch);
    assert_in_range(known, cox_json_int(update->json, "from", -1), update->place.serial);
    viewer->place = update->place;
    heard++;
}

static void join(struct cox_live_listener *viewer)
{
    json_t *wish = json_pack("{s:b, s:i}", "follow", true, "fps", NO_PACE);
    *viewer = (struct cox_live_listener){hear, NULL, viewer, .place.revision = -1};
    cox_live_feed_join(viewer, &run, wish);
    json_decref(wish);
}

static void turn(void)
{
    event_base_loop(the_server.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
}

/* Until the feed calls again, which it does once it has handed out all that it has. */
static void answer_all(void)
{
    while (waiting)
        answer(0);
    while (!waiting)
        turn();
}

static int begin(void **state)
{
    (void)state;
    the_server.base = event_base_new();
    launch = serial = 1;
    for (size_t i = 0; i < VIEWERS; i++)
        join(&viewers[i]);
    return 0;
}

static int end(void **state)
{
    (void)state;
    for (size_t i = 0; i < VIEWERS; i++)
        cox_live_feed_leave(&viewers[i]);
    event_base_free(the_server.base);
    return waiting || the_server.live_feeds.count ? -1 : 0;
}

static void test_one_call_serves_all_and_one_who_is_busy_holds_up_nobody(void **state)
{
    (void)state;
    answer_all();
    viewers[0].is_busy = true;
    asked = heard = 0;
    for (serial = 1; serial <= 10; serial++)
        answer_all();
    assert_int_equal(asked, 10);
    assert_int_equal(heard, 10 * (VIEWERS - 1));
    assert_int_equal(viewers[0].place.serial, 0);
}

static void test_nobody_misses_history_however_they_come_and_go(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        struct cox_live_listener *viewer =
            &viewers[random_below(&seed, i % 4000 < 2000 ? 3 : VIEWERS)];
        uint64_t event = random_below(&seed, 1000);
        if (event < 2) {
            launch++;
            serial = 1;
        } else if (event < 100) {
            cox_live_feed_leave(viewer);
            join(viewer);
        } else if (event < 300) {
            viewer->is_busy = !viewer->is_busy;
            cox_live_feed_nudge(viewer);
        } else if (event < 500 && waiting) {
            serial += (int64_t)random_below(&seed, 3);
            answer(random_below(&seed, waiting));
        } else {
            turn();
        }
    }
    for (size_t i = 0; i < VIEWERS; i++) {
        viewers[i].is_busy = false;
        cox_live_feed_nudge(&viewers[i]);
    }
    for (int i = 0; i < 4; i++)
        answer_all();
    for (size_t i = 0; i < VIEWERS; i++)
        assert_true(viewers[i].place.launch == launch && viewers[i].place.serial == serial);
    assert_int_equal(waiting, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            test_one_call_serves_all_and_one_who_is_busy_holds_up_nobody, begin, end),
        cmocka_unit_test_setup_teardown(test_nobody_misses_history_however_they_come_and_go, begin,
                                        end)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
