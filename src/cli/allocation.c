#include "cli/allocation.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/pilots.h"
#include "cli/portal.h"
#include "link/ticket.h"
#include "pool/batch/engine.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 16 << 20, KEPT_SECONDS = 30 * 24 * 3600 };

static const char pool_name[] = "allocation";

static bool read_file(const char *path, struct cox_buf *text)
{
    return cox_file_read(path, MAX_FILE_BYTES, text, &(struct cox_error){0}) == 0;
}

/* A task of ours has an engine's variables too. HTCondor's jobs are one slot of this very host. */
static const struct cox_engine *find_allocation(struct cox_allocation *allocation)
{
    if (getenv("COX_JOB") || cox_streq(getenv("COX_ALLOCATION"), "off"))
        return NULL;
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, HOST_NAME_MAX);
    struct cox_strv env = {.items = environ};
    while (environ && environ[env.count])
        env.count++;
    struct cox_job_view view = {&env, host_name, read_file};
    for (const struct cox_engine *const *engine = cox_engines; *engine; engine++) {
        if ((*engine)->spread &&
            (*engine)->read_allocation(&view, allocation, &(struct cox_error){0}) == 0 &&
            allocation->id && !strchr(allocation->id, '/'))
            return *engine;
        cox_allocation_free(allocation);
    }
    return NULL;
}

/* A server renews its lease all the time, so a home that is in use is never old. */
static void remove_old_homes(const char *top)
{
    DIR *dir = opendir(top);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        char *home = cox_path_join(top, entry->d_name);
        char *lease = cox_path_join(home, "server.lock");
        struct stat status;
        if (entry->d_name[0] != '.' && (stat(lease, &status) == 0 || stat(home, &status) == 0) &&
            status.st_mtime < cox_wall_us() / 1000000 - KEPT_SECONDS)
            cox_tree_remove(home, &(struct cox_error){0});
        free(lease);
        free(home);
    }
    if (dir)
        closedir(dir);
}

void cox_allocation_enter(void)
{
    struct cox_allocation allocation = {0};
    const struct cox_engine *engine = find_allocation(&allocation);
    char *name = engine ? cox_strdupf("%s-%s", engine->name, allocation.id) : NULL;
    char *home = name ? cox_home_state_dir() : NULL;
    if (home && !cox_streq(cox_path_base(home), name) && !cox_portal_exists()) {
        char *top = cox_path_join(home, COX_ALLOCATION_HOMES);
        char *own = cox_path_join(top, name);
        if (access(own, F_OK) < 0)
            remove_old_homes(top);
        setenv("COX_HOME", own, 1);
        free(own);
        free(top);
    }
    free(home);
    free(name);
    cox_allocation_free(&allocation);
}

static json_t *find_pool(struct cox_client *client, struct cox_error *err)
{
    json_t *pools = cox_client_call(client, "GET", "/pools", NULL, err);
    json_t *found = pools ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(pools); i++) {
        if (cox_streq(cox_json_word(json_array_get(pools, i), "name"), pool_name))
            json_object_update(found, json_array_get(pools, i));
    }
    json_decref(pools);
    return found;
}

/* Several commands may do this at once. */
static int ask_for_nodes(struct cox_client *client, const struct cox_engine *engine,
                         const struct cox_allocation *allocation, bool is_new,
                         struct cox_error *err)
{
    struct cox_strv env = {0};
    cox_strv_add_all(&env, environ);
    json_t *body =
        json_pack("{s:s, s:s, s:o, s:{s:o, s:I}}", "name", pool_name, "kind", engine->name, "env",
                  cox_json_strv(&env), "allocation", "id", cox_json_str(allocation->id), "nodes",
                  (json_int_t)COX_MAX(allocation->nodes.count, 1));
    json_t *reply = cox_client_insist(client, is_new ? "POST" : "PATCH",
                                      is_new ? "/pools" : "/pools/allocation", body, err);
    int result = reply || err->code == EEXIST ? 0 : -1;
    json_decref(reply);
    json_decref(body);
    cox_strv_free(&env);
    return result;
}

int cox_allocation_ready(struct cox_client *client, struct cox_error *err)
{
    struct cox_allocation allocation = {0};
    const struct cox_engine *engine =
        cox_client_portal(client) ? NULL : find_allocation(&allocation);
    if (!engine)
        return 0;
    json_t *pool = find_pool(client, err);
    int result = pool ? 0 : -1;
    if (pool && cox_json_int(pool, "hosts_up", 0) < (int64_t)COX_MAX(allocation.nodes.count, 1)) {
        bool is_new = !json_object_size(pool);
        cox_json_set_str(pool, "name", pool_name);
        if (ask_for_nodes(client, engine, &allocation, is_new, err) < 0 ||
            cox_batch_await(client, pool, err) < 0) {
            result = -1;
        } else if (!cox_json_int(pool, "hosts_up", 0)) {
            char *trouble = cox_json_dup(pool, "trouble");
            cox_fail(err, EHOSTUNREACH, "no node of this %s job has joined%s%s", engine->title,
                     trouble ? ": " : "", trouble ? trouble : "");
            result = cox_error_hint(err, "with COX_ALLOCATION=off, cox takes no notice of the job");
            free(trouble);
        }
    }
    json_decref(pool);
    cox_allocation_free(&allocation);
    return result;
}
