#include "base/strv.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

void cox_strv_take(struct cox_strv *list, char *text)
{
    if (list->count + 1 >= list->capacity) {
        list->capacity = list->capacity * 2 + 8;
        list->items = cox_realloc(list->items, list->capacity, sizeof(char *));
    }
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void cox_strv_add(struct cox_strv *list, const char *text)
{
    cox_strv_take(list, cox_strdup(text));
}

void cox_strv_add_all(struct cox_strv *list, char *const *items)
{
    for (; items && *items; items++)
        cox_strv_add(list, *items);
}

void cox_strv_remove(struct cox_strv *list, size_t index)
{
    free(list->items[index]);
    memmove(list->items + index, list->items + index + 1, (list->count - index) * sizeof(char *));
    list->count--;
}

void cox_strv_free(struct cox_strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct cox_strv){0};
}

static size_t find_variable(const struct cox_strv *env, const char *name)
{
    size_t length = strlen(name);
    size_t i = 0;
    while (i < env->count &&
           (strncmp(env->items[i], name, length) != 0 || env->items[i][length] != '='))
        i++;
    return i;
}

const char *cox_env_get(const struct cox_strv *env, const char *name)
{
    size_t i = find_variable(env, name);
    return i < env->count ? env->items[i] + strlen(name) + 1 : NULL;
}

void cox_env_set(struct cox_strv *env, const char *name, const char *value)
{
    char *entry = cox_strdupf("%s=%s", name, value);
    size_t i = find_variable(env, name);
    if (i == env->count) {
        cox_strv_take(env, entry);
        return;
    }
    free(env->items[i]);
    env->items[i] = entry;
}

void cox_env_unset(struct cox_strv *env, const char *name)
{
    for (size_t i; (i = find_variable(env, name)) < env->count;)
        cox_strv_remove(env, i);
}
