/* The helm's face to the deck and the server: who says what, the offer, and what is reported. */
#include "keeper/steer/helm_core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_PROBLEMS = 16, MOST_NOTICES = 16, NEWS_GAP_MS = 30, LONGEST_FOLLOW_MS = 60000 };

const struct cox_cast *cox_helm_cast(const struct cox_helm *helm)
{
    return &helm->cast;
}

void cox_helm_steps(struct cox_helm *helm, int64_t *lowest, int64_t *highest)
{
    cox_deck_read_steps(helm->deck, lowest, highest);
    for (size_t part = 1; part < helm->deck->part_count; part++) {
        *lowest = COX_MIN(*lowest, COX_MAX(helm->readings[part].lowest, 0));
        *highest = COX_MAX(*highest, helm->readings[part].highest);
    }
    *highest = COX_MAX(*highest, helm->last_step);
    *lowest = COX_MIN(*lowest, *highest);
    if (cox_helm_is_paused(helm))
        *lowest = *highest = helm->until;
}

int64_t cox_helm_revision(const struct cox_helm *helm)
{
    return helm->revision;
}

bool cox_helm_is_busy(const struct cox_helm *helm)
{
    return helm->until || helm->waiting_count || helm->pending_count;
}

bool cox_helm_is_paused(const struct cox_helm *helm)
{
    const struct cox_cast *cast = &helm->cast;
    return helm->until && helm->parked &&
           helm->parked == cast->ranks - cast->passive - cast->finished;
}

void cox_helm_touch(struct cox_helm *helm)
{
    helm->revision++;
    cox_timer_ensure(helm->news_timer, NEWS_GAP_MS);
}

/* The agent keeps only the latest report, so each has the last few notices. */
void cox_helm_notice(struct cox_helm *helm, const char *text)
{
    json_t *notice = json_object();
    cox_json_set_int(notice, "number", ++helm->last_notice);
    cox_json_set_int(notice, "time_us", cox_wall_us());
    cox_json_set_str(notice, "text", text);
    if (json_array_size(helm->notices) == MOST_NOTICES)
        json_array_remove(helm->notices, 0);
    json_array_append_new(helm->notices, notice);
    cox_report_json(helm->deck->site->report, "notices", json_incref(helm->notices));
}

void cox_helm_problem(struct cox_helm *helm, const char *fmt, ...)
{
    char text[600];
    va_list args;
    va_start(args, fmt);
    vsnprintf(text, sizeof(text), fmt, args);
    va_end(args);
    for (size_t i = 0; i < helm->problems.count; i++) {
        if (cox_streq(helm->problems.items[i], text))
            return;
    }
    if (helm->problems.count == MOST_PROBLEMS)
        return;
    cox_strv_add(&helm->problems, text);
    cox_helm_notice(helm, text);
    cox_helm_touch(helm);
}

/* The job says that it is paused from the first rank on, since the others may never come, and goes
 * on saying so between single steps. */
void cox_helm_note_pause(struct cox_helm *helm)
{
    bool paused = helm->until && helm->parked;
    bool is_between_steps = helm->until && helm->cast.left < helm->cast.joined;
    if (paused ? helm->parked > 1 && !cox_helm_is_paused(helm)
               : !helm->told_paused || is_between_steps)
        return;
    const struct cox_task *task = helm->deck->task;
    struct cox_buf text = {0};
    cox_buf_addf(&text, "paused at step %" PRId64 " until `cox steer %s", helm->until,
                 cox_id_label(task->job).text);
    if (task->spec->kind != COX_PLAIN)
        cox_buf_addf(&text, ".%u", task->number);
    cox_buf_add_str(&text, " resume`");
    cox_report_trouble(helm->deck->site->report, COX_TROUBLE_PAUSE, paused ? text.data : NULL);
    cox_buf_free(&text);
    helm->told_paused = paused;
    cox_helm_touch(helm);
}

void cox_helm_set_until(struct cox_helm *helm, int64_t until)
{
    if (until == helm->until)
        return;
    helm->until = until;
    helm->parked = 0;
    cox_deck_post_all(helm->deck, &(struct cox_frame){.type = COX_STEER_UNTIL, .id = until});
    cox_helm_note_pause(helm);
}

struct cox_asker *cox_asker_add(struct cox_helm *helm, struct cox_askers *list,
                                struct cox_ticket ticket, void (*late)(void *asker))
{
    struct cox_asker *asker = cox_alloc(1, sizeof(*asker));
    *asker = (struct cox_asker){.helm = helm, .ticket = ticket};
    asker->deadline = cox_timer_create(helm->deck->site->base, late, asker);
    LIST_INSERT_HEAD(list, asker, link);
    return asker;
}

void cox_asker_answer(struct cox_asker *asker, json_t *reply)
{
    cox_report_reply(asker->helm->deck->site->report, asker->ticket, reply);
    cox_timer_destroy(asker->deadline);
    LIST_REMOVE(asker, link);
    free(asker);
}

static const char *state_of(const struct cox_helm *helm)
{
    if (helm->over)
        return "ended";
    if (helm->cast.left == helm->cast.joined)
        return "waiting";
    return cox_helm_is_paused(helm) ? "paused" : helm->until ? "pausing" : "running";
}

static json_t *make_offer(struct cox_helm *helm)
{
    int64_t lowest = 0;
    int64_t highest = 0;
    cox_helm_steps(helm, &lowest, &highest);
    const struct cox_cast *cast = &helm->cast;
    if (!cast->finished && cast->ready + cast->passive < cast->ranks)
        lowest = 0; /* of a rank that has no seat yet, or whose host has not told */
    json_t *offer = json_pack("{s:s}", "state", state_of(helm));
    cox_json_set_int(offer, "revision", helm->revision);
    cox_json_set_int(offer, "launch", helm->cast.launch);
    cox_json_set_int(offer, "ranks", helm->cast.ranks);
    cox_json_set_int(offer, "step", highest);
    cox_json_set_int(offer, "lowest_step", lowest);
    cox_json_set_int(offer, "journal", helm->journal_lines);
    json_object_set_new(offer, "problems", cox_json_strv(&helm->problems));
    cox_wares_add_to_offer(&helm->wares, offer);
    for (size_t i = 0; i < COX_MATE_COUNT; i++) {
        if (cox_mates[i]->describe)
            cox_mates[i]->describe(helm->deck->core->mates[i], offer);
    }
    return offer;
}

static void answer_follower(void *arg)
{
    struct cox_asker *asker = arg;
    cox_asker_answer(asker, make_offer(asker->helm));
}

static void tell_news(void *arg)
{
    struct cox_helm *helm = arg;
    for (struct cox_asker *asker = LIST_FIRST(&helm->followers), *next; asker; asker = next) {
        next = LIST_NEXT(asker, link);
        answer_follower(asker);
    }
    if (helm->told_journal_bytes != helm->journal_bytes)
        cox_report_json(helm->deck->site->report, "journal_bytes",
                        json_integer(helm->told_journal_bytes = helm->journal_bytes));
}

void cox_helm_steer(struct cox_helm *helm, json_t *request)
{
    cox_round_request(helm, request, (struct cox_ticket){0});
}

/* The steer comes as text, in which no number has been rounded. */
static void take_steer(struct cox_helm *helm, const json_t *call, struct cox_ticket ticket)
{
    const json_t *text = json_object_get(call, "steer");
    struct cox_buf bytes = {0};
    struct cox_error err;
    cox_json_to_buf(text, &bytes);
    json_t *request = cox_json_parse(bytes.data, bytes.size, &err);
    cox_buf_free(&bytes);
    if (request)
        cox_round_request(helm, request, ticket);
    else
        cox_report_reply(helm->deck->site->report, ticket, cox_json_from_error(&err));
}

bool cox_helm_call(struct cox_helm *helm, const char *op, const json_t *request,
                   struct cox_ticket ticket)
{
    if (cox_streq(op, "steer")) {
        take_steer(helm, request, ticket);
        return true;
    }
    if (!cox_streq(op, "offer"))
        return false;
    struct cox_asker *asker = cox_asker_add(helm, &helm->followers, ticket, answer_follower);
    int64_t wait_ms = COX_MIN(cox_json_int(request, "wait_ms", 0), LONGEST_FOLLOW_MS);
    if (wait_ms > 0 && cox_json_int(request, "after", -1) == helm->revision)
        cox_timer_set(asker->deadline, wait_ms);
    else
        answer_follower(asker);
    return true;
}

static void take_parked(struct cox_helm *helm, struct cox_player *player, int64_t step)
{
    if (player->passive || step <= player->parked_at)
        return;
    player->parked_at = step;
    helm->parked += step == helm->until;
    cox_helm_note_pause(helm);
}

static void hear_rank(struct cox_helm *helm, uint32_t rank, uint32_t type, int64_t id,
                      struct cox_reader *reader)
{
    struct cox_error err;
    if (type == COX_STEER_DECLARE &&
        cox_wares_declare(&helm->wares, &helm->cast, rank, reader, &err) < 0)
        cox_helm_problem(helm, "%s", err.message);
    else if (type == COX_STEER_DESCRIBE)
        cox_wares_describe(&helm->wares, reader);
    else if (type == COX_STEER_READ_ONLY)
        cox_wares_mark_read_only(&helm->wares, reader);
    else if (type == COX_STEER_OPT_OUT)
        cox_cast_opt_out(helm, rank);
    else if (type == COX_STEER_READY)
        cox_cast_ready(helm, rank);
    else if (type == COX_STEER_PARKED)
        take_parked(helm, &helm->cast.players[rank], id);
    cox_changes_hear(helm, rank, type, id, reader);
    if (type == COX_STEER_DECLARE || type == COX_STEER_DESCRIBE)
        cox_helm_touch(helm);
}

void cox_helm_hear(struct cox_helm *helm, size_t part, const struct cox_frame *frame)
{
    struct cox_reader reader = cox_frame_reader(frame);
    if (frame->type == COX_STEER_STEPS) {
        cox_round_hear(helm, part, &reader);
        return;
    }
    uint32_t seat = cox_get_u32(&reader);
    uint32_t rank = cox_get_u32(&reader);
    int64_t id = cox_get_i64(&reader);
    if (reader.failed)
        return;
    if (frame->type == COX_STEER_JOIN)
        cox_cast_join(helm, part, seat, rank, &reader);
    else if (frame->type == COX_STEER_LEFT)
        cox_cast_leave(helm, part, seat, rank, id);
    else if (frame->type == COX_STEER_COMPLAINT)
        cox_helm_problem(helm, "%.*s", (int)COX_MIN(reader.size, 512), reader.data);
    else if (cox_cast_player(helm, part, seat, rank))
        hear_rank(helm, rank, frame->type, id, &reader);
}

void cox_helm_part_gone(struct cox_helm *helm, size_t part)
{
    uint32_t launch = helm->cast.launch;
    for (uint32_t rank = 0; launch == helm->cast.launch && rank < helm->cast.ranks; rank++) {
        const struct cox_player *player = &helm->cast.players[rank];
        if (player->joined && !player->left && player->part == part)
            cox_cast_leave(helm, part, player->seat, rank, helm->readings[part].highest);
    }
}

struct cox_helm *cox_helm_create(struct cox_deck *deck)
{
    struct event_base *base = deck->site->base;
    struct cox_helm *helm = cox_alloc(1, sizeof(*helm));
    helm->deck = deck;
    helm->readings = cox_alloc(deck->part_count, sizeof(*helm->readings));
    helm->until = deck->task->spec->paused;
    helm->last_number = (int64_t)json_array_size(cox_deck_replay(deck));
    helm->journal_fd = -1;
    helm->notices = json_array();
    TAILQ_INIT(&helm->latecomers);
    TAILQ_INIT(&helm->waiting);
    TAILQ_INIT(&helm->pending);
    TAILQ_INIT(&helm->settled);
    helm->latecomers_timer = cox_timer_create(base, cox_cast_on_timer, helm);
    helm->round_timer = cox_timer_create(base, cox_round_on_timer, helm);
    helm->news_timer = cox_timer_create(base, tell_news, helm);
    if (deck->task->spec->paused || deck->task->spec->replay)
        cox_report_live(deck->site->report);
    return helm;
}

void cox_helm_finish(struct cox_helm *helm, struct cox_outcome *outcome)
{
    const json_t *replay = cox_deck_replay(helm->deck);
    const json_t *last = json_array_get(replay, json_array_size(replay) - 1);
    cox_cast_end_launch(helm);
    helm->over = true;
    tell_news(helm);
    if (cox_json_int(last, "launch", 0) > helm->cast.launch)
        cox_helm_problem(helm, "the replay was not made: the program did not call cox_init");
    if (helm->deck->task->spec->paused && helm->until == 1 && !helm->cast.ready &&
        !outcome->exit_code)
        cox_helm_problem(helm, "--paused did nothing: the program did not call %s",
                         helm->cast.launch ? "cox_step" : "cox_init");
    if (helm->problems.count)
        cox_outcome_add(outcome, helm->problems.items[0]);
}

void cox_helm_destroy(struct cox_helm *helm)
{
    if (!helm)
        return;
    size_t cursor = 0;
    for (struct cox_change *change; (change = cox_map_next(&helm->by_number, &cursor));)
        cox_change_destroy(change);
    cox_map_free(&helm->by_number);
    cox_map_free(&helm->by_key);
    cox_cast_free(helm);
    cox_wares_clear(&helm->wares);
    cox_timer_destroy(helm->latecomers_timer);
    cox_timer_destroy(helm->round_timer);
    cox_timer_destroy(helm->news_timer);
    if (helm->journal_fd >= 0)
        close(helm->journal_fd);
    cox_strv_free(&helm->problems);
    json_decref(helm->notices);
    free(helm->readings);
    free(helm);
}
