#include "pool/ssh/client.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/text.h"
#include "pool/ssh/complaint.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { KEPT_COMPLAINT_BYTES = 4096 };

/* These override the user's configuration, and none of them touches how host keys are checked. */
static const char *const fixed_options[] = {
    "-Tx",
    "-oBatchMode=yes",           /* nobody is there to answer a prompt */
    "-oControlMaster=no",        /* use a shared connection, but never be one that others need */
    "-oClearAllForwardings=yes", /* the user's own sessions want those ports */
    "-oRemoteCommand=none",
    "-oLogLevel=ERROR",
    "-oServerAliveInterval=30" /* so that it ends even if we die while it hangs */
};

struct cox_ssh_client {
    pid_t pid;
    struct event *stderr_event; /* NULL once that has closed */
    struct cox_buf complaints;
    char *login, *sharing;
    void (*silenced)(void *arg);
    void *arg;
};

static void stop_listening(struct cox_ssh_client *client)
{
    if (!client->stderr_event)
        return;
    int fd = event_get_fd(client->stderr_event);
    event_free(client->stderr_event);
    close(fd);
    client->stderr_event = NULL;
}

static ssize_t read_complaints(struct cox_ssh_client *client)
{
    char chunk[KEPT_COMPLAINT_BYTES];
    ssize_t count = read(event_get_fd(client->stderr_event), chunk, sizeof(chunk));
    for (ssize_t i = 0; i < count; i++)
        cox_buf_add_char(&client->complaints, (char)(chunk[i] ? chunk[i] : ' '));
    if (client->complaints.size > KEPT_COMPLAINT_BYTES)
        cox_buf_consume(&client->complaints, client->complaints.size - KEPT_COMPLAINT_BYTES);
    return count;
}

static void on_stderr(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_ssh_client *client = arg;
    if (read_complaints(client) != 0)
        return;
    stop_listening(client);
    client->silenced(client->arg);
}

static char *find_ssh(const struct cox_strv *env)
{
    const char *path = cox_env_get(env, "PATH");
    for (path = path ? path : "/usr/local/bin:/usr/bin:/bin"; *path; path += *path == ':') {
        int length = (int)strcspn(path, ":");
        char *candidate = cox_strdupf("%.*s/ssh", length, path);
        struct stat status;
        if (*path == '/' && stat(candidate, &status) == 0 && S_ISREG(status.st_mode) &&
            access(candidate, X_OK) == 0)
            return candidate;
        free(candidate);
        path += length;
    }
    return NULL;
}

static char *by_hand(const struct cox_ssh_target *target, const char *master)
{
    struct cox_buf text = {0};
    cox_buf_add_str(&text, "ssh ");
    const char *const options[][2] = {{"-F ", target->config}, {"-fNM -S ", master}};
    for (size_t i = 0; i < COX_COUNT(options); i++) {
        if (!options[i][1])
            continue;
        cox_buf_add_str(&text, options[i][0]);
        cox_text_shell_quote(&text, options[i][1]);
        cox_buf_add_char(&text, ' ');
    }
    cox_text_shell_quote(&text, target->destination);
    return cox_buf_take(&text);
}

static void make_command(const struct cox_ssh_target *target, struct cox_strv *argv)
{
    cox_strv_add(argv, "ssh");
    if (target->config) {
        cox_strv_add(argv, "-F");
        cox_strv_add(argv, target->config);
    }
    if (target->unshared || (target->master && access(target->master, F_OK) == 0)) {
        cox_strv_add(argv, "-S");
        cox_strv_add(argv, target->unshared ? "none" : target->master);
    }
    for (size_t i = 0; i < COX_COUNT(fixed_options); i++)
        cox_strv_add(argv, fixed_options[i]);
    cox_strv_add(argv, "--");
    cox_strv_add(argv, target->destination);
    cox_strv_add(argv, "exec /bin/sh"); /* which every login shell reads alike */
}

static int spawn(const struct cox_ssh_target *target, int io_fd, int stderr_fd, pid_t *pid,
                 struct cox_error *err)
{
    char *path = find_ssh(target->env);
    if (!path) {
        cox_fail(err, ENOENT, "there is no ssh on the PATH");
        return cox_error_hint(err, "install OpenSSH's client");
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, io_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, io_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, stderr_fd, STDERR_FILENO);
    if (target->cwd && access(target->cwd, X_OK) == 0)
        posix_spawn_file_actions_addchdir_np(&actions, target->cwd);
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

    struct cox_strv argv = {0};
    struct cox_strv env = {0};
    make_command(target, &argv);
    cox_strv_add_all(&env, target->env->items);
    cox_env_set(&env, "SSH_ASKPASS_REQUIRE", "never"); /* BatchMode does not reach a jump host */
    int code = posix_spawn(pid, path, &actions, &attributes, argv.items, env.items);
    if (code)
        cox_fail(err, code, "cannot run '%s': %s", path, strerror(code));
    cox_strv_free(&env);
    cox_strv_free(&argv);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    free(path);
    return code ? -1 : 0;
}

struct cox_ssh_client *cox_ssh_client_start(struct event_base *base,
                                            const struct cox_ssh_target *target, int *fd,
                                            void (*silenced)(void *arg), void *arg,
                                            struct cox_error *err)
{
    int io[2];
    int complaints[2];
    if (cox_socket_pair(io, err) < 0)
        return NULL;
    pid_t pid = 0;
    int result = cox_socket_pair(complaints, err);
    if (result == 0) {
        result = spawn(target, io[1], complaints[1], &pid, err);
        close(complaints[1]);
        if (result < 0)
            close(complaints[0]);
    }
    close(io[1]);
    if (result < 0) {
        close(io[0]);
        return NULL;
    }
    struct cox_ssh_client *client = cox_alloc(1, sizeof(*client));
    *client = (struct cox_ssh_client){.pid = pid,
                                      .login = by_hand(target, NULL),
                                      .sharing = by_hand(target, target->master),
                                      .silenced = silenced,
                                      .arg = arg};
    evutil_make_socket_nonblocking(io[0]);
    evutil_make_socket_nonblocking(complaints[0]);
    client->stderr_event = event_new(base, complaints[0], EV_READ | EV_PERSIST, on_stderr, client);
    event_add(client->stderr_event, NULL);
    *fd = io[0];
    return client;
}

static bool is_our_child(pid_t pid)
{
    siginfo_t ignored;
    return waitid(P_PID, (id_t)pid, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void cox_ssh_client_kill(struct cox_ssh_client *client)
{
    if (is_our_child(client->pid)) /* an agent reaps all, and the number may be another's by now */
        kill(-client->pid, SIGKILL);
    stop_listening(client);
}

bool cox_ssh_client_reap(const struct cox_ssh_client *client)
{
    return waitpid(client->pid, NULL, WNOHANG) != 0;
}

void cox_ssh_client_destroy(struct cox_ssh_client *client)
{
    if (!client)
        return;
    stop_listening(client);
    cox_buf_free(&client->complaints);
    free(client->login);
    free(client->sharing);
    free(client);
}

bool cox_ssh_client_is_silenced(const struct cox_ssh_client *client)
{
    return !client->stderr_event;
}

void cox_ssh_client_forget_complaints(struct cox_ssh_client *client)
{
    if (client->stderr_event)
        read_complaints(client);
    cox_buf_free(&client->complaints);
}

int cox_ssh_client_explain(struct cox_ssh_client *client, const char *noise, struct cox_error *err)
{
    if (client->stderr_event)
        read_complaints(client);
    const char *text = client->complaints.size || !noise ? cox_buf_str(&client->complaints) : noise;
    return cox_ssh_explain(text, client->login, client->sharing, err);
}

const char *cox_ssh_client_login(const struct cox_ssh_client *client)
{
    return client->login;
}
