/* mpi-solver FILE - stands for an MPI solver that knows nothing of cox.
 *
 * Rank 0 reads a number, the gain, from FILE at the start and on SIGUSR1, and all stop if it is 0.
 * Each step adds a row to residual.log, which always ends in half a line, and prints its number. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { SLICE_STEP = 4 };

static volatile sig_atomic_t must_read = 1;

static void on_signal(int number)
{
    (void)number;
    must_read = 1;
}

static int read_gain(const char *path)
{
    char line[32];
    FILE *file = fopen(path, "r");
    if (!file || !fgets(line, sizeof(line), file) || fclose(file) != 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    must_read = 0;
    return (int)strtol(line, NULL, 10);
}

/* MPI would spin while it waits, and take a CPU from other tests. */
static void add_up(int own[2], int sums[2])
{
    MPI_Request request;
    MPI_Iallreduce(own, sums, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    for (int done = 0; !done; usleep(20000))
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

static void record(FILE *log, int step, int ranks, int gain)
{
    fprintf(log, " %d %d %g\n%d", ranks, gain, 1.0 / step, step + 1);
    fflush(log);
    FILE *slice = step == SLICE_STEP ? fopen("slice_0004.vtk", "w") : NULL;
    if (slice && (fputs("a slice\n", slice) < 0 || fclose(slice) != 0))
        MPI_Abort(MPI_COMM_WORLD, 4);
    printf("step %d\n", step);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    FILE *log = rank == 0 ? fopen("residual.log", "w") : NULL;
    if (log)
        fputs("solver 1.0\nstep ranks gain residual\n1", log);
    int own[2] = {1, 0};
    for (int step = 1, sums[2] = {0, 1}; sums[1]; step++) {
        if (log && must_read)
            own[1] = read_gain(argv[1]);
        add_up(own, sums);
        if (log)
            record(log, step, sums[0], sums[1]);
        usleep(100000);
    }
    return MPI_Finalize();
}
