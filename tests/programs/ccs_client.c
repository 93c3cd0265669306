/* Uses the client library on three ranks of steered_ccs, and prints what it gets. */
#include <cox_ccs.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 60000 };

static void *receive(struct cox_ccs *server)
{
    void *data = NULL;
    size_t size = 0;
    if (cox_ccs_receive(server, &data, &size, PATIENCE_MS) < 0) {
        perror("receive");
        exit(1);
    }
    return data;
}

static void print_text(struct cox_ccs *server)
{
    char *text = receive(server);
    puts(text);
    free(text);
}

static int ask_for_int(struct cox_ccs *server, const char *handler, const char *data, int place)
{
    cox_ccs_send(server, handler, 2, data, strlen(data));
    int *numbers = receive(server);
    int number = numbers[place];
    free(numbers);
    return number;
}

int main(int argc, char **argv)
{
    int port = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 0;
    struct cox_ccs *server = cox_ccs_connect("localhost", port, PATIENCE_MS);
    struct cox_ccs *other = cox_ccs_connect("127.0.0.1", port, PATIENCE_MS);
    if (!server || !other) {
        perror("connect");
        return 1;
    }
    printf("%d %d %d\n", cox_ccs_node_count(server), cox_ccs_node_size(server, 0),
           cox_ccs_pe_count(server));
    cox_ccs_multicast(server, "who are you", (int[]){2, 0}, 2, ";", 1);
    print_text(server);

    void *data = NULL;
    size_t size = 0;
    cox_ccs_send(server, "later", 2, NULL, 0);
    puts(cox_ccs_receive(server, &data, &size, 20) < 0 ? strerror(errno) : "too soon");
    while (!ask_for_int(other, "pay", "paid", 0))
        continue;
    print_text(server);

    for (int i = 0; i < 20; i++) /* and no reply is read */
        cox_ccs_send(server, "count", 2, "x", 1);
    printf("%d\n", ask_for_int(server, "count", "", 1));
    puts(cox_ccs_send(server, "count", 3, NULL, 0) < 0 ? strerror(errno) : "sent");
    cox_ccs_close(other);
    cox_ccs_close(server);
    return 0;
}
