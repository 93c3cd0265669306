/* What becomes of a change once it is in the journal: which ranks have taken it, what they said,
 * and who is waiting to hear. */
#include "keeper/steer/helm_core.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_REPLY_BYTES = 4 << 20,
    MOST_OWED = 256, /* among the settled, those whose replies are to follow */
    MOST_SETTLED = MOST_OWED + 32,
    MOST_SETTLED_BYTES = 32 << 20
};
enum mark { NOT_CHOSEN, AWAITED, OWING, DONE, FAILED, ENDED_BEFORE, ENDED_THERE };

static int open_journal(struct cox_helm *helm, const char *path, struct cox_error *err)
{
    char *dir = cox_path_dir(path);
    int result = cox_dir_make(dir, 0700, err);
    free(dir);
    if (result == 0 && (helm->journal_fd = open(
                            path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600)) < 0)
        result = cox_fail_errno(err, "cannot create the journal '%s'", path);
    return result;
}

/* A line that fails is taken back, so that the next starts a line of its own. */
int cox_journal_write(struct cox_helm *helm, const json_t *fields, struct cox_error *err)
{
    char *path = cox_task_journal(helm->deck->task);
    struct cox_buf text = {0};
    if (!helm->journal_bytes)
        cox_journal_begin(&text);
    cox_journal_add(fields, &text);
    int result = helm->journal_fd < 0 ? open_journal(helm, path, err) : 0;
    if (result == 0 && cox_write_all(helm->journal_fd, text.data, text.size) < 0) {
        result = cox_fail_errno(err, "cannot write the journal '%s'", path);
        (void)!ftruncate(helm->journal_fd, helm->journal_bytes);
    }
    if (result == 0) {
        helm->journal_bytes += (int64_t)text.size;
        helm->journal_lines++;
        cox_helm_touch(helm);
    }
    cox_buf_free(&text);
    free(path);
    return result;
}

static bool is_pending(const struct cox_change *change)
{
    return cox_streq(cox_json_word(change->entry, "state"), "pending");
}

static struct cox_change *find_pending(const struct cox_helm *helm, int64_t number)
{
    struct cox_change *change = cox_map_get(&helm->by_number, number);
    return change && is_pending(change) ? change : NULL;
}

const json_t *cox_helm_entry(const struct cox_helm *helm, int64_t number)
{
    const struct cox_change *change = find_pending(helm, number);
    return change ? change->entry : NULL;
}

int cox_helm_amend(struct cox_helm *helm, int64_t number, json_t *fields, struct cox_error *err)
{
    const struct cox_change *change = find_pending(helm, number);
    cox_json_set_int(fields, "number", number);
    int result =
        change ? cox_journal_write(helm, fields, err) : cox_fail(err, ESRCH, "that change is over");
    if (change && result == 0)
        json_object_update(change->entry, fields);
    json_decref(fields);
    return result;
}

static int by_rank(const void *left, const void *right)
{
    int64_t a = cox_json_int(*(json_t *const *)left, "rank", 0);
    int64_t b = cox_json_int(*(json_t *const *)right, "rank", 0);
    return (a > b) - (a < b);
}

static json_t *answer_for(struct cox_helm *helm, const struct cox_change *change)
{
    json_t *answer = json_copy(change->entry);
    json_object_del(answer, "data");
    json_object_set_new(answer, "replies", cox_json_sorted(change->replies, by_rank));
    cox_json_set_int(answer, "awaited", change->awaited + change->owing);
    int64_t lowest = 0;
    int64_t highest = 0;
    cox_helm_steps(helm, &lowest, &highest);
    if (change->awaited)
        cox_json_set_int(answer, "lowest_step", lowest);
    return answer;
}

static void answer_asker(void *arg)
{
    struct cox_asker *asker = arg;
    cox_asker_answer(asker, answer_for(asker->helm, asker->change));
}

static void answer_askers(struct cox_change *change)
{
    for (struct cox_asker *asker = LIST_FIRST(&change->askers), *next; asker; asker = next) {
        next = LIST_NEXT(asker, link);
        answer_asker(asker);
    }
}

void cox_change_ask(struct cox_helm *helm, struct cox_change *change, struct cox_ticket ticket,
                    int64_t wait_ms)
{
    struct cox_asker *asker = cox_asker_add(helm, &change->askers, ticket, answer_asker);
    asker->change = change;
    asker->wait_ms = wait_ms;
    if (change->number)
        cox_timer_set(asker->deadline, change->awaited || change->owing ? wait_ms : 0);
}

void cox_change_destroy(struct cox_change *change)
{
    json_decref(change->entry);
    json_decref(change->replies);
    free(change->marks);
    free(change);
}

static void add_reply(struct cox_helm *helm, struct cox_change *change, uint32_t rank, bool failed,
                      const char *text, size_t size)
{
    static const char too_long[] = "the replies of all ranks together have over 4 MiB";
    if (change->reply_bytes + size > MOST_REPLY_BYTES) {
        if (change->reply_bytes > MOST_REPLY_BYTES)
            return;
        size = MOST_REPLY_BYTES + 1 - change->reply_bytes;
        text = NULL;
    }
    if (!size && !failed)
        return;
    json_t *reply = json_pack("{s:i, s:b}", "rank", (int)rank, "failed", failed || !text);
    json_object_set_new(reply, "text", text ? cox_json_bytes(text, size) : json_string(too_long));
    if (!change->replies)
        change->replies = json_array();
    json_array_append_new(change->replies, reply);
    change->reply_bytes += size;
    helm->settled_bytes += is_pending(change) ? 0 : size;
}

static void take_answer(struct cox_helm *helm, struct cox_change *change, uint32_t rank,
                        bool failed, const char *text, size_t size)
{
    if (!change || !change->owing || change->marks[rank] != OWING)
        return;
    add_reply(helm, change, rank, failed, text, size);
    change->marks[rank] = DONE;
    if (--change->owing == 0 && !change->awaited)
        answer_askers(change);
}

/* Enough stays to tell one who asks again that it was done, unless it changed nothing. */
static void forget(struct cox_helm *helm, struct cox_change *change)
{
    static const char *const kept[] = {"number", "launch", "step", "state", "reason"};
    static const char given_up[] = "its reply was given up, since too many others are owed";
    for (uint32_t rank = 0; change->owing && rank < helm->cast.ranks; rank++)
        take_answer(helm, change, rank, true, given_up, strlen(given_up));
    answer_askers(change);
    TAILQ_REMOVE(&helm->settled, change, link);
    helm->settled_count--;
    helm->settled_bytes -= change->reply_bytes;
    if (cox_json_bool(change->entry, "read_only")) {
        cox_map_remove(&helm->by_number, change->number);
        cox_map_remove(&helm->by_key, change->key);
        cox_change_destroy(change);
        return;
    }
    json_t *gist = json_object();
    for (size_t i = 0; i < COX_COUNT(kept); i++)
        json_object_set(gist, kept[i], json_object_get(change->entry, kept[i]));
    json_decref(change->entry);
    json_decref(change->replies);
    free(change->marks);
    *change = (struct cox_change){.number = change->number, .key = change->key, .entry = gist};
}

/* The oldest that owes no reply, unless too many do. */
static struct cox_change *least_needed(const struct cox_helm *helm)
{
    size_t owed = 0;
    struct cox_change *change = NULL;
    TAILQ_FOREACH (change, &helm->settled, link) {
        if (!change->owing)
            return change;
        if (++owed > MOST_OWED)
            break;
    }
    return TAILQ_FIRST(&helm->settled);
}

static void forget_oldest(struct cox_helm *helm)
{
    struct cox_change *change = NULL;
    while ((helm->settled_count > MOST_SETTLED || helm->settled_bytes > MOST_SETTLED_BYTES) &&
           (change = least_needed(helm)))
        forget(helm, change);
}

/* Append the ranks that have `mark`, and return their number. */
static uint32_t name_ranks(const struct cox_helm *helm, const struct cox_change *change,
                           enum mark mark, struct cox_buf *out)
{
    uint8_t *marks = cox_alloc(helm->cast.ranks, 1);
    for (uint32_t rank = 0; rank < helm->cast.ranks; rank++)
        marks[rank] = change->marks[rank] == mark;
    cox_buf_truncate(out, 0);
    uint32_t count = cox_ranks_phrase(marks, helm->cast.ranks, out);
    free(marks);
    return count;
}

static void add_first_refusal(const struct cox_change *change, struct cox_buf *reason)
{
    const json_t *first = NULL;
    for (size_t i = 0; i < json_array_size(change->replies); i++) {
        const json_t *reply = json_array_get(change->replies, i);
        if (cox_json_bool(reply, "failed") && (!first || by_rank(&reply, &first) < 0))
            first = reply;
    }
    char *text = cox_json_dup(first, "text");
    cox_buf_addf(reason, ": %.300s", text && *text ? text : "it was refused");
    free(text);
}

/* Returns the state. */
static const char *judge(const struct cox_helm *helm, const struct cox_change *change,
                         struct cox_buf *reason)
{
    int64_t step = cox_json_int(change->entry, "step", 0);
    uint32_t ranks = helm->cast.ranks;
    if (name_ranks(helm, change, FAILED, reason)) {
        add_first_refusal(change, reason);
        return "failed";
    }
    if (name_ranks(helm, change, ENDED_THERE, reason)) {
        cox_buf_add_str(reason, " ended while taking it");
        return "failed";
    }
    bool any_took_it = memchr(change->marks, DONE, ranks) || memchr(change->marks, OWING, ranks);
    uint32_t ended = name_ranks(helm, change, ENDED_BEFORE, reason);
    if (ended && any_took_it && !json_object_get(change->entry, "control")) {
        cox_buf_addf(reason, " ended before step %" PRId64 ", unlike the others", step);
        return "failed";
    }
    cox_buf_truncate(reason, 0);
    if (!any_took_it && ended)
        cox_buf_addf(reason, "the program ended before step %" PRId64, step);
    else if (!any_took_it)
        cox_buf_add_str(reason, "this run has no such rank that steps");
    return any_took_it ? "applied" : "missed";
}

static void tell_of(struct cox_helm *helm, const json_t *entry, const char *reason)
{
    bool replayed = cox_json_bool(entry, "replayed");
    char *who = cox_json_dup(entry, "who");
    struct cox_buf text = {0};
    cox_journal_describe(entry, &text);
    cox_buf_addf(&text, " at step %" PRId64, cox_json_int(entry, "step", 0));
    if (replayed && reason) {
        cox_helm_problem(helm, "the replay could not make %s: %s", text.data, reason);
    } else if (!replayed && !json_object_get(entry, "handler")) { /* a CCS client may poll */
        cox_buf_addf(&text, ", by %.80s%s%s", who ? who : "?", reason ? ", was not applied: " : "",
                     reason ? reason : "");
        cox_helm_notice(helm, text.data);
    }
    cox_buf_free(&text);
    free(who);
}

static void settle_as(struct cox_helm *helm, struct cox_change *change, const char *state,
                      const char *reason)
{
    json_t *fields = json_pack("{s:I, s:s}", "number", (json_int_t)change->number, "state", state);
    struct cox_error err;
    if (reason)
        cox_json_set_str(fields, "reason", reason);
    bool is_journalled = !cox_json_bool(change->entry, "read_only");
    if (is_journalled && cox_journal_write(helm, fields, &err) < 0)
        cox_helm_problem(helm, "%s", err.message);
    json_object_update_new(change->entry, fields);
    if (!reason)
        cox_wares_take_values(&helm->wares, change->entry);
    if (is_journalled)
        tell_of(helm, change->entry, reason);
    change->awaited = 0;
    TAILQ_REMOVE(&helm->pending, change, link);
    helm->pending_count--;
    TAILQ_INSERT_TAIL(&helm->settled, change, link);
    helm->settled_count++;
    helm->settled_bytes += change->reply_bytes;
    if (!change->owing)
        answer_askers(change);
}

static void settle_if_taken(struct cox_helm *helm, struct cox_change *change)
{
    if (change->awaited)
        return;
    struct cox_buf reason = {0};
    const char *state = judge(helm, change, &reason);
    settle_as(helm, change, state, reason.size ? reason.data : NULL);
    cox_buf_free(&reason);
}

/* A replay may have many changes and many ranks, so each gets its marks only when it comes up. */
static void ensure_marks(struct cox_helm *helm, struct cox_change *change)
{
    if (change->marks)
        return;
    int64_t step = cox_json_int(change->entry, "step", 0);
    bool pauses = json_object_get(change->entry, "control");
    change->marks = cox_cast_choose(&helm->cast, cox_json_word(change->entry, "ranks"));
    for (uint32_t rank = 0; rank < helm->cast.ranks; rank++) {
        const struct cox_player *player = &helm->cast.players[rank];
        if (change->marks[rank] && player->left)
            change->marks[rank] = player->last_step < step ? ENDED_BEFORE : ENDED_THERE;
        else if (change->marks[rank] && pauses && player->parked_at >= step)
            change->marks[rank] = DONE;
        change->awaited += change->marks[rank] == AWAITED;
    }
}

static void add_pending(struct cox_helm *helm, struct cox_change *change)
{
    TAILQ_INSERT_TAIL(&helm->pending, change, link);
    helm->pending_count++;
    cox_map_put(&helm->by_number, change->number, change);
}

/* Those that the program will no longer stop for. */
static void settle_pauses(struct cox_helm *helm)
{
    for (struct cox_change *change = TAILQ_FIRST(&helm->pending), *next; change; change = next) {
        next = TAILQ_NEXT(change, link);
        if (json_object_get(change->entry, "control") &&
            cox_json_int(change->entry, "step", 0) > helm->until)
            settle_as(helm, change, "missed",
                      helm->until ? "it was paused sooner"
                                  : "it was resumed before every rank had paused");
    }
}

void cox_change_follow(struct cox_helm *helm, struct cox_change *change)
{
    bool resumes = cox_streq(cox_json_word(change->entry, "control"), "resume");
    if (json_object_get(change->entry, "control"))
        settle_pauses(helm);
    add_pending(helm, change);
    struct cox_asker *asker = NULL;
    LIST_FOREACH (asker, &change->askers, link)
        cox_timer_set(asker->deadline, asker->wait_ms);
    if (resumes) {
        settle_as(helm, change, "applied", NULL);
    } else {
        ensure_marks(helm, change);
        settle_if_taken(helm, change);
    }
    forget_oldest(helm);
}

void cox_changes_begin_replay(struct cox_helm *helm)
{
    const json_t *entries = cox_deck_replay(helm->deck);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        struct cox_error err;
        if (cox_json_int(entry, "launch", 0) != helm->cast.launch)
            continue;
        struct cox_change *change = cox_alloc(1, sizeof(*change));
        change->number = cox_json_int(entry, "number", 0);
        change->entry = json_deep_copy(entry);
        add_pending(helm, change);
        if (cox_journal_write(helm, entry, &err) < 0)
            cox_helm_problem(helm, "%s", err.message);
    }
}

static void mark_rank(struct cox_helm *helm, struct cox_change *change, uint32_t rank,
                      enum mark mark)
{
    change->marks[rank] = (uint8_t)mark;
    change->awaited--;
    change->owing += mark == OWING;
    settle_if_taken(helm, change);
}

static void take_applied(struct cox_helm *helm, struct cox_change *change, uint32_t rank,
                         struct cox_reader *reader)
{
    enum cox_applied verdict = cox_get_u32(reader);
    ensure_marks(helm, change);
    if (reader->failed || change->marks[rank] != AWAITED)
        return;
    add_reply(helm, change, rank, verdict == COX_APPLIED_FAILED, reader->data, reader->size);
    mark_rank(helm, change, rank,
              verdict == COX_APPLIED_FAILED         ? FAILED
              : verdict == COX_APPLIED_ANSWER_LATER ? OWING
                                                    : DONE);
}

/* It becomes the newest, since its asker may be between two calls. */
static void take_late_reply(struct cox_helm *helm, struct cox_change *change, uint32_t rank,
                            const struct cox_reader *reader)
{
    if (change && change->owing && !is_pending(change)) {
        TAILQ_REMOVE(&helm->settled, change, link);
        TAILQ_INSERT_TAIL(&helm->settled, change, link);
    }
    take_answer(helm, change, rank, false, reader->data, reader->size);
}

void cox_changes_hear(struct cox_helm *helm, uint32_t rank, uint32_t type, int64_t id,
                      struct cox_reader *reader)
{
    if (type == COX_STEER_APPLIED && find_pending(helm, id))
        take_applied(helm, find_pending(helm, id), rank, reader);
    if (type == COX_STEER_ANSWER)
        take_late_reply(helm, cox_map_get(&helm->by_number, id), rank, reader);
    struct cox_change *change = type == COX_STEER_PARKED ? TAILQ_FIRST(&helm->pending) : NULL;
    for (struct cox_change *next; change; change = next) {
        next = TAILQ_NEXT(change, link);
        if (change->marks && change->marks[rank] == AWAITED &&
            json_object_get(change->entry, "control") &&
            cox_json_int(change->entry, "step", 0) <= id)
            mark_rank(helm, change, rank, DONE);
    }
    forget_oldest(helm);
}

void cox_changes_drop_rank(struct cox_helm *helm, uint32_t rank)
{
    static const char silent[] = "it ended without its reply";
    const struct cox_player *player = &helm->cast.players[rank];
    struct cox_change *change = NULL;
    TAILQ_FOREACH (change, &helm->settled, link)
        take_answer(helm, change, rank, true, silent, strlen(silent));
    change = TAILQ_FIRST(&helm->pending);
    for (struct cox_change *next; change; change = next) {
        next = TAILQ_NEXT(change, link);
        take_answer(helm, change, rank, true, silent, strlen(silent));
        bool came_there = player->last_step >= cox_json_int(change->entry, "step", 0);
        if (change->marks && change->marks[rank] == AWAITED)
            mark_rank(helm, change, rank,
                      player->passive ? NOT_CHOSEN
                      : came_there    ? ENDED_THERE
                                      : ENDED_BEFORE);
    }
    forget_oldest(helm);
}

void cox_changes_settle_all(struct cox_helm *helm)
{
    for (struct cox_change *change; (change = TAILQ_FIRST(&helm->pending));) {
        ensure_marks(helm, change);
        for (uint32_t rank = 0; rank < helm->cast.ranks; rank++) {
            if (change->marks[rank] == AWAITED)
                change->marks[rank] = ENDED_BEFORE;
        }
        change->awaited = change->owing = 0;
        settle_if_taken(helm, change);
        forget_oldest(helm);
    }
    struct cox_change *change = NULL;
    TAILQ_FOREACH (change, &helm->settled, link) {
        change->owing = 0;
        answer_askers(change);
    }
}
