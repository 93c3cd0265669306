#include "link/membership.h"

#include "base/address.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FORMAT_VERSION = 1, MAX_FILE_BYTES = 1 << 20, CONNECT_MS = 6000, HANDSHAKE_MS = 10000 };

json_t *cox_membership_create(void)
{
    return json_pack("{s:i}", "version", FORMAT_VERSION);
}

bool cox_membership_is_whole(const json_t *membership)
{
    const char *key = cox_json_word(membership, "key");
    return key && strlen(key) == COX_KEY_SIZE - 1 && cox_json_word(membership, "pool") &&
           cox_json_word(membership, "host");
}

json_t *cox_membership_load(const char *path, struct cox_error *err)
{
    struct cox_buf text = {0};
    int result = cox_file_read(path, MAX_FILE_BYTES, &text, err);
    json_t *membership = result == 0 ? cox_json_parse(text.data, text.size, err) : NULL;
    cox_buf_free(&text);
    int64_t version = cox_json_int(membership, "version", 0);
    if (result < 0 || (version == FORMAT_VERSION && cox_membership_is_whole(membership)))
        return membership;
    json_decref(membership);
    cox_fail(err, EINVAL, "'%s' %s", path,
             version > FORMAT_VERSION ? "was written by a newer cox" : "is damaged");
    cox_error_hint(err, "remove it, and join again");
    return NULL;
}

int cox_membership_save(const char *path, const json_t *membership, struct cox_error *err)
{
    struct cox_buf text = {0};
    cox_json_dump(membership, &text);
    int result = cox_file_replace(path, text.data, text.size, 0600, true, err);
    cox_buf_free(&text);
    return result;
}

/* Seen from here, the server's loopback address is another machine's. */
static bool is_worth_trying(const char *text, bool tunnelled)
{
    struct cox_endpoint endpoint;
    struct cox_error ignored;
    union cox_address address;
    if (!text || cox_endpoint_parse(text, &endpoint, &ignored) < 0)
        return false;
    return tunnelled || !cox_address_parse(endpoint.host, 0, &address) ||
           !(cox_address_is_loopback(&address) || cox_address_is_wildcard(&address));
}

bool cox_membership_learn(json_t *membership, const json_t *whereabouts)
{
    const json_t *addresses = json_object_get(whereabouts, "addresses");
    json_t *learnt =
        json_pack("{s:[], s:s*}", "addresses", "network", cox_json_word(whereabouts, "network"));
    for (size_t i = 0; i < COX_MIN(json_array_size(addresses), COX_MAX_ADDRESSES); i++) {
        json_t *address = json_array_get(addresses, i);
        if (is_worth_trying(json_string_value(address), cox_json_word(membership, "via") != NULL))
            json_array_append(json_object_get(learnt, "addresses"), address);
    }
    bool changed = !json_equal(learnt, json_object_get(membership, "learnt"));
    json_object_set_new(membership, "learnt", learnt);
    return changed;
}

static void move_to_loopback(struct cox_strv *addresses)
{
    for (size_t i = 0; i < addresses->count; i++) {
        struct cox_endpoint endpoint;
        struct cox_error ignored;
        if (cox_endpoint_parse(addresses->items[i], &endpoint, &ignored) < 0)
            continue;
        free(addresses->items[i]);
        addresses->items[i] = cox_strdupf("127.0.0.1:%d", endpoint.port);
    }
}

static struct cox_dial *dial_as(struct event_base *base, const json_t *membership,
                                const char *identity, const char *key, cox_dial_done *done,
                                void *arg)
{
    struct cox_strv addresses = {0};
    struct cox_strv via_env = {0};
    cox_json_to_strv(json_object_get(membership, "addresses"), &addresses);
    const json_t *learnt = json_object_get(membership, "learnt");
    cox_json_to_strv(json_object_get(learnt, "addresses"), &addresses);
    char own_network[COX_NETWORK_MARK_SIZE];
    cox_network_mark(own_network);
    if (cox_streq(cox_json_word(learnt, "network"), own_network) &&
        !cox_json_word(membership, "via"))
        move_to_loopback(&addresses);
    cox_json_to_strv(json_object_get(membership, "via_env"), &via_env);
    char *via = cox_json_dup(membership, "via");
    struct cox_dial_plan plan = {&addresses,   identity, key,     CONNECT_MS,
                                 HANDSHAKE_MS, via,      &via_env};
    struct cox_dial *dial = cox_dial_start(base, &plan, done, arg);
    free(via);
    cox_strv_free(&via_env);
    cox_strv_free(&addresses);
    return dial;
}

struct cox_dial *cox_membership_dial(struct event_base *base, const json_t *membership,
                                     enum cox_join_purpose purpose, const char *key,
                                     cox_dial_done *done, void *arg)
{
    char *identity = cox_join_identity(purpose, key);
    struct cox_dial *dial = dial_as(base, membership, identity, key, done, arg);
    free(identity);
    return dial;
}

struct cox_dial *cox_whereabouts_dial(struct event_base *base, const json_t *whereabouts,
                                      const char *identity, const char *key, cox_dial_done *done,
                                      void *arg)
{
    json_t *membership = json_pack("{s:O?}", "learnt", whereabouts);
    struct cox_dial *dial = dial_as(base, membership, identity, key, done, arg);
    json_decref(membership);
    return dial;
}
