#include "link/home.h"

#include "base/cell.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Checking and repairing a large database can take a while. */
enum { START_TIMEOUT_MS = 300000, MAX_RUNTIME_ROOT = 48 };
static const char runtime_hint[] = "set COX_RUNTIME_DIR to another local directory for sockets";

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *xdg_dir(const char *name, const char *below_home)
{
    const char *dir = variable(name);
    if (dir && *dir == '/')
        return cox_path_join(dir, "cox");
    return variable("HOME") ? cox_strdupf("%s/%s/cox", variable("HOME"), below_home) : NULL;
}

char *cox_home_state_dir(void)
{
    const char *chosen = variable("COX_HOME");
    return chosen ? cox_strdup(chosen) : xdg_dir("XDG_STATE_HOME", ".local/state");
}

static int find_state_dir(struct cox_home *home, struct cox_error *err)
{
    const char *chosen = variable("COX_HOME");
    char *dir = cox_home_state_dir();
    if (!dir) {
        cox_fail(err, ENOENT, "neither COX_HOME nor HOME is set");
        return cox_error_hint(err, "set COX_HOME to a directory where cox may keep its state");
    }
    home->dir = realpath(dir, NULL);
    if (!home->dir && cox_dir_make(dir, 0700, err) == 0 && !(home->dir = realpath(dir, NULL)))
        cox_fail_errno(err, "cannot use '%s'", dir);
    free(dir);
    if (!home->dir)
        return cox_error_hint(err, "set COX_HOME to a directory that you can write");

    char *config_dir = chosen ? NULL : xdg_dir("XDG_CONFIG_HOME", ".config");
    home->config_path = cox_path_join(config_dir ? config_dir : home->dir, "cox.ini");
    free(config_dir);
    return 0;
}

/* Not XDG_RUNTIME_DIR, which is removed at logout, nor TMPDIR, which may be long and differs
 * between one shell and the next. */
char *cox_runtime_user_dir(struct cox_error *err)
{
    const char *root = variable("COX_RUNTIME_DIR") ? variable("COX_RUNTIME_DIR") : "/tmp";
    if (*root != '/' || strlen(root) > MAX_RUNTIME_ROOT) {
        cox_fail(err, EINVAL, "COX_RUNTIME_DIR must be an absolute path of at most %d bytes",
                 MAX_RUNTIME_ROOT);
        return NULL;
    }
    char *dir = cox_strdupf("%s/cox-%u", root, (unsigned)geteuid());
    if (cox_dir_make_private(dir, err) == 0)
        return dir;
    cox_error_hint(err, "%s", runtime_hint);
    free(dir);
    return NULL;
}

static int find_runtime_dir(struct cox_home *home, struct cox_error *err)
{
    char *user_dir = cox_runtime_user_dir(err);
    if (!user_dir)
        return -1;
    char hash[COX_HASH_SIZE];
    cox_hash(home->dir, strlen(home->dir), hash);
    home->runtime_dir = cox_strdupf("%s/%.12s", user_dir, hash);
    free(user_dir);
    if (cox_dir_make_private(home->runtime_dir, err) < 0)
        return cox_error_hint(err, "%s", runtime_hint);
    return 0;
}

int cox_home_open(struct cox_home *home, struct cox_error *err)
{
    *home = (struct cox_home){0};
    if (find_state_dir(home, err) < 0 || find_runtime_dir(home, err) < 0) {
        cox_home_free(home);
        return -1;
    }
    home->token_path = cox_path_join(home->dir, "token");
    home->log_path = cox_path_join(home->dir, "server.log");
    home->api_socket = cox_path_join(home->runtime_dir, "api");
    home->link_socket = cox_path_join(home->runtime_dir, "link");
    home->agent_dir = cox_path_join(home->runtime_dir, "agent");
    return 0;
}

void cox_home_free(struct cox_home *home)
{
    free(home->dir);
    free(home->config_path);
    free(home->token_path);
    free(home->log_path);
    free(home->runtime_dir);
    free(home->api_socket);
    free(home->link_socket);
    free(home->agent_dir);
    *home = (struct cox_home){0};
}

/* All that a detached process keeps of its starter's environment: who and where the user is (for
 * jobs that the console submits), which GPUs were granted, and what tests set. */
static void detached_environment(struct cox_strv *env)
{
    static const char *const kept[] = {
        "HOME",         "COX_RUNTIME_DIR", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
        "ASAN_OPTIONS", "UBSAN_OPTIONS",   COX_LANDLOCK_VARIABLE};
    cox_env_set(env, "PATH", "/usr/local/bin:/usr/bin:/bin");
    for (size_t i = 0; i < COX_COUNT(kept); i++) {
        if (getenv(kept[i]))
            cox_env_set(env, kept[i], getenv(kept[i]));
    }
}

static int await_verdict(const struct cox_home *home, int fd, struct cox_error *err)
{
    char text[4096];
    ssize_t size = -1;
    struct pollfd readable = {.fd = fd, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&readable, 1, START_TIMEOUT_MS)) > 0)
        size = cox_read_all(fd, text, sizeof(text));
    json_t *verdict = size > 0 ? cox_json_parse(text, (size_t)size, err) : NULL;
    if (!verdict) {
        cox_fail(err, size < 0 ? ETIMEDOUT : ECONNRESET, "the server did not start");
        return cox_error_hint(err, "its log is '%s'", home->log_path);
    }
    int result = cox_json_to_error(verdict, err);
    json_decref(verdict);
    return result;
}

int cox_home_start_server(const struct cox_home *home, struct cox_error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return cox_fail_errno(err, "cannot start the server");
    struct cox_strv env = {0};
    detached_environment(&env);
    cox_env_set(&env, "COX_HOME", home->dir);
    char *argv[] = {"cox", "server", "--detached", home->config_path, NULL};
    int result = cox_proc_detach_self(argv, env.items, home->log_path, pair[1], err);
    cox_strv_free(&env);
    close(pair[1]);
    if (result == 0)
        result = await_verdict(home, pair[0], err);
    close(pair[0]);
    return result;
}

int cox_agent_spawn(const char *agent_dir, struct cox_error *err)
{
    struct cox_strv env = {0};
    detached_environment(&env);
    char *log_path = cox_path_join(agent_dir, "agent.log");
    char *argv[] = {"cox", "agent", (char *)agent_dir, NULL};
    int result = cox_proc_detach_self(argv, env.items, log_path, -1, err);
    free(log_path);
    cox_strv_free(&env);
    return result;
}
