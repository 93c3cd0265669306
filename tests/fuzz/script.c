/* Text is too slow a way to many slices, so this drives a recorder from bytes. */
#include "timelines.h"

enum { CALL_BYTES = 3, CONTAINERS = 4 };
enum type { HOLDER = 1, STATE, VARIABLE, EVENT, LINK };
enum call {
    PUSH,
    POP,
    SET_STATE,
    RESET,
    SET,
    ADD,
    GAP,
    MARK,
    LEAVE,
    ARRIVE,
    DESTROY,
    FLUSH,
    CALLS
};

static int call(struct cox_recorder *recorder, const unsigned char *bytes, double time,
                struct cox_error *err)
{
    static const char *const names[] = {"a", "b c", "", "=1"};
    enum call which = bytes[0] % CALLS;
    uint32_t container = 1 + bytes[2] % CONTAINERS;
    struct cox_value_ref value = {0, names[bytes[2] >> 2 & 3]};
    bool at_end = which == POP || which == ARRIVE || which == DESTROY;
    const char *details = bytes[2] < 128 ? NULL
                          : at_end       ? "Send\0late\0"
                                         : "isize\0"
                                           "12\0";
    struct cox_moment state = {time, container, STATE};
    struct cox_moment variable = {time, container, VARIABLE};
    struct cox_link_half half = {which == ARRIVE, container, names[bytes[2] >> 4 & 1], value,
                                 details};
    switch (which) {
    case PUSH:
        return cox_record_push(recorder, state, value, details, err);
    case POP:
        return cox_record_pop(recorder, state, details, err);
    case SET_STATE:
        return cox_record_state(recorder, state, value, details, err);
    case RESET:
    case GAP:
        return cox_record_reset(recorder, which == GAP ? variable : state, err);
    case SET:
        return cox_record_set(recorder, variable, bytes[2] >> 2, details, err);
    case ADD:
        return cox_record_add(recorder, variable, 0.1, details, err);
    case MARK:
        return cox_record_event(recorder, (struct cox_moment){time, container, EVENT}, value,
                                details, err);
    case LEAVE:
    case ARRIVE:
        return cox_record_link_half(recorder, (struct cox_moment){time, 0, LINK}, &half, err);
    case DESTROY:
        return cox_record_destroy(recorder, time, container, NULL, err);
    default:
        return cox_recorder_flush(recorder, err);
    }
}

bool fuzz_play_script(const void *arg, struct cox_slice_sink sink)
{
    const struct cox_buf *script = arg;
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_recorder *recorder = cox_recorder_create(catalog, sink);
    struct cox_error err;
    for (enum cox_type_kind kind = 0; kind <= COX_LINK_TYPE; kind++) {
        bool in_root = kind == COX_CONTAINER_TYPE || kind == COX_LINK_TYPE;
        struct cox_type type = {cox_type_kind_name(kind), kind, .parent = in_root ? 0 : HOLDER};
        type.from_type = type.to_type = kind == COX_LINK_TYPE ? HOLDER : 0;
        cox_catalog_add_type(catalog, type, &err);
    }
    for (uint32_t id = 1; id <= CONTAINERS; id++)
        cox_catalog_add_container(catalog, (struct cox_container){"c", HOLDER, .parent = id / 3},
                                  &err);
    int result = 0;
    int eighths = 0;
    for (size_t at = 0; at + CALL_BYTES <= script->size && result == 0; at += CALL_BYTES) {
        const unsigned char *bytes = (const unsigned char *)script->data + at;
        eighths += (signed char)bytes[1];
        result = call(recorder, bytes, eighths / 8.0, &err);
    }
    result = result < 0 ? -1 : cox_recorder_finish(recorder, &err);
    cox_recorder_destroy(recorder);
    cox_catalog_destroy(catalog);
    return result == 0;
}

void fuzz_write_script(struct cox_buf *script, unsigned calls)
{
    for (unsigned i = 0; i < calls; i++) {
        unsigned which = i * 5 % CALLS;
        unsigned char bytes[] = {which == DESTROY && i + CALLS < calls ? PUSH : which, i % 3,
                                 i * 37};
        cox_buf_add(script, bytes, sizeof(bytes));
    }
}
