/* subject.h - a container or an entity, in the words that an action is given. */
#ifndef COX_SUBJECT_H
#define COX_SUBJECT_H

#include "base/secret.h"
#include "base/strv.h"
#include "timeline/view/nearby.h"

struct cox_subject {
    const char *kind; /* "container", "state"... */
    char *source, *type;
    char *value; /* a container's name, a variable's number, or the name of a value */
    char *start, *end;
    struct cox_strv fields; /* names and texts in turn */
    struct cox_strv
        hierarchy; /* types and names in turn, from its container up to below the root */
};

/* A link is taken to be in the container that it leaves. */
uint32_t cox_found_container(const struct cox_catalog *catalog, const struct cox_found *found);

/* Of the entity; or if that is NULL, of the container. */
struct cox_subject cox_subject_make(const struct cox_catalog *catalog, const char *source,
                                    uint32_t container, const struct cox_found *found);
void cox_subject_free(struct cox_subject *subject);

/* Of all but its end, which moves while it is open. */
void cox_subject_hash(const struct cox_subject *subject, char hash[COX_HASH_SIZE]);

/* What a placeholder stands for, such as "value", "field.job" or "in.host"; or NULL. */
const char *cox_subject_get(const struct cox_subject *subject, const char *name);
bool cox_is_placeholder(const char *name);
void cox_subject_export(const struct cox_subject *subject, struct cox_strv *env);

#endif
