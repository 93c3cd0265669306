/* A halo exchange on a ring: `halo STEPS SWEEPS`, with a fixed amount of work in each step. With no
 * STEPS it prints how many sweeps take a millisecond. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 4096, HALO = 256, TRIAL_SWEEPS = 100, TRIALS = 400 };

static double cells[2][HALO + CELLS + HALO];

static void relax(long sweeps)
{
    for (long sweep = 0; sweep < sweeps; sweep++) {
        const double *old = cells[sweep % 2];
        for (int i = HALO; i < HALO + CELLS; i++)
            cells[1 - sweep % 2][i] = (old[i - 1] + old[i + 1] + 1) / 3;
    }
}

static void calibrate(void)
{
    double least = 1e9;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = MPI_Wtime();
        relax(TRIAL_SWEEPS);
        double took = MPI_Wtime() - start;
        least = took < least ? took : least;
    }
    printf("%.0f\n", TRIAL_SWEEPS * 1e-3 / least);
}

static void step(int left, int right, long sweeps)
{
    double *field = cells[0];
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(field, HALO, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(field + HALO + CELLS, HALO, MPI_DOUBLE, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(field + CELLS, HALO, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(field + HALO, HALO, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
    relax(sweeps);
    double sum = 0;
    MPI_Allreduce(field + HALO, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank = 0;
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 3)
        calibrate();
    for (long steps = argc < 3 ? 0 : strtol(argv[1], NULL, 10); steps > 0; steps--)
        step((rank + size - 1) % size, (rank + 1) % size, strtol(argv[2], NULL, 10));
    return MPI_Finalize();
}
