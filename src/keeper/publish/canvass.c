/* A round of pictures first asks how far the ranks are, and then for a step that none will have
 * passed by the time that it hears. Nobody is held for that, so it is a forecast, and a rank that
 * is past the step draws its next. */
#include "keeper/publish/canvass.h"

#include "base/mem.h"
#include "base/timer.h"
#include "keeper/steer/helm.h"
#include "keeper/trace/record.h"

#include <stdlib.h>
#include <string.h>

enum {
    MS = 1000000,
    FIRST_SAMPLE_MS = 250,
    SAMPLE_MS = 500,
    LONGEST_ANSWER_MS = 1000,
    RATE_MS = 200,
    NEAR_STEPS = 2,     /* apart, however slow they are */
    NOTICE_NS = 500000, /* that ranks get beyond two round trips */
    PATIENCE_MS = 500,  /* from the first rank's picture until any step will do, */
    HASTE_MS = 5000,    /* and from then until those that have given none are left out */
    REST_IN_COSTS = 2   /* of putting the pictures together */
};

/* A question, and the parts that have yet to answer it. */
struct poll {
    struct cox_question question; /* of kind 0 between two */
    bool *awaited;
    size_t awaited_count;
    int64_t asked_ns;
};

struct cox_canvass {
    struct cox_deck *deck;
    struct cox_bulletin *bulletin;
    void (*drawn)(void *arg);
    void *arg;
    struct cox_timer *timer;
    uint32_t last_round;
    size_t heard_part;

    struct poll load, pictures;
    int64_t sample_due_ns, rest_until_ns, urge_ns;
    enum cox_question_kind urged;
    int64_t highest_step;
    int64_t rated_ns, rated_step;
    double steps_per_ns;
};

static void on_timer(void *arg)
{
    cox_canvass_review(arg);
}

struct cox_canvass *cox_canvass_create(struct cox_deck *deck, struct cox_bulletin *bulletin,
                                       void (*drawn)(void *arg), void *arg)
{
    struct cox_canvass *canvass = cox_alloc(1, sizeof(*canvass));
    *canvass = (struct cox_canvass){deck, bulletin, drawn, arg,
                                    .timer = cox_timer_create(deck->site->base, on_timer, canvass)};
    canvass->load.awaited = cox_alloc(deck->part_count, sizeof(bool));
    canvass->pictures.awaited = cox_alloc(deck->part_count, sizeof(bool));
    canvass->rated_ns = bulletin->scene.now_ns;
    canvass->sample_due_ns = bulletin->scene.now_ns + (int64_t)FIRST_SAMPLE_MS * MS;
    return canvass;
}

void cox_canvass_destroy(struct cox_canvass *canvass)
{
    if (!canvass)
        return;
    cox_timer_destroy(canvass->timer);
    free(canvass->load.awaited);
    free(canvass->pictures.awaited);
    free(canvass);
}

static bool is_in_touch(const struct cox_deck *deck, size_t part)
{
    return !part || cox_crew_contact(deck->crew, part) == COX_CREW_CONNECTED;
}

static void send_to_awaited(const struct cox_canvass *canvass, const struct poll *poll,
                            const void *data, size_t size)
{
    for (size_t part = 0; part < canvass->deck->part_count; part++) {
        if (poll->awaited[part])
            cox_deck_send(canvass->deck, part, COX_STEER_QUESTION, data, size);
    }
}

static void ask(struct cox_canvass *canvass, struct poll *poll, enum cox_question_kind kind,
                int64_t step)
{
    struct cox_deck *deck = canvass->deck;
    const struct cox_cast *cast = cox_helm_cast(deck->helm);
    struct {
        struct cox_question question;
        struct cox_board_view views[COX_BOARD_VIEWS];
    } message = {
        .question = {kind, canvass->bulletin->scene.launch, ++canvass->last_round, 0, step}};
    size_t view_count =
        kind == COX_ASK_PICTURES
            ? cox_gallery_begin(canvass->bulletin->gallery, canvass->last_round, message.views)
            : 0;
    memset(poll->awaited, 0, deck->part_count);
    *poll = (struct poll){message.question, poll->awaited, 0, canvass->bulletin->scene.now_ns};
    for (const struct cox_player *player = cast->players; player < cast->players + cast->ranks;
         player++) {
        if (player->joined && !player->left && !poll->awaited[player->part] &&
            is_in_touch(deck, player->part)) {
            poll->awaited[player->part] = true;
            poll->awaited_count++;
        }
    }
    send_to_awaited(canvass, poll, &message,
                    sizeof(message.question) + view_count * sizeof(*message.views));
}

static int64_t age_ms(const struct cox_canvass *canvass, int64_t since_ns)
{
    return (canvass->bulletin->scene.now_ns - since_ns) / MS;
}

static bool is_over(const struct cox_canvass *canvass, const struct poll *poll)
{
    return !poll->awaited_count || age_ms(canvass, poll->asked_ns) >= LONGEST_ANSWER_MS;
}

static void review_load(struct cox_canvass *canvass)
{
    struct poll *poll = &canvass->load;
    int64_t now_ns = canvass->bulletin->scene.now_ns;
    if (!poll->question.kind && now_ns >= canvass->sample_due_ns) {
        canvass->sample_due_ns = now_ns + (int64_t)SAMPLE_MS * MS;
        ask(canvass, poll, COX_ASK_SENT, 0);
    } else if (poll->question.kind == COX_ASK_SENT && is_over(canvass, poll)) {
        ask(canvass, poll, COX_ASK_SAMPLES, 0);
    } else if (poll->question.kind == COX_ASK_SAMPLES && is_over(canvass, poll)) {
        poll->question.kind = 0;
        cox_activity_close(canvass->bulletin->activity);
    }
}

static void review_rate(struct cox_canvass *canvass)
{
    const struct cox_bulletin *bulletin = canvass->bulletin;
    if (age_ms(canvass, canvass->rated_ns) < RATE_MS)
        return;
    canvass->steps_per_ns = (double)(bulletin->step - canvass->rated_step) /
                            (double)(bulletin->scene.now_ns - canvass->rated_ns);
    canvass->rated_step = bulletin->step;
    canvass->rated_ns = bulletin->scene.now_ns;
}

static bool are_far_apart(const struct cox_canvass *canvass)
{
    int64_t gap = canvass->bulletin->step - canvass->bulletin->lowest_step;
    return gap > NEAR_STEPS && (double)gap > canvass->steps_per_ns * PATIENCE_MS * MS;
}

static void ask_for_pictures(struct cox_canvass *canvass)
{
    int64_t trip_ns = canvass->bulletin->scene.now_ns - canvass->pictures.asked_ns;
    double lead = canvass->steps_per_ns * (double)(2 * COX_MIN(trip_ns, 100L * MS) + NOTICE_NS);
    canvass->urged = COX_ASK_PICTURES;
    canvass->urge_ns = 0;
    ask(canvass, &canvass->pictures, COX_ASK_PICTURES,
        are_far_apart(canvass) ? 0 : canvass->highest_step + 1 + (int64_t)lead);
}

static void end_pictures(struct cox_canvass *canvass)
{
    const struct cox_cast *cast = cox_helm_cast(canvass->deck->helm);
    uint32_t unheard = 0;
    for (const struct cox_player *player = cast->players; player < cast->players + cast->ranks;
         player++)
        unheard += !player->joined || canvass->pictures.awaited[player->part] ||
                   !is_in_touch(canvass->deck, player->part);
    canvass->pictures.question.kind = 0;
    int64_t began_ns = cox_trace_now_ns();
    cox_gallery_end(canvass->bulletin->gallery, unheard);
    canvass->rest_until_ns = began_ns + (1 + REST_IN_COSTS) * (cox_trace_now_ns() - began_ns);
    canvass->drawn(canvass->arg);
}

/* Returns whether the round may go on. */
static bool urge(struct cox_canvass *canvass)
{
    int64_t now_ns = canvass->bulletin->scene.now_ns;
    if (!canvass->urge_ns)
        canvass->urge_ns = now_ns + (int64_t)PATIENCE_MS * MS;
    if (now_ns < canvass->urge_ns)
        return true;
    if (canvass->urged == COX_ASK_REST)
        return false;
    struct cox_question question = canvass->pictures.question;
    question.kind = ++canvass->urged;
    canvass->urge_ns =
        now_ns + (int64_t)(question.kind == COX_ASK_HASTE ? HASTE_MS : LONGEST_ANSWER_MS) * MS;
    send_to_awaited(canvass, &canvass->pictures, &question, sizeof(question));
    return true;
}

static void review_pictures(struct cox_canvass *canvass)
{
    struct poll *poll = &canvass->pictures;
    struct cox_gallery *gallery = canvass->bulletin->gallery;
    int64_t now_ns = canvass->bulletin->scene.now_ns;
    if (poll->question.kind == COX_ASK_STEP) {
        if (is_over(canvass, poll))
            ask_for_pictures(canvass);
        return;
    }
    bool is_filling = cox_gallery_has_begun_to_fill(gallery);
    if (poll->question.kind && (!poll->awaited_count || (is_filling && !urge(canvass))))
        end_pictures(canvass);
    /* A round that waits for its first picture gives way to one that has the new views too. */
    if (poll->question.kind && (is_filling || !is_over(canvass, poll)))
        return;
    int64_t due_ns = COX_MAX(cox_gallery_due_ns(gallery), canvass->rest_until_ns);
    if (due_ns <= now_ns) {
        canvass->highest_step = canvass->bulletin->step;
        ask(canvass, poll, COX_ASK_STEP, 0);
    } else if (due_ns != INT64_MAX) {
        cox_timer_set(canvass->timer, (due_ns - now_ns) / MS + 1);
    }
}

void cox_canvass_review(struct cox_canvass *canvass)
{
    canvass->bulletin->scene.now_ns = cox_trace_now_ns();
    review_rate(canvass);
    review_load(canvass);
    review_pictures(canvass);
}

static void on_answer(void *arg, const struct cox_question *answer)
{
    struct cox_canvass *canvass = arg;
    struct poll *poll =
        answer->round == canvass->load.question.round ? &canvass->load : &canvass->pictures;
    if (answer->round != poll->question.round || !poll->awaited[canvass->heard_part])
        return;
    poll->awaited[canvass->heard_part] = false;
    if (answer->kind == COX_ASK_STEP)
        canvass->highest_step = COX_MAX(canvass->highest_step, cox_scene_step(answer->step));
    if (!--poll->awaited_count)
        cox_timer_set(canvass->timer, 0);
}

void cox_canvass_hear(struct cox_canvass *canvass, size_t part, struct cox_reader items)
{
    canvass->bulletin->scene.now_ns = cox_trace_now_ns();
    canvass->heard_part = part;
    cox_bulletin_take(canvass->bulletin, items, on_answer, canvass);
}
