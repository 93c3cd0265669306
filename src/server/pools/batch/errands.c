/* A pool does one errand at a time, the most pressing first, so that no answer is overtaken: what a
 * query does not show had not been submitted when it was asked. */
#include "server/pools/batch/core.h"

#include "base/build.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "server/pools/batch/view.h"
#include "server/watch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    SOON_MS = 1000,
    MOST_SURVEY_ROUNDS = 5,
    FIRST_SURVEY_PAUSE_MS = 2000,
    LONGEST_PAUSE_MS = 300000,
    SITE_RETRY_MS = 1000,
    PATIENCE_MS = 3000,
    MOST_UNREADABLE = 9, /* at doubling pauses, which come to 8 minutes */
    FRESH_MS = 3600000   /* for which an id is trusted to be still that job's */
};

struct cox_chore {
    struct cox_batch *batch;
    void (*done)(struct cox_chore *chore, const struct cox_answer *answer);
    const json_t *reply; /* while `done` runs */
    int64_t started_ms;
    struct cox_pilot **pilots;
    struct cox_batch_job *jobs; /* one for each of those */
    size_t count;
};

void cox_backoff_note(struct cox_backoff *backoff, const char *trouble, int64_t first_ms,
                      int64_t longest_ms)
{
    backoff->pause_ms = COX_MIN(COX_MAX(backoff->pause_ms * 2, first_ms), longest_ms);
    backoff->at_ms = cox_monotonic_ms() + backoff->pause_ms;
    cox_str_replace(&backoff->trouble, trouble);
}

void cox_backoff_reset(struct cox_backoff *backoff)
{
    free(backoff->trouble);
    *backoff = (struct cox_backoff){0};
}

void cox_batch_wake(struct cox_batch *batch)
{
    cox_timer_set(batch->next_errand, 0);
}

/* After a change, queries come after 1 s, and then after ever longer pauses up to --poll. */
void cox_batch_query_soon(struct cox_batch *batch)
{
    if (!batch->queries.trouble) {
        int64_t soon_ms = cox_monotonic_ms() + SOON_MS;
        bool due = batch->queries.at_ms > cox_monotonic_ms();
        batch->queries.at_ms = due ? COX_MIN(batch->queries.at_ms, soon_ms) : soon_ms;
        batch->queries.pause_ms = 0;
    }
    cox_batch_wake(batch);
}

static struct cox_chore *make_chore(struct cox_batch *batch,
                                    bool (*concerns)(const struct cox_pilot *))
{
    struct cox_chore *chore = cox_alloc(1, sizeof(*chore));
    *chore = (struct cox_chore){.batch = batch, .started_ms = cox_monotonic_ms()};
    struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        if (!concerns || !concerns(pilot))
            continue;
        chore->pilots = cox_realloc(chore->pilots, chore->count + 1, sizeof(struct cox_pilot *));
        chore->jobs = cox_realloc(chore->jobs, chore->count + 1, sizeof(*chore->jobs));
        chore->pilots[chore->count] = pilot;
        chore->jobs[chore->count++] = (struct cox_batch_job){
            .name = pilot->record.name, .id = cox_strdup(pilot->record.engine_id)};
    }
    return chore;
}

static void free_chore(struct cox_chore *chore)
{
    if (!chore)
        return;
    for (size_t i = 0; i < chore->count; i++) {
        free(chore->jobs[i].id);
        free(chore->jobs[i].reason);
    }
    free(chore->jobs);
    free(chore->pilots);
    free(chore);
}

void cox_batch_drop_chore(struct cox_batch *batch)
{
    free_chore(batch->chore);
    batch->chore = NULL;
}

static void on_surveyed(struct cox_chore *chore, const struct cox_answer *answer);
static void on_queried(struct cox_chore *chore, const struct cox_answer *answer);

void cox_batch_hurry(struct cox_batch *batch)
{
    const struct cox_chore *chore = batch->chore;
    if (chore && (chore->done == on_surveyed || chore->done == on_queried) &&
        batch->site_ops->interrupt && cox_monotonic_ms() - chore->started_ms > PATIENCE_MS)
        batch->site_ops->interrupt(batch->site);
}

/* `done` must not free the pool. */
static void on_answer(void *arg, const json_t *reply)
{
    struct cox_batch *batch = arg;
    struct cox_chore *chore = batch->chore;
    struct cox_answer answer;
    cox_answer_from_json(reply, &answer);
    batch->chore = NULL;
    chore->reply = reply;
    chore->done(chore, &answer);
    cox_answer_free(&answer);
    if (batch->chore != chore)
        free_chore(chore);
    cox_batch_wake(batch);
    cox_batch_work_changed(batch->pool);
    cox_removals_continue(batch->pool->server);
    cox_server_continue_stopping(batch->pool->server);
}

/* Takes the chore, and frees the errand. */
static bool dispatch(struct cox_chore *chore, struct cox_errand *errand,
                     void (*done)(struct cox_chore *, const struct cox_answer *))
{
    struct cox_batch *batch = chore->batch;
    struct cox_strv env = {0};
    if (batch->site_ops->keeps_env)
        cox_json_to_strv(json_object_get(batch->pool->settings, "env"), &env);
    cox_strv_add_all(&env, errand->env.items);
    cox_strv_free(&errand->env);
    errand->env = env;
    json_t *order = cox_errand_to_json(errand);
    cox_errand_free(errand);
    chore->done = done;
    batch->chore = chore;
    batch->chore_ms = chore->started_ms;
    batch->site_ops->run(batch->site, order, on_answer, batch);
    json_decref(order);
    return true;
}

static bool has_any(const struct cox_batch *batch, bool (*concerns)(const struct cox_pilot *))
{
    const struct cox_pilot *pilot = TAILQ_FIRST(&batch->pilots);
    while (pilot && !concerns(pilot))
        pilot = TAILQ_NEXT(pilot, link);
    return pilot != NULL;
}

static bool is_due(struct cox_batch *batch, int64_t at_ms)
{
    int64_t left_ms = at_ms - cox_monotonic_ms();
    if (left_ms > 0 &&
        (!cox_timer_is_set(batch->next_errand) || left_ms < cox_timer_left_ms(batch->next_errand)))
        cox_timer_set(batch->next_errand, left_ms);
    return left_ms <= 0;
}

static void keep_survey(struct cox_batch *batch)
{
    const struct cox_batch_size *most = &batch->draft_most;
    json_t *sizes = json_object();
    cox_json_set_int(sizes, "nodes", most->nodes);
    cox_json_set_int(sizes, "cpus", most->each.cpus);
    cox_json_set_int(sizes, "mem_bytes", most->each.mem_bytes);
    cox_json_set_int(sizes, "gpus", most->each.gpus);
    cox_json_set_int(sizes, "time_ms", most->time_ms);
    json_object_set_new(batch->pool->settings, "most", sizes);
    json_object_set(batch->pool->settings, "facts", batch->draft_facts);
    cox_pool_save(batch->pool);
    cox_batch_read_settings(batch);
    cox_backoff_reset(&batch->surveys);
    batch->survey_due = false;
}

static bool survey(struct cox_batch *batch);

static void on_surveyed(struct cox_chore *chore, const struct cox_answer *answer)
{
    struct cox_batch *batch = chore->batch;
    struct cox_error err = answer->failure;
    struct cox_engine_setup setup = {&batch->options,
                                     batch->survey_rounds++ ? batch->draft_facts : NULL};
    int result = err.code ? -1
                          : batch->engine->read_survey(&setup, answer, batch->draft_facts,
                                                       &batch->draft_most, &err);
    if (result > 0 && batch->survey_rounds < MOST_SURVEY_ROUNDS) {
        survey(batch);
        return;
    }
    if (result < 0 && !cox_streq(batch->surveys.trouble, err.message))
        cox_batch_event(batch, "%s", err.message);
    if (result < 0)
        cox_backoff_note(&batch->surveys, err.message, FIRST_SURVEY_PAUSE_MS, LONGEST_PAUSE_MS);
    else
        keep_survey(batch);
    batch->survey_rounds = 0;
    batch->pool->stage = NULL;
    cox_watches_wake_all(batch->pool->server);
    if (batch->surveyed)
        batch->surveyed(batch->surveyed_arg);
}

static bool survey(struct cox_batch *batch)
{
    if (!batch->survey_rounds) {
        json_decref(batch->draft_facts);
        batch->draft_facts = json_object();
        batch->draft_most = (struct cox_batch_size){0};
    }
    struct cox_errand errand = {0};
    batch->engine->survey(&(struct cox_engine_setup){&batch->options, batch->survey_rounds
                                                                          ? batch->draft_facts
                                                                          : NULL},
                          &errand);
    return dispatch(make_chore(batch, NULL), &errand, on_surveyed);
}

bool cox_batch_survey(struct cox_pool *pool, void (*done)(void *arg), void *arg)
{
    struct cox_batch *batch = pool->state;
    struct cox_site_place place;
    batch->surveyed = done;
    batch->surveyed_arg = arg;
    return batch->site_ops->place(batch->site, &place, &(struct cox_error){0}) == 0 &&
           survey(batch);
}

static void ignore_answer(struct cox_chore *chore, const struct cox_answer *answer)
{
    (void)chore;
    (void)answer;
}

static bool is_to_cancel(const struct cox_pilot *pilot)
{
    const struct cox_batch *batch = pilot->pool->state;
    return pilot->cancel_due && pilot->record.engine_id && pilot->seen_ms > batch->configured_ms &&
           cox_monotonic_ms() - pilot->seen_ms < FRESH_MS;
}

/* It is cancelled again for as long as queries show it, but their pauses go on growing. */
static bool cancel(struct cox_batch *batch)
{
    if (!has_any(batch, is_to_cancel))
        return false;
    struct cox_chore *chore = make_chore(batch, is_to_cancel);
    bool first = false;
    for (size_t i = 0; i < chore->count; i++) {
        first |= !chore->pilots[i]->cancelled;
        chore->pilots[i]->cancelled = true;
        chore->pilots[i]->seen_ms = 0;
    }
    if (first)
        cox_batch_query_soon(batch);
    struct cox_errand errand = {0};
    struct cox_engine_setup setup = cox_batch_setup(batch);
    batch->engine->cancel(&setup, chore->jobs, chore->count, &errand);
    return dispatch(chore, &errand, ignore_answer);
}

static void act_on_status(struct cox_chore *chore)
{
    for (size_t i = 0; i < chore->count; i++)
        cox_pilot_on_status(chore->pilots[i], &chore->jobs[i], chore->started_ms);
}

static bool has_vanished(const struct cox_chore *chore, size_t i)
{
    return chore->jobs[i].state == COX_BATCH_ABSENT && chore->jobs[i].id &&
           chore->pilots[i]->record.state < COX_PILOT_LEAVING;
}

/* Copies that share their strings, and come first to last as they do in the chore. */
static size_t list_vanished(const struct cox_chore *chore, struct cox_batch_job *vanished)
{
    size_t count = 0;
    for (size_t i = 0; i < chore->count; i++) {
        if (has_vanished(chore, i))
            vanished[count++] = chore->jobs[i];
    }
    return count;
}

static void on_history(struct cox_chore *chore, const struct cox_answer *answer)
{
    struct cox_engine_setup setup = cox_batch_setup(chore->batch);
    struct cox_batch_job *vanished = cox_alloc(chore->count, sizeof(*vanished));
    size_t count = list_vanished(chore, vanished);
    if (!answer->failure.code)
        chore->batch->engine->read_history(&setup, answer, vanished, count, &(struct cox_error){0});
    for (size_t i = 0, next = 0; i < chore->count; i++) {
        if (has_vanished(chore, i))
            chore->jobs[i] = vanished[next++];
    }
    free(vanished);
    act_on_status(chore);
}

static bool ask_history(struct cox_chore *chore)
{
    const struct cox_engine *engine = chore->batch->engine;
    struct cox_engine_setup setup = cox_batch_setup(chore->batch);
    struct cox_batch_job *vanished = cox_alloc(chore->count, sizeof(*vanished));
    size_t count = list_vanished(chore, vanished);
    struct cox_errand errand = {0};
    if (count && engine->history)
        engine->history(&setup, vanished, count, &errand);
    free(vanished);
    if (errand.argv.count)
        return dispatch(chore, &errand, on_history);
    cox_errand_free(&errand);
    return false;
}

static void on_queried(struct cox_chore *chore, const struct cox_answer *answer)
{
    struct cox_batch *batch = chore->batch;
    struct cox_engine_setup setup = cox_batch_setup(batch);
    struct cox_error err = answer->failure;
    bool failed =
        err.code || batch->engine->read_query(&setup, answer, chore->jobs, chore->count, &err) < 0;
    if (failed && !cox_streq(batch->queries.trouble, err.message))
        cox_batch_event(batch, "cannot ask about its pilots: %s", err.message);
    cox_backoff_note(&batch->queries, failed ? err.message : NULL, 2 * SOON_MS, batch->poll_ms);
    if (!failed && !ask_history(chore))
        act_on_status(chore);
}

static bool query(struct cox_batch *batch)
{
    if (!has_any(batch, cox_pilot_is_watched) || !is_due(batch, batch->queries.at_ms))
        return false;
    struct cox_chore *chore = make_chore(batch, cox_pilot_is_watched);
    struct cox_errand errand = {0};
    struct cox_engine_setup setup = cox_batch_setup(batch);
    batch->engine->query(&setup, chore->jobs, chore->count, &errand);
    return dispatch(chore, &errand, on_queried);
}

static bool has_remains(const struct cox_pilot *pilot)
{
    return pilot->record.state == COX_PILOT_ENDED && !cox_pilot_has_note(pilot, "cleared") &&
           is_due(pilot->pool->state, pilot->remains_at_ms);
}

/* What it has read is stored before the files go, by the next errand of this kind. */
static void on_remains(struct cox_chore *chore, const struct cox_answer *answer)
{
    struct cox_pilot *pilot = chore->pilots[0];
    bool failed = answer->failure.code && pilot->hosts.count;
    if (failed && !pilot->unreadable)
        cox_batch_event(chore->batch, "cannot read what %s has left: %s",
                        cox_pilot_title(pilot).text, answer->failure.message);
    if (failed && pilot->unreadable < MOST_UNREADABLE) {
        pilot->remains_at_ms = cox_monotonic_ms() + ((int64_t)SOON_MS << pilot->unreadable++);
        return;
    }
    pilot->remains_at_ms = cox_monotonic_ms() + SOON_MS;
    if (!cox_pilot_on_remains(pilot, answer->tail, json_object_get(chore->reply, "read")))
        return;
    cox_pilot_set_note(pilot, "has_files", true);
    cox_pilot_save(pilot);
    cox_store_when_committed(chore->batch->pool->server->store, &chore->batch->stored);
}

static bool read_remains(struct cox_batch *batch, const struct cox_site_place *place)
{
    if (!has_any(batch, has_remains))
        return false;
    struct cox_chore *chore = make_chore(batch, has_remains);
    const struct cox_pilot *pilot = chore->pilots[0];
    char *dir = cox_path_join(place->dir, pilot->record.name);
    struct cox_errand errand = {.tail = cox_path_join(dir, "log")};
    for (int64_t i = 0; pilot->hosts.count && i < pilot->record.nodes; i++)
        cox_strv_take(&errand.read, cox_legacy_path(dir, i));
    free(dir);
    return dispatch(chore, &errand, on_remains);
}

static bool has_files(const struct cox_pilot *pilot)
{
    return cox_pilot_has_note(pilot, "has_files");
}

static bool is_in_use(const struct cox_batch *batch, const char *build)
{
    const struct cox_pilot *pilot = TAILQ_FIRST(&batch->pilots);
    while (pilot && (pilot->record.state == COX_PILOT_ENDED ||
                     !cox_streq(cox_json_word(pilot->record.notes, "build"), build)))
        pilot = TAILQ_NEXT(pilot, link);
    return pilot || cox_streq(build, cox_build_hash());
}

static bool remove_files(struct cox_batch *batch, const struct cox_site_place *place)
{
    struct cox_errand errand = {0};
    struct cox_pilot *pilot = NULL;
    TAILQ_FOREACH (pilot, &batch->pilots, link) {
        if (!has_files(pilot))
            continue;
        cox_strv_take(&errand.remove, cox_path_join(place->dir, pilot->record.name));
        const char *build = cox_json_word(pilot->record.notes, "build");
        if (build && !is_in_use(batch, build))
            cox_strv_take(&errand.remove, cox_strdupf("%s/exe-%s", place->dir, build));
        cox_pilot_set_note(pilot, "has_files", false);
        cox_pilot_save(pilot);
    }
    if (batch->clear_due) {
        cox_strv_add(&errand.remove, place->dir);
        batch->clear_due = false;
    }
    cox_pilots_trim(batch);
    return errand.remove.count && dispatch(make_chore(batch, NULL), &errand, ignore_answer);
}

static void on_submitted(struct cox_chore *chore, const struct cox_answer *answer)
{
    cox_pilot_on_submitted(chore->pilots[0], answer);
}

static bool is_unsent(const struct cox_pilot *pilot)
{
    return pilot->unsent;
}

/* Not before its row is on disk, with the name by which it can be found again. */
static bool submit(struct cox_batch *batch, const struct cox_site_place *place)
{
    struct cox_store *store = batch->pool->server->store;
    if (!has_any(batch, is_unsent))
        return false;
    if (!cox_store_is_stored(store, batch->unsent_batch)) {
        if (cox_store_trouble(store))
            is_due(batch, cox_monotonic_ms() + SOON_MS);
        else
            cox_store_when_committed(store, &batch->stored);
        return false;
    }
    struct cox_chore *chore = make_chore(batch, is_unsent);
    struct cox_pilot *pilot = chore->pilots[0];
    const struct cox_pilot_record *record = &pilot->record;
    struct cox_errand errand = {0};
    pilot->unsent = false;
    cox_pilot_add_ticket(pilot, place, &errand);
    cox_batch_word_submit(batch, place->dir, record->name,
                          (struct cox_batch_size){record->nodes, record->each, record->time_ms},
                          &errand);
    return dispatch(chore, &errand, on_submitted);
}

static bool is_live(const struct cox_pilot *pilot)
{
    return pilot->record.state != COX_PILOT_ENDED && !pilot->unsent;
}

static bool publish_whereabouts(struct cox_batch *batch, const struct cox_site_place *place)
{
    if (!has_any(batch, is_live) || json_equal(batch->published, place->whereabouts) ||
        !place->whereabouts)
        return false;
    json_decref(batch->published);
    batch->published = json_deep_copy(place->whereabouts);
    struct cox_errand errand = {0};
    struct cox_buf text = {0};
    cox_json_dump(place->whereabouts, &text);
    cox_errand_add_file(&errand, place->dir, "whereabouts", text.data);
    cox_buf_free(&text);
    return dispatch(make_chore(batch, NULL), &errand, ignore_answer);
}

static bool find_place(struct cox_batch *batch, struct cox_site_place *place)
{
    struct cox_error err = {0};
    bool ready = batch->site_ops->place(batch->site, place, &err) == 0;
    batch->site_trouble = ready ? (struct cox_error){0} : err;
    if (!ready && err.code != EINPROGRESS && batch->pool->stage) {
        batch->pool->stage = NULL;
        cox_watches_wake_all(batch->pool->server);
    }
    if (!ready && err.code == EADDRINUSE)
        is_due(batch, cox_monotonic_ms() + SITE_RETRY_MS);
    return ready;
}

void cox_batch_advance(void *arg)
{
    struct cox_batch *batch = arg;
    struct cox_site_place place;
    if (batch->chore || batch->stored.list || !batch->started || !find_place(batch, &place))
        return;
    if (cox_batch_is_inside(batch)) {
        cox_inside_advance(batch, &place);
        return;
    }
    if (cancel(batch) || publish_whereabouts(batch, &place) || read_remains(batch, &place) ||
        query(batch) || remove_files(batch, &place))
        return;
    if (!batch->survey_due)
        submit(batch, &place);
    else if (!batch->winding_since_ms && is_due(batch, batch->surveys.at_ms))
        survey(batch);
}
