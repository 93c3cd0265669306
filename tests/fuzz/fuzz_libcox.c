/* What libcox reads from its keeper: the input is a series of frames, given to a program that has a
 * parameter of each type, an action and a handler. */
#include "fuzz.h"
#include "keeper/steer/order.h"
#include "libcox/offer.h"
#include "link/wire.h"

static struct cox_reader input;
static struct cox_gate gate;

static struct {
    double real;
    int whole, choice;
    bool flag;
    char text[4];
} knobs;

static struct cox_note *on_receive(struct cox_stepper *stepper)
{
    (void)stepper;
    uint32_t type = cox_get_u32(&input);
    int64_t id = cox_get_i64(&input);
    size_t size = 0;
    const char *data = cox_get_bytes(&input, &size);
    if (input.failed)
        return NULL;
    struct cox_note *note = cox_alloc(1, sizeof(*note) + size);
    *note = (struct cox_note){.type = type, .id = id, .size = size};
    memcpy(note->data, data, size);
    return note;
}

static void on_tell(struct cox_stepper *stepper, uint32_t type)
{
    (void)stepper;
    assert(type == COX_STEER_READY || type == COX_STEER_PARKED);
}

static void on_request(void *user, const void *data, size_t size)
{
    (void)user;
    cox_reply_to(cox_reply_later(), data, size);
}

static void on_action(void *user)
{
    const int64_t *ids = NULL;
    const struct cox_rect *cells = NULL;
    size_t id_count = cox_arg_ints("a", &ids);
    size_t cell_count = cox_arg_region("a", &cells);
    (void)user;
    (void)cox_arg_double("a");
    if (id_count)
        cox_reply_data(ids, id_count * sizeof(*ids));
    else if (cell_count)
        cox_reply_data(cells, cell_count * sizeof(*cells));
    else
        cox_refuse(cox_arg_text("a"));
}

void fuzz_try(const char *data, size_t size)
{
    static const struct cox_stepper_ops ops = {
        .receive = on_receive, .apply = cox_change_apply, .tell = on_tell};
    memset(&knobs, 0, sizeof(knobs));
    cox_param_double("d", &knobs.real, -1, 1);
    cox_param_int("i", &knobs.whole, 0, 9);
    cox_param_bool("b", &knobs.flag);
    cox_param_choice("c", &knobs.choice, "x| y z |w");
    cox_param_text("t", knobs.text, sizeof(knobs.text));
    cox_action("go", NULL, on_action, NULL);
    cox_ccs_handler("h", on_request, NULL, COX_MERGE_CONCAT);
    input = (struct cox_reader){data, size, false};
    cox_self.stepper = (struct cox_stepper){.gate = &gate, .ops = &ops};
    for (uint64_t step = 1; step <= 8; step++) {
        cox_gate_post(&gate, cox_self.stepper.received + 1);
        cox_step();
    }
    assert(knobs.real >= -1 && knobs.real <= 1 && knobs.whole >= 0 && knobs.whole <= 9);
    assert(knobs.choice >= 0 && knobs.choice <= 2 && memchr(knobs.text, 0, sizeof(knobs.text)));
    cox_finish();
}

static void add_frame(struct cox_buf *seed, uint32_t type, int64_t id, const struct cox_buf *body)
{
    cox_put_u32(seed, type);
    cox_put_i64(seed, id);
    cox_put_bytes(seed, cox_buf_str(body), body->size);
}

void fuzz_sow(void)
{
    static const char *const entries[] = {
        "{\"step\":2,\"set\":{\"d\":0.5,\"i\":3,\"b\":true,\"c\":\"y z\",\"t\":\"abc\"}}",
        "{\"step\":1,\"action\":\"go\",\"args\":{\"a\":[1,2,3]}}",
        "{\"step\":3,\"action\":\"go\",\"args\":{\"a\":[[0.0,0.0,1.0,1.0]]}}",
        "{\"step\":1,\"handler\":\"h\",\"data\":\"hello\"}", "{\"step\":1,\"balance\":{}}"};
    for (size_t i = 0; i < COX_COUNT(entries); i++) {
        json_t *entry = json_loads(entries[i], 0, NULL);
        struct cox_buf seed = {0};
        struct cox_buf order = {0};
        add_frame(&seed, COX_STEER_HOLD, 0, &order);
        add_frame(&seed, COX_STEER_UNTIL, 4, &order);
        cox_order_encode(entry, &order);
        add_frame(&seed, COX_STEER_CHANGE, 1, &order);
        cox_buf_free(&order);
        for (int j = 0; j < 4; j++)
            add_frame(&seed, COX_STEER_OPEN, 0, &order);
        fuzz_seed(&seed);
        json_decref(entry);
    }
}
