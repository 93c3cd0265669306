#include "keeper/steer/order.h"

#include "keeper/steer/message.h"
#include "link/wire.h"
#include "model/ranges.h"

#include <string.h>

/* Numbers at any depth go into one list. Returns the form, which their types decide. */
static enum cox_value_form flatten(const json_t *value, struct cox_buf *out)
{
    enum cox_value_form form = COX_FORM_INTS;
    if (cox_json_to_buf(value, out))
        return COX_FORM_TEXT;
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            form = flatten(json_array_get(value, i), out);
        return form;
    }
    int64_t bits = json_is_true(value) ? 1 : json_integer_value(value);
    if (json_is_real(value)) {
        double real = json_real_value(value);
        memcpy(&bits, &real, sizeof(bits));
        form = COX_FORM_DOUBLES;
    }
    cox_put_i64(out, bits);
    return form;
}

static void put_value(const char *name, const json_t *value, struct cox_buf *out)
{
    struct cox_buf data = {0};
    cox_put_bytes(out, name, strlen(name));
    cox_put_u32(out, flatten(value, &data));
    cox_put_bytes(out, cox_buf_str(&data), data.size);
    cox_buf_free(&data);
}

void cox_order_encode(const json_t *entry, struct cox_buf *out)
{
    const char *action = cox_json_word(entry, "action");
    const char *handler = cox_json_word(entry, "handler");
    const char *name = action ? action : handler ? handler : "";
    json_t *set = json_object_get(entry, "set");
    cox_put_i64(out, cox_json_int(entry, "step", 0));
    cox_put_u32(out, action    ? COX_CHANGE_ACTION
                     : handler ? COX_CHANGE_HANDLER
                     : set     ? COX_CHANGE_SET
                               : COX_CHANGE_BALANCE);
    cox_put_bytes(out, name, strlen(name));
    if (handler)
        put_value("data", json_object_get(entry, "data"), out);
    json_t *values = set ? set : json_object_get(entry, "args");
    json_t *value = NULL;
    json_object_foreach (values, name, value)
        put_value(name, value, out);
}

bool cox_order_is_for(const json_t *entry, uint32_t rank)
{
    const char *ranks = cox_json_word(entry, "ranks");
    return !ranks || cox_ranges_include(ranks, rank);
}
