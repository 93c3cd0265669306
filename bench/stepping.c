/* With no argument, print the nanoseconds of an idle cox_step and of clock_gettime, for each of
 * several turns. With one, take steps of that many microseconds until `stop` is set, in which
 * the ranks keep together, as a solver's do, by a byte through the FIFOs named ring.RANK. */
#include <cox.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { CALLS = 2000000, TURNS = 15 };

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void time_calls(void)
{
    struct timespec now;
    for (int turn = 0; turn < TURNS; turn++) {
        double start_ns = now_ns();
        for (int i = 0; i < CALLS; i++)
            cox_step();
        double middle_ns = now_ns();
        for (int i = 0; i < CALLS; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
        printf("%f %f\n", (middle_ns - start_ns) / CALLS, (now_ns() - middle_ns) / CALLS);
    }
}

static int open_ring(int rank)
{
    char name[32];
    snprintf(name, sizeof(name), "ring.%d", rank % cox_rank_count());
    return open(name, O_RDWR | O_CLOEXEC);
}

static bool take_steps(useconds_t step_us, const bool *stop)
{
    int own = open_ring(cox_rank());
    int next = open_ring(cox_rank() + 1);
    char byte = 0;
    while (!*stop) {
        usleep(step_us);
        if (write(next, &byte, 1) != 1 || read(own, &byte, 1) != 1)
            return false;
        cox_step();
    }
    return true;
}

int main(int argc, char **argv)
{
    double omega = 1;
    bool stop = false;
    if (!cox_init())
        return 1;
    cox_param_double("omega", &omega, 0.1, 1.9);
    cox_param_bool("stop", &stop);
    if (argc < 2)
        time_calls();
    else if (!take_steps((useconds_t)strtol(argv[1], NULL, 10), &stop))
        return 1;
    cox_finish();
    return 0;
}
