#include "base/address.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/ccs/serve.h"
#include "cli/command.h"
#include "cli/print.h"
#include "cli/route.h"
#include "link/ccs.h"
#include "model/ranges.h"

#include <cox_ccs.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_MS = 120000, MOST_INPUT_BYTES = 64 << 20 };

static const char group[] = "Watching and steering a program";
static const char loopback[] = "127.0.0.1";

static int check_steerable(struct cox_client *client, const char *job, struct cox_error *err)
{
    json_t *offer = cox_job_call(client, "GET", job, "steering", NULL, err);
    int result = offer ? 0 : -1;
    if (cox_streq(cox_json_word(offer, "state"), "ended"))
        result = cox_fail(err, ESRCH, "job %s has ended", job);
    json_decref(offer);
    return result;
}

static int announce(const struct cox_args *args, const char *job, int port, struct cox_error *err)
{
    if (cox_args_flag(args, "json")) {
        json_t *where = json_pack("{s:s, s:s, s:i}", "job", job, "address", loopback, "port", port);
        struct cox_buf line = {0};
        cox_json_format(where, false, &line);
        puts(line.data);
        cox_buf_free(&line);
        json_decref(where);
    } else {
        printf("ccs: 2\nccs: Server IP = %s, Server port = %d $\n", loopback, port);
    }
    return cox_print_flush(err);
}

static int serve(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int64_t port = 0;
    int code = cox_args_int(args, "port", 0, UINT16_MAX, &port);
    if (code)
        return code;
    union cox_address address;
    cox_address_parse(loopback, (int)port, &address);
    char *job = cox_job_pin(client, args->word_count ? args->words[0] : "last", err);
    int fd = job && check_steerable(client, job, err) == 0 ? cox_tcp_listen(&address, err) : -1;
    cox_client_disconnect(client);
    code = -1;
    if (fd >= 0 && announce(args, job, cox_address_endpoint(&address).port, err) == 0)
        code = cox_ccs_serve(fd, job, err);
    else if (fd >= 0)
        close(fd);
    free(job);
    return code;
}

struct order {
    struct cox_endpoint server;
    const char *handler;
    int *pes; /* NULL for all */
    int pe_count;
    int timeout_ms;
    struct cox_buf data;
};

static int read_server(const char *text, struct cox_endpoint *server, struct cox_error *err)
{
    char *whole = strchr(text, ':') ? cox_strdup(text) : cox_strdupf("%s:%s", loopback, text);
    union cox_address address;
    bool fits = cox_endpoint_parse(whole, server, err) == 0 && server->port > 0 &&
                cox_address_parse(server->host, server->port, &address) &&
                address.any.sa_family == AF_INET;
    free(whole);
    return fits ? 0
                : cox_fail(err, EINVAL, "'%s' is not a port, or an IPv4 address and a port", text);
}

static int read_pes(const char *list, struct order *order, struct cox_error *err)
{
    if (cox_streq(list, "all"))
        return 0;
    order->pes = cox_alloc(COX_CCS_MAX_PES, sizeof(*order->pes));
    int64_t first = 0;
    int64_t last = 0;
    const char *cursor = list;
    for (int found; (found = cox_range_next(&cursor, &first, &last)) || !order->pe_count;) {
        if (found <= 0 || first < 0 || last > INT_MAX ||
            last - first >= COX_CCS_MAX_PES - order->pe_count)
            return cox_fail(err, EINVAL, "--pe takes `all`, or a list such as 0,2-5, not '%s'",
                            list);
        while (first <= last)
            order->pes[order->pe_count++] = (int)first++;
    }
    return 0;
}

static int read_order(const struct cox_args *args, struct order *order, struct cox_error *err)
{
    const char *pes = cox_args_value(args, "pe");
    const char *timeout = cox_args_value(args, "timeout");
    int64_t timeout_ms = DEFAULT_TIMEOUT_MS;
    order->handler = args->words[1];
    if (!*order->handler || strlen(order->handler) >= COX_CCS_NAME_BYTES)
        return cox_fail(err, EINVAL, "a handler's name has 1 to %d bytes", COX_CCS_NAME_BYTES - 1);
    if (read_server(args->words[0], &order->server, err) < 0 ||
        read_pes(pes ? pes : "0", order, err) < 0 ||
        (timeout && cox_timeout_parse(timeout, &timeout_ms, err) < 0))
        return -1;
    order->timeout_ms = timeout_ms && timeout_ms <= INT_MAX ? (int)timeout_ms : -1;
    return 0;
}

static int read_data(const char *word, struct cox_buf *data, struct cox_error *err)
{
    if (!cox_streq(word, "-")) {
        cox_buf_add_str(data, word ? word : "");
        return 0;
    }
    for (ssize_t count = 1; count > 0;) {
        count = cox_read_all(STDIN_FILENO, cox_buf_reserve(data, BUFSIZ), BUFSIZ);
        if (count < 0)
            return cox_fail_errno(err, "cannot read the standard input");
        cox_buf_commit(data, (size_t)count);
        if (data->size > MOST_INPUT_BYTES)
            return cox_fail(err, EFBIG, "the standard input has over %s",
                            cox_size_label(MOST_INPUT_BYTES).text);
    }
    return 0;
}

static void print_reply(const struct cox_args *args, const char *data, size_t size)
{
    struct cox_buf hex = {0};
    bool as_json = cox_args_flag(args, "json");
    bool is_binary = size > 1 && memchr(data, '\0', size - 1);
    bool on_terminal = isatty(STDOUT_FILENO);
    bool as_hex = cox_args_flag(args, "hex") || (on_terminal && is_binary);
    for (size_t i = 0; (as_json || as_hex) && i < size; i++)
        cox_buf_addf(&hex, "%02x", (unsigned char)data[i]);
    if (as_json) {
        json_t *reply = json_pack("{s:I, s:o, s:s}", "size", (json_int_t)size, "text",
                                  cox_json_bytes(data, size), "hex", cox_buf_str(&hex));
        cox_print_json(reply);
        json_decref(reply);
    } else if (!size) {
        cox_print_note("the reply is empty; if it is a refusal, `cox ccs` has said why");
    } else if (as_hex || on_terminal) {
        cox_print_text(stdout, COX_PLAIN_TEXT, as_hex ? hex.data : data);
        putchar('\n');
    } else {
        fwrite(data, 1, size, stdout);
    }
    cox_buf_free(&hex);
}

static int carry_out(const struct cox_args *args, const struct order *order, struct cox_error *err)
{
    const struct cox_endpoint *to = &order->server;
    struct cox_ccs *server = cox_ccs_connect(to->host, to->port, order->timeout_ms);
    if (!server) {
        cox_fail_errno(err, "cannot use the CCS server at %s:%d", to->host, to->port);
        return cox_error_hint(err, "`cox ccs JOB` starts one, for its own user alone");
    }
    const struct cox_buf *data = &order->data;
    void *reply = NULL;
    size_t size = 0;
    int result = order->pes
                     ? cox_ccs_multicast(server, order->handler, order->pes, order->pe_count,
                                         data->data, data->size)
                     : cox_ccs_send(server, order->handler, COX_CCS_ALL, data->data, data->size);
    if (result < 0 && errno == EINVAL)
        cox_fail(err, EINVAL, "--pe must name processors from 0 to %d, each once",
                 cox_ccs_pe_count(server) - 1);
    else if (result < 0 || (result = cox_ccs_receive(server, &reply, &size, order->timeout_ms)) < 0)
        cox_fail_errno(err, "no reply from '%s'", order->handler);
    else
        print_reply(args, reply, size);
    free(reply);
    cox_ccs_close(server);
    return result;
}

static int send_one(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    struct order order = {0};
    int code = read_order(args, &order, err) < 0 ? cox_usage_failure(args, err)
                                                 : read_data(args->words[2], &order.data, err);
    if (code == 0)
        code = carry_out(args, &order, err);
    cox_buf_free(&order.data);
    free(order.pes);
    return code;
}

const struct cox_command cox_ccs_commands[] = {
    {
        .name = "ccs send",
        .group = group,
        .summary = "send one request to a CCS server, and print the reply",
        .usage = "[ADDRESS:]PORT HANDLER [DATA|-]",
        .description = "The server is `cox ccs`, or a Charm++ program. `-` sends the standard "
                       "input. The reply is written as it is, except to a terminal.",
        .options =
            (const struct cox_option[]){
                {.name = "pe", .value = "LIST", .help = "`all`, or such as 0,2-5 (default: 0)"},
                {.name = "timeout", .value = "TIME", .help = "for the reply (default: 2m)"},
                {.name = "hex", .help = "print the reply in hexadecimal"},
                {0}},
        .example = "cox ccs send 4711 ccs_getinfo --hex\n"
                   "cox ccs send 127.0.0.1:4711 greet world --pe all",
        .min_words = 2,
        .max_words = 3,
        .json = true,
        .offline = true,
        .run = send_one,
    },
    {
        .name = "ccs",
        .group = group,
        .summary = "serve Charm++'s client-server protocol for a job",
        .usage = "[JOB]",
        .description = "Prints its address and port as Charm++ does, and serves until the job "
                       "ends; by default the newest. It listens on loopback, and takes only your "
                       "own connections. Requests go to the handlers that the program has "
                       "registered with cox_ccs_handler, and why one fails is printed here.",
        .options =
            (const struct cox_option[]){
                {.name = "port", .value = "N", .help = "listen there (default: any free port)"},
                {0}},
        .example = "cox ccs 7 --port 4711",
        .max_words = 1,
        .json = true,
        .run = serve,
    },
    {0},
};
