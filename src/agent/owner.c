/* None of this needs the server: the pool's terms are kept in the agent's directory, so that an
 * agent that is restarted while the link is cut still makes way, and still resumes its tasks. */
#include "agent/owner.h"

#include "agent/core.h"
#include "agent/presence.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/mem.h"

#include <stdlib.h>
#include <unistd.h>

enum { LOOK_EVERY_MS = 500, FORMAT_VERSION = 1 };

struct cox_owner {
    char *path;
    json_t *pool_terms;
    struct cox_courtesy_terms terms;
    struct cox_sensors *sensors; /* NULL without --when-idle */
    struct cox_courtesy state;
    struct cox_timer *next_look;
};

const char *cox_owner_presence(const struct cox_agent *agent)
{
    return cox_owner_sign_text(agent->owner->state.sign);
}

/* Returns how many runs have a keeper. */
static size_t tell_keepers(struct cox_agent *agent, enum cox_courtesy_verdict verdict)
{
    json_t *order = json_object();
    cox_json_set_str(order, "why", cox_owner_presence(agent));
    cox_json_set_bool(order, "leave", verdict == COX_LEAVE);
    struct cox_buf text = {0};
    cox_json_dump(order, &text);
    json_decref(order);
    size_t count = 0;
    size_t cursor = 0;
    for (struct cox_agent_run *run; (run = cox_map_next(&agent->runs, &cursor));) {
        if (!run->keeper)
            continue;
        count++;
        cox_keeper_send(run->keeper,
                        &(struct cox_frame){COX_MSG_YIELD, run->order.run, text.data, text.size});
    }
    cox_buf_free(&text);
    return count;
}

static struct cox_presence look_around(struct cox_agent *agent)
{
    struct cox_map own = {0};
    cox_map_put(&own, getpid(), agent);
    cox_keepers_list(agent, &own);
    struct cox_presence look = cox_sensors_look(agent->owner->sensors, &own);
    cox_map_free(&own);
    return look;
}

static void look(void *arg)
{
    struct cox_agent *agent = arg;
    struct cox_owner *owner = agent->owner;
    bool was_there = owner->state.sign != COX_NO_SIGN;
    struct cox_presence seen = look_around(agent);
    if (tell_keepers(agent, cox_courtesy_judge(&owner->state, &owner->terms, &seen)))
        cox_timer_set(owner->next_look, LOOK_EVERY_MS);
    if (was_there != (owner->state.sign != COX_NO_SIGN))
        cox_uplink_heartbeat(agent);
}

void cox_owner_look(struct cox_agent *agent)
{
    const struct cox_owner *owner = agent->owner;
    if (owner->sensors && !cox_timer_is_set(owner->next_look) &&
        cox_monotonic_ms() - owner->state.last.time_ms >= LOOK_EVERY_MS)
        look(agent);
}

bool cox_owner_admit(struct cox_agent *agent, struct cox_run_order *order)
{
    if (!agent->owner->sensors)
        return true;
    cox_owner_look(agent);
    if (cox_owner_presence(agent))
        return false;
    if (!order->terms)
        order->terms = json_object();
    cox_json_set_bool(order->terms, "lowly", true);
    cox_timer_ensure(agent->owner->next_look, LOOK_EVERY_MS);
    return true;
}

static void apply_terms(struct cox_agent *agent)
{
    struct cox_owner *owner = agent->owner;
    if (cox_courtesy_from_json(json_object_get(agent->settings, "when_idle"), &owner->terms) ||
        cox_courtesy_from_json(owner->pool_terms, &owner->terms)) {
        if (!owner->sensors)
            owner->sensors = cox_sensors_create("");
        look(agent);
    } else if (owner->sensors) {
        cox_sensors_destroy(owner->sensors);
        owner->sensors = NULL;
        owner->state = (struct cox_courtesy){0};
        cox_timer_stop(owner->next_look);
        tell_keepers(agent, COX_CARRY_ON);
        cox_uplink_heartbeat(agent);
    }
}

static void save_terms(const struct cox_owner *owner)
{
    struct cox_buf text = {0};
    struct cox_error err;
    json_t *saved =
        json_pack("{s:i, s:O?}", "version", FORMAT_VERSION, "when_idle", owner->pool_terms);
    cox_json_dump(saved, &text);
    if (cox_file_replace(owner->path, text.data, text.size, 0600, false, &err) < 0)
        cox_log("%s", err.message);
    json_decref(saved);
    cox_buf_free(&text);
}

static json_t *load_terms(const char *path)
{
    struct cox_buf text = {0};
    struct cox_error ignored;
    json_t *saved = cox_file_read(path, 4096, &text, &ignored) == 0
                        ? cox_json_parse(text.data, text.size, &ignored)
                        : NULL;
    json_t *terms = json_object_get(saved, "when_idle");
    terms = json_is_object(terms) ? json_incref(terms) : NULL;
    json_decref(saved);
    cox_buf_free(&text);
    return terms;
}

void cox_owner_set_terms(struct cox_agent *agent, json_t *when_idle)
{
    struct cox_owner *owner = agent->owner;
    json_t *terms = json_is_object(when_idle) ? when_idle : NULL;
    if (terms ? json_equal(terms, owner->pool_terms) : !owner->pool_terms)
        return;
    json_decref(owner->pool_terms);
    owner->pool_terms = json_incref(terms);
    save_terms(owner);
    apply_terms(agent);
}

void cox_owner_start(struct cox_agent *agent)
{
    struct cox_owner *owner = agent->owner = cox_alloc(1, sizeof(*owner));
    owner->path = cox_path_join(agent->dir, "when-idle.json");
    owner->pool_terms = load_terms(owner->path);
    owner->next_look = cox_timer_create(agent->base, look, agent);
    apply_terms(agent);
}

void cox_owner_stop(struct cox_agent *agent)
{
    struct cox_owner *owner = agent->owner;
    cox_timer_destroy(owner->next_look);
    cox_sensors_destroy(owner->sensors);
    json_decref(owner->pool_terms);
    free(owner->path);
    free(owner);
}
