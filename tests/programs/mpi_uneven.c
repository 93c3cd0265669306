/* Rank 0 works, while rank 1 waits for it in MPI and has sent it 7 messages that it leaves unread.
 */
#include <cox.h>

#include <mpi.h>
#include <unistd.h>

enum { UNREAD = 7 };

int main(int argc, char **argv)
{
    int rank = 0;
    int word = 0;
    bool stop = false;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; rank == 1 && i < UNREAD; i++)
        MPI_Send(&word, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
    cox_init();
    cox_param_bool("stop", &stop);
    while (!stop) {
        if (rank == 0) {
            usleep(100000);
            MPI_Send(&word, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        cox_series("ranks", 1, COX_SUM);
        cox_step();
    }
    cox_finish();
    for (int i = 0; rank == 0 && i < UNREAD; i++)
        MPI_Recv(&word, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
