/* Each registration goes to the keeper at once, so that a rank can be steered while it is still
 * blocked on the way to its first step. */
#include "libcox/offer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MESSAGE_BYTES = 2 * COX_MAX_DECLARED_TEXT_BYTES + 256 };

/* It never moves, since an action may register another. */
static struct cox_offered offer[COX_MAX_DECLARATIONS];
static size_t offer_count;

const struct cox_offered *cox_offered_find(const char *name, bool handler)
{
    for (size_t i = 0; name && i < offer_count; i++) {
        if ((offer[i].kind == COX_DECLARED_HANDLER) == handler && strcmp(offer[i].name, name) == 0)
            return &offer[i];
    }
    return NULL;
}

void cox_offer_clear(void)
{
    while (offer_count)
        free(offer[--offer_count].text);
}

static int check_handler_name(const char *name)
{
    size_t size = 0;
    while (name && name[size] >= ' ' && name[size] <= '~')
        size++;
    if (!size || name[size] || size > COX_MAX_HANDLER_NAME_BYTES)
        return cox_lib_fail("'%.80s' cannot name a handler: use 1 to %d characters of ASCII",
                            name ? name : "", COX_MAX_HANDLER_NAME_BYTES);
    return 0;
}

static void add_first_value(struct cox_slate *slate, const struct cox_offered *item)
{
    union cox_number value = {0};
    if (item->kind == COX_DECLARED_TEXT) {
        cox_slate_text(slate, item->variable);
        return;
    }
    if (item->kind == COX_DECLARED_BOOL)
        value.whole = *(const bool *)item->variable;
    else if (item->size == sizeof(int))
        value.whole = *(const int *)item->variable;
    else if (item->size == sizeof(value))
        memcpy(&value, item->variable, sizeof(value));
    cox_slate_i64(slate, value.whole);
}

static int declare(const char *name, struct cox_offered item, const char *text)
{
    bool is_handler = item.kind == COX_DECLARED_HANDLER;
    cox_init_once();
    if ((is_handler ? check_handler_name(name) : cox_lib_check_name(name)) < 0)
        return -1;
    if (item.kind >= COX_DECLARED_ACTION ? !item.action && !item.handler : !item.variable)
        return cox_lib_fail("'%s' is registered with a null pointer", name);
    if (cox_offered_find(name, is_handler))
        return cox_lib_fail("'%s' is registered twice", name);
    if (offer_count == COX_MAX_DECLARATIONS)
        return cox_lib_fail("cannot register '%s': the limit is %d parameters and actions", name,
                            COX_MAX_DECLARATIONS);
    if (text && strlen(text) > COX_MAX_DECLARED_TEXT_BYTES)
        return cox_lib_fail("the choices or arguments of '%s' have over %d bytes", name,
                            COX_MAX_DECLARED_TEXT_BYTES);
    if (text && !(item.text = strdup(text)))
        return cox_lib_fail("cannot register '%s': out of memory", name);
    snprintf(item.name, sizeof(item.name), "%s", name);
    offer[offer_count++] = item;

    char message[MESSAGE_BYTES];
    struct cox_slate slate = {.data = message, .capacity = sizeof(message)};
    cox_slate_u32(&slate, item.kind);
    cox_slate_text(&slate, name);
    cox_slate_text(&slate, text ? text : "");
    cox_slate_i64(&slate, item.min.whole);
    cox_slate_i64(&slate, item.max.whole);
    add_first_value(&slate, &item);
    cox_link_send(COX_STEER_DECLARE, 0, message, slate.size, NULL, 0);
    return 0;
}

static int refuse_range(const char *name)
{
    cox_init_once();
    return cox_lib_fail("the range of '%.80s' is empty: give the lowest value first",
                        name ? name : "");
}

int cox_param_double(const char *name, double *value, double min, double max)
{
    struct cox_offered item = {.kind = COX_DECLARED_DOUBLE,
                               .variable = value,
                               .size = sizeof(*value),
                               .min.real = min,
                               .max.real = max};
    return min <= max ? declare(name, item, NULL) : refuse_range(name);
}

static int declare_whole(const char *name, void *value, size_t size, int64_t min, int64_t max)
{
    struct cox_offered item = {.kind = COX_DECLARED_INT,
                               .variable = value,
                               .size = size,
                               .min.whole = min,
                               .max.whole = max};
    return min <= max ? declare(name, item, NULL) : refuse_range(name);
}

int cox_param_int(const char *name, int *value, int min, int max)
{
    return declare_whole(name, value, sizeof(*value), min, max);
}

int cox_param_int64(const char *name, int64_t *value, int64_t min, int64_t max)
{
    return declare_whole(name, value, sizeof(*value), min, max);
}

int cox_param_bool(const char *name, bool *value)
{
    struct cox_offered item = {
        .kind = COX_DECLARED_BOOL, .variable = value, .size = sizeof(*value), .max.whole = 1};
    return declare(name, item, NULL);
}

int cox_param_choice(const char *name, int *index, const char *choices)
{
    struct cox_offered item = {
        .kind = COX_DECLARED_CHOICE, .variable = index, .size = sizeof(*index)};
    return declare(name, item, choices ? choices : "");
}

int cox_param_text(const char *name, char *value, size_t capacity)
{
    size_t size = capacity <= COX_MAX_DECLARED_TEXT_BYTES ? capacity : COX_MAX_DECLARED_TEXT_BYTES;
    struct cox_offered item = {
        .kind = COX_DECLARED_TEXT, .variable = value, .size = size, .max.whole = (int64_t)size};
    cox_init_once();
    if (value && !memchr(value, '\0', size))
        return cox_lib_fail("the text of '%.80s' does not end within %zu bytes", name ? name : "",
                            size);
    return declare(name, item, NULL);
}

int cox_action(const char *name, const char *arguments, cox_action_fn *run, void *user)
{
    struct cox_offered item = {.kind = COX_DECLARED_ACTION, .variable = user, .action = run};
    return declare(name, item, arguments);
}

int cox_ccs_handler(const char *name, cox_handler_fn *run, void *user, enum cox_merge merge)
{
    struct cox_offered item = {
        .kind = COX_DECLARED_HANDLER, .variable = user, .handler = run, .max.whole = merge};
    return declare(name, item, NULL);
}

int cox_read_only(const char *name)
{
    bool found = false;
    for (size_t i = 0; name && i < offer_count; i++) {
        if (offer[i].kind >= COX_DECLARED_ACTION && strcmp(offer[i].name, name) == 0)
            found = offer[i].read_only = true;
    }
    if (!found)
        return cox_lib_fail("'%.80s' is no action or handler that is registered", name ? name : "");
    cox_link_send(COX_STEER_READ_ONLY, 0, name, strlen(name), NULL, 0);
    return 0;
}

int cox_describe(const char *name, const char *help)
{
    if (!cox_offered_find(name, false))
        return cox_lib_fail("cannot describe '%.80s', which is not registered", name ? name : "");
    if (!help || strlen(help) > COX_MAX_DECLARED_TEXT_BYTES)
        return cox_lib_fail("the help of '%s' must be text of up to %d bytes", name,
                            COX_MAX_DECLARED_TEXT_BYTES);
    char message[MESSAGE_BYTES];
    struct cox_slate slate = {.data = message, .capacity = sizeof(message)};
    cox_slate_text(&slate, name);
    cox_slate_text(&slate, help);
    cox_link_send(COX_STEER_DESCRIBE, 0, message, slate.size, NULL, 0);
    return 0;
}
