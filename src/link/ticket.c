#include "link/ticket.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { MAX_NODES = 100000 };

char *cox_seat_identity(const struct cox_seat *seat)
{
    return cox_strdupf("pilot %s %lld %s", seat->pilot, (long long)seat->index, seat->node);
}

bool cox_seat_parse(const char *identity, struct cox_seat *seat)
{
    char index[8];
    int length = 0;
    return sscanf(identity, "pilot %15[a-z0-9-] %7[0-9] %63[A-Za-z0-9._-]%n", seat->pilot, index,
                  seat->node, &length) == 3 &&
           !identity[length] && cox_parse_int(index, 0, MAX_NODES - 1, &seat->index);
}

void cox_seat_key(const char *pilot_key, int64_t index, char key[COX_KEY_SIZE])
{
    char purpose[32];
    snprintf(purpose, sizeof(purpose), "node %lld", (long long)index);
    char mac[COX_HASH_SIZE];
    cox_hmac(pilot_key, purpose, mac);
    memcpy(key, mac, COX_KEY_SIZE - 1);
    key[COX_KEY_SIZE - 1] = '\0';
}

char *cox_legacy_path(const char *pilot_dir, int64_t index)
{
    return cox_strdupf("%s/results.%lld", pilot_dir, (long long)index);
}
