/* The server looks at the store's file, since its writer may be any process, on any host that
 * shares the file system. */
#include "server/api/timelines/inquiry.h"

#include "base/clock.h"
#include "server/portal/sight.h"

enum { LOOK_EVERY_MS = 250, IMPORT_LOOK_MS = 50, KEEP_ALIVE_MS = 20000 };

struct news {
    int64_t bytes, revision;
    double start, end;
};

struct follower {
    struct cox_inquiry inquiry;
    struct news seen, told;
    bool finished;
    int64_t wrote_ms, next_look_ms;
};

static int look(struct cox_inquiry *inquiry, struct cox_volume *volume, struct cox_error *err)
{
    (void)err;
    struct follower *follower = (struct follower *)inquiry;
    const struct cox_timeline *timeline = cox_volume_timeline(volume);
    follower->seen = (struct news){cox_volume_bytes(volume), cox_volume_revision(volume),
                                   timeline->catalog->start, timeline->catalog->end};
    follower->finished = cox_inquiry_is_finished(inquiry, timeline);
    return 0;
}

/* Takes `line`, which is NULL for an empty one. */
static void tell(struct follower *follower, json_t *line)
{
    struct cox_exchange *exchange = follower->inquiry.exchange;
    struct cox_buf text = {0};
    cox_sight_failure(exchange->server, &exchange->caller, line);
    if (line)
        cox_dump_exactly(line, &text);
    cox_buf_add_char(&text, '\n');
    if (!cox_request_begun(exchange->request))
        cox_reply_begin(exchange, 200, "application/x-ndjson", -1, NULL);
    cox_request_write(exchange->request, text.data, text.size);
    cox_buf_free(&text);
    follower->wrote_ms = cox_monotonic_ms();
}

static void tell_progress(struct follower *follower)
{
    const struct cox_import_order *import = &follower->inquiry.import;
    if (cox_monotonic_ms() - follower->wrote_ms >= LOOK_EVERY_MS)
        tell(follower,
             json_pack("{s:{s:I,s:I}}", "importing", "done_bytes", (json_int_t)import->done_bytes,
                       "total_bytes", (json_int_t)import->total_bytes));
}

static void tell_news(struct follower *follower)
{
    const struct news *seen = &follower->seen;
    const struct news *told = &follower->told;
    if (follower->finished || seen->bytes != told->bytes || seen->revision != told->revision ||
        seen->end != told->end)
        tell(follower, json_pack("{s:n,s:f,s:f,s:b}", "importing", "start", seen->start, "end",
                                 seen->end, "finished", follower->finished));
    else if (cox_monotonic_ms() - follower->wrote_ms >= KEEP_ALIVE_MS)
        tell(follower, NULL);
    follower->told = *seen;
}

void cox_follow_timeline(struct cox_exchange *exchange)
{
    struct follower *follower = exchange->state;
    if (!follower) {
        if (!(follower = cox_inquiry_begin(exchange, sizeof(*follower), look)))
            return;
        cox_strv_free(&follower->inquiry.specs); /* they cannot change when it grows */
        follower->told.bytes = -1;
    }
    int64_t wait_ms = follower->next_look_ms - cox_monotonic_ms();
    if (wait_ms > 0)
        cox_exchange_delay(exchange, wait_ms);
    if (wait_ms > 0 || cox_request_congested(exchange->request))
        return;
    enum cox_inquiry_outcome outcome = cox_inquiry_advance(&follower->inquiry);
    if (outcome == COX_INQUIRY_PENDING)
        return;
    if (outcome == COX_INQUIRY_FAILED)
        tell(follower, cox_json_from_error(&follower->inquiry.err));
    else if (outcome == COX_INQUIRY_IMPORTING)
        tell_progress(follower);
    else
        tell_news(follower);
    if (outcome == COX_INQUIRY_FAILED || follower->finished) {
        cox_request_finish(exchange->request);
        return;
    }
    wait_ms = outcome == COX_INQUIRY_IMPORTING ? IMPORT_LOOK_MS : LOOK_EVERY_MS;
    follower->next_look_ms = cox_monotonic_ms() + wait_ms;
    cox_exchange_delay(exchange, wait_ms);
}
