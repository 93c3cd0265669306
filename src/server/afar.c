#include "server/afar.h"

#include "base/fs.h"
#include "base/mem.h"
#include "model/submission.h"
#include "server/prepare_files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Whatever is sent, `cox` in the job must find this server. */
static void merge_env(json_t *request, const struct cox_strv *own_env)
{
    static const char *const ours[] = {"COX_HOME", "COX_RUNTIME_DIR"};
    struct cox_strv env = {0};
    const json_t *given = json_object_get(request, "env");
    if (cox_json_to_strv(given, &env)) {
        for (size_t i = 0; i < COX_COUNT(ours); i++)
            cox_env_unset(&env, ours[i]);
        for (size_t i = 0; i < own_env->count; i++) {
            char *name = cox_memdup(own_env->items[i], strcspn(own_env->items[i], "="));
            if (!cox_env_get(&env, name))
                cox_strv_add(&env, own_env->items[i]);
            free(name);
        }
        json_object_set_new(request, "env", cox_json_strv(&env));
    }
    cox_strv_free(&env);
}

/* On a shared file system, a script runs as it does for a client here, with its neighbours. */
static void prefer_script_here(json_t *request, const char *dir)
{
    char *name = cox_json_to_str(json_array_get(json_object_get(request, "argv"), 0));
    char *path = name ? cox_path_join(dir, name) : NULL;
    struct cox_buf sent = {0};
    struct cox_buf here = {0};
    int64_t size = 0;
    if (path && cox_json_to_buf(json_object_get(request, "script"), &sent) &&
        cox_prepare_read(path, COX_MAX_SCRIPT_BYTES, &here, &size) == 0 &&
        (size_t)size == sent.size && here.size == sent.size &&
        memcmp(cox_buf_str(&here), cox_buf_str(&sent), sent.size) == 0)
        json_object_del(request, "script");
    cox_buf_free(&here);
    cox_buf_free(&sent);
    free(path);
    free(name);
}

json_t *cox_request_from_afar(const json_t *request, const struct cox_strv *own_env, bool *moved)
{
    json_t *copy = json_copy((json_t *)request);
    merge_env(copy, own_env);
    char *dir = cox_json_dup(copy, "cwd");
    char *inside = dir ? cox_path_join(dir, ".") : NULL;
    *moved = inside && access(inside, X_OK) < 0;
    if (*moved)
        json_object_del(copy, "cwd");
    else if (dir)
        prefer_script_here(copy, dir);
    free(inside);
    free(dir);
    return copy;
}
