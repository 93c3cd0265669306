#include "agent/service/ranks.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Signs of the real program, the strongest highest. CPU time settles the rest. */
enum { NOT_A_WRAPPER = 1, NOT_WAITING_FOR_CHILD = 2, USES_MPI = 4 };

static bool proc_file_mentions(pid_t pid, const char *file, const char *text)
{
    char line[1024];
    snprintf(line, sizeof(line), "/proc/%d/%s", (int)pid, file);
    FILE *stream = fopen(line, "re");
    if (!stream)
        return false;
    bool found = false;
    while (!found && fgets(line, sizeof(line), stream))
        found = strstr(line, text) != NULL;
    fclose(stream);
    return found;
}

static bool is_wrapper(pid_t pid)
{
    static const char *const wrappers[] = {"sh",  "dash", "bash", "zsh",     "ksh", "csh", "tcsh",
                                           "tee", "cat",  "time", "timeout", "cox", "fish"};
    char link[40];
    snprintf(link, sizeof(link), "/proc/%d/exe", (int)pid);
    char *path = realpath(link, NULL);
    bool found = false;
    for (size_t i = 0; path && i < COX_COUNT(wrappers); i++)
        found |= cox_streq(cox_path_base(path), wrappers[i]);
    free(path);
    return found;
}

static int signs_of(pid_t pid)
{
    return (is_wrapper(pid) ? 0 : NOT_A_WRAPPER) |
           (proc_file_mentions(pid, "wchan", "do_wait") ? 0 : NOT_WAITING_FOR_CHILD) |
           (proc_file_mentions(pid, "maps", "/libmpi") ? USES_MPI : 0);
}

static pid_t find_program(pid_t started, const json_t *pids)
{
    pid_t best = started;
    int best_signs = -1;
    int64_t best_cpu_us = 0;
    for (size_t i = 0; json_array_size(pids) > 1 && i < json_array_size(pids); i++) {
        struct cox_proc proc;
        if (!cox_proc_read((pid_t)json_integer_value(json_array_get(pids, i)), &proc) ||
            proc.state == 'Z')
            continue;
        int signs = signs_of(proc.pid);
        if (signs > best_signs || (signs == best_signs && proc.cpu_us >= best_cpu_us)) {
            best = proc.pid;
            best_signs = signs;
            best_cpu_us = proc.cpu_us;
        }
    }
    return best;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct cox_live_rank *a = left;
    const struct cox_live_rank *b = right;
    if (a->step != b->step)
        return a->step < b->step ? -1 : 1;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

struct cox_live_ranks cox_live_ranks_of(const json_t *request)
{
    const json_t *all = json_object_get(json_object_get(request, "inspect"), "ranks");
    size_t count = json_array_size(all);
    bool has_steps = false;
    for (size_t i = 0; i < count; i++)
        has_steps |= cox_json_int(json_array_get(all, i), "step", 0) > 0;

    struct cox_live_ranks ranks = {.items = cox_alloc(count + 1, sizeof(*ranks.items))};
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(all, i);
        struct cox_live_rank rank = {.step = cox_json_int(item, "step", 0),
                                     .rank = cox_json_int(item, "rank", 0),
                                     .pid = (pid_t)cox_json_int(item, "pid", 0)};
        if (rank.pid <= 0 || (has_steps && !rank.step))
            continue;
        rank.program = find_program(rank.pid, json_object_get(item, "pids"));
        ranks.items[ranks.count++] = rank;
    }
    qsort(ranks.items, ranks.count, sizeof(*ranks.items), compare_ranks);
    return ranks;
}

void cox_service_child_reset(void)
{
    cox_close_from(3);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void cox_service_exec(char *const argv[], const struct cox_strv *env)
{
    static char *no_variables[] = {NULL};
    environ = env->items ? env->items : no_variables;
    execvp(argv[0], argv);
}
