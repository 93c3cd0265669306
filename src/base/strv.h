/* strv.h - a list of strings, such as argv or an environment. A zeroed struct is an empty list. */
#ifndef COX_STRV_H
#define COX_STRV_H

#include <stddef.h>

struct cox_strv {
    char **items; /* followed by NULL; itself NULL until something is added */
    size_t count;
    size_t capacity;
};

void cox_strv_add(struct cox_strv *list, const char *text);
void cox_strv_take(struct cox_strv *list, char *text);
void cox_strv_add_all(struct cox_strv *list, char *const *items); /* up to NULL; accepts NULL */
void cox_strv_remove(struct cox_strv *list, size_t index);
void cox_strv_free(struct cox_strv *list); /* `list` is left empty and usable */

/* For lists of NAME=VALUE. */
const char *cox_env_get(const struct cox_strv *env, const char *name); /* NULL if unset */
void cox_env_set(struct cox_strv *env, const char *name, const char *value);
void cox_env_unset(struct cox_strv *env, const char *name);

#endif
