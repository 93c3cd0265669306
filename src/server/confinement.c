#include "server/confinement.h"

#include "base/text.h"
#include "server/candidates.h"
#include "server/portal/users.h"

#include <errno.h>

bool cox_host_is_outdated(const struct cox_host *host)
{
    return host->facts && !json_object_get(host->facts, "landlock");
}

const char *cox_host_cannot_confine(const struct cox_host *host)
{
    if (cox_host_is_outdated(host))
        return "its agent is of an older version of cox";
    if (!host->facts || cox_json_int(host->facts, "landlock", 0) > 0)
        return NULL;
    const char *reason = cox_json_word(host->facts, "cannot_confine");
    return reason ? reason : "its kernel has no Landlock";
}

bool cox_host_is_waived(const struct cox_host *host)
{
    return cox_streq(cox_json_word(host->pool->settings, "unconfined"), "allow");
}

/* A batch pool would ask for one pilot after another, so there the task is sent, and fails. */
bool cox_host_takes_confined(const struct cox_host *host)
{
    return !cox_host_cannot_confine(host) || cox_host_is_waived(host) ||
           host->pool->kind->could_hold;
}

void cox_host_view_confinement(const struct cox_host *host, json_t *view)
{
    bool known = host->facts && cox_users_exist(host->server);
    const char *reason = cox_host_cannot_confine(host);
    const char *state = !reason ? "confined" : cox_host_is_waived(host) ? "unconfined" : "refused";
    cox_json_set_str(view, "confinement", known ? state : NULL);
    cox_json_set_str(view, "confinement_reason", known ? reason : NULL);
}

void cox_confinement_explain(const struct cox_server *server, const struct cox_spec *spec,
                             const char *pools, struct cox_error *err)
{
    if (!spec->confined)
        return;
    struct cox_spec unconfined = *spec;
    unconfined.confined = false;
    struct cox_candidates all;
    cox_candidates_find(&all, server, &unconfined, pools);
    const struct cox_host *first = NULL;
    size_t lost = 0;
    for (size_t i = all.count; i-- > 0;) {
        if (!cox_host_takes_confined(all.offers[i]->host)) {
            first = all.offers[i]->host;
            lost++;
        }
    }
    if (first && cox_could_hold(spec, cox_span_on(spec, all.named, all.offers, all.count),
                                all.offers, all.count)) {
        cox_fail(err, ENOTSUP, "%s%s cannot confine the job: %.200s", first->record.name,
                 lost > 1 ? ", like other hosts of the queue," : "",
                 cox_host_cannot_confine(first));
        cox_error_hint(err,
                       "choose another queue; or the owner can let such jobs run with all the "
                       "account's rights, by `cox pool set %s --unconfined allow`",
                       first->pool->name);
    }
    cox_candidates_free(&all);
}

bool cox_confinement_add_terms(const struct cox_host *host, const struct cox_spec *spec,
                               json_t **terms)
{
    if (!spec->confined || !cox_host_is_waived(host))
        return !spec->confined || !cox_host_is_outdated(host);
    if (!*terms)
        *terms = json_object();
    cox_json_set_bool(*terms, "unconfined", true);
    return true;
}
