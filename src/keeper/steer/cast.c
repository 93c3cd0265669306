/* Who takes part in a launch. A process that cannot is turned away, and runs unsteered. */
#include "keeper/steer/helm_core.h"

#include "base/clock.h"
#include "base/mem.h"
#include "model/ranges.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_PHRASE = 120,
    ABSENTEE_WAIT_MS = 10000, /* for ranks that have not joined the present launch */
    LATECOMER_WAIT_MS = 60000 /* for those that have not left it */
};

/* A rank that has gone on to its next program before the others have left this one. */
struct cox_latecomer {
    uint32_t part, seat, rank, ranks;
    int64_t group, since_ms;
    TAILQ_ENTRY(cox_latecomer) link;
};

uint32_t cox_ranks_phrase(const uint8_t *marks, uint32_t ranks, struct cox_buf *out)
{
    struct cox_buf list = {0};
    uint32_t count = cox_ranges_format(marks, ranks, 1, &list);
    cox_buf_addf(out, "rank%s %.*s%s", count == 1 ? "" : "s", LONGEST_PHRASE, cox_buf_str(&list),
                 list.size > LONGEST_PHRASE ? "..." : "");
    cox_buf_free(&list);
    return count;
}

uint8_t *cox_cast_choose(const struct cox_cast *cast, const char *list)
{
    uint8_t *marks = cox_alloc(cast->ranks, 1);
    int64_t first = 0;
    int64_t last = (int64_t)cast->ranks - 1;
    for (bool more = !list || cox_range_next(&list, &first, &last) > 0; more;) {
        for (int64_t rank = COX_MAX(first, 0); rank <= last && rank < cast->ranks; rank++)
            marks[rank] = !cast->players[rank].passive;
        more = list && cox_range_next(&list, &first, &last) > 0;
    }
    return marks;
}

struct cox_player *cox_cast_player(struct cox_helm *helm, size_t part, uint32_t seat, uint32_t rank)
{
    struct cox_player *player = rank < helm->cast.ranks ? &helm->cast.players[rank] : NULL;
    bool is_there = player && player->joined && !player->left;
    return is_there && player->part == part && player->seat == seat ? player : NULL;
}

static void announce(struct cox_helm *helm, uint32_t rank)
{
    for (size_t i = 0; i < COX_MATE_COUNT; i++) {
        if (cox_mates[i]->cast_changed)
            cox_mates[i]->cast_changed(helm->deck->core->mates[i], rank);
    }
    cox_helm_note_pause(helm);
    cox_helm_touch(helm);
}

static void report_disagreements(struct cox_helm *helm, bool all_have_left)
{
    struct cox_strv problems = {0};
    cox_wares_compare(&helm->wares, &helm->cast, all_have_left, &problems);
    for (size_t i = 0; i < problems.count; i++)
        cox_helm_problem(helm, "%s", problems.items[i]);
    cox_strv_free(&problems);
}

void cox_cast_end_launch(struct cox_helm *helm)
{
    struct cox_error err;
    cox_fail(&err, ESRCH, "the program has ended");
    cox_round_refuse_all(helm, &err);
    cox_changes_settle_all(helm);
    report_disagreements(helm, true);
}

static void begin_launch(struct cox_helm *helm, const struct cox_latecomer *first)
{
    struct cox_cast *cast = &helm->cast;
    if (cast->launch) {
        cox_cast_end_launch(helm);
        bool is_yet_to_hold = helm->deck->task->spec->paused && helm->until == 1 && !cast->ready;
        helm->until = is_yet_to_hold;
    }
    cox_wares_clear(&helm->wares);
    free(cast->players);
    *cast = (struct cox_cast){.launch = cast->launch + 1,
                              .group = first->group,
                              .ranks = first->ranks,
                              .players = cox_alloc(first->ranks, sizeof(*cast->players))};
    helm->last_step = helm->parked = 0;
    for (size_t part = 0; part < helm->deck->part_count; part++)
        helm->readings[part] = (struct cox_reading){.lowest = INT64_MAX};
    cox_changes_begin_replay(helm);
}

static void post(struct cox_helm *helm, const struct cox_latecomer *process, uint32_t type,
                 int64_t id, const char *text)
{
    cox_deck_post_seat(helm->deck, process->part, process->seat,
                       &(struct cox_frame){type, id, text, strlen(text)});
}

static void turn_away(struct cox_helm *helm, const struct cox_latecomer *process)
{
    static const char why[] =
        "a second program runs unsteered, since a task steers only one at a time";
    post(helm, process, COX_STEER_WELCOME, 0, why);
    cox_helm_problem(helm, "%s", why);
}

/* False if it has to wait. */
static bool try_to_seat(struct cox_helm *helm, const struct cox_latecomer *process)
{
    struct cox_cast *cast = &helm->cast;
    bool is_kin = cast->group == process->group && cast->ranks == process->ranks;
    if (!is_kin || cast->players[process->rank].joined) {
        /* A rank that is slow to start would take its first program into the others' second. */
        uint32_t expected = helm->has_absentees ? cast->joined : cast->ranks;
        if (cast->left < expected && is_kin && cast->players[process->rank].left)
            return false;
        if (cast->left < cast->joined) {
            turn_away(helm, process);
            return true;
        }
        begin_launch(helm, process);
    }
    cast->players[process->rank] =
        (struct cox_player){.joined = true, .part = process->part, .seat = process->seat};
    cast->joined++;
    if (helm->until)
        post(helm, process, COX_STEER_UNTIL, helm->until, "");
    post(helm, process, COX_STEER_WELCOME, cast->launch, "");
    announce(helm, process->rank);
    return true;
}

void cox_cast_join(struct cox_helm *helm, size_t part, uint32_t seat, uint32_t rank,
                   struct cox_reader *reader)
{
    struct cox_latecomer process = {(uint32_t)part, seat, rank, .group = cox_get_i64(reader)};
    process.ranks = cox_get_u32(reader);
    if (rank >= process.ranks || process.ranks > COX_MAX_RANKS || try_to_seat(helm, &process))
        return;
    struct cox_latecomer *latecomer = cox_alloc(1, sizeof(*latecomer));
    *latecomer = process;
    latecomer->since_ms = cox_monotonic_ms();
    TAILQ_INSERT_TAIL(&helm->latecomers, latecomer, link);
    cox_timer_ensure(helm->latecomers_timer, ABSENTEE_WAIT_MS);
}

static void drop_latecomer(struct cox_helm *helm, struct cox_latecomer *latecomer)
{
    TAILQ_REMOVE(&helm->latecomers, latecomer, link);
    free(latecomer);
    if (TAILQ_EMPTY(&helm->latecomers))
        cox_timer_stop(helm->latecomers_timer);
}

/* The program that stays may be waiting for the one that is held here. */
void cox_cast_on_timer(void *arg)
{
    struct cox_helm *helm = arg;
    cox_timer_set(helm->latecomers_timer, ABSENTEE_WAIT_MS);
    if (helm->cast.left == helm->cast.joined) {
        cox_helm_problem(helm, "a rank's next program waited 10 s for ranks that have not called "
                               "cox_init; one that is not to be steered calls cox_opt_out");
        helm->has_absentees = true;
    }
    for (struct cox_latecomer *each = TAILQ_FIRST(&helm->latecomers), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        bool is_seen_to = try_to_seat(helm, each);
        bool is_overdue = !is_seen_to && cox_monotonic_ms() - each->since_ms >= LATECOMER_WAIT_MS;
        if (is_overdue)
            turn_away(helm, each);
        if (is_seen_to || is_overdue)
            drop_latecomer(helm, each);
    }
}

static void compare_once_all_step(struct cox_helm *helm)
{
    if (helm->cast.ready + helm->cast.passive == helm->cast.ranks)
        report_disagreements(helm, false);
}

void cox_cast_ready(struct cox_helm *helm, uint32_t rank)
{
    struct cox_player *player = &helm->cast.players[rank];
    if (player->ready || player->passive)
        return;
    player->ready = true;
    helm->cast.ready++;
    compare_once_all_step(helm);
}

void cox_cast_opt_out(struct cox_helm *helm, uint32_t rank)
{
    struct cox_player *player = &helm->cast.players[rank];
    if (player->ready || player->passive)
        return;
    player->passive = true;
    helm->cast.passive++;
    cox_changes_drop_rank(helm, rank);
    compare_once_all_step(helm);
    announce(helm, rank);
}

void cox_cast_leave(struct cox_helm *helm, size_t part, uint32_t seat, uint32_t rank, int64_t step)
{
    struct cox_cast *cast = &helm->cast;
    struct cox_player *player = cox_cast_player(helm, part, seat, rank);
    if (player) {
        player->left = true;
        cast->left++;
        cast->finished += !player->passive;
        helm->parked -= helm->until && player->parked_at == helm->until;
        player->parked_at = 0;
        player->last_step = player->passive ? 0 : COX_MIN(step, COX_LAST_STEP);
        helm->last_step = COX_MAX(helm->last_step, player->last_step);
        cox_changes_drop_rank(helm, rank);
        announce(helm, rank);
    }
    if (player && cast->left == cast->ranks)
        cox_cast_end_launch(helm);
    bool is_empty = cast->left == cast->joined;
    for (struct cox_latecomer *each = TAILQ_FIRST(&helm->latecomers), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if ((each->part == part && each->seat == seat) || (is_empty && try_to_seat(helm, each)))
            drop_latecomer(helm, each);
    }
}

void cox_cast_free(struct cox_helm *helm)
{
    for (struct cox_latecomer *each = TAILQ_FIRST(&helm->latecomers), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
    free(helm->cast.players);
}
