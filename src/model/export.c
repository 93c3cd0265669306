#include "model/export.h"

#include "base/mem.h"
#include "model/task.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_ITEMS = 10000 };

static int split_items(const char *list, struct cox_strv *items, struct cox_error *err)
{
    for (const char *at = list; *(at += strspn(at, ", "));) {
        size_t head = strcspn(at, ",=");
        if (!head || items->count == MAX_ITEMS)
            return head ? cox_fail(err, E2BIG, "it names more than %d variables", MAX_ITEMS)
                        : cox_fail(err, EINVAL, "'%.80s' has a value with no name", list);
        const char *value = at + head + 1;
        const char *close =
            at[head] == '=' && (*value == '\'' || *value == '"') ? strchr(value + 1, *value) : NULL;
        if (close && (close[1] == ',' || !close[1])) {
            cox_strv_take(items, cox_strdupf("%.*s=%.*s", (int)head, at, (int)(close - value - 1),
                                             value + 1));
            at = close + 1;
        } else {
            cox_strv_take(items, cox_memdup(at, strcspn(at, ",")));
            at += strcspn(at, ",");
        }
    }
    return 0;
}

static void pass_on(const struct cox_strv *submitters, const char *name, struct cox_strv *env)
{
    const char *value = cox_env_get(submitters, name);
    if (value)
        cox_env_set(env, name, value);
}

static void add_essentials(const struct cox_strv *submitters, struct cox_strv *env)
{
    static const char *const names[] = {"HOME",
                                        "USER",
                                        "LOGNAME",
                                        "COX_HOME",
                                        "COX_RUNTIME_DIR",
                                        "XDG_STATE_HOME",
                                        "XDG_CONFIG_HOME",
                                        "XDG_RUNTIME_DIR"};
    for (size_t i = 0; i < COX_COUNT(names); i++)
        pass_on(submitters, names[i], env);
    cox_env_set(env, "PATH", COX_PLAIN_PATH);
}

int cox_export_apply(const char *list, const struct cox_strv *submitters, struct cox_strv *env,
                     struct cox_error *err)
{
    struct cox_strv items = {0};
    int result = list ? split_items(list, &items, err) : 0;
    bool all = !list;
    for (size_t i = 0; i < items.count; i++)
        all |= strcasecmp(items.items[i], "ALL") == 0;
    if (all)
        cox_strv_add_all(env, submitters->items);
    else
        add_essentials(submitters, env);
    for (size_t i = 0; i < items.count; i++) {
        char *value = items.items[i];
        const char *name = strsep(&value, "=");
        if (value)
            cox_env_set(env, name, value);
        else if (!all && strcasecmp(name, "NONE") != 0)
            pass_on(submitters, name, env);
    }
    cox_strv_free(&items);
    return result;
}

void cox_export_names(const char *list, struct cox_strv *names)
{
    struct cox_strv items = {0};
    split_items(list, &items, &(struct cox_error){0});
    for (size_t i = 0; i < items.count; i++) {
        const char *item = items.items[i];
        if (strcasecmp(item, "ALL") != 0 && strcasecmp(item, "NONE") != 0)
            cox_strv_take(names, cox_memdup(item, strcspn(item, "=")));
    }
    cox_strv_free(&items);
}
