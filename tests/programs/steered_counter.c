/* A program to steer, with no MPI, whose ranks go at different speeds. Each logs the changes that
 * it takes in log.RANK, and ends by printing a hash of the parameters at every step.
 *
 * Its arguments name ways for the last rank to differ: range, missing, passive, absent, early,
 * tardy, scribble, silent or fork. With a number, it ends after that many steps. */
#include <cox.h>

#include <inttypes.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    double x;
    int64_t big;
    int n, mode;
    bool stop;
    char label[8];
} knobs = {.x = 1, .n = 3, .label = "none"};

static uint64_t hash;
static int64_t owed;
static volatile sig_atomic_t told_to_end;

static void mix(const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 1099511628211U;
}

static void on_mark(void *user)
{
    const int64_t *ids = NULL;
    const struct cox_rect *cells = NULL;
    size_t id_count = cox_arg_ints("ids", &ids);
    size_t cell_count = cox_arg_region("cells", &cells);
    char text[256];
    (void)user;
    mix(ids, id_count * sizeof(*ids));
    mix(cells, cell_count * sizeof(*cells));
    snprintf(text, sizeof(text), "%zu ids to %" PRId64 ", %zu cells to %g, %g %s", id_count,
             id_count ? ids[id_count - 1] : 0, cell_count, cell_count ? cells[0].x1 : 0,
             cox_arg_double("force"), cox_arg_text("way"));
    cox_reply(text);
}

static void on_balk(void *user)
{
    (void)user;
    cox_step();
    if (cox_rank() == 1)
        cox_refuse("not today");
}

static void on_promise(void *user)
{
    (void)user;
    owed = cox_reply_later();
}

static void on_crash(void *user)
{
    (void)user;
    _exit(3);
}

static void on_term(int number)
{
    (void)number;
    told_to_end = 1;
}

static void offer(const char *quirk)
{
    cox_param_double("x", &knobs.x, 0.1, strcmp(quirk, "range") == 0 ? INFINITY : 1.9);
    if (strcmp(quirk, "missing") != 0)
        cox_param_int("n", &knobs.n, 1, 10);
    cox_param_int64("big", &knobs.big, 0, INT64_MAX);
    cox_param_choice("mode", &knobs.mode, "jacobi | sor");
    cox_param_text("label", knobs.label, sizeof(knobs.label));
    cox_param_bool("stop", &knobs.stop);
    cox_describe("x", "how far to go");
    cox_action("mark",
               "ids: ints 0..99 = '', cells: region(heat) = '', force: double -5..5, "
               "way: up|down = up",
               on_mark, NULL);
    cox_action("balk", "all ranks;", on_balk, NULL);
    cox_action("promise", NULL, on_promise, NULL);
    cox_read_only("promise");
    cox_action("crash", NULL, on_crash, NULL);
    if (strcmp(quirk, "missing") == 0) {
        cox_action("typo", "force: real", on_mark, NULL);
        cox_param_bool("no name", &knobs.stop);
    }
}

/* Fill the memory that is shared with the keeper, but for the word that would have us wait. */
static void scribble(void)
{
    enum { POSTED_WORD = 8 };
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    while (maps && fgets(line, sizeof(line), maps)) {
        char *rest = NULL;
        uintptr_t start = strtoul(line, &rest, 16);
        uintptr_t end = strtoul(rest + 1, NULL, 16);
        uint64_t *words = (uint64_t *)start; /* NOLINT(performance-no-int-to-ptr) */
        for (size_t i = 0; strstr(line, "/memfd:cox ") && i < (end - start) / sizeof(*words); i++) {
            hash = hash * 6364136223846793005U + 1442695040888963407U;
            if (i != POSTED_WORD)
                words[i] = hash >> (hash >> 58);
        }
    }
    if (maps)
        fclose(maps);
}

static void step_in_child(void)
{
    pid_t child = fork();
    for (int i = 0; child == 0 && i < 100000; i++)
        cox_step();
    if (child == 0)
        _exit(0);
    waitpid(child, NULL, 0);
}

/* Any system call but the last ends the process with SIGSYS. */
static void step_in_silence(void)
{
    struct sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                   BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    cox_step();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) < 0)
        _exit(2);
    for (int i = 0; i < 1000000; i++)
        cox_step();
    _exit(0);
}

static void log_change(void)
{
    char name[32];
    snprintf(name, sizeof(name), "log.%d", cox_rank());
    FILE *log = fopen(name, "ae");
    if (!log)
        exit(2);
    fprintf(log, "%" PRId64 " %.17g %d %" PRId64 " %d %s\n", cox_step_count(), knobs.x, knobs.n,
            knobs.big, knobs.mode, knobs.label);
    fclose(log);
}

int main(int argc, char **argv)
{
    const char *rank = getenv("COX_RANK");
    const char *ranks = getenv("COX_RANKS");
    bool is_last = rank && ranks && strtol(rank, NULL, 10) + 1 == strtol(ranks, NULL, 10);
    const char *quirk = argc > 1 && is_last ? argv[1] : "";
    int64_t steps = argc > 1 ? strtol(argv[argc - 1], NULL, 10) : 0;
    if (strcmp(quirk, "passive") == 0)
        cox_opt_out();
    if (strcmp(quirk, "passive") == 0 || strcmp(quirk, "absent") == 0)
        return 0;
    signal(SIGTERM, on_term);
    int steered = cox_init();
    offer(quirk);
    if (strcmp(quirk, "fork") == 0)
        step_in_child();
    if (steered && strcmp(quirk, "silent") == 0)
        step_in_silence();
    while (strcmp(quirk, "tardy") == 0 && access("go", F_OK) < 0)
        usleep(10000);
    while (!knobs.stop && !told_to_end && (!steps || cox_step_count() < steps)) {
        if (cox_step())
            log_change();
        if (owed && access("answer", F_OK) == 0) {
            cox_reply_to(owed, "kept", 4);
            owed = 0;
        }
        if (strcmp(quirk, "scribble") == 0) {
            scribble();
            for (printf("scribbled\n"), fflush(stdout); access("go", F_OK) < 0;)
                usleep(10000);
        }
        if (strcmp(quirk, "early") == 0 || strcmp(quirk, "scribble") == 0)
            break;
        mix(&knobs, sizeof(knobs));
        usleep(5000 + 100 * (useconds_t)cox_rank());
    }
    printf("%d/%d %d %" PRId64 " %016" PRIx64 "\n", cox_rank(), cox_rank_count(), steered,
           cox_step_count(), hash);
    cox_finish();
    return 0;
}
