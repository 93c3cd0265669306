/* What tests/test_tracing.py traces: `mpi_traced SCENE [NUMBER]`. */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wstringop-overflow" /* MPICH's MPI_STATUSES_IGNORE */
#endif
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows only MPI_Wait and MPI_Waitall */

static int rank, size;
static char bytes[64][64];

static void await_file(const char *name)
{
    while (access(name, F_OK) < 0)
        usleep(2000);
}

static void send_to(int to, int tag, int count, MPI_Comm comm)
{
    MPI_Send(bytes[0], count, MPI_BYTE, to, tag, comm);
}

static MPI_Request post(int from, int tag, MPI_Comm comm)
{
    static int next;
    MPI_Request request;
    MPI_Irecv(bytes[1 + next++ % 63], 64, MPI_BYTE, from, tag, comm, &request);
    return request;
}

/* Rank 0 sends to rank 1. A message's size says in which call it must be seen to arrive. */
enum { WAIT = 1, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, RECV, MRECV };

static void complete(MPI_Request request, int how)
{
    MPI_Request list[2] = {MPI_REQUEST_NULL, request};
    int indexes[2];
    for (int done = 0; list[1] != MPI_REQUEST_NULL;) {
        if (how == WAIT)
            MPI_Wait(&list[1], IGNORE);
        else if (how == WAITALL)
            MPI_Waitall(2, list, MPI_STATUSES_IGNORE);
        else if (how == WAITANY)
            MPI_Waitany(2, list, indexes, IGNORE);
        else if (how == WAITSOME)
            MPI_Waitsome(2, list, &done, indexes, MPI_STATUSES_IGNORE);
        else if (how == TEST)
            MPI_Test(&list[1], &done, IGNORE);
        else if (how == TESTALL)
            MPI_Testall(2, list, &done, MPI_STATUSES_IGNORE);
        else if (how == TESTANY)
            MPI_Testany(2, list, indexes, &done, IGNORE);
        else
            MPI_Testsome(2, list, &done, indexes, MPI_STATUSES_IGNORE);
    }
}

static void complete_backwards(int from, int tag)
{
    MPI_Request requests[TESTSOME + 1];
    for (int how = WAIT; how <= TESTSOME && rank == 0; how++)
        send_to(1, 1, how, WORLD);
    for (int how = WAIT; how <= TESTSOME && rank == 1; how++)
        requests[how] = how % 2 ? post(from, tag, WORLD) : post(0, 1, WORLD);
    for (int how = TESTSOME; how >= WAIT && rank == 1; how--) {
        complete(requests[how], how);
        MPI_Barrier(MPI_COMM_SELF); /* or two tests would be one state */
    }
}

/* With one tag in each, and received in the other order. */
static void use_communicators(void)
{
    MPI_Comm comms[5];
    MPI_Comm half;
    MPI_Group group;
    MPI_Request request;
    MPI_Comm_dup(WORLD, &comms[0]);
    MPI_Comm_idup(WORLD, &comms[1], &request);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_split(WORLD, 0, -rank, &comms[2]);
    MPI_Comm_group(WORLD, &group);
    MPI_Comm_create_group(WORLD, group, 0, &comms[3]);
    MPI_Comm_split(WORLD, rank, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank, 0, &comms[4]);
    const int other[] = {1 - rank, 1 - rank, rank, 1 - rank, 0};
    for (int i = 0; i < 5 && rank == 0; i++)
        send_to(other[i], 2, WAIT + i, comms[i]);
    for (int i = 4; i >= 0 && rank == 1; i--)
        complete(post(MPI_ANY_SOURCE, 2, comms[i]), WAIT + i);
    for (int i = 0; i < 5; i++)
        MPI_Comm_free(&comms[i]);
}

static void use_other_receives(void)
{
    MPI_Request request;
    MPI_Message message;
    if (rank == 0) {
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
        MPI_Datatype uncommitted;
        MPI_Type_contiguous(3, MPI_INT, &uncommitted);
        if (MPI_Send(bytes[0], 1, uncommitted, 1, 3, WORLD) == MPI_SUCCESS)
            abort();
        MPI_Type_free(&uncommitted);
        send_to(MPI_PROC_NULL, 3, 60, WORLD);
        send_to(1, 3, MRECV, WORLD);
        send_to(1, 3, RECV, WORLD);
        MPI_Send_init(bytes[0], WAITALL / 2, MPI_SHORT, 1, 4, WORLD, &request);
    } else {
        MPI_Recv(bytes[0], 64, MPI_BYTE, MPI_PROC_NULL, 3, WORLD, IGNORE);
        request = post(0, 4, MPI_COMM_SELF);
        MPI_Cancel(&request);
        MPI_Wait(&request, IGNORE);
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, IGNORE);
        MPI_Recv(bytes[0], 64, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
        MPI_Mrecv(bytes[0], 64, MPI_BYTE, &message, IGNORE);
        MPI_Recv_init(bytes[0], 64, MPI_BYTE, 0, MPI_ANY_TAG, WORLD, &request);
    }
    for (int i = 0; i < 3; i++) {
        MPI_Start(&request);
        MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&request);
}

static void use_window_and_file(void)
{
    MPI_Win window;
    MPI_File file;
    char *base = NULL;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &window);
    MPI_Win_fence(0, window);
    MPI_Put(bytes[0], 8, MPI_BYTE, 1 - rank, 0, 8, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    MPI_File_open(WORLD, "traced.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, rank, bytes[0], 1, MPI_BYTE, IGNORE);
    MPI_File_close(&file);
}

static void messages(void)
{
    complete_backwards(MPI_ANY_SOURCE, MPI_ANY_TAG);
    complete_backwards(0, 1);
    use_communicators();
    use_other_receives();
    use_window_and_file();
    if (fork() == 0)
        _exit(0);
    wait(NULL);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t semaphore;

static void *wait_for_both(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    sem_wait(&semaphore);
    send_to(1, 9, 1, WORLD);
    return unused;
}

/* Rank 0 works while its thread waits, and rank 1 polls and then sits in a call. The test moves
 * them on by making files. */
static void waits(void)
{
    if (rank == 1) {
        for (int i = 0, flag = 0; i < 1000; i++)
            MPI_Iprobe(0, 9, WORLD, &flag, IGNORE);
        await_file("polled");
        MPI_Recv(bytes[0], 1, MPI_BYTE, 0, 9, WORLD, IGNORE);
        MPI_Barrier(WORLD);
    }
    pthread_t thread;
    sem_init(&semaphore, 0, 1);
    sem_wait(&semaphore);
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, wait_for_both, NULL);
    for (int i = 0; i < 3; i++)
        send_to(1, 5, 1, WORLD);
    await_file("unlock");
    pthread_mutex_unlock(&mutex);
    await_file("post");
    sem_post(&semaphore);
    pthread_join(thread, NULL);
    await_file("crash");
    send_to(1, 5, 1, WORLD);
    raise(SIGKILL);
}

/* A message's size tells its step. With a negative count it pauses half way, until told. */
static void ring(int steps)
{
    for (int step = 0; step < abs(steps); step++) {
        if (step * 2 == -steps) {
            printf("half\n");
            fflush(stdout);
            await_file(getenv("GO"));
        }
        MPI_Sendrecv(bytes[0], step % 64, MPI_BYTE, (rank + 1) % size, 7, bytes[1], 64, MPI_BYTE,
                     (rank + size - 1) % size, 7, WORLD, IGNORE);
    }
}

/* Far more calls than a ring holds, made while the keeper is stopped. */
static void flood(int steps)
{
    ring(64);
    kill(getppid(), SIGSTOP);
    ring(steps);
    MPI_Request sends[3];
    MPI_Isend(bytes[0], 1, MPI_BYTE, 0, 8, WORLD, &sends[0]);
    MPI_Isend(bytes[0], 2, MPI_BYTE, 0, 8, WORLD, &sends[1]);
    MPI_Recv(bytes[1], 64, MPI_BYTE, 0, 8, WORLD, IGNORE);
    kill(getppid(), SIGCONT);
    await_file("recover");
    MPI_Isend(bytes[0], 3, MPI_BYTE, 0, 8, WORLD, &sends[2]);
    MPI_Recv(bytes[1], 64, MPI_BYTE, 0, 8, WORLD, IGNORE);
    complete(post(0, 8, WORLD), WAITANY);
    MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
}

int main(int argc, char **argv)
{
    int provided = 0;
    if (argc > 1 && strcmp(argv[1], "waits") == 0)
        MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    else
        MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int number = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    if (provided)
        waits();
    else if (strcmp(argv[1], "messages") == 0)
        messages();
    else if (strcmp(argv[1], "flood") == 0)
        flood(number);
    else
        ring(number);
    return MPI_Finalize();
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */
