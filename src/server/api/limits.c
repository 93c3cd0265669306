#include "server/api/limits.h"

#include "base/mem.h"

#include <errno.h>
#include <stdio.h>

static bool refuse_for_now(struct cox_exchange *exchange, const struct cox_error *err)
{
    cox_reply_json_with(exchange, 429, cox_json_from_error(err), "Retry-After: 1\r\n");
    return false;
}

bool cox_exchange_admit(struct cox_exchange *exchange)
{
    const struct cox_caller *caller = &exchange->caller;
    bool guest = caller->role == COX_GUEST;
    char name[32];
    snprintf(name, sizeof(name), "%s %lld", guest ? "link" : "user",
             (long long)(guest ? caller->credential : caller->user));
    enum cox_party_kind kind = caller->role == COX_STRANGER ? COX_PARTY_STRANGERS
                               : caller->role == COX_OWNER  ? COX_PARTY_OWNER
                                                            : COX_PARTY_CALLER;
    struct cox_error err;
    return cox_request_admit(exchange->request, kind, name, &err) == 0 ||
           refuse_for_now(exchange, &err);
}

static int64_t most_body_bytes(const struct cox_exchange *exchange)
{
    if (exchange->caller.role == COX_STRANGER)
        return 16 << 10;
    if (exchange->route->body == COX_SUBMISSION_BODY)
        return 160 << 20;
    return exchange->route->body == COX_LARGE_JSON_BODY ? 8 << 20 : 1 << 20;
}

bool cox_exchange_admit_body(struct cox_exchange *exchange, int64_t size_bytes)
{
    long long most = most_body_bytes(exchange);
    if (size_bytes > most) {
        cox_reply_failure(exchange, E2BIG, "the request is over the limit of %lld %s",
                          most >> 20 ? most >> 20 : most >> 10, most >> 20 ? "MiB" : "KiB");
        return false;
    }
    int64_t held_bytes = COX_MAX(COX_MAX(size_bytes, cox_request_body_bytes(exchange->request)), 0);
    struct cox_error err;
    return cox_caller_is_trusted(&exchange->caller) ||
           cox_request_hold(exchange->request, held_bytes, &err) == 0 ||
           refuse_for_now(exchange, &err);
}
