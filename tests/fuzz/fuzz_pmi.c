/* What ranks write to their PMI-1 sockets. The bytes 0 and 1 choose the rank that goes on, and 2
 * ends a barrier, with the text that follows it as a key and a value from another host. */
#include "fuzz.h"
#include "keeper/pmi.h"
#include "keeper/pmi_line.h"

enum { FIRST = 1, LOCAL_RANKS = 2, RELEASE = LOCAL_RANKS };

struct host {
    struct cox_pmi *pmi;
    struct cox_buf inputs[LOCAL_RANKS], news;
    bool broken[LOCAL_RANKS];
    bool at_barrier;
};

static void on_send(void *arg, uint32_t rank, const char *line)
{
    (void)arg;
    assert(rank - FIRST < LOCAL_RANKS);
    assert(strncmp(line, "cmd=", 4) == 0 && strchr(line, '\n') == line + strlen(line) - 1);
}

static void on_event(void *arg, uint32_t rank, enum cox_mpi_event event, int code)
{
    (void)arg;
    (void)event;
    (void)code;
    assert(rank - FIRST < LOCAL_RANKS);
}

static void on_barrier(void *arg, const struct cox_buf *news)
{
    struct host *host = arg;
    assert(!host->at_barrier);
    host->at_barrier = true;
    cox_buf_add(&host->news, news->data, news->size);
}

static void release(struct host *host, const char *data, size_t size)
{
    struct cox_error err;
    size_t own = host->news.size;
    cox_buf_add(&host->news, data, size);
    for (size_t i = own; i < host->news.size; i++) {
        if (host->news.data[i] == ' ')
            host->news.data[i] = '\0';
    }
    if (cox_pmi_release(host->pmi, &host->news, &err) == 0) {
        assert(host->at_barrier);
        host->at_barrier = false;
    } else {
        assert(size || !host->at_barrier); /* what we made ourselves is sound */
    }
    cox_buf_free(&host->news);
}

static void speak(struct host *host, uint32_t i, const char *data, size_t size)
{
    struct cox_error err;
    if (host->broken[i])
        return;
    cox_buf_add(&host->inputs[i], data, size);
    host->broken[i] = cox_pmi_receive(host->pmi, FIRST + i, &host->inputs[i], &err) < 0;
    assert(host->broken[i] || host->inputs[i].size <= COX_PMI_MAX_LINE_BYTES);
}

void fuzz_try(const char *data, size_t size)
{
    static const struct cox_pmi_ops ops = {on_send, on_event, on_barrier};
    struct cox_mpi_layout layout = {.own = 1};
    cox_mpi_layout_add_program(&layout, FIRST + LOCAL_RANKS);
    cox_mpi_layout_add_part(&layout, "a", FIRST);
    cox_mpi_layout_add_part(&layout, "b", LOCAL_RANKS);
    struct host host = {0};
    host.pmi = cox_pmi_create("kvs", &layout, &ops, &host);

    uint8_t choice = 0;
    for (size_t start = 0, end = 0; end <= size; end++) {
        if (end < size && (uint8_t)data[end] > RELEASE)
            continue;
        if (choice == RELEASE)
            release(&host, data + start, end - start);
        else
            speak(&host, choice, data + start, end - start);
        choice = end < size ? (uint8_t)data[end] : 0;
        start = end + 1;
    }
    for (size_t i = 0; i < LOCAL_RANKS; i++)
        cox_buf_free(&host.inputs[i]);
    cox_buf_free(&host.news);
    cox_pmi_destroy(host.pmi);
    cox_mpi_layout_free(&layout);
}

#define INIT "cmd=init pmi_version=1 pmi_subversion=1\n"

void fuzz_sow(void)
{
    fuzz_seed_text(INIT "cmd=get_maxes\ncmd=get_appnum\ncmd=get_my_kvsname\n"
                        "cmd=put kvsname=kvs key=k value=a b\ncmd=barrier_in\n"
                        "\1" INIT "cmd=barrier_in\n\2far away \1cmd=get kvsname=kvs key=far\n"
                        "cmd=finalize\n");
    fuzz_seed_text(INIT "mcmd=spawn\ntotspawns=1\nspawnssofar=1\nendcmd\n"
                        "cmd=lookup_name service=s\ncmd=abort exitcode=7 message=bad\n");
}
