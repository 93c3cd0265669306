/* The input comes to the panel's mate as a rank's message, and then as another keeper's. */
#include "fuzz.h"
#include "keeper/steer/helm.h"
#include "keeper/steer/panel.h"

static const struct cox_cast cast = {.launch = 1};
static void *mate;
static bool served;

void cox_deck_send(struct cox_deck *deck, size_t part, uint32_t type, const void *data, size_t size)
{
    (void)deck;
    cox_panel_mate.from_part(mate, part, &(struct cox_frame){type, 0, data, size});
}

const struct cox_cast *cox_helm_cast(const struct cox_helm *helm)
{
    (void)helm;
    return &cast;
}

void cox_helm_touch(struct cox_helm *helm)
{
    (void)helm;
}

/* The server has to be able to read it. */
void cox_report_reply(struct cox_report *report, struct cox_ticket ticket, json_t *reply)
{
    (void)report;
    (void)ticket;
    struct cox_buf text = {0};
    cox_json_dump(reply, &text);
    json_t *read = cox_json_parse(text.data, text.size, &(struct cox_error){0});
    assert(json_equal(read, reply));
    served = json_object_get(reply, "source");
    json_decref(read);
    json_decref(reply);
    cox_buf_free(&text);
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_site site = {0};
    struct cox_deck deck = {.site = &site, .helm = (struct cox_helm *)&site};
    struct cox_frame frame = {COX_PANEL_SOURCE, 0, data, size};
    mate = cox_panel_mate.create(&deck);
    cox_panel_mate.from_seat(mate, &(struct cox_seat){.launch = 1}, &frame);
    cox_panel_mate.call(mate, "panel", NULL, (struct cox_ticket){0});
    assert(served == (size > 0 && size <= COX_MAX_PANEL_BYTES && !memchr(data, '\0', size)));
    cox_panel_mate.from_part(mate, 1, &frame);
    cox_panel_mate.call(mate, "panel", NULL, (struct cox_ticket){0});
    cox_panel_mate.destroy(mate);
}

void fuzz_sow(void)
{
    for (int with_launch = 0; with_launch < 2; with_launch++) {
        struct cox_buf seed = {0};
        if (with_launch)
            cox_put_u32(&seed, cast.launch);
        cox_buf_add_str(&seed, "export default (cox) => cox.root.append('\xc3\xa9\xff');");
        fuzz_seed(&seed);
    }
}
