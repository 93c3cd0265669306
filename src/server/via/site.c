#include "server/via/parts.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/join.h"
#include "link/whereabouts.h"
#include "pool/batch/engine.h"
#include "server/pools/batch/pilot.h"
#include "server/pools/ssh_settings.h"

#include <errno.h>
#include <stdlib.h>

enum { REVIEW_MS = 50, CLEARING_WAIT_MS = 20000 };

bool cox_pool_is_via(const struct cox_pool *pool)
{
    return pool->kind->engine && json_object_get(pool->settings, "via");
}

bool cox_via_ferries(const struct cox_pool *pool)
{
    return cox_pool_is_via(pool) && !pool->kind->engine->shares_files;
}

static void *create(struct cox_pool *pool)
{
    struct cox_via *via = cox_alloc(1, sizeof(*via));
    via->pool = pool;
    via->review = cox_timer_create(pool->server->base, cox_roster_review, via);
    return via;
}

static void destroy(void *site)
{
    struct cox_via *via = site;
    cox_via_line_destroy(via->line);
    cox_booking_free(via);
    cox_timer_destroy(via->review);
    free(via->dir);
    free(via);
}

static int read_login(json_t *settings, const json_t *request, struct cox_error *err)
{
    const char *login = cox_json_word(request, "via");
    if (!json_object_get(request, "via"))
        return 0;
    if (cox_host_check_name(login ? login : "", err) < 0)
        return cox_error_prefix(err, "via");
    cox_json_set_str(settings, "via", login);
    return 0;
}

/* They are the login node's, so only their form can be checked here. */
static int read_addresses(json_t *settings, const json_t *request, struct cox_error *err)
{
    const char *listen = cox_json_word(request, "listen");
    const char *advertise = cox_json_word(request, "advertise");
    if (listen && cox_listen_parse(listen, &(struct cox_endpoint){0}, err) < 0)
        return -1;
    if (listen)
        cox_json_set_str(settings, "listen", listen);
    if (!advertise)
        return 0;
    struct cox_strv addresses = {0};
    int result = cox_streq(advertise, "auto")
                     ? 0
                     : cox_join_addresses_parse(advertise, false, &addresses, err);
    json_object_set_new(settings, "advertise", cox_json_strv(&addresses));
    cox_strv_free(&addresses);
    return result < 0 ? cox_error_prefix(err, "advertise") : 0;
}

static int configure(void *site, const json_t *request, struct cox_error *err)
{
    const struct cox_via *via = site;
    json_t *settings = via->pool->settings;
    if (read_login(settings, request, err) < 0 || read_addresses(settings, request, err) < 0 ||
        cox_ssh_configure(settings, request, err) < 0)
        return -1;
    if (!json_object_get(settings, "relay_key")) {
        char key[COX_KEY_SIZE];
        cox_key_generate(key);
        cox_json_set_str(settings, "relay_key", key);
    }
    return 0;
}

static void start(void *site)
{
    struct cox_via *via = site;
    if (!via->line) {
        via->line = cox_via_line_create(via);
        cox_roster_restore(via);
    }
    cox_via_line_restart(via->line);
}

static int place(void *site, struct cox_site_place *place, struct cox_error *err)
{
    const struct cox_via *via = site;
    place->dir = via->dir ? via->dir : "/HOME-THERE/.cox-relay-ID/pilots";
    place->whereabouts = json_object_get(via->place, "whereabouts");
    if (via->ready)
        return 0;
    return via->line ? cox_via_line_explain(via->line, err)
                     : cox_fail(err, EINPROGRESS, "it has yet to log in");
}

/* The roster goes first, so the relay knows a pilot's keys before that is submitted. */
static void run(void *site, const json_t *errand, cox_site_done *done, void *arg)
{
    struct cox_via *via = site;
    cox_roster_review(via);
    cox_via_line_run(via->line, errand, done, arg);
}

static void describe(const void *site, json_t *view)
{
    const struct cox_via *via = site;
    const json_t *settings = via->pool->settings;
    json_object_set(view, "via", json_object_get(settings, "via"));
    cox_ssh_describe(settings, view);
    cox_json_set_bool(view, "relay_linked", via->ready);
    cox_json_set_str(view, "relay_dir", via->dir);
}

static void sign(void *site, const struct cox_pilot *pilot, json_t *ticket)
{
    const struct cox_via *via = site;
    cox_roster_reserve((struct cox_pilot *)pilot);
    if (!cox_via_ferries(via->pool))
        json_object_set_new(
            ticket, "settings",
            json_pack("{s:O*}", "scratch_dir", json_object_get(via->place, "scratch_dir")));
}

static void pilot_changed(void *site, struct cox_pilot *pilot)
{
    (void)pilot;
    const struct cox_via *via = site;
    cox_timer_ensure(via->review, REVIEW_MS);
}

static void work_changed(void *site)
{
    struct cox_via *via = site;
    cox_booking_review(via);
    cox_timer_ensure(via->review, REVIEW_MS);
}

static void host_ended(void *site, struct cox_host *host, const char *reason)
{
    cox_roster_note_end(site, host, reason);
}

static bool clear(void *site)
{
    struct cox_via *via = site;
    if (!via->line || !cox_json_bool(via->pool->settings, "relay_used"))
        return true;
    if (!via->clearing_since_ms) {
        via->clearing_since_ms = cox_monotonic_ms();
        if (!via->ready)
            cox_via_line_restart(via->line);
    }
    return cox_via_line_dismiss(via->line) ||
           cox_monotonic_ms() - via->clearing_since_ms > CLEARING_WAIT_MS;
}

bool cox_via_explain_absence(const struct cox_run *run, struct cox_buf *reason,
                             struct cox_buf *hint)
{
    const struct cox_pool *pool = run->host->pool;
    struct cox_error why;
    if (!cox_pool_is_via(pool) || !run->sent ||
        place(cox_batch_site(pool), &(struct cox_site_place){0}, &why) == 0)
        return false;
    bool started = run->record.result.state == COX_RUNNING;
    if (run->record.cancelling)
        cox_buf_addf(reason, "not cancelled yet: it %s until the cluster is in reach again",
                     started ? "goes on" : "may start and run");
    else
        cox_buf_add_str(reason, started ? "it goes on out of sight, and may have ended"
                                        : "it was left on the cluster, and may have started");
    cox_buf_addf(reason, "; %s", why.message);
    if (hint && *why.hint)
        cox_buf_addf(hint, "%s; ", why.hint);
    if (hint)
        cox_buf_addf(hint, "its output and results wait there. `cox pool set %s` tries again now",
                     pool->name);
    return true;
}

static const char *const fields[] = {"via",    "ssh_config", "user",      "connect_timeout",
                                     "linger", "listen",     "advertise", NULL};

const struct cox_site_ops cox_site_via = {.field = "via",
                                          .fields = fields,
                                          .create = create,
                                          .destroy = destroy,
                                          .configure = configure,
                                          .start = start,
                                          .place = place,
                                          .run = run,
                                          .describe = describe,
                                          .sign = sign,
                                          .pilot_changed = pilot_changed,
                                          .work_changed = work_changed,
                                          .host_ended = host_ended,
                                          .clear = clear};
