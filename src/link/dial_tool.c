#include "link/dial_tool.h"

#include "base/mem.h"
#include "base/sock.h"

#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_COMPLAINT_BYTES = 300 };

struct cox_dial_tool {
    pid_t pid;
    int complaints; /* a file in memory, so that nobody has to read it while the program runs */
};

static int spawn(struct cox_dial_tool *tool, char *const argv[], char *const env[], int fd)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, tool->complaints, STDERR_FILENO);
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    int code = posix_spawnp(&tool->pid, argv[0], &actions, &attributes, argv, env);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static struct cox_dial_tool *start(char *const argv[], char *const env[], int *fd,
                                   struct cox_error *err)
{
    int pair[2];
    if (cox_socket_pair(pair, err) < 0)
        return NULL;
    struct cox_dial_tool *tool = cox_alloc(1, sizeof(*tool));
    tool->complaints = memfd_create("complaints", MFD_CLOEXEC);
    int code = spawn(tool, argv, env, pair[1]);
    close(pair[1]);
    if (code) {
        cox_fail(err, code, "cannot run %s: %s", argv[0], strerror(code));
        cox_dial_tool_release(tool);
        close(pair[0]);
        return NULL;
    }
    *fd = pair[0];
    return tool;
}

struct cox_dial_tool *cox_dial_tool_look_up(const char *name, int *fd, struct cox_error *err)
{
    return start((char *[]){"getent", "ahosts", (char *)name, NULL}, environ, fd, err);
}

struct cox_dial_tool *cox_dial_tool_tunnel(const char *via, const struct cox_strv *env,
                                           const struct cox_endpoint *endpoint, int *fd,
                                           struct cox_error *err)
{
    struct cox_strv own_env = {0};
    cox_strv_add_all(&own_env, env->items);
    cox_env_set(&own_env, "SSH_ASKPASS_REQUIRE", "never");
    char *target = cox_endpoint_format(endpoint);
    /* By way of env, so that it is the given PATH that finds ssh. */
    char *argv[] = {"env",
                    "ssh",
                    "-oBatchMode=yes",
                    "-oControlMaster=no",
                    "-oLogLevel=INFO",
                    "-oServerAliveInterval=10",
                    "-W",
                    target,
                    "--",
                    (char *)via,
                    NULL};
    struct cox_dial_tool *tool = start(argv, own_env.items, fd, err);
    free(target);
    cox_strv_free(&own_env);
    return tool;
}

char *cox_dial_tool_complaint(const struct cox_dial_tool *tool)
{
    if (!tool)
        return NULL;
    char text[MAX_COMPLAINT_BYTES];
    off_t from = COX_MAX(lseek(tool->complaints, 0, SEEK_END) - MAX_COMPLAINT_BYTES, 0);
    ssize_t count = pread(tool->complaints, text, sizeof(text), from);
    size_t size = 0;
    for (ssize_t i = 0; i < count; i++) {
        if (text[i] != '\r')
            text[size++] = (char)(text[i] == '\n' ? ' ' : text[i]);
    }
    while (size && text[size - 1] == ' ')
        size--;
    return size ? cox_memdup(text, size) : NULL;
}

void cox_dial_tool_release(struct cox_dial_tool *tool)
{
    if (tool && tool->complaints >= 0)
        close(tool->complaints);
    free(tool);
}

void cox_dial_tool_end(struct cox_dial_tool *tool)
{
    /* An agent reaps all its children, and the number of one that it has may be another's now. */
    if (tool && waitpid(tool->pid, NULL, WNOHANG) == 0)
        kill(-tool->pid, SIGKILL);
    cox_dial_tool_release(tool);
}
