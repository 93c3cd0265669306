#include "server/pools/ssh_settings.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHORTEST_WAIT_MS = 1000, MAX_USER_BYTES = 255 };
#define LONGEST_WAIT_MS (INT64_C(365) * 24 * 60 * 60 * 1000)

static int check_config(const char *path, struct cox_error *err)
{
    struct stat status;
    if (stat(path, &status) < 0 || access(path, R_OK) < 0)
        return cox_fail_errno(err, "cannot read the ssh configuration '%s'", path);
    if (S_ISREG(status.st_mode) || cox_streq(path, "/dev/null"))
        return 0;
    return cox_fail(err, EINVAL, "the ssh configuration '%s' is not a regular file", path);
}

/* As for the next two, an empty value unsets it. */
static int read_config(json_t *settings, const json_t *request, struct cox_error *err)
{
    if (!json_object_get(request, "ssh_config"))
        return 0;
    char *given = cox_json_dup(request, "ssh_config");
    char *cwd = cox_json_dup(request, "cwd");
    char *path = given && *given ? cox_path_join(cwd ? cwd : ".", given) : NULL;
    int result = 0;
    if (!given || (path && *path != '/'))
        result = cox_fail(err, EINVAL, "ssh_config must be a path, and absolute without a cwd");
    else if (!path)
        json_object_del(settings, "ssh_config");
    else if ((result = check_config(path, err)) == 0)
        cox_json_set_str(settings, "ssh_config", path);
    free(path);
    free(cwd);
    free(given);
    return result;
}

static int read_user(json_t *settings, const json_t *request, struct cox_error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@";
    if (!json_object_get(request, "user"))
        return 0;
    const char *user = cox_json_word(request, "user");
    if (!user || *user == '-' || user[strspn(user, allowed)] || strlen(user) > MAX_USER_BYTES) {
        cox_fail(err, EINVAL, "'%.100s' cannot be the name of a user", user ? user : "");
        return cox_error_hint(err, "use letters, digits and . _ - @, or set User in your ssh "
                                   "configuration");
    }
    if (*user)
        cox_json_set_str(settings, "user", user);
    else
        json_object_del(settings, "user");
    return 0;
}

static int read_duration(json_t *settings, const json_t *request, const char *field,
                         const char *stored_as, struct cox_error *err)
{
    if (!json_object_get(request, field))
        return 0;
    const char *text = cox_json_word(request, field);
    int64_t duration_ms = 0;
    if (text && !*text) {
        json_object_del(settings, stored_as);
        return 0;
    }
    if (text && cox_duration_parse(text, &duration_ms, err) < 0)
        return cox_error_prefix(err, "%s", field);
    if (duration_ms < SHORTEST_WAIT_MS || duration_ms > LONGEST_WAIT_MS)
        return cox_fail(err, EINVAL, "%s must be a time from 1s to 365d, such as 90s", field);
    cox_json_set_int(settings, stored_as, duration_ms);
    return 0;
}

/* ssh runs as it would have in the shell that last changed the pool, with its keys' agent. */
static int read_surroundings(json_t *settings, const json_t *request, struct cox_error *err)
{
    json_t *env = json_object_get(request, "env");
    struct cox_strv checked = {0};
    bool valid = !env || cox_json_to_strv(env, &checked);
    cox_strv_free(&checked);
    if (!valid)
        return cox_fail(err, EINVAL, "env must be an array of NAME=VALUE strings");
    if (env)
        json_object_set(settings, "env", env);
    if (json_is_string(json_object_get(request, "cwd")) && !json_object_get(settings, "cwd"))
        json_object_set(settings, "cwd", json_object_get(request, "cwd"));
    return 0;
}

int cox_ssh_configure(json_t *settings, const json_t *request, struct cox_error *err)
{
    if (read_config(settings, request, err) < 0 || read_user(settings, request, err) < 0 ||
        read_duration(settings, request, "connect_timeout", "connect_timeout_ms", err) < 0 ||
        read_duration(settings, request, "linger", "linger_ms", err) < 0 ||
        read_surroundings(settings, request, err) < 0)
        return -1;
    return 0;
}

void cox_ssh_describe(const json_t *settings, json_t *view)
{
    char *config = cox_json_dup(settings, "ssh_config");
    cox_json_set_str(view, "ssh_config", config);
    free(config);
    cox_json_set_str(view, "user", cox_json_word(settings, "user"));
    cox_json_set_int(view, "connect_timeout_ms",
                     cox_json_int(settings, "connect_timeout_ms", COX_SSH_TIMEOUT_MS));
    cox_json_set_int(view, "linger_ms", cox_json_int(settings, "linger_ms", COX_SSH_LINGER_MS));
}

json_t *cox_ssh_order(const struct cox_pool *pool, const char *key, const char *host)
{
    const json_t *settings = pool->settings;
    json_t *order = json_object();
    cox_json_set_str(order, "key", key);
    cox_json_set_str(order, "host", host);
    cox_json_set_int(order, "timeout_ms",
                     cox_json_int(settings, "connect_timeout_ms", COX_SSH_TIMEOUT_MS));
    cox_json_set_int(order, "linger_ms", cox_json_int(settings, "linger_ms", COX_SSH_LINGER_MS));
    json_object_set(order, "scratch", json_object_get(settings, "scratch"));
    return order;
}

char *cox_ssh_destination(const struct cox_pool *pool, const char *name)
{
    const char *user = cox_json_word(pool->settings, "user");
    return user && !strchr(name, '@') ? cox_strdupf("%s@%s", user, name) : cox_strdup(name);
}

struct cox_login *cox_ssh_log_in(struct cox_launcher *launcher, const struct cox_pool *pool,
                                 const char *name, json_t *order, struct cox_ssh_measures measures,
                                 const struct cox_login_ops *ops, void *arg, struct cox_error *err)
{
    const json_t *settings = pool->settings;
    char *destination = cox_ssh_destination(pool, name);
    char *config = cox_json_dup(settings, "ssh_config");
    char *cwd = cox_json_dup(settings, "cwd");
    char *master = cox_strdupf("%s/ssh-%s", pool->server->home.runtime_dir, name);
    struct cox_strv env = {0};
    if (!cox_json_to_strv(json_object_get(settings, "env"), &env))
        cox_strv_add_all(&env, environ);
    cox_json_set_bool(order, "afresh", measures.afresh);
    struct cox_ssh_target target = {destination, config, master, cwd, &env, measures.unshared};
    struct cox_login *login = cox_login_start(launcher, &target, order, ops, arg, err);
    cox_strv_free(&env);
    free(master);
    free(cwd);
    free(config);
    free(destination);
    return login;
}
