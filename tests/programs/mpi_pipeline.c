/* A pipeline to steer. Rank 0 runs 200 steps ahead and then waits for the file `go`, sending
 * nothing until then, so the others are blocked in MPI before their first step. Each rank prints
 * the steps at which it took a change, and the sum of what went through it. */
#include <cox.h>
#include <mpi.h>

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { LEAD = 200, STEPS = 400 };

/* MPI's own wait would take a whole CPU from the tests that run beside this one. */
static void receive(double *value, int source)
{
    for (int arrived = 0; !arrived; usleep(arrived ? 0 : 2000))
        MPI_Iprobe(source, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE);
    MPI_Recv(value, 1, MPI_DOUBLE, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static double values[STEPS];
    double gain = 1;
    double sum = 0;
    int rank = 0;
    int ranks = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    cox_init();
    cox_param_double("gain", &gain, 0, 10);
    for (int step = 0, sent = 0; step < STEPS; step++) {
        values[step] = step;
        if (rank > 0)
            receive(&values[step], rank - 1);
        sum += values[step] *= gain;
        while (rank == 0 && step == LEAD && access("go", F_OK) < 0)
            usleep(10000);
        for (; rank + 1 < ranks && sent <= step && (rank > 0 || step >= LEAD); sent++)
            MPI_Send(&values[sent], 1, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD);
        if (cox_step())
            printf("%d changed at %" PRId64 "\n", cox_rank(), cox_step_count());
    }
    printf("%d sum %g\n", rank, sum);
    cox_finish();
    MPI_Finalize();
    return 0;
}
