/* confinement.h - which hosts may have a confined job. The keeper decides again for itself. */
#ifndef COX_SERVER_CONFINEMENT_H
#define COX_SERVER_CONFINEMENT_H

#include "server/pool.h"

bool cox_host_is_outdated(const struct cox_host *host); /* its agent knows nothing of all this */
/* Why it cannot confine, or NULL if it can or has not said yet. The text is borrowed. */
const char *cox_host_cannot_confine(const struct cox_host *host);
/* The owner lets its pool run such jobs even where they cannot be confined. */
bool cox_host_is_waived(const struct cox_host *host);
bool cox_host_takes_confined(const struct cox_host *host);
/* Add `confinement` and `confinement_reason`, which are null until there are other users. */
void cox_host_view_confinement(const struct cox_host *host, json_t *view);

/* For a job that its pools cannot hold: if hosts are lost to it by this, make `err` say so, with
 * the code ENOTSUP. */
void cox_confinement_explain(const struct cox_server *server, const struct cox_spec *spec,
                             const char *pools, struct cox_error *err);
/* Add to a run's terms, which may be NULL. False if the host must not be sent it. */
bool cox_confinement_add_terms(const struct cox_host *host, const struct cox_spec *spec,
                               json_t **terms);

#endif
