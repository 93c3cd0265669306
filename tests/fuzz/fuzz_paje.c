/* A Pajé trace is refused with a reason, or survives a store and an export. So that most changes
 * fall on records, an input that does not begin with % gets our own header. Quick runs: 1000 */
#include "timeline/format/paje.h"
#include "timelines.h"

#include <unistd.h>

static void export_script(unsigned calls, struct cox_buf *text)
{
    struct cox_buf script = {0};
    int fd = fuzz_file("", 0);
    void *writer = cox_paje_export.create(fd, "seed");
    fuzz_write_script(&script, calls);
    fuzz_play_script(&script, (struct cox_slice_sink){cox_paje_export.take, writer});
    cox_paje_export.destroy(writer);
    cox_buf_free(&script);
    fuzz_read_file(fd, text);
    close(fd);
}

/* It defines the types and the containers too. */
static const struct cox_buf *header(void)
{
    static struct cox_buf text;
    if (!text.size)
        export_script(0, &text);
    return &text;
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_buf text = {0};
    if (size && *data != '%')
        cox_buf_add(&text, header()->data, header()->size);
    cox_buf_add(&text, data, size);
    fuzz_check_import("paje", cox_buf_str(&text), text.size, true);
    cox_buf_free(&text);
}

void fuzz_sow(void)
{
    for (unsigned calls = 6; calls <= 24; calls *= 2) {
        struct cox_buf text = {0};
        export_script(calls, &text);
        const char *last_container = strstr(text.data, " c4 ");
        fuzz_seed_text(strchr(last_container, '\n'));
        if (calls == 12)
            fuzz_seed_text(text.data);
        cox_buf_free(&text);
    }
}
