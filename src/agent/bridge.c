/* No byte of the link passes through the bridge. It stays only because sshd ends a session whose
 * command has exited. */
#include "agent/bridge.h"

#include "agent/dirs.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/sock.h"
#include "link/bridge.h"
#include "link/conn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_ORDER_BYTES = 1 << 16, LONGEST_PAUSE_MS = 200 };

struct bridge {
    const char *mark;
    char *agent_dir;
    json_t *settings;
    int64_t deadline_ms;
};

static void say(const struct bridge *bridge, const char *text)
{
    dprintf(STDOUT_FILENO, "\n%s %s\n", bridge->mark, text);
}

static json_t *read_order(void)
{
    struct cox_buf line = {0};
    while (!line.size || line.data[line.size - 1] != '\n') {
        ssize_t count = read(STDIN_FILENO, cox_buf_reserve(&line, 4096), 4096);
        if (count <= 0 || line.size > MAX_ORDER_BYTES)
            break;
        cox_buf_commit(&line, (size_t)count);
    }
    json_t *order = cox_json_parse(line.data, line.size, &(struct cox_error){0});
    cox_buf_free(&line);
    return order;
}

/* Wait for `fd`, which may be -1, but not past the deadline nor once the launcher has gone. */
static bool await(const struct bridge *bridge, int fd, int64_t most_ms)
{
    struct pollfd watched[] = {{.fd = fd, .events = POLLIN},
                               {.fd = STDIN_FILENO, .events = POLLIN}};
    int64_t left_ms = bridge->deadline_ms - cox_monotonic_ms();
    return left_ms > 0 && poll(watched, 2, (int)COX_MIN(left_ms, most_ms)) >= 0 &&
           !watched[1].revents && (fd < 0 || watched[0].revents);
}

static int no_answer(const struct bridge *bridge, struct cox_error *err)
{
    cox_fail(err, ETIMEDOUT, "its agent does not answer");
    return cox_error_hint(err, "it may be stopped; its log there is '%s/agent.log'",
                          bridge->agent_dir);
}

/* The agent closes descriptor 3 once it listens, or first writes there why it cannot. */
static int start_agent(const struct bridge *bridge, struct cox_error *err)
{
    int verdict[2];
    if (pipe2(verdict, O_CLOEXEC) < 0)
        return cox_fail_errno(err, "cannot start the agent");
    char *executable = cox_json_dup(bridge->settings, "executable");
    char *log_path = cox_path_join(bridge->agent_dir, "agent.log");
    char *argv[] = {"cox", "agent", bridge->agent_dir, NULL};
    int result = cox_proc_detach(executable, argv, environ, log_path, verdict[1], err);
    close(verdict[1]);
    char text[sizeof(err->message)] = "";
    if (result == 0 && !await(bridge, verdict[0], INT32_MAX))
        result = no_answer(bridge, err);
    else if (result == 0 && read(verdict[0], text, sizeof(text) - 1) > 0)
        result = cox_fail(err, EIO, "the agent cannot start: %s", text);
    close(verdict[0]);
    free(log_path);
    free(executable);
    return result;
}

/* An agent with other settings than these hangs up and leaves, to make way for its successor. */
static bool is_accepted(const struct bridge *bridge, int fd)
{
    struct cox_buf storage = {0};
    struct cox_frame reply;
    char hash[COX_HASH_SIZE];
    cox_dirs_hash_settings(bridge->settings, hash);
    json_t *greeting =
        json_pack("{s:O, s:s}", "key", json_object_get(bridge->settings, "key"), "settings", hash);
    bool accepted = cox_frame_write_json(fd, COX_MSG_BRIDGE, 0, greeting) == 0 &&
                    await(bridge, fd, INT32_MAX) && cox_frame_read(fd, &storage, &reply) == 0;
    json_decref(greeting);
    cox_buf_free(&storage);
    return accepted;
}

static int reach_agent(const struct bridge *bridge, struct cox_error *err)
{
    char *path = cox_path_join(bridge->agent_dir, "link");
    int fd = -1;
    for (int64_t pause_ms = 0;; pause_ms = COX_MIN(pause_ms * 2 + 1, LONGEST_PAUSE_MS)) {
        if (!await(bridge, -1, pause_ms)) {
            no_answer(bridge, err);
            break;
        }
        fd = cox_unix_connect_now(path, err);
        if (fd < 0 && err->code != EAGAIN && start_agent(bridge, err) < 0)
            break;
        if (fd < 0)
            continue;
        fcntl(fd, F_SETFL, 0);
        if (is_accepted(bridge, fd))
            break;
        close(fd);
        fd = -1;
    }
    free(path);
    return fd;
}

static void hand_over(int fd)
{
    static const int ours[] = {STDIN_FILENO, STDOUT_FILENO};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(ours))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof(control)};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS, .cmsg_len = CMSG_LEN(sizeof(ours))};
    memcpy(CMSG_DATA(header), ours, sizeof(ours));
    if (sendmsg(fd, &message, 0) < 0)
        return;
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    char byte = 0;
    cox_read_all(fd, &byte, 1);
}

static void report(const struct bridge *bridge, const struct cox_error *err)
{
    struct cox_buf text = {0};
    json_t *json = cox_json_from_error(err);
    cox_buf_add_str(&text, "fail ");
    cox_json_dump(json, &text);
    say(bridge, text.data);
    json_decref(json);
    cox_buf_free(&text);
}

int cox_bridge_main(const char *mark)
{
    struct bridge bridge = {.mark = mark};
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    umask(077);
    say(&bridge, "bridge");
    json_t *order = read_order();
    if (!cox_json_word(order, "key")) {
        json_decref(order);
        cox_dirs_release_store();
        return 1;
    }
    /* Sooner than the launcher, which could not say why. */
    bridge.deadline_ms = cox_monotonic_ms() + cox_json_int(order, "timeout_ms", 30000) * 4 / 5;
    struct cox_error err;
    bridge.settings = cox_dirs_prepare(order, &bridge.agent_dir, &err);
    int fd = bridge.settings ? reach_agent(&bridge, &err) : -1;
    json_decref(bridge.settings);
    json_decref(order);
    free(bridge.agent_dir);
    if (fd < 0) {
        report(&bridge, &err);
        return 1;
    }
    if (chdir("/") == 0) { /* so as not to keep a home mounted */
        say(&bridge, "linked");
        hand_over(fd);
    }
    close(fd);
    return 0;
}
