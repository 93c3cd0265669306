/* What the helm hears from ranks, members and the server, in any order. Each item of the input is a
 * type, and bytes: a message from one of two parts, or a steer. The deck is this file.
 * Quick runs: 4000 */
#include "base/fs.h"
#include "fuzz.h"
#include "keeper/steer/helm_core.h"
#include "model/journal.h"

#include <event2/event.h>

enum { STEER = 0, FROM_MEMBER = 1 << 16, MOST_RANKS = 64 };

static int64_t unanswered_calls;
static bool gates_raised;
static char job_dir[] = "/tmp/cox-fuzz-XXXXXX";

static const struct cox_mate idle_mate;
const struct cox_mate *const cox_mates[COX_MATE_COUNT] = {&idle_mate, &idle_mate, &idle_mate};

void cox_deck_send(struct cox_deck *deck, size_t part, uint32_t type, const void *data, size_t size)
{
    assert(part < deck->part_count && type == COX_STEER_RAISE && data && size);
    gates_raised = true;
}

void cox_deck_post_seat(struct cox_deck *deck, size_t part, uint32_t seat,
                        const struct cox_frame *frame)
{
    (void)seat;
    assert(part < deck->part_count && frame);
}

void cox_deck_post(struct cox_deck *deck, uint32_t rank, const struct cox_frame *frame)
{
    assert(rank < deck->helm->cast.ranks && frame->type == COX_STEER_CHANGE && gates_raised);
}

void cox_deck_post_all(struct cox_deck *deck, const struct cox_frame *frame)
{
    assert(deck && (frame->type != COX_STEER_CHANGE || gates_raised));
    gates_raised &= frame->type != COX_STEER_OPEN;
}

void cox_deck_read_steps(const struct cox_deck *deck, int64_t *lowest, int64_t *highest)
{
    (void)deck;
    *lowest = *highest = 0;
}

const json_t *cox_deck_replay(struct cox_deck *deck)
{
    return deck->core->replay;
}

const struct cox_gang *cox_crew_gang(const struct cox_crew *crew)
{
    (void)crew;
    abort(); /* only a timer asks, and none fires */
}

json_t *cox_balancing_check(struct cox_deck *deck, const json_t *wish, struct cox_error *err)
{
    (void)deck;
    (void)err;
    return json_deep_copy(wish);
}

void cox_report_reply(struct cox_report *report, struct cox_ticket ticket, json_t *reply)
{
    (void)report;
    assert(json_is_object(reply));
    unanswered_calls -= ticket.call;
    json_decref(reply);
}

void cox_report_json(struct cox_report *report, const char *field, json_t *value)
{
    (void)report;
    assert(field && value);
    json_decref(value);
}

void cox_report_live(struct cox_report *report)
{
    (void)report;
}

void cox_report_trouble(struct cox_report *report, enum cox_trouble kind, const char *text)
{
    assert(kind == COX_TROUBLE_PAUSE);
    cox_report_json(report, "trouble", cox_json_str(text));
}

static void call(struct cox_helm *helm, const char *op, const char *data, size_t size)
{
    json_t *request = json_pack("{s:o}", "steer", cox_json_bytes(data, size));
    unanswered_calls++;
    cox_helm_call(helm, op, request, (struct cox_ticket){.call = 1, .connection = 1});
    json_decref(request);
}

/* A million ranks are allowed, but slow. */
static bool joins_a_crowd(const struct cox_frame *frame)
{
    enum { RANKS_OFFSET = 24 };
    uint32_t ranks = 0;
    if (frame->type == COX_STEER_JOIN && frame->size >= RANKS_OFFSET + sizeof(ranks))
        memcpy(&ranks, frame->data + RANKS_OFFSET, sizeof(ranks));
    return ranks > MOST_RANKS && ranks <= COX_MAX_RANKS;
}

static void check_journal(const struct cox_task *task)
{
    char *path = cox_task_journal(task);
    struct cox_buf text = {0};
    struct cox_error err;
    cox_file_read(path, SIZE_MAX / 2, &text, &err);
    json_t *entries = cox_journal_parse(text.data, text.size, &err);
    assert(entries);
    for (size_t i = 0; i < json_array_size(entries); i++)
        assert(strcmp(cox_json_word(json_array_get(entries, i), "state"), "pending") != 0);
    json_decref(entries);
    cox_buf_free(&text);
    free(path);
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_spec spec = {.paused = size % 2};
    struct cox_task task = {.spec = &spec, .job_dir = job_dir};
    struct cox_site site = {.base = event_base_new()};
    struct cox_deck_core core = {0};
    struct cox_deck deck = {.site = &site, .task = &task, .part_count = 2, .core = &core};
    memcpy(job_dir + sizeof(job_dir) - 7, "XXXXXX", 7);
    if (!mkdtemp(job_dir))
        abort();
    deck.helm = cox_helm_create(&deck);
    for (struct cox_reader reader = {data, size, false};;) {
        uint32_t type = cox_get_u32(&reader);
        struct cox_frame frame = {.type = type % FROM_MEMBER};
        frame.data = cox_get_bytes(&reader, &frame.size);
        if (reader.failed)
            break;
        if (type == STEER)
            call(deck.helm, "steer", frame.data, frame.size);
        else if (!joins_a_crowd(&frame))
            cox_helm_hear(deck.helm, type >= FROM_MEMBER, &frame);
    }
    call(deck.helm, "offer", "", 0);
    cox_helm_finish(deck.helm, &(struct cox_outcome){0});
    assert(!unanswered_calls && !gates_raised);
    cox_helm_destroy(deck.helm);
    check_journal(&task);
    cox_tree_remove(job_dir, &(struct cox_error){0});
    event_base_free(site.base);
}

/* Empties `body`. Rank 1 is the member's. */
static void add_item(struct cox_buf *seed, uint32_t type, uint32_t rank, int64_t id,
                     struct cox_buf *body)
{
    struct cox_buf item = {0};
    if (type != COX_STEER_STEPS) {
        cox_put_u32(&item, 1);
        cox_put_u32(&item, rank);
    }
    cox_put_i64(&item, id);
    cox_buf_add(&item, cox_buf_str(body), body->size);
    cox_put_u32(seed, type + rank * FROM_MEMBER);
    cox_put_bytes(seed, item.data, item.size);
    cox_buf_free(&item);
    cox_buf_free(body);
}

static void add_rank(struct cox_buf *seed, uint32_t rank)
{
    static const char *const declared[][2] = {
        {"d", ""},    {"i", ""}, {"b", ""},
        {"c", "x|y"}, {"t", ""}, {"go", "a: ints 0..9 = '1-2', r: region(f) = '', w: p|q = p"},
        {"h", ""}};
    struct cox_buf body = {0};
    cox_put_i64(&body, 1);
    cox_put_u32(&body, 2);
    add_item(seed, COX_STEER_JOIN, rank, 0, &body);
    for (uint32_t kind = 1; kind <= COX_COUNT(declared); kind++) {
        cox_put_u32(&body, kind);
        for (size_t i = 0; i < 2; i++)
            cox_put_bytes(&body, declared[kind - 1][i], strlen(declared[kind - 1][i]));
        for (int64_t i = 0; i < 3; i++)
            cox_put_i64(&body, 5 * (i % 2));
        add_item(seed, COX_STEER_DECLARE, rank, 0, &body);
    }
    add_item(seed, COX_STEER_READY, rank, 1, &body);
}

void fuzz_sow(void)
{
    static const char *const steers[] = {
        "{\"set\":{\"d\":0,\"i\":\"3\",\"b\":true,\"c\":\"y\",\"t\":\"a\"},\"request_id\":\"r\"}",
        "{\"action\":\"go\",\"args\":{\"r\":\"0,0,1,1\"},\"ranks\":\"1\"}",
        "{\"handler\":\"h\",\"data\":\"x\"}", "{\"control\":\"step\",\"steps\":2}",
        "{\"control\":\"resume\"}"};
    for (size_t i = 0; i < COX_COUNT(steers); i++) {
        struct cox_buf seed = {0};
        struct cox_buf body = {0};
        add_rank(&seed, 0);
        add_rank(&seed, 1);
        cox_put_u32(&seed, STEER);
        cox_put_bytes(&seed, steers[i], strlen(steers[i]));
        for (uint32_t rank = 0; rank < 2; rank++) {
            for (int field = 0; field < 3; field++)
                cox_put_i64(&body, field < 2);
            add_item(&seed, COX_STEER_STEPS, rank, 1, &body);
        }
        for (uint32_t rank = 0; rank < 2; rank++) {
            cox_put_u32(&body, 2 * rank);
            cox_buf_add_str(&body, "fine");
            add_item(&seed, COX_STEER_APPLIED, rank, 1, &body);
            add_item(&seed, COX_STEER_ANSWER, rank, 1, &body);
            add_item(&seed, COX_STEER_PARKED, rank, 3, &body);
        }
        add_item(&seed, COX_STEER_LEFT, 1, 3, &body);
        add_rank(&seed, 1);
        add_item(&seed, COX_STEER_LEFT, 0, 3, &body);
        fuzz_seed(&seed);
    }
}
