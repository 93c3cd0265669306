/* Its socket is abstract, so it leaves no file, and binding settles who starts it. The name and a
 * token both come from the task's key. */
#include "cli/script/standin.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/secret.h"
#include "base/text.h"
#include "cli/script/seat.h"

#include <cox.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    MESSAGE_BYTES = 128 << 10,
    MOST_ENV_BYTES = 16 << 20,
    LISTENER_FD = 3,
    WATCH_EVERY_MS = 50,
    SILENCE_S = 60,
    MOST_ATTEMPTS = 1000
};

struct place {
    struct sockaddr_un address;
    char token[COX_HASH_SIZE];
};

struct standin {
    struct cox_proc rank;
    pthread_mutex_t busy; /* held inside libcox */
};

/* What all the processes of one rank have in common, as a new string. */
static char *identity_in(const struct cox_strv *env)
{
    static const char *const names[] = {"COX_KEY", "COX_GROUP", "COX_RANK", "OMPI_COMM_WORLD_RANK",
                                        "PMI_RANK"};
    struct cox_buf identity = {0};
    for (size_t i = 0; i < COX_COUNT(names); i++) {
        const char *value = env ? cox_env_get(env, names[i]) : getenv(names[i]);
        cox_buf_addf(&identity, "%s\n", value ? value : "");
    }
    return cox_buf_take(&identity);
}

static bool is_of_our_rank(pid_t pid, const char *identity)
{
    struct cox_error ignored;
    struct cox_buf text = {0};
    struct cox_strv env = {0};
    char *path = cox_strdupf("/proc/%d/environ", (int)pid);
    cox_file_read(path, MOST_ENV_BYTES, &text, &ignored);
    for (size_t at = 0; at < text.size; at += strlen(text.data + at) + 1)
        cox_strv_add(&env, text.data + at);
    char *theirs = identity_in(&env);
    bool same = cox_streq(theirs, identity);
    free(theirs);
    free(path);
    cox_strv_free(&env);
    cox_buf_free(&text);
    return same;
}

/* The process that the launcher started. One between may hide its variables, as Perl can. */
static struct cox_proc find_rank(void)
{
    char *identity = identity_in(NULL);
    struct cox_proc rank = {0};
    struct cox_proc above = {0};
    cox_proc_read(getpid(), &rank);
    for (pid_t pid = rank.parent; pid > 0 && cox_proc_read(pid, &above); pid = above.parent) {
        if (cox_streq(above.name, "cox-keeper"))
            break;
        if (is_of_our_rank(pid, identity))
            rank = above;
    }
    free(identity);
    return rank;
}

static struct place find_place(void)
{
    struct place place = {.address.sun_family = AF_UNIX};
    char *identity = identity_in(NULL);
    char name[COX_HASH_SIZE];
    cox_hmac(identity, "the stand-in's name", name);
    cox_hmac(identity, "the stand-in's token", place.token);
    snprintf(place.address.sun_path + 1, sizeof(place.address.sun_path) - 1, "cox-script-%s", name);
    free(identity);
    return place;
}

static bool is_our_user(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == geteuid();
}

static int send_json(int fd, const json_t *message, struct cox_error *err)
{
    struct cox_buf text = {0};
    cox_json_dump_exact(message, &text);
    int result = text.size > MESSAGE_BYTES ? cox_fail(err, E2BIG, "the arguments are too long") : 0;
    if (result == 0 && TEMP_FAILURE_RETRY(send(fd, text.data, text.size, MSG_NOSIGNAL)) < 0)
        result = cox_fail_errno(err, "cannot reach the process that stands in for this script");
    cox_buf_free(&text);
    return result;
}

static json_t *receive_json(int fd, struct cox_error *err)
{
    char text[MESSAGE_BYTES];
    ssize_t size = TEMP_FAILURE_RETRY(recv(fd, text, sizeof(text), 0));
    if (size > 0)
        return cox_json_parse(text, (size_t)size, err);
    cox_fail(err, ECONNRESET, "the process that stands in for this script has ended");
    return NULL;
}

static bool lives(const struct cox_proc *proc)
{
    struct cox_proc now;
    return cox_proc_read(proc->pid, &now) && now.born_ticks == proc->born_ticks && now.state != 'Z';
}

/* On a thread, since the other may be paused inside cox_step. Linux has pidfds from 5.3. */
static void *end_with_rank(void *arg)
{
    struct standin *standin = arg;
    struct pollfd ended = {.fd = -1, .events = POLLIN};
#ifdef SYS_pidfd_open
    ended.fd = (int)syscall(SYS_pidfd_open, standin->rank.pid, 0);
#endif
    while (lives(&standin->rank) && poll(&ended, 1, ended.fd < 0 ? WATCH_EVERY_MS : -1) <= 0)
        continue;
    if (pthread_mutex_trylock(&standin->busy) == 0)
        cox_finish();
    _exit(0);
}

static void serve_one(struct standin *standin, struct cox_script_seat *seat, const char *token,
                      int fd)
{
    struct cox_error ignored;
    struct timeval silence = {.tv_sec = SILENCE_S};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &silence, sizeof(silence));
    json_t *request = is_our_user(fd) ? receive_json(fd, &ignored) : NULL;
    if (cox_key_equal(cox_json_word(request, "token"), token)) {
        bool is_last = cox_streq(cox_json_word(request, "op"), "finish");
        pthread_mutex_lock(&standin->busy);
        json_t *reply = cox_script_seat_answer(seat, request);
        pthread_mutex_unlock(&standin->busy);
        if (is_last)
            close(LISTENER_FD);
        send_json(fd, reply, &ignored);
        json_decref(reply);
        if (is_last)
            _exit(0);
    }
    json_decref(request);
}

/* It holds none of the script's descriptors, which $(...) and MPI would wait on. It stays in the
 * rank's process group, but a signal that the script traps must not end it. */
static _Noreturn void stand_in(int listener, const struct place *place, struct cox_proc rank)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < COX_COUNT(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "cox-stand-in");
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    dup2(listener, LISTENER_FD);
    cox_close_from(LISTENER_FD + 1);

    struct standin standin = {.rank = rank, .busy = PTHREAD_MUTEX_INITIALIZER};
    struct cox_script_seat seat = {0};
    pthread_t watcher;
    if (chdir("/") < 0 || pthread_create(&watcher, NULL, end_with_rank, &standin) != 0)
        _exit(1);
    for (;;) {
        int fd = accept4(LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0 && errno != EINTR && errno != ECONNABORTED)
            _exit(1);
        if (fd >= 0) {
            serve_one(&standin, &seat, place->token, fd);
            close(fd);
        }
    }
}

/* Succeeds too if another command has got there first. */
static int start(const struct place *place, struct cox_error *err)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    int result = 0;
    if (fd < 0 || bind(fd, (const struct sockaddr *)&place->address, sizeof(place->address)) < 0 ||
        listen(fd, SOMAXCONN) < 0) {
        result = errno == EADDRINUSE ? 0 : -1;
    } else {
        struct cox_proc rank = find_rank();
        pid_t child = fork();
        if (child == 0)
            stand_in(fd, place, rank);
        result = child < 0 ? -1 : 0;
    }
    if (result < 0)
        cox_fail_errno(err, "cannot start a process to stand in for this script");
    if (fd >= 0)
        close(fd);
    return result;
}

static int dial(const struct place *place)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        (connect(fd, (const struct sockaddr *)&place->address, sizeof(place->address)) < 0 ||
         !is_our_user(fd))) {
        close(fd);
        return -1;
    }
    return fd;
}

bool cox_standin_is_in_job(void)
{
    return getenv("COX_KEEPER") && getenv("COX_KEY");
}

bool cox_standin_runs(void)
{
    struct place place = find_place();
    int fd = dial(&place);
    if (fd >= 0)
        close(fd);
    return fd >= 0;
}

static int reach(const struct place *place, struct cox_error *err)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        int fd = dial(place);
        if (fd >= 0)
            return fd;
        if (attempt) /* another command has bound the name, and is about to listen */
            poll(NULL, 0, 5);
        if (start(place, err) < 0)
            return -1;
    }
    return cox_fail(err, ECONNREFUSED, "cannot reach the process that stands in for this script");
}

json_t *cox_standin_ask(json_t *request, struct cox_error *err)
{
    struct place place = find_place();
    cox_json_set_str(request, "token", place.token);
    int fd = reach(&place, err);
    json_t *reply = fd >= 0 && send_json(fd, request, err) == 0 ? receive_json(fd, err) : NULL;
    json_decref(request);
    if (fd >= 0)
        close(fd);
    return reply;
}
