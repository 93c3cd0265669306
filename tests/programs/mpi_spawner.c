/* mpi-spawner ACT... - an MPI program that spawns, and is its own child. The acts are done in turn:
 *
 *     KEY=VALUE  sets an info key for later spawns, or with the key `program` what they run
 *     try        makes errors return, so that a failed spawn prints "refused"
 *     N:ACT      spawns N children, which do ACT (`-` for nothing), works with them, disconnects
 *     pair       the same with two programs of one rank, the second in `sub` and with MARK=second
 *     +ACT       spawns as those two do, and works with the children after the last act
 *     universe   prints MPI_UNIVERSE_SIZE
 *     crash      dies of SIGSEGV                 wait     writes `started` and waits for a file
 * `go`
 *
 * A child does its act before it works with its parent. Only a parent's rank 0 prints: what each
 * child says of itself, and the sums over the intercommunicator and over the merged one. */
#include <mpi.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { TEXT_BYTES = 1024, LARGE_COUNT = 100000 };

static char *program;
static MPI_Info info;
static MPI_Comm kept;
static char news[TEXT_BYTES]; /* of our own children, for our parent */

static int attribute(int key)
{
    int *value = NULL;
    int found = 0;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

static int rank_in(MPI_Comm comm)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "-";
}

static void introduce(MPI_Comm parent)
{
    char text[2 * TEXT_BYTES];
    char dir[TEXT_BYTES] = "/";
    if (!getcwd(dir, sizeof(dir)))
        exit(1);
    snprintf(text, TEXT_BYTES, "task %s app %d on %s in %.99s mark %s%.500s", variable("COX_TASK"),
             attribute(MPI_APPNUM), variable("COX_HOST"), strrchr(dir, '/') + 1, variable("MARK"),
             news);
    MPI_Send(text, TEXT_BYTES, MPI_CHAR, 0, 0, parent);
}

static void work_with(MPI_Comm other, bool is_child)
{
    int rank = rank_in(other);
    int others = 0;
    MPI_Comm_remote_size(other, &others);
    bool speaks = !is_child && rank == 0;
    char text[TEXT_BYTES];
    if (is_child)
        introduce(other);
    for (int child = 0; speaks && child < others; child++) {
        MPI_Recv(text, TEXT_BYTES, MPI_CHAR, child, 0, other, MPI_STATUS_IGNORE);
        printf("%s\n", text);
        snprintf(news, sizeof(news), " (%.500s)", text);
    }

    static int large[LARGE_COUNT];
    large[LARGE_COUNT - 1] = speaks ? 10 : 0;
    MPI_Bcast(large, LARGE_COUNT, MPI_INT, is_child ? 0 : speaks ? MPI_ROOT : MPI_PROC_NULL, other);
    int theirs = 0;
    MPI_Allreduce(&large[LARGE_COUNT - 1], &theirs, 1, MPI_INT, MPI_SUM, other);

    MPI_Comm merged = MPI_COMM_NULL;
    MPI_Intercomm_merge(other, is_child, &merged);
    int place = rank_in(merged);
    int sum = 0;
    MPI_Allreduce(&place, &sum, 1, MPI_INT, MPI_SUM, merged);
    if (speaks)
        printf("inter %d merged %d\n", theirs, sum);
    MPI_Comm_free(&merged);
    MPI_Comm_disconnect(&other);
}

static void spawn(const char *act)
{
    char *rest = NULL;
    int count = (int)strtol(act, &rest, 10);
    char *words[] = {count ? rest + 1 : "-", ":", NULL};
    MPI_Comm children = MPI_COMM_NULL;
    int result = MPI_SUCCESS;
    if (count) {
        result = MPI_Comm_spawn(program, words, count, info, 0, MPI_COMM_WORLD, &children,
                                MPI_ERRCODES_IGNORE);
    } else {
        MPI_Info second = MPI_INFO_NULL;
        MPI_Info_dup(info, &second);
        MPI_Info_set(second, "wdir", "sub");
        MPI_Info_set(second, "env", "OTHER=1\nMARK=second");
        result = MPI_Comm_spawn_multiple(2, (char *[]){program, program}, (char **[]){words, words},
                                         (int[]){1, 1}, (MPI_Info[]){info, second}, 0,
                                         MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
    }
    if (result != MPI_SUCCESS)
        puts("refused");
    else if (*act == '+')
        kept = children;
    else
        work_with(children, false);
}

static void wait_for_go(void)
{
    FILE *started = fopen("started", "w");
    if (!started || fputs("yes\n", started) < 0 || fclose(started) != 0)
        exit(1);
    while (access("go", F_OK) < 0)
        usleep(10000);
}

static void perform(char *act)
{
    char *equals = strchr(act, '=');
    if (strncmp(act, "program=", strlen("program=")) == 0) {
        program = equals + 1;
    } else if (equals) {
        *equals = '\0';
        MPI_Info_set(info, act, equals + 1);
    } else if (strcmp(act, "try") == 0) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    } else if (strcmp(act, "universe") == 0) {
        printf("universe %d\n", attribute(MPI_UNIVERSE_SIZE));
    } else if (strcmp(act, "crash") == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    } else if (strcmp(act, "wait") == 0) {
        wait_for_go();
    } else if (strcmp(act, "-") != 0 && strcmp(act, ":") != 0) {
        spawn(act);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Info_create(&info);
    setvbuf(stdout, NULL, _IOLBF, 0);
    program = argv[0];
    kept = MPI_COMM_NULL;
    for (int i = 1; i < argc; i++)
        perform(argv[i]);
    if (kept != MPI_COMM_NULL)
        work_with(kept, false);
    MPI_Comm parent = MPI_COMM_NULL;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        work_with(parent, true);
    MPI_Info_free(&info);
    MPI_Finalize();
    return 0;
}
