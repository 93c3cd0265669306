#include "pool/batch/errand.h"

#include "base/build.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { USUAL_TIMEOUT_MS = 60000, LOOK_MS = 100, READ_BYTES = 65536 };

static int place_file(const char *path, const void *data, size_t size, bool executable,
                      struct cox_error *err)
{
    char *dir = cox_path_dir(path);
    int result = cox_dir_make(dir, 0700, err);
    if (result == 0)
        result = cox_dir_make_private(dir, err);
    free(dir);
    return result < 0 ? -1
                      : cox_file_replace(path, data, size, executable ? 0700 : 0600, false, err);
}

static int install_self(const char *path, struct cox_error *err)
{
    if (access(path, X_OK) == 0)
        return 0;
    struct cox_image *image = cox_image_open(err);
    if (!image)
        return -1;
    size_t size = cox_image_size(image);
    char *bytes = cox_alloc(size, 1);
    int result = cox_image_read(image, bytes, size, 0)
                     ? place_file(path, bytes, size, true, err)
                     : cox_fail(err, EIO, "cannot read this executable, to copy it to '%s'", path);
    free(bytes);
    cox_image_close(image);
    return result;
}

static int place_files(const json_t *errand, struct cox_error *err)
{
    char *install = cox_json_dup(errand, "install");
    int result = install ? install_self(install, err) : 0;
    free(install);
    const json_t *files = json_object_get(errand, "files");
    for (size_t i = 0; i < json_array_size(files) && result == 0; i++) {
        const json_t *file = json_array_get(files, i);
        char *path = cox_json_dup(file, "path");
        char *text = cox_json_dup(file, "text");
        result = path && text
                     ? place_file(path, text, strlen(text), cox_json_bool(file, "executable"), err)
                     : cox_fail(err, EINVAL, "an errand has a file with no path or no text");
        free(path);
        free(text);
    }
    return result;
}

struct command {
    struct cox_strv argv, env;
    char *dir;
    pid_t pid;
    int outputs[2]; /* -1 once closed */
    struct cox_buf texts[2];
};

static void gather_environment(const json_t *errand, bool inherit, struct cox_strv *env)
{
    struct cox_strv given = {0};
    cox_json_to_strv(json_object_get(errand, "env"), &given);
    if (inherit)
        cox_strv_add_all(env, environ);
    for (size_t i = 0; i < given.count; i++) {
        char *equals = strchr(given.items[i], '=');
        if (equals) {
            *equals = '\0';
            cox_env_set(env, given.items[i], equals + 1);
        }
    }
    cox_env_set(env, "LC_ALL", "C");
    cox_strv_free(&given);
}

/* It dies with us, so that a submit cannot take effect long after a new server has looked for it.
 */
static _Noreturn void become(const struct command *command, int pipes[3][2], pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int null = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (getppid() == parent && dup2(null, STDIN_FILENO) >= 0 &&
        dup2(pipes[0][1], STDOUT_FILENO) >= 0 && dup2(pipes[1][1], STDERR_FILENO) >= 0 &&
        chdir(command->dir ? command->dir : "/") == 0) {
        environ = command->env.items;
        execvp(command->argv.items[0], command->argv.items);
    }
    int code = errno;
    cox_write_all(pipes[2][1], &code, sizeof(code));
    _exit(127);
}

static int start(struct command *command, struct cox_error *err)
{
    int pipes[3][2] = {{-1, -1}, {-1, -1}, {-1, -1}};
    bool piped = true;
    for (size_t i = 0; i < COX_COUNT(pipes); i++)
        piped = piped && pipe2(pipes[i], O_CLOEXEC) == 0;
    pid_t parent = getpid();
    command->pid = piped ? fork() : -1;
    if (command->pid == 0)
        become(command, pipes, parent);
    int code = command->pid < 0 ? errno : 0;
    for (size_t i = 0; i < COX_COUNT(pipes); i++)
        close(pipes[i][1]);
    if (!code && cox_read_all(pipes[2][0], &code, sizeof(code)) > 0)
        waitpid(command->pid, NULL, 0);
    close(pipes[2][0]);
    command->outputs[0] = pipes[0][0];
    command->outputs[1] = pipes[1][0];
    if (!code)
        return 0;
    const char *path = cox_env_get(&command->env, "PATH");
    if (code == ENOENT)
        return cox_fail(err, ENOENT, "there is no %s on the PATH '%.500s'", command->argv.items[0],
                        path ? path : "");
    errno = code;
    return cox_fail_errno(err, "cannot run %s", command->argv.items[0]);
}

/* Returns whether anything came within `wait_ms`. */
static bool read_some(struct command *command, int wait_ms)
{
    struct pollfd polled[2] = {{.fd = command->outputs[0], .events = POLLIN},
                               {.fd = command->outputs[1], .events = POLLIN}};
    if (poll(polled, 2, wait_ms) <= 0)
        return false;
    for (size_t i = 0; i < 2; i++) {
        if (!polled[i].revents)
            continue;
        ssize_t size =
            read(polled[i].fd, cox_buf_reserve(&command->texts[i], READ_BYTES), READ_BYTES);
        cox_buf_commit(&command->texts[i], size > 0 ? (size_t)size : 0);
        if (size == 0 || (size < 0 && errno != EINTR)) {
            close(polled[i].fd);
            command->outputs[i] = -1;
        }
    }
    return true;
}

static bool says_too_much(const struct command *command)
{
    return command->texts[0].size + command->texts[1].size > COX_ERRAND_MAX_OUTPUT_BYTES;
}

/* Its end counts, and not that of its output, which a daemon that it leaves may hold open. */
static int await(struct command *command, int64_t timeout_ms, int *status, struct cox_error *err)
{
    int64_t deadline_ms = cox_monotonic_ms() + timeout_ms;
    while (cox_monotonic_ms() < deadline_ms && !says_too_much(command)) {
        if (waitpid(command->pid, status, WNOHANG) == command->pid) {
            while (!says_too_much(command) && read_some(command, 0))
                continue;
            break;
        }
        read_some(command, command->outputs[0] < 0 && command->outputs[1] < 0 ? 2 : LOOK_MS);
    }
    if (*status == -1) {
        kill(-command->pid, SIGKILL);
        waitpid(command->pid, NULL, 0);
    }
    if (says_too_much(command))
        return cox_fail(err, EFBIG, "%s printed more than %s", command->argv.items[0],
                        cox_size_label(COX_ERRAND_MAX_OUTPUT_BYTES).text);
    return *status != -1 ? 0
                         : cox_fail(err, ETIMEDOUT, "%s gave no answer in %s",
                                    command->argv.items[0], cox_duration_label(timeout_ms).text);
}

static int run_command(const json_t *errand, bool inherit, json_t *answer, struct cox_error *err)
{
    struct command command = {.dir = cox_json_dup(errand, "dir"), .outputs = {-1, -1}};
    cox_json_to_strv(json_object_get(errand, "argv"), &command.argv);
    gather_environment(errand, inherit, &command.env);
    int result = command.argv.count ? start(&command, err) : 0;
    if (command.argv.count && result == 0) {
        cox_json_set_bool(answer, "started", true);
        int64_t timeout_ms = cox_json_int(errand, "timeout_ms", 0);
        int status = -1;
        result = await(&command, timeout_ms > 0 ? timeout_ms : USUAL_TIMEOUT_MS, &status, err);
        cox_json_set_int(answer, "status",
                         WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
    static const char *const names[] = {"out", "err"};
    for (size_t i = 0; i < 2; i++) {
        if (result == 0)
            json_object_set_new(
                answer, names[i],
                cox_json_bytes(cox_buf_str(&command.texts[i]), command.texts[i].size));
        cox_buf_free(&command.texts[i]);
        if (command.outputs[i] >= 0)
            close(command.outputs[i]);
    }
    cox_strv_free(&command.argv);
    cox_strv_free(&command.env);
    free(command.dir);
    return result;
}

static void read_tail(const json_t *errand, json_t *answer)
{
    char *path = cox_json_dup(errand, "tail");
    int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    free(path);
    if (fd < 0)
        return;
    char text[COX_ERRAND_TAIL_BYTES];
    struct stat status;
    off_t size = fstat(fd, &status) == 0 ? status.st_size : 0;
    ssize_t count = pread(fd, text, sizeof(text), COX_MAX(size - (off_t)sizeof(text), 0));
    json_object_set_new(answer, "tail", cox_json_bytes(text, count > 0 ? (size_t)count : 0));
    close(fd);
}

static int read_files(const json_t *errand, json_t *answer, struct cox_error *err)
{
    int result = 0;
    struct cox_strv paths = {0};
    cox_json_to_strv(json_object_get(errand, "read"), &paths);
    json_t *texts = json_array();
    size_t room_bytes = COX_ERRAND_MAX_OUTPUT_BYTES;
    for (size_t i = 0; i < paths.count; i++) {
        struct cox_buf text = {0};
        struct cox_error failure;
        bool read = cox_file_read(paths.items[i], room_bytes, &text, &failure) == 0;
        if (!read && failure.code != ENOENT) {
            *err = failure;
            result = -1;
        }
        json_array_append_new(texts,
                              read ? cox_json_bytes(cox_buf_str(&text), text.size) : json_null());
        room_bytes -= read ? text.size : 0;
        cox_buf_free(&text);
    }
    json_object_set_new(answer, "read", texts);
    cox_strv_free(&paths);
    return result;
}

static int remove_trees(const json_t *errand, struct cox_error *err)
{
    struct cox_strv paths = {0};
    cox_json_to_strv(json_object_get(errand, "remove"), &paths);
    int result = 0;
    for (size_t i = 0; i < paths.count; i++)
        result |= cox_tree_remove(paths.items[i], err);
    cox_strv_free(&paths);
    return result;
}

json_t *cox_errand_run(const json_t *errand, bool inherit)
{
    struct cox_error err;
    json_t *answer = json_pack("{s:b, s:i}", "started", false, "status", 0);
    int result = place_files(errand, &err);
    if (result == 0)
        result = run_command(errand, inherit, answer, &err);
    read_tail(errand, answer);
    result |= read_files(errand, answer, &err);
    if (result < 0 || remove_trees(errand, &err) < 0)
        json_object_update_new(answer, cox_json_from_error(&err));
    return answer;
}
