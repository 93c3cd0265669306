#include "link/join.h"

#include "base/address.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char *const purposes[] = {
    [COX_TO_JOIN] = "join ", [COX_TO_SPEAK] = "host ", [COX_TO_LINK] = "link "};

static size_t hex_digits(const char *text)
{
    return strspn(text, "0123456789abcdef");
}

/* Take exactly `size` - 1 hex digits, after a dash unless they come first. */
static bool take_part(const char **text, bool first, char *part, size_t size)
{
    if ((!first && *(*text)++ != '-') || hex_digits(*text) != size - 1)
        return false;
    memcpy(part, *text, size - 1);
    *text += size - 1;
    return true;
}

int cox_join_key_parse(const char *text, struct cox_join_key *key, struct cox_error *err)
{
    *key = (struct cox_join_key){0};
    if (take_part(&text, true, key->pool_id, sizeof(key->pool_id)) &&
        take_part(&text, false, key->secret, sizeof(key->secret)) &&
        (!*text || take_part(&text, false, key->network, sizeof(key->network))) && !*text)
        return 0;
    cox_fail(err, EINVAL, "that is not a whole join key");
    return cox_error_hint(err, "copy the `cox join` line again; a mail may have broken it in two");
}

void cox_network_mark(char mark[COX_NETWORK_MARK_SIZE])
{
    char *network = cox_own_network();
    char hash[COX_HASH_SIZE];
    if (network)
        cox_hash(network, strlen(network), hash);
    else
        cox_key_generate(hash); /* like no other's */
    memcpy(mark, hash, COX_NETWORK_MARK_SIZE - 1);
    mark[COX_NETWORK_MARK_SIZE - 1] = '\0';
    free(network);
}

void cox_fingerprint(const char *key, char fingerprint[COX_FINGERPRINT_SIZE])
{
    char mac[COX_HASH_SIZE];
    cox_hmac(key, "fingerprint", mac);
    memcpy(fingerprint, mac, COX_FINGERPRINT_SIZE - 1);
    fingerprint[COX_FINGERPRINT_SIZE - 1] = '\0';
}

char *cox_join_identity(enum cox_join_purpose purpose, const char *key)
{
    char fingerprint[COX_FINGERPRINT_SIZE];
    cox_fingerprint(key, fingerprint);
    return cox_strdupf("%s%s", purposes[purpose], fingerprint);
}

bool cox_join_identity_parse(const char *identity, enum cox_join_purpose *purpose,
                             const char **fingerprint)
{
    for (size_t i = 0; i < COX_COUNT(purposes); i++) {
        if (!cox_starts_with(identity, purposes[i]))
            continue;
        *purpose = (enum cox_join_purpose)i;
        *fingerprint = identity + strlen(purposes[i]);
        return hex_digits(*fingerprint) == COX_FINGERPRINT_SIZE - 1 &&
               strlen(*fingerprint) == COX_FINGERPRINT_SIZE - 1;
    }
    return false;
}

static int add_address(const char *text, bool port_needed, struct cox_strv *addresses,
                       struct cox_error *err)
{
    struct cox_endpoint endpoint;
    union cox_address address;
    if (cox_endpoint_parse(text, &endpoint, err) < 0)
        return -1;
    if (endpoint.port == 0 || (port_needed && endpoint.port < 0))
        return cox_fail(err, EINVAL, "the address '%s' needs a port, from 1 to 65535", text);
    if (cox_address_parse(endpoint.host, 0, &address) && cox_address_is_wildcard(&address))
        return cox_fail(err, EINVAL, "'%s' is an address to listen on, and not one to dial", text);
    if (addresses->count == COX_MAX_ADDRESSES)
        return cox_fail(err, E2BIG, "there can be no more than %d addresses", COX_MAX_ADDRESSES);
    cox_strv_take(addresses, cox_endpoint_format(&endpoint));
    return 0;
}

int cox_join_addresses_parse(const char *list, bool port_needed, struct cox_strv *addresses,
                             struct cox_error *err)
{
    char *copy = cox_strdup(list);
    char *rest = copy;
    int result = 0;
    for (char *text; result == 0 && (text = strsep(&rest, ","));)
        result = add_address(text + strspn(text, " "), port_needed, addresses, err);
    free(copy);
    return result;
}
