/* mpi-actor [ACT [RANK [NUMBER]]] - an MPI program in which one rank can be made to misbehave.
 *
 * Every rank prints "rank R of N app A sum S near K": S is the sum of all ranks, and K how many
 * share its memory. Before that, rank RANK does as ACT says:
 *
 *     abort     calls MPI_Abort with NUMBER       crash    dies of the signal NUMBER
 *     exit      exits with NUMBER                 misuse   sends to a rank that does not exist
 *     publish   tries MPI_Publish_name
 *     wait      writes its pid to `started`, and waits for a file `go`
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int number_at(int argc, char **argv, int index)
{
    return index < argc ? (int)strtol(argv[index], NULL, 10) : 0;
}

static void wait_for_go(void)
{
    FILE *file = fopen("started", "w");
    if (!file || fprintf(file, "%d\n", getpid()) < 0 || fclose(file) != 0)
        MPI_Abort(MPI_COMM_WORLD, 99);
    while (access("go", F_OK) != 0)
        usleep(10000);
}

static void try_publishing(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int result = MPI_Publish_name("service", MPI_INFO_NULL, "port");
    printf("publish %s\n", result == MPI_SUCCESS ? "worked" : "refused");
}

static void perform(const char *act, int number, int ranks)
{
    if (strcmp(act, "abort") == 0) {
        MPI_Abort(MPI_COMM_WORLD, number);
    } else if (strcmp(act, "crash") == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(number, SIG_DFL);
        raise(number);
    } else if (strcmp(act, "exit") == 0) {
        _exit(number);
    } else if (strcmp(act, "misuse") == 0) {
        MPI_Send(&number, 1, MPI_INT, ranks, 0, MPI_COMM_WORLD);
    } else if (strcmp(act, "wait") == 0) {
        wait_for_go();
    } else {
        try_publishing();
    }
}

/* MPICH spins in a blocking call, which would starve the tests that run beside this one. */
static int sum_of_ranks(int rank)
{
    int sum = 0;
    int done = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    while (MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done)
        usleep(1000);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return sum;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int *app = NULL;
    int has_app = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &app, &has_app);
    MPI_Comm host = MPI_COMM_NULL;
    int near = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &near);
    MPI_Comm_free(&host);

    if (argc > 1 && rank == number_at(argc, argv, 2))
        perform(argv[1], number_at(argc, argv, 3), ranks);
    int sum = sum_of_ranks(rank);
    char line[100]; /* one write, though MPICH turns buffering off */
    snprintf(line, sizeof(line), "rank %d of %d app %d sum %d near %d\n", rank, ranks,
             has_app ? *app : 0, sum, near);
    fputs(line, stdout);
    fflush(stdout);
    MPI_Finalize();
    return 0;
}
