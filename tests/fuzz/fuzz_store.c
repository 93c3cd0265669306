/* A store is refused, or answers queries with slices that everything downstream can take. Its
 * checksums are not checked in this build. Quick runs: 500 */
#include "timeline/store/store_file.h"
#include "timelines.h"

#include <unistd.h>

static bool wants_some(void *arg, uint32_t container, uint32_t type)
{
    (void)arg;
    return (container + type) % 2;
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_error err = {0};
    struct cox_timeline *store = cox_store_file_adopt(fuzz_file(data, size), "store", &err);
    assert(store || *err.message);
    if (!store)
        return;
    double start = store->catalog->start;
    double span = store->catalog->end - start;
    const struct cox_query queries[] = {COX_WHOLE_QUERY,
                                        {.from = start, .to = start + span, .grain = span * 4},
                                        {.from = start + span / 4,
                                         .to = start + span / 2,
                                         .grain = span / 50,
                                         .wants = wants_some}};
    for (size_t i = 0; i < COX_COUNT(queries); i++)
        fuzz_use_timeline(store, &queries[i]);
    cox_timeline_destroy(store);
}

void fuzz_sow(void)
{
    for (unsigned calls = 6; calls <= 54; calls *= 3) {
        struct cox_buf bytes = {0};
        int fd = fuzz_file("", 0);
        struct cox_store_writer *writer = cox_store_writer_create(fd, "store");
        fuzz_write_script(&bytes, calls);
        fuzz_play_script(&bytes, cox_store_writer_sink(writer));
        cox_store_writer_destroy(writer);
        cox_buf_free(&bytes);
        fuzz_read_file(fd, &bytes);
        close(fd);
        fuzz_seed(&bytes);
    }
}
