#include "link/peer.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

char *cox_peer_scope(const char *from, const char *service, int64_t id)
{
    return cox_strdupf("peer %s %s %lld", from, service, (long long)id);
}

json_t *cox_peer_scope_parse(const char *scope)
{
    char *copy = cox_strdup(scope);
    char *rest = copy;
    const char *tag = strsep(&rest, " ");
    const char *from = strsep(&rest, " ");
    const char *service = strsep(&rest, " ");
    int64_t id = 0;
    json_t *request = NULL;
    if (cox_streq(tag, "peer") && rest && cox_parse_int(rest, INT64_MIN, INT64_MAX, &id))
        request = json_pack("{s:o, s:o, s:I}", "from", cox_json_str(from), "service",
                            cox_json_str(service), "id", (json_int_t)id);
    free(copy);
    return request;
}
