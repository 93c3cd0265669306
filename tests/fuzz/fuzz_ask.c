/* A run of frames for a keeper's asks, on real sockets: from two of its processes if their id is 0
 * or 1, and otherwise from its agent. What it sends up must be sound.
 * Quick runs: 4000 */
#include "fuzz.h"
#include "keeper/asks.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PROCESSES = 2, AGENT = PROCESSES, RUN = 7, HANG_UP = COX_MSG_LAST_OF_ASKS };

static const char key[] = "key";

static void check_content(struct cox_ask_bytes content)
{
    struct cox_ask_bytes body;
    struct cox_ask_bytes again;
    struct cox_buf encoded = {0};
    json_t *fields = cox_ask_content_decode(content, &body);
    if (!fields)
        return;
    assert(body.data + body.size == content.data + content.size);
    cox_ask_content_encode(fields, body, &encoded);
    json_decref(fields);
    fields = cox_ask_content_decode((struct cox_ask_bytes){encoded.data, encoded.size}, &again);
    assert(again.size == body.size && memcmp(again.data, body.data, body.size) == 0);
    json_decref(fields);
    cox_buf_free(&encoded);
}

static void check_sent_up(int fd)
{
    struct cox_buf sent = {0};
    ssize_t count = recv(fd, cox_buf_reserve(&sent, 1 << 16), 1 << 16, MSG_DONTWAIT);
    struct cox_frame frame;
    struct cox_ask_note note;
    for (int64_t at = 0, used = 0;
         count > at && (used = cox_frame_decode(sent.data + at, (size_t)(count - at),
                                                COX_MAX_FRAME_BYTES, &frame)) > 0;
         at += used)
        assert(frame.id == RUN &&
               (frame.type == COX_MSG_ASK_AGAIN || cox_ask_note_decode(&frame, &note)));
    cox_buf_free(&sent);
}

static void from_process(struct cox_keeper_asks *asks, struct cox_inquirer **inquirer,
                         struct cox_conn *conn, const struct cox_frame *frame)
{
    if (frame->type == HANG_UP) {
        cox_inquirer_destroy(*inquirer);
        *inquirer = NULL;
    } else if (frame->type != COX_MSG_ASKER) {
        cox_inquirer_on_frame(*inquirer, conn, frame);
    } else if (!*inquirer) {
        *inquirer = cox_inquirer_create(asks, conn, frame, key);
    }
}

void fuzz_try(const char *data, size_t size)
{
    static const struct cox_conn_ops deaf = {0};
    struct event_base *base = event_base_new();
    struct cox_report *report = cox_report_create(base);
    struct cox_keeper_asks *asks = cox_keeper_asks_create(report);
    struct cox_inquirer *inquirers[PROCESSES] = {0};
    struct cox_conn *conns[PROCESSES + 1];
    int pairs[PROCESSES + 1][2];
    for (size_t i = 0; i <= PROCESSES; i++) {
        socketpair(AF_UNIX, SOCK_STREAM, 0, pairs[i]);
        conns[i] = cox_conn_create(base, pairs[i][0], &deaf, NULL);
    }
    cox_report_begin(report, RUN);
    cox_keeper_asks_attach(asks, conns[AGENT]);

    struct cox_frame frame;
    struct cox_ask_note note;
    for (int64_t used = 0; (used = cox_frame_decode(data, size, size, &frame)) > 0;
         data += used, size -= (size_t)used) {
        char *copy = memcpy(cox_alloc(frame.size, 1), frame.data, frame.size);
        frame.data = copy; /* so that ASan sees its end */
        check_content(cox_ask_note_decode(&frame, &note)
                          ? note.content
                          : (struct cox_ask_bytes){frame.data, frame.size});
        if (frame.id >= 0 && frame.id < PROCESSES)
            from_process(asks, &inquirers[frame.id], conns[frame.id], &frame);
        else
            cox_keeper_asks_on_order(asks, &frame);
        free(copy);
    }

    cox_keeper_asks_end_run(asks);
    cox_conn_flush(conns[AGENT]);
    check_sent_up(pairs[AGENT][1]);
    for (size_t i = 0; i < PROCESSES; i++)
        cox_inquirer_destroy(inquirers[i]);
    cox_keeper_asks_destroy(asks);
    for (size_t i = 0; i <= PROCESSES; i++) {
        cox_conn_destroy(conns[i]);
        close(pairs[i][1]);
    }
    cox_report_destroy(report);
    event_base_free(base);
}

static void add_frame(struct cox_buf *input, uint32_t type, int64_t id,
                      const struct cox_buf *payload)
{
    cox_put_u32(input, (uint32_t)payload->size);
    cox_put_u32(input, type);
    cox_put_i64(input, id);
    cox_buf_add(input, cox_buf_str(payload), payload->size);
}

void fuzz_sow(void)
{
    static const uint32_t sequels[] = {COX_MSG_ASK_RECEIPT, COX_MSG_ASK_WITHDRAW, HANG_UP};
    struct cox_buf greeting = {0};
    struct cox_buf content = {0};
    cox_put_u32(&greeting, COX_ASK_VERSION);
    cox_put_u32(&greeting, COX_ASKER_CONFIRMS);
    cox_put_bytes(&greeting, key, strlen(key));
    json_t *fields = json_pack("{s:s, s:i}", "op", "recv", "tag", 3);
    cox_ask_content_encode(fields, (struct cox_ask_bytes){"body", 4}, &content);
    json_decref(fields);
    for (uint32_t flags = 0; flags <= COX_ANSWER_WITHDRAWN; flags++) {
        struct cox_buf input = {0};
        struct cox_buf answer = {0};
        cox_ask_note_encode(&(struct cox_ask_note){.flags = flags,
                                                   .number = 1,
                                                   .content = {content.data, content.size}},
                            &answer);
        for (int64_t process = 0; process < PROCESSES; process++) {
            add_frame(&input, COX_MSG_ASKER, process, &greeting);
            add_frame(&input, COX_MSG_ASK, process, &content);
        }
        add_frame(&input, COX_MSG_ASK_ANSWER, RUN, &answer);
        add_frame(&input, sequels[flags % COX_COUNT(sequels)], 0, &(struct cox_buf){0});
        add_frame(&input, COX_MSG_ASK_AGAIN, RUN, &(struct cox_buf){0});
        cox_buf_free(&answer);
        fuzz_seed(&input);
    }
    cox_buf_free(&greeting);
    cox_buf_free(&content);
}
