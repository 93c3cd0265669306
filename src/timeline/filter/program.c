/* The caller's thread writes and another reads, so neither pipe can fill and stop the other. The
 * sink gets its last slice only after the program has exited with 0, since a file that is named
 * then must not be what a crash left. A third thread keeps the time limit, if there is one. */
#include "timeline/filter/program.h"

#include "base/mem.h"
#include "base/units.h"
#include "timeline/filter/stage.h"
#include "timeline/format/paje.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct cox_program {
    const struct cox_filter *filter;
    const struct cox_filter_settings *settings;
    struct cox_slice_sink sink;
    char *name, *output_name;
    pid_t pid;
    int input, output; /* its own; -1 once closed, or taken by the reader */
    void *writer;

    pthread_t reader, watch;
    bool has_reader, has_watch;
    pthread_mutex_t lock;
    pthread_cond_t over;
    bool is_over; /* under the lock */
    atomic_bool timed_out, abandoned, failed;
    bool sink_failed;
    struct cox_error failure; /* the reader's, before it sets `failed` */
};

/* It is reaped last of all, so its id is still its own. */
static void end_program(const struct cox_program *program)
{
    kill(program->settings->program_limit_ms ? -program->pid : program->pid, SIGKILL);
}

static void *keep_time(void *arg)
{
    struct cox_program *program = arg;
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    int64_t ns = deadline.tv_nsec + program->settings->program_limit_ms * INT64_C(1000000);
    deadline.tv_sec += ns / 1000000000;
    deadline.tv_nsec = ns % 1000000000;
    pthread_mutex_lock(&program->lock);
    while (!program->is_over && !program->timed_out)
        program->timed_out = pthread_cond_clockwait(&program->over, &program->lock, CLOCK_MONOTONIC,
                                                    &deadline) == ETIMEDOUT;
    pthread_mutex_unlock(&program->lock);
    if (program->timed_out)
        end_program(program);
    return NULL;
}

/* Wait for its end, and fail unless that was a good one. With `killed`, SIGKILL was ours. */
static int judge_exit(struct cox_program *program, bool killed, struct cox_error *err)
{
    siginfo_t info = {0};
    while (waitid(P_PID, (id_t)program->pid, &info, WEXITED | WNOWAIT) < 0 && errno == EINTR)
        continue;
    if (program->timed_out)
        return cox_fail(err, ETIMEDOUT, "'%s' took over %s", program->name,
                        cox_duration_label(program->settings->program_limit_ms).text);
    if (!info.si_status || (killed && info.si_code != CLD_EXITED && info.si_status == SIGKILL))
        return 0;
    if (info.si_code == CLD_EXITED)
        return cox_fail(err, EIO, "'%s' exited with %d", program->name, info.si_status);
    return cox_fail(err, EIO, "'%s' was ended by %s", program->name,
                    cox_signal_label(info.si_status).text);
}

static int take_output(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_program *program = arg;
    if (program->abandoned)
        return cox_fail(err, ECANCELED, "its input failed");
    if (slice->last && judge_exit(program, false, err) < 0)
        return -1;
    program->sink_failed = program->sink.take(program->sink.arg, slice, err) < 0;
    return program->sink_failed ? -1 : 0;
}

static void *read_output(void *arg)
{
    struct cox_program *program = arg;
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_import import = {
        .source = cox_source_adopt(program->output, program->output_name),
        .recorder = cox_recorder_create(catalog, (struct cox_slice_sink){take_output, program}),
        .warn = program->settings->warn,
        .warn_arg = program->settings->arg};
    const char *head = NULL;
    size_t size = 0;
    struct cox_error *err = &program->failure;
    /* One that wrote nothing is about to exit, and its status says more than that. */
    if (cox_source_peek(import.source, &head, &size, err) < 0 ||
        (!size && judge_exit(program, false, err) < 0) || cox_import_run(&import, NULL, err) < 0) {
        end_program(program);
        if (!program->sink_failed) {
            judge_exit(program, true, err);
            cox_filter_blame(program->filter, err);
        }
        program->failed = true;
    }
    cox_source_destroy(import.source);
    cox_recorder_destroy(import.recorder);
    cox_catalog_destroy(catalog);
    return NULL;
}

static int spawn(struct cox_program *program, char *const argv[], int input, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    int own_group = program->settings->program_limit_ms ? POSIX_SPAWN_SETPGROUP : 0;
    posix_spawnattr_setflags(&attributes,
                             (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | own_group));
    errno = posix_spawnp(&program->pid, argv[0], &actions, &attributes, argv, environ);
    int code = errno;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

static int launch(struct cox_program *program, char *const argv[], struct cox_error *err)
{
    int in[2] = {-1, -1};
    int out[2] = {-1, -1};
    int code = pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0
                   ? errno
                   : spawn(program, argv, in[0], out[1]);
    program->input = in[1];
    program->output = out[0];
    if (in[0] >= 0)
        close(in[0]);
    if (out[1] >= 0)
        close(out[1]);
    if (code)
        program->pid = 0;
    if (!code && program->settings->program_limit_ms)
        program->has_watch = !(code = pthread_create(&program->watch, NULL, keep_time, program));
    if (!code)
        program->has_reader =
            !(code = pthread_create(&program->reader, NULL, read_output, program));
    errno = code;
    return code ? cox_fail_errno(err, "cannot start '%s'", argv[0]) : 0;
}

struct cox_program *cox_program_start(const struct cox_filter *filter,
                                      const struct cox_filter_settings *settings,
                                      struct cox_slice_sink sink, struct cox_error *err)
{
    struct cox_program *program = cox_alloc(1, sizeof(*program));
    *program = (struct cox_program){.filter = filter,
                                    .settings = settings,
                                    .sink = sink,
                                    .name = filter->words.items[0],
                                    .input = -1,
                                    .output = -1,
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .over = PTHREAD_COND_INITIALIZER};
    program->output_name = cox_strdupf("the output of %s", program->name);
    struct cox_strv argv = {0};
    int result = settings->find_program
                     ? settings->find_program(settings->arg, &filter->words, &argv, err)
                     : cox_fail(err, EPERM, "no program may be run here");
    result = result < 0 || !argv.items ? -1 : launch(program, argv.items, err);
    cox_strv_free(&argv);
    if (result < 0) {
        cox_filter_blame(filter, err);
        cox_program_destroy(program);
        return NULL;
    }
    program->writer = cox_paje_export.create(program->input, program->name);
    return program;
}

/* A program that stops reading must not end us by SIGPIPE. */
static int write_input(struct cox_program *program, const struct cox_slice *slice,
                       struct cox_error *err)
{
    sigset_t broken;
    sigset_t before;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    int result = cox_paje_export.take(program->writer, slice, err);
    sigtimedwait(&broken, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

static void close_input(struct cox_program *program)
{
    if (program->input >= 0)
        close(program->input);
    program->input = -1;
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_program *program = arg;
    if (program->input >= 0 && write_input(program, slice, err) < 0) {
        if (err->code != EPIPE)
            return -1;
        close_input(program);
    }
    if (slice->last) {
        close_input(program);
        pthread_join(program->reader, NULL);
        program->has_reader = false;
        program->output = -1;
    }
    if (!program->failed)
        return 0;
    *err = program->failure;
    return -1;
}

struct cox_slice_sink cox_program_sink(struct cox_program *program)
{
    return (struct cox_slice_sink){take, program};
}

void cox_program_destroy(struct cox_program *program)
{
    if (!program)
        return;
    program->abandoned = true;
    if (program->pid)
        end_program(program);
    close_input(program);
    if (program->has_reader)
        pthread_join(program->reader, NULL);
    else if (program->output >= 0)
        close(program->output);
    if (program->has_watch) {
        pthread_mutex_lock(&program->lock);
        program->is_over = true;
        pthread_cond_signal(&program->over);
        pthread_mutex_unlock(&program->lock);
        pthread_join(program->watch, NULL);
    }
    while (program->pid && waitpid(program->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    if (program->writer)
        cox_paje_export.destroy(program->writer);
    free(program->output_name);
    free(program);
}
