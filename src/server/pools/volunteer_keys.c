#include "server/pools/volunteer.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <string.h>

enum { MAX_KEYS = 64, KEY_ID_LENGTH = 8 };
static const char default_lifetime[] = "7d";

static json_t *keys_of(const struct cox_pool *pool)
{
    return json_object_get(pool->settings, "keys");
}

static const char *fingerprint_of(const json_t *key, char fingerprint[COX_FINGERPRINT_SIZE])
{
    const char *secret = cox_json_word(key, "secret");
    cox_fingerprint(secret ? secret : "", fingerprint);
    return fingerprint;
}

bool cox_join_key_has_expired(const json_t *key)
{
    int64_t expires_us = cox_json_int(key, "expires_us", 0);
    return expires_us && expires_us <= cox_wall_us();
}

const json_t *cox_join_keys_find(const struct cox_pool *pool, const char *fingerprint)
{
    size_t index = 0;
    const json_t *key = NULL;
    char own[COX_FINGERPRINT_SIZE];
    json_array_foreach (keys_of(pool), index, key) {
        if (cox_json_word(key, "secret") && cox_streq(fingerprint_of(key, own), fingerprint))
            return key;
    }
    return NULL;
}

/* An expired key is kept while there is room, so that its holder can be told what is wrong. */
static int make_room(json_t *keys, struct cox_error *err)
{
    for (size_t i = 0; i < json_array_size(keys) && json_array_size(keys) >= MAX_KEYS; i++) {
        if (cox_join_key_has_expired(json_array_get(keys, i)))
            json_array_remove(keys, i);
    }
    if (json_array_size(keys) < MAX_KEYS)
        return 0;
    cox_fail(err, E2BIG, "a pool can have no more than %d join keys", MAX_KEYS);
    return cox_error_hint(err, "make room with `cox pool revoke`; hosts that have joined stay");
}

int cox_join_keys_add(struct cox_pool *pool, const char *lifetime, struct cox_error *err)
{
    int64_t lifetime_ms = 0;
    if (!cox_streq(lifetime, "never") &&
        cox_duration_parse(lifetime ? lifetime : default_lifetime, &lifetime_ms, err) < 0)
        return cox_error_prefix(err, "expires");
    if (!lifetime_ms && !cox_streq(lifetime, "never"))
        return cox_fail(err, EINVAL, "expires must be a time such as 2h or 7d, or never");
    if (!keys_of(pool))
        json_object_set_new(pool->settings, "keys", json_array());
    if (make_room(keys_of(pool), err) < 0)
        return -1;
    char secret[COX_KEY_SIZE];
    cox_key_generate(secret);
    int64_t now_us = cox_wall_us();
    json_t *key = json_pack("{s:s}", "secret", secret);
    cox_json_set_int(key, "created_us", now_us);
    cox_json_set_int(key, "expires_us", lifetime_ms ? now_us + lifetime_ms * 1000 : 0);
    return json_array_append_new(keys_of(pool), key);
}

static bool is_meant(const json_t *key, const char *which)
{
    char fingerprint[COX_FINGERPRINT_SIZE];
    struct cox_join_key whole;
    struct cox_error ignored;
    if (cox_join_key_parse(which, &whole, &ignored) == 0)
        return cox_key_equal(whole.secret, cox_json_word(key, "secret"));
    return strlen(which) == KEY_ID_LENGTH &&
           cox_starts_with(fingerprint_of(key, fingerprint), which);
}

int cox_join_keys_revoke(struct cox_pool *pool, const char *which, struct cox_error *err)
{
    json_t *keys = keys_of(pool);
    if (cox_streq(which, "all")) {
        json_array_clear(keys);
        return 0;
    }
    for (size_t i = 0; i < json_array_size(keys); i++) {
        if (is_meant(json_array_get(keys, i), which))
            return json_array_remove(keys, i);
    }
    cox_fail(err, ENOENT, "the pool %s has no join key '%.100s'", pool->name, which);
    return cox_error_hint(err, "`cox pool keys %s` lists them", pool->name);
}

char *cox_join_keys_newest(const struct cox_pool *pool)
{
    const json_t *keys = keys_of(pool);
    return cox_strdupf("%s-%s", cox_json_word(pool->settings, "id"),
                       cox_json_word(json_array_get(keys, json_array_size(keys) - 1), "secret"));
}

static json_t *view_key(const struct cox_pool *pool, const json_t *key)
{
    char fingerprint[COX_FINGERPRINT_SIZE];
    fingerprint_of(key, fingerprint);
    json_t *hosts = json_array();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &pool->hosts, pool_link) {
        if (cox_streq(cox_json_word(host->record.notes, "join_key"), fingerprint))
            json_array_append_new(hosts, cox_json_str(host->record.name));
    }
    double expires_at = (double)cox_json_int(key, "expires_us", 0) / 1e6;
    return json_pack("{s:s#, s:f, s:o, s:b, s:o}", "id", fingerprint, KEY_ID_LENGTH, "created_at",
                     (double)cox_json_int(key, "created_us", 0) / 1e6, "expires_at",
                     expires_at > 0 ? json_real(expires_at) : json_null(), "expired",
                     cox_join_key_has_expired(key), "hosts", hosts);
}

json_t *cox_join_keys_view(const struct cox_pool *pool)
{
    json_t *views = json_array();
    for (size_t i = 0; i < json_array_size(keys_of(pool)); i++)
        json_array_append_new(views, view_key(pool, json_array_get(keys_of(pool), i)));
    return views;
}
