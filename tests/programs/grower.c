/* Every call of cox.h's part on contexts, as the first task of a job with one more CPU free. It is
 * C and C++ alike. It prints "ok", or the first check that fails. */
#include <cox.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) check(condition, __LINE__, #condition)
#define FAILS(call, code) CHECK((call) == -1 && errno == (code) && *cox_last_error())

enum { THREADS = 4, ROUNDS = 5, LONG_OUTPUT = 3000000 };

static const char ODD[] = "caf\xc3\xa9 \xff \"\\\n";

static volatile sig_atomic_t alarms;

static void check(bool holds, int line, const char *text)
{
    if (!holds) {
        fprintf(stderr, "line %d: %s (%s; %s)\n", line, text, strerror(errno), cox_last_error());
        exit(1);
    }
}

static int spawn_shell(const char *options, const char *script)
{
    const char *argv[] = {"sh", "-c", script, NULL};
    int task = cox_spawn(options, argv);
    CHECK(task > 0);
    return task;
}

static int echo(const char *word)
{
    struct cox_context_info me;
    double number = 0;
    CHECK(cox_get_context(&me) == 0 && me.parent == 0 && me.depth == 1 && me.size > me.task);
    CHECK(cox_recv(me.parent, 7, &number, sizeof(number), COX_FOREVER, NULL) == sizeof(number));
    number *= 2;
    CHECK(cox_send(me.parent, 8, &number, sizeof(number)) == 0);
    CHECK(cox_attr_set("word", word, strlen(word)) == 0);
    printf("%s%s", word, getenv("GROWER"));
    fputs("oh", stderr);
    return 3;
}

static void talk_to_a_child(const char *program)
{
    const char *argv[] = {program, ODD, NULL};
    struct cox_task_info info;
    struct cox_message_info message;
    char text[sizeof(ODD)];
    double number = 21;
    size_t size = 0;
    setenv("GROWER", "!", 1);
    int child = cox_spawn("--capture -J 'an echo'", argv);
    CHECK(cox_get_task(child, &info) == 0 && info.state < COX_TASK_DONE && info.exit_code == -1);
    FAILS(cox_wait(child, 0.01, NULL), ETIMEDOUT);
    FAILS(cox_probe(COX_ANY, COX_ANY, 0, NULL), ETIMEDOUT);
    CHECK(cox_attr_test("word") == 0);
    FAILS(cox_attr_get("word", text, sizeof(text)), ENOENT);

    CHECK(cox_send(child, 7, &number, sizeof(number)) == 0);
    CHECK(cox_probe(COX_ANY, COX_ANY, COX_FOREVER, &message) == sizeof(number));
    CHECK(message.from == child && message.tag == 8 && message.size == sizeof(number));
    FAILS(cox_recv(child, 8, text, 1, 0, NULL), EMSGSIZE);
    CHECK(cox_recv(child, COX_ANY, &number, sizeof(number), 0, NULL) > 0 && number == 42);
    CHECK(cox_attr_wait("word", text, sizeof(text), COX_FOREVER) > 0 && strcmp(text, ODD) == 0);
    CHECK(cox_attr_get("word", NULL, 0) == sizeof(ODD) - 1 && cox_attr_test("word") == 1);
    FAILS(cox_attr_get("word", text, 2), EMSGSIZE);

    CHECK(cox_wait(child, COX_FOREVER, &info) == 3 && info.state == COX_TASK_FAILED);
    CHECK(info.task == child && info.parent == 0 && info.cpus == 1 && info.hosts == 1);
    CHECK(info.wall_seconds > 0 && strchr(info.reason, '3'));
    char *out = cox_task_stdout(child, &size);
    CHECK(out && size == sizeof(ODD) && memcmp(out, ODD, size - 1) == 0 && out[size - 1] == '!');
    char *err = cox_task_stderr(child, NULL);
    CHECK(err && strcmp(err, "oh") == 0);
    free(out);
    free(err);
    FAILS(cox_recv(child, COX_ANY, NULL, 0, COX_FOREVER, NULL), ESRCH);
}

static void wait_for_several(void)
{
    struct cox_task_info info;
    size_t size = 0;
    int tasks[] = {spawn_shell(NULL, "exec sleep 600"),
                   spawn_shell("--capture", "head -c 3000000 /dev/zero")};
    CHECK(cox_wait_any(tasks, 2, COX_FOREVER, &info) == tasks[1] && info.state == COX_TASK_DONE);
    free(cox_task_stdout(tasks[1], &size));
    CHECK(size == LONG_OUTPUT);
    CHECK(cox_cancel(tasks[0]) == 0 && cox_wait_all(NULL, 0, COX_FOREVER) == 1);
    CHECK(cox_get_task(tasks[0], &info) == 0 && info.state == COX_TASK_CANCELLED);
    FAILS(cox_wait_any(NULL, 0, COX_FOREVER, NULL), ECHILD);
    CHECK(cox_wait_all(tasks, 0, COX_FOREVER) == 0 && cox_wait_all(tasks, 2, 0) == 1);

    const char *argv[] = {"true", NULL};
    FAILS(cox_spawn("--no-such-option", argv), EINVAL);
    CHECK(strstr(cox_last_error(), "no-such-option"));
    FAILS(cox_spawn(NULL, argv + 1), EINVAL);
    CHECK(!cox_task_stdout(999, NULL) && strstr(cox_last_error(), "999"));
}

static void allocate(void)
{
    struct cox_room room;
    const char *argv[] = {"true", NULL};
    CHECK(cox_available(NULL, &room) == 0 && room.cpus == 1 && room.wait_seconds == 0);
    int allocation = cox_allocate("-n 1", COX_FOREVER);
    CHECK(allocation >= 0 && cox_available("-n 1", &room) == 0 && room.cpus == 0);
    FAILS(cox_allocate("-n 1", 0), EAGAIN);
    CHECK(cox_wait(cox_spawn_on(allocation, NULL, argv), COX_FOREVER, NULL) == 0);
    CHECK(cox_release(allocation) == 0 && cox_release(cox_allocate("-n 1", 0)) == 0);
}

static void *count(void *unused)
{
    for (int done = 0; done < ROUNDS;) {
        int before = 0;
        CHECK(cox_attr_get("count", &before, sizeof(before)) == sizeof(before));
        int after = before + 1;
        int swapped = cox_attr_swap("count", &before, sizeof(before), &after, sizeof(after));
        CHECK(swapped >= 0);
        done += swapped;
    }
    FAILS(cox_attr_get("theirs", NULL, 0), ENOENT);
    return unused;
}

static void *await_the_end(void *unused)
{
    CHECK(cox_attr_wait("end", NULL, 0, COX_FOREVER) == 0);
    return unused;
}

static void on_alarm(int number)
{
    alarms = number;
}

/* Threads and a forked child count together, while one more thread waits and signals rain. */
static void share_the_library(void)
{
    static struct sigaction action;
    struct itimerval often = {{0, 5000}, {0, 5000}};
    pthread_t waiter;
    pthread_t threads[THREADS];
    int total = 0;
    int status = 0;
    action.sa_handler = on_alarm;
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    CHECK(cox_attr_swap("count", NULL, 0, &total, sizeof(total)) == 1);
    CHECK(cox_attr_swap("count", NULL, 0, "", 0) == 0);
    FAILS(cox_attr_wait("mine", NULL, 0, 0.05), ETIMEDOUT);
    CHECK(alarms != 0);
    FAILS(cox_attr_get("mine", NULL, 0), ENOENT);
    pthread_create(&waiter, NULL, await_the_end, NULL);
    pid_t child = fork();
    if (child == 0)
        _exit(count(NULL) != NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, count, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK(strstr(cox_last_error(), "mine"));
    while (waitpid(child, &status, 0) < 0)
        CHECK(errno == EINTR);
    CHECK(status == 0 && cox_attr_set("end", NULL, 0) == 0);
    pthread_join(waiter, NULL);
    CHECK(cox_attr_get("count", &total, sizeof(total)) > 0 && total == (THREADS + 1) * ROUNDS);
}

int main(int argc, char **argv)
{
    struct cox_context_info me;
    if (argc > 1)
        return echo(argv[1]);
    if (cox_get_context(&me) < 0) {
        CHECK(errno == ENOTCONN);
        return puts(cox_last_error()) < 0;
    }
    CHECK(me.job > 0 && me.task == 0 && me.parent == -1 && me.depth == 0 && me.size == 1);
    allocate();
    talk_to_a_child(argv[0]);
    wait_for_several();
    share_the_library();
    return puts("ok") < 0;
}
