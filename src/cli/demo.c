/* `cox demo`: a short tour. Every command that it shows is really run, by this same executable. */
#include "base/clock.h"
#include "base/embed.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/tools.h"
#include "cli/command.h"
#include "cli/describe.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/web.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MS = 120000, PAUSE_MS = 50, MAX_LOG_BYTES = 1 << 20, STEPS_A_SCENE = 30 };

/* Once a step has failed the rest do nothing, so the tour reads as the list that it is. */
struct tour {
    struct cox_client *client;
    struct cox_error *err;
    bool failed;
    char job[24]; /* the latest that was submitted */
};

static void say(const struct tour *tour, const char *text)
{
    if (tour->failed)
        return;
    fputs("\n", stdout);
    cox_print_text(stdout, COX_CYAN, text);
    fputs("\n", stdout);
}

static void echo(const struct cox_strv *argv)
{
    struct cox_buf line = {0};
    cox_buf_add_char(&line, '$');
    for (size_t i = 0; i < argv->count; i++) {
        cox_buf_add_char(&line, ' ');
        cox_text_shell_quote(&line, argv->items[i]);
    }
    cox_print_text(stdout, COX_BOLD, line.data);
    putchar('\n');
    fflush(stdout);
    cox_buf_free(&line);
}

/* The exit code of `argv`, or -1. Its output goes to `output_fd`. */
static int execute(const struct cox_strv *argv, int output_fd)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&files, output_fd, STDOUT_FILENO);
    pid_t pid = 0;
    int status = 0;
    bool exited = posix_spawn(&pid, "/proc/self/exe", &files, NULL, argv->items, environ) == 0 &&
                  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && WIFEXITED(status);
    posix_spawn_file_actions_destroy(&files);
    return exited ? WEXITSTATUS(status) : -1;
}

static int execute_submit(struct tour *tour, const struct cox_strv *argv)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    int code = execute(argv, ends[1]);
    close(ends[1]);
    ssize_t size = cox_read_all(ends[0], tour->job, sizeof(tour->job) - 1);
    close(ends[0]);
    tour->job[COX_MAX(size - 1, 0)] = '\0';
    puts(tour->job);
    return code;
}

/* Show and run `cox WORDS`. JOB stands for the latest job. */
static void type(struct tour *tour, const char *words)
{
    if (tour->failed)
        return;
    struct cox_strv argv = {0};
    cox_strv_add(&argv, "cox");
    for (const char *word = words; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        int replaced = cox_starts_with(word, "JOB") ? (int)strlen("JOB") : 0;
        cox_strv_take(&argv, cox_strdupf("%s%.*s", replaced ? tour->job : "", length - replaced,
                                         word + replaced));
        word += length;
    }
    echo(&argv);
    bool submits = cox_starts_with(words, "submit ");
    if ((submits ? execute_submit(tour, &argv) : execute(&argv, STDOUT_FILENO)) != 0) {
        tour->failed = true;
        cox_fail(tour->err, EIO, "the demo stopped at `cox %s`", argv.items[1]);
        cox_error_hint(tour->err, "`cox doctor` may find the cause");
    }
    cox_strv_free(&argv);
}

static void await_end(struct tour *tour)
{
    if (tour->failed)
        return;
    fflush(stdout);
    json_t *job = cox_job_call(tour->client, "GET", tour->job, "wait", NULL, tour->err);
    tour->failed = !job;
    json_decref(job);
}

static void write_file(struct tour *tour, const char *name, const char *data, size_t size,
                       mode_t mode)
{
    if (!tour->failed)
        tour->failed = cox_file_replace(name, data, size, mode, false, tour->err) < 0;
}

static void unpack(struct tour *tour, const char *name, mode_t mode)
{
    const struct cox_embedded *file = cox_embedded_find(name);
    if (file) {
        write_file(tour, cox_path_base(name), file->data, file->size, mode);
    } else {
        tour->failed = true;
        cox_fail(tour->err, ENOENT, "this cox was built without '%s'", name);
    }
}

static size_t steps_in_offer(struct tour *tour)
{
    struct cox_error ignored; /* the job may not have started */
    json_t *offer = cox_job_call(tour->client, "GET", tour->job, "steering", NULL, &ignored);
    int64_t step = cox_json_int(offer, "lowest_step", 0);
    json_decref(offer);
    return (size_t)step;
}

static size_t steps_in_log(struct tour *tour)
{
    (void)tour;
    struct cox_buf log = {0};
    struct cox_error ignored;
    cox_file_read("residual.log", MAX_LOG_BYTES, &log, &ignored);
    size_t lines = 0;
    for (size_t i = 0; i < log.size; i++)
        lines += log.data[i] == '\n';
    cox_buf_free(&log);
    return lines;
}

/* Let the simulation get somewhere. */
static void await_steps(struct tour *tour, size_t (*count_steps)(struct tour *tour))
{
    size_t wanted = tour->failed ? 0 : count_steps(tour) + STEPS_A_SCENE;
    int64_t deadline_ms = cox_monotonic_ms() + PATIENCE_MS;
    fflush(stdout);
    while (!tour->failed && count_steps(tour) < wanted) {
        poll(NULL, 0, PAUSE_MS);
        json_t *job = cox_job_call(tour->client, "GET", tour->job, NULL, NULL, tour->err);
        tour->failed = !job || cox_job_has_ended(job) || cox_monotonic_ms() > deadline_ms;
        if (job && tour->failed) {
            cox_job_explain(job, tour->err);
            cox_error_hint(tour->err, "`cox logs %s` shows what it wrote", tour->job);
        }
        json_decref(job);
    }
}

static void reconfigure(struct tour *tour, const char *setting)
{
    if (tour->failed)
        return;
    char *text = cox_strdupf("%s\n", setting);
    write_file(tour, "new.cfg", text, strlen(text), 0644);
    free(text);
    char *line = cox_strdupf("$ echo '%s' >new.cfg", setting);
    cox_print_text(stdout, COX_BOLD, line);
    putchar('\n');
    free(line);
    type(tour, "put new.cfg JOB:heat.cfg");
    type(tour, "signal JOB USR1");
}

static void show_sweep(struct tour *tour)
{
    unpack(tour, "examples/sweep.sh", 0755);
    unpack(tour, "examples/sweep.csv", 0644);
    say(tour, "# A sweep: one task for each row of a CSV file.");
    type(tour, "submit -J throws --sweep sweep.csv sweep.sh {angle} {speed}");
    type(tour, "wait JOB");
    type(tour, "logs JOB");

    say(tour, "# Every death has a stated reason.");
    type(tour, "submit -J too-slow -t 1s sleep 60");
    await_end(tour);
    type(tour, "why JOB");
}

static void show_heat(struct tour *tour)
{
    unpack(tour, "examples/heat", 0755);
    say(tour, "# A stock Open MPI program on four ranks. It knows nothing of cox.");
    type(tour, "submit -J heat -n 4 --oversubscribe -t 5m ./heat 120 100000 25");
    await_steps(tour, steps_in_log);
    type(tour, "show JOB");

    say(tour, "# Reach into it while it runs: look at its files, and turn up the burners.");
    type(tour, "ls JOB:");
    reconfigure(tour, "burner = 300");
    await_steps(tour, steps_in_log);
    type(tour, "plot JOB:residual.log --x step --y residual --log");

    say(tour, "# Tell it that it has done enough.");
    reconfigure(tour, "steps = 1");
    type(tour, "wait JOB");
    type(tour, "logs JOB");
}

static void show_jacobi(struct tour *tour)
{
    unpack(tour, "examples/jacobi", 0755);
    unpack(tour, "examples/jacobi.sh", 0755);
    say(tour, "# This one uses libcox, so it can be watched and steered from inside.");
    type(tour, "submit -J jacobi -t 15m jacobi.sh");
    await_steps(tour, steps_in_offer);
    type(tour, "steer JOB");

    say(tour, "# Double the resolution around one burner. Two ranks now have more to do.");
    type(tour, "steer JOB refine cells=0,0,0.5,0.5");
    await_steps(tour, steps_in_offer);
    type(tour, "balance JOB --show");

    say(tour, "# Move cells from the busy ranks to the idle ones.");
    type(tour, "balance JOB");
    await_steps(tour, steps_in_offer);
    type(tour, "balance JOB --show");
    say(tour, "# It holds one CPU for ten minutes, or until `cox cancel jacobi`.");
    say(tour, "# On its page in the console, select cells and press "
              "Refine, and then Load Balance.");
}

static void show_mpi(struct tour *tour)
{
    char *library = cox_library_find("libmpi.so.40");
    if (library) {
        show_heat(tour);
        show_jacobi(tour);
    } else {
        say(tour, "# The MPI examples are left out, because Open MPI is not installed here. On "
                  "Debian or Ubuntu: sudo apt install openmpi-bin");
    }
    free(library);
}

static int enter_new_directory(const struct cox_home *home, struct cox_error *err)
{
    char *dir = cox_path_join(home->dir, "demo-XXXXXX");
    int result = 0;
    if (!mkdtemp(dir) || chdir(dir) < 0) {
        result = cox_fail_errno(err, "cannot make a directory in '%s'", home->dir);
    } else {
        fputs("The demo's files are in ", stdout);
        cox_print_text(stdout, COX_PLAIN_TEXT, dir);
        putchar('\n');
    }
    free(dir);
    return result;
}

static int demo(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)args;
    if (enter_new_directory(cox_client_home(client), err) < 0)
        return -1;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, exit codes are lost */
    struct tour tour = {.client = client, .err = err};
    show_sweep(&tour);
    show_mpi(&tour);
    say(&tour, "# One row for each job.");
    type(&tour, "jobs");
    char *link = tour.failed ? NULL : cox_web_link(client, NULL, NULL, err);
    if (!link)
        return -1;
    say(&tour, "# The console has all this and more. `cox server stop --all` ends everything.");
    cox_print_text(stdout, COX_BOLD, link);
    putchar('\n');
    free(link);
    return 0;
}

const struct cox_command cox_demo_commands[] = {
    {
        .name = "demo",
        .group = "Getting help",
        .summary = "take a short tour, with a real sweep and real MPI programs",
        .description = "It runs its jobs in a new directory under COX_HOME, shows each command, "
                       "and ends with the link to the console. One job is left running for ten "
                       "minutes, to be steered there.",
        .example = "cox demo",
        .run = demo,
    },
    {0},
};
