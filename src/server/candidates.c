#include "server/candidates.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/choice.h"
#include "server/confinement.h"
#include "server/local.h"

#include <stdlib.h>
#include <string.h>

bool cox_host_is_candidate(const struct cox_host *host)
{
    return !host->abandoned && !host->removing;
}

struct cox_host *cox_host_meant(const struct cox_server *server, const char *name)
{
    struct cox_host *host = cox_host_find(server, name);
    if (!host && cox_streq(name, "localhost"))
        return cox_local_host(server->local);
    return host && cox_host_is_candidate(host) ? host : NULL;
}

bool cox_pools_include(const char *pools, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = pools ? pools : "local"; at; at = strchr(at, ',')) {
        at += *at == ',';
        if (strncmp(at, name, length) == 0 && (at[length] == ',' || !at[length]))
            return true;
    }
    return false;
}

static const char *label_of(const void *host, const char *name)
{
    return cox_host_label(host, name);
}

static bool has_labels(const struct cox_host *host, const struct cox_spec *spec)
{
    return !spec->constraint || cox_constraint_holds(spec->constraint, label_of, host);
}

static uint64_t group_of(const struct cox_host *host)
{
    const char *name = cox_host_label(host, "switch");
    return name ? cox_text_hash(name) | 1 : 0;
}

struct cox_offer cox_host_offer(struct cox_host *host)
{
    struct cox_offer offer = {.total = host->total,
                              .free = host->total,
                              .group = group_of(host),
                              .side =
                                  host->pool->kind->trusted ? host->side : (uintptr_t)host->pool,
                              .host = host};
    cox_resources_add(&offer.free, host->used, -1);
    return offer;
}

struct search {
    struct cox_candidates *found;
    const struct cox_spec *spec;
    size_t capacity;
    struct cox_map passed; /* hosts that are excluded, or found already */
};

static void consider(struct search *search, struct cox_host *host)
{
    struct cox_candidates *found = search->found;
    if (!cox_host_is_candidate(host) || cox_map_get(&search->passed, (intptr_t)host) ||
        !has_labels(host, search->spec) ||
        (search->spec->confined && !cox_host_takes_confined(host)))
        return;
    if (found->count == search->capacity) {
        search->capacity = search->capacity * 2 + 1;
        found->storage = cox_realloc(found->storage, search->capacity, sizeof(*found->storage));
    }
    found->storage[found->count++] = cox_host_offer(host);
}

static void take_list(struct search *search, const struct cox_server *server, const char *list,
                      const char *pools, bool wanted)
{
    struct cox_strv names = {0};
    struct cox_error ignored;
    if (list)
        cox_hostlist_expand(list, &names, &ignored);
    for (size_t i = 0; i < names.count; i++) {
        struct cox_host *host = cox_host_meant(server, names.items[i]);
        if (!host || cox_map_get(&search->passed, (intptr_t)host))
            continue;
        search->found->named += wanted;
        if (wanted && cox_pools_include(pools, host->pool->name))
            consider(search, host);
        cox_map_put(&search->passed, (intptr_t)host, host);
    }
    cox_strv_free(&names);
}

void cox_candidates_find(struct cox_candidates *found, const struct cox_server *server,
                         const struct cox_spec *spec, const char *pools)
{
    *found = (struct cox_candidates){0};
    struct search search = {.found = found, .spec = spec};
    take_list(&search, server, spec->excluded, pools, false);
    take_list(&search, server, spec->unfit, pools, false);
    take_list(&search, server, spec->hosts, pools, true);
    found->named_found = found->count;
    bool needs_others = !spec->hosts || (found->named && found->named < spec->nodes);
    for (const struct cox_pool *pool = TAILQ_FIRST(&server->pools); pool && needs_others;
         pool = TAILQ_NEXT(pool, link)) {
        if (!cox_pools_include(pools, pool->name))
            continue;
        for (struct cox_host *host = TAILQ_FIRST(&pool->hosts); host;
             host = TAILQ_NEXT(host, pool_link))
            consider(&search, host);
    }
    cox_map_free(&search.passed);
    found->offers = cox_alloc(found->count, sizeof(struct cox_offer *));
    for (size_t i = 0; i < found->count; i++) {
        found->offers[i] = &found->storage[i];
        found->offers[i]->required = needs_others && i < found->named_found;
    }
}

void cox_candidates_keep_working(struct cox_candidates *found)
{
    size_t kept = 0;
    size_t named_kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        if (cox_host_takes_work(found->offers[i]->host)) {
            found->offers[kept++] = found->offers[i];
            named_kept += i < found->named_found;
        }
    }
    found->count = kept;
    found->named_found = named_kept;
}

void cox_candidates_free(struct cox_candidates *found)
{
    free(found->offers);
    free(found->storage);
    *found = (struct cox_candidates){0};
}

void cox_candidates_key(const struct cox_spec *spec, struct cox_buf *key)
{
    const char *choices[] = {spec->pools, spec->hosts, spec->excluded, spec->unfit,
                             spec->constraint};
    for (size_t i = 0; i < COX_COUNT(choices); i++) {
        cox_buf_add_str(key, choices[i] ? choices[i] : "");
        cox_buf_add_char(key, '\n');
    }
    if (spec->confined)
        cox_buf_add_str(key, "confined\n");
    if (spec->hosts)
        cox_buf_addf(key, "%u", spec->nodes);
}
