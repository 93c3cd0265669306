#include "cli/inherited.h"

#include <signal.h>
#include <sys/stat.h>

enum { LAST_SIGNAL = 64 };

static uint64_t signal_bit(int number)
{
    return (uint64_t)1 << (number - 1);
}

static void read_state(struct cox_inherited *state)
{
    state->umask = umask(0);
    umask(state->umask);
    state->nice = getpriority(PRIO_PROCESS, 0);

    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= LAST_SIGNAL; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            state->ignored_signals |= signal_bit(number);
        if (sigismember(&blocked, number) == 1)
            state->blocked_signals |= signal_bit(number);
    }

    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        if (getrlimit(resource, &limit) == 0)
            state->limits[resource] = (struct cox_limit){true, limit.rlim_cur, limit.rlim_max};
    }
}

static const struct cox_inherited *at_start(void)
{
    static struct cox_inherited state;
    static bool known;
    if (!known)
        read_state(&state);
    known = true;
    return &state;
}

void cox_inherited_capture(struct cox_inherited *inherited)
{
    *inherited = *at_start();
}

bool cox_inherited_ignores(int signal)
{
    return at_start()->ignored_signals & signal_bit(signal);
}
