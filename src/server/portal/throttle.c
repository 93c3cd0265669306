#include "server/portal/throttle.h"

#include "base/mem.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { NAME_AT_ADDRESS, ADDRESS, NAME };

/* So many tries at once, and then one in each interval. A whole class may share an address. */
static const struct {
    int64_t burst, interval_ms;
} rates[COX_THROTTLE_ACCOUNTS] = {
    [NAME_AT_ADDRESS] = {5, 30000}, [ADDRESS] = {60, 2000}, [NAME] = {20, 10000}};

static uint32_t slot_of(const struct cox_throttle *throttle, const char *name, const char *network)
{
    char mac[COX_HASH_SIZE];
    char *text = cox_strdupf("%s %s", network, name);
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    cox_hmac(throttle->key, text, mac);
    free(text);
    mac[8] = '\0';
    return (uint32_t)(strtoul(mac, NULL, 16) % COX_THROTTLE_SLOTS);
}

struct cox_try cox_throttle_try(const struct cox_throttle *throttle, const char *name,
                                const char *address, bool familiar)
{
    struct in6_addr bytes;
    char network[INET6_ADDRSTRLEN];
    if (inet_pton(AF_INET6, address, &bytes) == 1 && !IN6_IS_ADDR_V4MAPPED(&bytes)) {
        memset(bytes.s6_addr + 8, 0, 8);
        address = inet_ntop(AF_INET6, &bytes, network, sizeof(network));
    }
    return (struct cox_try){{[NAME_AT_ADDRESS] = slot_of(throttle, name, address),
                             [ADDRESS] = slot_of(throttle, "", address),
                             [NAME] = slot_of(throttle, name, "")},
                            familiar};
}

static int accounts_of(const struct cox_try *try)
{
    return try->familiar ? NAME : COX_THROTTLE_ACCOUNTS;
}

int64_t cox_throttle_wait_ms(const struct cox_throttle *throttle, const struct cox_try *try,
                             int64_t now_ms)
{
    int64_t wait_ms = 0;
    for (int i = 0; i < accounts_of(try); i++) {
        int64_t debt_ms = throttle->paid_ms[i][try->slots[i]] - now_ms;
        wait_ms = COX_MAX(wait_ms, debt_ms - (rates[i].burst - 1) * rates[i].interval_ms);
    }
    return wait_ms;
}

void cox_throttle_charge(struct cox_throttle *throttle, const struct cox_try *try, int64_t now_ms)
{
    for (int i = 0; i < accounts_of(try); i++) {
        int64_t *paid_ms = &throttle->paid_ms[i][try->slots[i]];
        *paid_ms = COX_MAX(*paid_ms, now_ms) + rates[i].interval_ms;
    }
}

void cox_throttle_refund(struct cox_throttle *throttle, const struct cox_try *try)
{
    for (int i = 0; i < accounts_of(try); i++)
        throttle->paid_ms[i][try->slots[i]] -= rates[i].interval_ms;
}
