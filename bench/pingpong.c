/* Prints the median microseconds of COUNT rounds of one of these:
 *
 *     pingpong messages COUNT     a message there and back, as tasks 0 and 1 of a job
 *     pingpong tcp COUNT          the same bytes between two processes, over loopback
 *     pingpong sync COUNT FILE    a page written in place, and synced */
#include <cox.h>

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 64, PAGE_BYTES = 4096 };

static void require(bool good, const char *what)
{
    if (!good) {
        fprintf(stderr, "pingpong: %s failed: %m %s\n", what, cox_last_error());
        exit(1);
    }
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static void time_rounds(void (*round)(int), int arg, size_t count)
{
    double *times = calloc(count, sizeof(*times));
    require(times != NULL, "calloc");
    for (size_t i = 0; i < count; i++) {
        double start = now_us();
        round(arg);
        times[i] = now_us() - start;
    }
    qsort(times, count, sizeof(*times), compare);
    printf("%.1f\n", times[count / 2]);
    free(times);
}

static void message_round(int peer)
{
    char data[MESSAGE_BYTES] = "";
    require(peer == 0 || cox_send(peer, 0, data, sizeof(data)) == 0, "send");
    require(cox_recv(peer, 0, data, sizeof(data), -1, NULL) == MESSAGE_BYTES, "recv");
    require(peer == 1 || cox_send(peer, 0, data, sizeof(data)) == 0, "send");
}

static void time_messages(size_t count)
{
    const char *task = getenv("COX_TASK");
    if (task && strcmp(task, "0") == 0)
        time_rounds(message_round, 1, count);
    else
        while (count--)
            message_round(0);
}

static void tcp_round(int fd)
{
    char data[MESSAGE_BYTES] = "";
    require(write(fd, data, sizeof(data)) == MESSAGE_BYTES, "write");
    require(recv(fd, data, sizeof(data), MSG_WAITALL) == MESSAGE_BYTES, "recv");
}

static void time_tcp(size_t count)
{
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *address = (struct sockaddr *)&place;
    socklen_t size = sizeof(place);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int near = socket(AF_INET, SOCK_STREAM, 0);
    require(bind(listener, address, size) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, address, &size) == 0 && connect(near, address, size) == 0,
            "connecting");
    int far = accept(listener, NULL, NULL);
    setsockopt(near, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(far, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (fork() == 0) {
        char data[MESSAGE_BYTES];
        close(near);
        while (recv(far, data, sizeof(data), MSG_WAITALL) == MESSAGE_BYTES)
            require(write(far, data, sizeof(data)) == MESSAGE_BYTES, "write");
        _exit(0);
    }
    time_rounds(tcp_round, near, count);
    close(near);
    wait(NULL);
}

static void sync_round(int fd)
{
    static char page[PAGE_BYTES];
    page[0]++;
    require(pwrite(fd, page, sizeof(page), 0) == PAGE_BYTES && fdatasync(fd) == 0, "sync");
}

int main(int argc, char **argv)
{
    size_t count = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
    if (count && strcmp(argv[1], "messages") == 0)
        time_messages(count);
    else if (count && strcmp(argv[1], "tcp") == 0)
        time_tcp(count);
    else if (count && argc > 3)
        time_rounds(sync_round, open(argv[3], O_WRONLY | O_CREAT, 0600), count);
    else
        return 2;
    return 0;
}
