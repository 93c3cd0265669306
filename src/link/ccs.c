#include "link/ccs.h"

#include "base/mem.h"
#include "base/text.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { INT_BYTES = 4, PE_AT = 4, NAME_AT = 8, ALL_PES = -1, AUTHENTICATED = 0x80 };

static int32_t int_at(const char *data)
{
    uint32_t value = 0;
    memcpy(&value, data, sizeof(value));
    return (int32_t)ntohl(value);
}

void cox_ccs_put_int(struct cox_buf *out, uint32_t value)
{
    value = htonl(value);
    cox_buf_add(out, &value, sizeof(value));
}

int32_t cox_ccs_request_pe(const struct cox_ccs_request *request, size_t index)
{
    return int_at(request->pes + index * INT_BYTES);
}

/* What follows the NUL is not looked at: clients leave rubbish there. */
static int decode_name(const char *field, char name[COX_CCS_NAME_BYTES], struct cox_error *err)
{
    size_t size = 0;
    while (size < COX_CCS_NAME_BYTES && field[size] >= ' ' && field[size] <= '~')
        size++;
    if (!size || size == COX_CCS_NAME_BYTES || field[size])
        return cox_fail(err, EINVAL, "the handler's name is not 1 to %d characters of ASCII",
                        COX_CCS_NAME_BYTES - 1);
    memcpy(name, field, size + 1);
    return 0;
}

int cox_ccs_decode(const char *data, size_t size, struct cox_ccs_request *request,
                   struct cox_error *err)
{
    *request = (struct cox_ccs_request){0};
    if (size && (uint8_t)*data == AUTHENTICATED)
        return cox_fail(err, EPROTO, "the client has a key, and none is used here");
    if (size >= INT_BYTES && (uint32_t)int_at(data) > COX_CCS_MAX_DATA_BYTES)
        return cox_fail(err, EFBIG, "its %" PRIu32 " bytes are over the limit of 1 MiB",
                        (uint32_t)int_at(data));
    if (size < COX_CCS_HEADER_BYTES)
        return 0;
    if (decode_name(data + NAME_AT, request->handler, err) < 0)
        return -1;
    int32_t pe = int_at(data + PE_AT);
    if (pe < -COX_CCS_MAX_PES)
        return cox_fail(err, E2BIG, "it names over %d processors", COX_CCS_MAX_PES);
    size_t listed = pe < ALL_PES ? (size_t)-pe : 0;
    size_t data_at = COX_CCS_HEADER_BYTES + listed * INT_BYTES;
    request->size = (size_t)int_at(data);
    if (size < data_at + request->size)
        return 0;
    request->data = data + data_at;
    request->pes = data + (listed ? COX_CCS_HEADER_BYTES : PE_AT);
    request->pe_count = pe >= 0 ? 1 : listed;
    for (size_t i = 0; i < listed; i++) {
        if (cox_ccs_request_pe(request, i) < 0)
            return cox_fail(err, EINVAL, "there is no processor %" PRId32,
                            cox_ccs_request_pe(request, i));
    }
    return 1;
}

union item {
    int32_t whole;
    double real;
    uint8_t bits;
};

enum operation { SUM_INT, MIN_INT, MAX_INT, SUM_DOUBLE, MIN_DOUBLE, MAX_DOUBLE, AND, OR, CONCAT };

static union item combine(enum operation operation, union item a, union item b)
{
    switch (operation) {
    case SUM_INT:
        return (union item){.whole = (int32_t)((uint32_t)a.whole + (uint32_t)b.whole)};
    case MIN_INT:
        return a.whole < b.whole ? a : b;
    case MAX_INT:
        return a.whole > b.whole ? a : b;
    case SUM_DOUBLE:
        return (union item){.real = a.real + b.real};
    case MIN_DOUBLE:
        return (union item){.real = fmin(a.real, b.real)};
    case MAX_DOUBLE:
        return (union item){.real = fmax(a.real, b.real)};
    case AND:
        return (union item){.bits = a.bits & b.bits};
    default:
        return (union item){.bits = a.bits | b.bits};
    }
}

static int fold(enum operation operation, struct cox_buf *sum, const struct cox_buf *next,
                struct cox_error *err)
{
    size_t width = operation <= MAX_INT ? sizeof(int32_t) : operation < AND ? sizeof(double) : 1;
    if (next->size % width)
        return cox_fail(err, EINVAL, "its %zu bytes are not numbers of %zu", next->size, width);
    if (operation == CONCAT || !sum->size || !next->size) {
        cox_buf_add(sum, cox_buf_str(next), next->size);
        return 0;
    }
    if (next->size != sum->size)
        return cox_fail(err, EINVAL, "it has %zu bytes, and those before it %zu", next->size,
                        sum->size);
    for (size_t at = 0; at < sum->size; at += width) {
        union item a = {.real = 0};
        union item b = {.real = 0};
        memcpy(&a, sum->data + at, width);
        memcpy(&b, next->data + at, width);
        a = combine(operation, a, b);
        memcpy(sum->data + at, &a, width);
    }
    return 0;
}

int cox_ccs_merge(const char *merge, const json_t *replies, struct cox_buf *out,
                  struct cox_error *err)
{
    static const char *const names[CONCAT] = {"sum_int",    "min_int",    "max_int", "sum_double",
                                              "min_double", "max_double", "and",     "or"};
    enum operation operation = json_array_size(replies) > 1 ? SUM_INT : CONCAT;
    while (operation < CONCAT && !cox_streq(merge, names[operation]))
        operation++;
    int result = 0;
    for (size_t i = 0; result == 0 && i < json_array_size(replies); i++) {
        const json_t *reply = json_array_get(replies, i);
        struct cox_buf text = {0};
        cox_json_to_buf(json_object_get(reply, "text"), &text);
        result = cox_json_bool(reply, "failed")
                     ? cox_fail(err, ECANCELED, "%.300s", cox_buf_str(&text))
                     : fold(operation, out, &text, err);
        if (result < 0)
            cox_error_prefix(err, "the reply of rank %" PRId64, cox_json_int(reply, "rank", 0));
        cox_buf_free(&text);
    }
    return result;
}
