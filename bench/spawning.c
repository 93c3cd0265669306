/* Spawns and waits for /bin/true, in turns with forking it and with syncing a file.
 * Usage: spawning ROUNDS FILE. Each round prints the three times in seconds. */
#include <cox.h>

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *const program[] = {"/bin/true", NULL};
static int file;

static int spawn_and_wait(void)
{
    int task = cox_spawn(NULL, program);
    return task < 0 ? -1 : cox_wait_all(&task, 1, COX_FOREVER);
}

static int fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0) {
        execv(program[0], (char *const *)program);
        _exit(127);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
}

static int write_and_sync(void)
{
    static const char page[4096];
    return pwrite(file, page, sizeof(page), 0) < 0 ? -1 : fdatasync(file);
}

static double seconds(int (*work)(void))
{
    struct timespec start;
    struct timespec end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (work() != 0)
        exit(1);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9;
}

int main(int argc, char **argv)
{
    if (argc != 3 || (file = open(argv[2], O_WRONLY | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return 2;
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        double spawning = seconds(spawn_and_wait);
        double forking = seconds(fork_and_wait);
        printf("%.9f %.9f %.9f\n", spawning, forking, seconds(write_and_sync));
    }
    return 0;
}
