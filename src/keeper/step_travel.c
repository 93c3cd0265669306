#include "keeper/step_travel.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

struct move {
    struct cox_strv from, to; /* place by place */
    const struct cox_strv *task_env;
};

static void list_places(const struct cox_site *site, const struct cox_group_plan *task,
                        struct cox_strv *places)
{
    char *real_dir = realpath(task->dir, NULL);
    const char *const all[] = {task->dir,
                               real_dir ? real_dir : task->dir,
                               site->bin_dir ? site->bin_dir : "",
                               site->temp_dir,
                               site->cache_dir,
                               task->programs[0].argv.items[0]};
    for (size_t i = 0; i < COX_COUNT(all); i++)
        cox_strv_add(places, all[i]);
    free(real_dir);
}

/* Leaving */

/* NAME=VALUE for each that is new or different, and NAME for each that is gone. */
static void replace_env_by_changes(json_t *object, const struct cox_strv *task_env)
{
    struct cox_strv env = {0};
    if (!cox_json_to_strv(json_object_get(object, "env"), &env)) {
        cox_strv_free(&env);
        return;
    }
    struct cox_strv changes = {0};
    for (size_t i = 0; i < task_env->count; i++) {
        const char *entry = task_env->items[i];
        char *name = cox_memdup(entry, strcspn(entry, "="));
        if (!cox_env_get(&env, name))
            cox_strv_add(&changes, name);
        else if (cox_streq(cox_env_get(&env, name), cox_env_get(task_env, name)))
            cox_env_unset(&env, name);
        free(name);
    }
    cox_strv_add_all(&changes, env.items);
    json_object_set_new(object, "env", cox_json_strv(&changes));
    cox_strv_free(&changes);
    cox_strv_free(&env);
}

json_t *cox_step_pack(const json_t *request, const struct cox_site *site,
                      const struct cox_group_plan *task)
{
    json_t *packed = json_deep_copy(request);
    static const char *const for_us[] = {"key", "hosts", "host_ranks", "excluded"};
    for (size_t i = 0; i < COX_COUNT(for_us); i++)
        json_object_del(packed, for_us[i]);
    replace_env_by_changes(packed, task->env);
    size_t i = 0;
    json_t *program = NULL;
    json_array_foreach (json_object_get(packed, "programs"), i, program)
        replace_env_by_changes(program, task->env);
    struct cox_strv places = {0};
    list_places(site, task, &places);
    json_object_set_new(packed, "places", cox_json_strv(&places));
    cox_strv_free(&places);
    return packed;
}

/* Arriving */

/* Append the first `size` bytes of `path`, moved with the innermost place that holds it. */
static void add_moved(const struct move *move, const char *path, size_t size, struct cox_buf *out)
{
    size_t longest = 0;
    const char *to = "";
    for (size_t i = 0; i < COX_MIN(move->from.count, move->to.count); i++) {
        const char *from = move->from.items[i];
        size_t length = strlen(from);
        if (*from == '/' && length > COX_MAX(longest, 1) && length <= size &&
            strncmp(path, from, length) == 0 && (length == size || path[length] == '/')) {
            longest = length;
            to = move->to.items[i];
        }
    }
    cox_buf_add_str(out, to);
    cox_buf_add(out, path + longest, size - longest);
}

/* A path, or an option that ends with one. Anything else may be a shell's text, and is left. */
static json_t *moved_word(const struct move *move, const char *word)
{
    size_t start = *word == '-' && strchr(word, '=') ? strcspn(word, "=") + 1 : 0;
    struct cox_buf moved = {0};
    cox_buf_add(&moved, word, start);
    add_moved(move, word + start, strlen(word + start), &moved);
    json_t *json = cox_json_str(cox_buf_str(&moved));
    cox_buf_free(&moved);
    return json;
}

static void apply_change(const struct move *move, const char *change, struct cox_strv *env)
{
    char *name = cox_memdup(change, strcspn(change, "="));
    struct cox_buf value = {0};
    const char *at = change + strlen(name);
    bool is_set = *at;
    while (*at) {
        size_t size = strcspn(++at, ":");
        add_moved(move, at, size, &value);
        at += size;
        cox_buf_add(&value, at, *at ? 1 : 0);
    }
    if (is_set)
        cox_env_set(env, name, cox_buf_str(&value));
    else
        cox_env_unset(env, name);
    cox_buf_free(&value);
    free(name);
}

/* The request as a whole, or one of its programs. */
static void settle(const struct move *move, json_t *object)
{
    char *dir = cox_json_dup(object, "cwd");
    if (dir)
        json_object_set_new(object, "cwd", moved_word(move, dir));
    free(dir);

    struct cox_strv words = {0};
    json_t *argv = json_object_get(object, "argv");
    cox_json_to_strv(argv, &words);
    for (size_t i = 0; i < words.count; i++)
        json_array_set_new(argv, i, moved_word(move, words.items[i]));
    cox_strv_free(&words);

    if (cox_json_to_strv(json_object_get(object, "env"), &words)) {
        struct cox_strv env = {0};
        cox_strv_add_all(&env, move->task_env->items);
        for (size_t i = 0; i < words.count; i++)
            apply_change(move, words.items[i], &env);
        json_object_set_new(object, "env", cox_json_strv(&env));
        cox_strv_free(&env);
    }
    cox_strv_free(&words);
}

json_t *cox_step_unpack(const json_t *packed, const struct cox_site *site,
                        const struct cox_group_plan *task)
{
    struct move move = {.task_env = task->env};
    cox_json_to_strv(json_object_get(packed, "places"), &move.from);
    list_places(site, task, &move.to);
    json_t *request = json_deep_copy(packed);
    settle(&move, request);
    size_t i = 0;
    json_t *program = NULL;
    json_array_foreach (json_object_get(request, "programs"), i, program)
        settle(&move, program);
    cox_strv_free(&move.from);
    cox_strv_free(&move.to);
    return request;
}
