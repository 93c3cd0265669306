/* The lead keeps the source of the present launch's panel, and the offer names it by its hash. */
#include "keeper/steer/panel.h"

#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "keeper/steer/helm.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct panel {
    struct cox_deck *deck;
    uint32_t sent_launch; /* one is passed on in a launch, which bounds what is under way */

    uint32_t launch;
    json_t *source;
    char hash[COX_HASH_SIZE];
};

static void *create(struct cox_deck *deck)
{
    struct panel *panel = cox_alloc(1, sizeof(*panel));
    panel->deck = deck;
    return panel;
}

static void destroy(void *state)
{
    struct panel *panel = state;
    json_decref(panel->source);
    free(panel);
}

static bool is_source(const char *data, size_t size)
{
    return size > 0 && size <= COX_MAX_PANEL_BYTES && !memchr(data, '\0', size);
}

static void from_seat(void *state, struct cox_seat *seat, const struct cox_frame *frame)
{
    struct panel *panel = state;
    if (frame->type != COX_PANEL_SOURCE || seat->rank != 0 || seat->launch <= panel->sent_launch ||
        !is_source(frame->data, frame->size))
        return;
    panel->sent_launch = seat->launch;
    struct cox_buf message = {0};
    cox_put_u32(&message, seat->launch);
    cox_buf_add(&message, frame->data, frame->size);
    cox_deck_send(panel->deck, 0, COX_PANEL_SOURCE, message.data, message.size);
    cox_buf_free(&message);
}

static void from_part(void *state, size_t part, const struct cox_frame *frame)
{
    (void)part;
    struct panel *panel = state;
    struct cox_helm *helm = panel->deck->helm;
    struct cox_reader reader = {frame->data, frame->size, false};
    uint32_t launch = cox_get_u32(&reader);
    if (frame->type != COX_PANEL_SOURCE || !helm || reader.failed ||
        launch != cox_helm_cast(helm)->launch || !is_source(reader.data, reader.size))
        return;
    json_decref(panel->source);
    panel->source = cox_json_bytes(reader.data, reader.size);
    panel->launch = launch;
    cox_hash(reader.data, reader.size, panel->hash);
    cox_helm_touch(helm);
}

static bool is_present(const struct panel *panel)
{
    return panel->source && panel->launch == cox_helm_cast(panel->deck->helm)->launch;
}

static bool call(void *state, const char *op, const json_t *request, struct cox_ticket ticket)
{
    (void)request;
    const struct panel *panel = state;
    if (!cox_streq(op, "panel"))
        return false;
    json_t *reply;
    if (is_present(panel)) {
        reply = json_pack("{s:s, s:O}", "hash", panel->hash, "source", panel->source);
    } else {
        struct cox_error err;
        cox_fail(&err, ENOENT, "the program has no panel of its own");
        cox_error_hint(&err, "rank 0 gives one with cox_panel()");
        reply = cox_json_from_error(&err);
    }
    cox_report_reply(panel->deck->site->report, ticket, reply);
    return true;
}

static void describe(void *state, json_t *offer)
{
    const struct panel *panel = state;
    if (is_present(panel))
        cox_json_set_str(offer, "panel", panel->hash);
}

const struct cox_mate cox_panel_mate = {.first_type = COX_STEER_FIRST_OF_PANEL,
                                        .end_type = COX_STEER_END,
                                        .create = create,
                                        .destroy = destroy,
                                        .from_seat = from_seat,
                                        .from_part = from_part,
                                        .call = call,
                                        .describe = describe};
