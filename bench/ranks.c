/* Starts MPI and ends it. It fails unless the ranks have found one another: all argv[1] of them. */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Finalize();
    return argc == 2 && size == strtol(argv[1], NULL, 10) ? 0 : 1;
}
