#include "timelines.h"

#include "base/fs.h"
#include "base/strv.h"
#include "timeline/format/dump.h"
#include "timeline/format/others.h"
#include "timeline/format/paje.h"
#include "timeline/store/store_file.h"
#include "timeline/summary.h"

#include <jansson.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_SINKS = 8, MOST_ROWS = 5000, FEW_LINKS = 3 };

int fuzz_file(const char *data, size_t size)
{
    int fd = memfd_create("fuzz", 0);
    if (fd < 0 || pwrite(fd, data, size, 0) != (ssize_t)size)
        abort();
    return fd;
}

void fuzz_read_file(int fd, struct cox_buf *out)
{
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    if (pread(fd, cox_buf_reserve(out, size), size, 0) != (ssize_t)size)
        abort();
    cox_buf_commit(out, size);
}

void fuzz_seed_sample(const char *name)
{
    struct cox_buf text = {0};
    struct cox_error err;
    char *path = cox_path_join("tests/samples", name);
    if (cox_file_read(path, 1 << 20, &text, &err) < 0)
        abort();
    free(path);
    fuzz_seed(&text);
}

/* A timeline as lines of text, which do not depend on how it is cut into slices. */
struct rows {
    struct cox_strv lines;
    bool as_paje; /* with no more than that format can say */
    bool finished;
};

/* Pajé has no escapes, so its writer changes a line's end, and a quote in what needs quotes. */
static void add_text(const struct rows *rows, struct cox_buf *line, const char *text)
{
    cox_buf_add_char(line, '|');
    for (; text && *text; text++) {
        bool changes = rows->as_paje && strchr("\r\n\"", *text);
        cox_buf_add_char(line, (char)(!changes ? *text : *text == '"' ? '\'' : ' '));
    }
}

static void end_line(struct rows *rows, struct cox_buf *line, const char *details)
{
    for (struct cox_detail detail; cox_details_next(&details, &detail);) {
        cox_buf_addf(line, " %c%d", detail.tag, detail.at_end);
        add_text(rows, line, detail.name);
        add_text(rows, line, detail.text);
    }
    cox_strv_take(&rows->lines, cox_buf_take(line));
}

static void list_catalog(struct rows *rows, const struct cox_catalog *catalog)
{
    struct cox_buf line = {0};
    for (uint32_t id = 1; id < catalog->type_count; id++) {
        const struct cox_type *type = &catalog->types[id];
        cox_buf_addf(&line, "type %u %d %u %u %u", id, type->kind, type->parent, type->from_type,
                     type->to_type);
        add_text(rows, &line, type->name);
        add_text(rows, &line, type->color);
        add_text(rows, &line, type->unit);
        end_line(rows, &line, type->details);
    }
    for (uint32_t id = 1; id < catalog->value_count; id++) {
        cox_buf_addf(&line, "value %u", catalog->values[id].type);
        add_text(rows, &line, catalog->values[id].name);
        add_text(rows, &line, catalog->values[id].color);
        end_line(rows, &line, catalog->values[id].details);
    }
    for (uint32_t id = 1; id < catalog->container_count; id++) {
        const struct cox_container *container = &catalog->containers[id];
        cox_buf_addf(&line, "container %u %u %u %.17g %.17g", id, container->type,
                     container->parent, container->start + 0.0,
                     cox_container_end(catalog, id) + 0.0);
        add_text(rows, &line, container->name);
        end_line(rows, &line, container->details);
    }
}

static void list_entity(struct rows *rows, const struct cox_catalog *catalog,
                        const struct cox_series *series, const struct cox_entity *entity)
{
    enum cox_type_kind kind = catalog->types[series->type].kind;
    struct cox_buf line = {0};
    cox_buf_addf(&line, "%s %u %u %.17g %.17g", cox_type_kind_name(kind), series->container,
                 series->type, entity->start + 0.0, entity->end + 0.0);
    if (kind == COX_VARIABLE_TYPE)
        cox_buf_addf(&line, " %.17g", entity->number + 0.0);
    else
        add_text(rows, &line, cox_entity_value_name(catalog, entity));
    if (kind == COX_STATE_TYPE)
        cox_buf_addf(&line, " %u", entity->depth);
    if (kind == COX_LINK_TYPE)
        cox_buf_addf(&line, " %u %u", entity->from, entity->to);
    end_line(rows, &line, entity->details);
}

static int take_rows(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct rows *rows = arg;
    assert(!rows->finished && slice->start <= slice->end);
    for (size_t i = 0; i < slice->series_count; i++) {
        const struct cox_series *series = &slice->series[i];
        bool of_links = slice->catalog->types[series->type].kind == COX_LINK_TYPE;
        for (size_t at = 0; at < series->count; at++) {
            const struct cox_entity *entity = &series->entities[at];
            assert(of_links || entity->start <= entity->end);
            assert(of_links || !at || entity[-1].start <= entity->start);
            if (rows->lines.count > MOST_ROWS)
                return cox_fail(err, 0, "more would only be slow");
            if (cox_entity_is_final(slice, entity))
                list_entity(rows, slice->catalog, series, entity);
        }
    }
    if ((rows->finished = slice->last))
        list_catalog(rows, slice->catalog);
    return 0;
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void check_same(struct rows *before, struct rows *after, const char *way)
{
    assert(before->finished && after->finished);
    for (struct rows *rows = before; rows; rows = rows == before ? after : NULL) {
        if (rows->lines.count)
            qsort(rows->lines.items, rows->lines.count, sizeof(char *), compare_lines);
    }
    for (size_t i = 0; i < COX_MAX(before->lines.count, after->lines.count); i++) {
        const char *old = i < before->lines.count ? before->lines.items[i] : "";
        const char *new = i < after->lines.count ? after->lines.items[i] : "";
        if (strcmp(old, new) != 0) {
            fprintf(stderr, "changed by %s:\n  before: %s\n  after:  %s\n", way, old, new);
            abort();
        }
    }
    cox_strv_free(&after->lines);
}

struct fan {
    struct cox_slice_sink sinks[MOST_SINKS];
    size_t count;
};

static int take_fan(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    const struct fan *fan = arg;
    for (size_t i = 0; i < fan->count; i++) {
        if (fan->sinks[i].take(fan->sinks[i].arg, slice, err) < 0)
            return -1;
    }
    return 0;
}

struct file {
    const char *format, *data;
    size_t size;
};

static bool play_file(const void *arg, struct cox_slice_sink sink)
{
    const struct file *file = arg;
    struct cox_catalog *catalog = cox_catalog_create();
    struct cox_import import = {.source = cox_source_adopt(fuzz_file(file->data, file->size), "f"),
                                .recorder = cox_recorder_create(catalog, sink)};
    struct cox_error err = {0};
    bool read = cox_import_run(&import, file->format, &err) == 0;
    assert(read || *err.message);
    cox_recorder_destroy(import.recorder);
    cox_source_destroy(import.source);
    cox_catalog_destroy(catalog);
    return read;
}

static void check_paje(struct rows *before, int fd)
{
    struct cox_buf text = {0};
    struct rows after = {.as_paje = true};
    fuzz_read_file(fd, &text);
    bool read = play_file(&(struct file){NULL, text.data, text.size},
                          (struct cox_slice_sink){take_rows, &after});
    assert(read);
    check_same(before, &after, "an export to Pajé");
    cox_buf_free(&text);
}

static void check_store(struct rows *before, int fd)
{
    struct cox_error err;
    struct rows after = {0};
    struct cox_timeline *store = cox_store_file_adopt(dup(fd), "store", &err);
    assert(store && store->finished && !cox_store_file_damaged_bytes(store));
    int result = cox_timeline_read(store, &COX_WHOLE_QUERY,
                                   (struct cox_slice_sink){take_rows, &after}, &err);
    assert(result == 0);
    check_same(before, &after, "a store");
    fuzz_use_timeline(store, &COX_WHOLE_QUERY);
    cox_timeline_destroy(store);
}

void fuzz_check_timeline(fuzz_play *play, const void *arg, bool as_paje)
{
    struct rows exact = {0};
    if (!play(arg, (struct cox_slice_sink){take_rows, &exact})) {
        cox_strv_free(&exact.lines);
        return;
    }
    struct rows plain = {.as_paje = true};
    int store_fd = fuzz_file("", 0);
    int paje_fd = fuzz_file("", 0);
    struct cox_store_writer *writer = cox_store_writer_create(store_fd, "store");
    void *paje = cox_paje_export.create(paje_fd, "export");
    struct fan fan = {
        {cox_store_writer_sink(writer), {take_rows, &plain}, {cox_paje_export.take, paje}},
        as_paje ? 3 : 1};
    bool played = play(arg, (struct cox_slice_sink){take_fan, &fan});
    assert(played);
    check_store(&exact, store_fd);
    if (as_paje)
        check_paje(&plain, paje_fd);
    cox_paje_export.destroy(paje);
    cox_store_writer_destroy(writer);
    close(store_fd);
    close(paje_fd);
    cox_strv_free(&exact.lines);
    cox_strv_free(&plain.lines);
}

void fuzz_check_import(const char *format, const char *data, size_t size, bool as_paje)
{
    fuzz_check_timeline(play_file, &(struct file){format, data, size}, as_paje);
}

static int take_summary(void *summary, const struct cox_slice *slice, struct cox_error *err)
{
    (void)err;
    cox_summary_add(summary, slice);
    return 0;
}

static void check_json(int fd)
{
    struct cox_buf text = {0};
    json_error_t fault;
    fuzz_read_file(fd, &text);
    json_t *trace = json_loadb(text.data, text.size, JSON_DECODE_INT_AS_REAL, &fault);
    assert(json_is_array(json_object_get(trace, "traceEvents")));
    json_decref(trace);
    cox_buf_free(&text);
}

void fuzz_use_timeline(struct cox_timeline *timeline, const struct cox_query *query)
{
    int fd = fuzz_file("", 0);
    int json_fd = fuzz_file("", 0);
    struct cox_dump_style style = {6, true, true, query->grain > 0, true, query->from, query->to};
    struct cox_dump *dump = cox_dump_create(fd, "dump", style);
    struct cox_summary *summary = cox_summary_create();
    double span = timeline->catalog->end - timeline->catalog->start;
    cox_summary_start(summary, COX_MAX(query->grain, span / 4), FEW_LINKS);
    struct fan fan = {{cox_dump_sink(dump), {take_summary, summary}}, 2};
    for (const struct cox_export_format *const *format = cox_export_formats; *format; format++)
        fan.sinks[fan.count++] = (struct cox_slice_sink){
            (*format)->take,
            (*format)->create(*format == &cox_chrome_export ? json_fd : fd, "export")};
    struct cox_error err = {0};
    if (cox_timeline_read(timeline, query, (struct cox_slice_sink){take_fan, &fan}, &err) == 0) {
        check_json(json_fd);
        const struct cox_slice *merged = cox_summary_finish(summary);
        assert(merged->last);
    } else {
        assert(*err.message);
    }
    for (size_t i = 2; i < fan.count; i++)
        cox_export_formats[i - 2]->destroy(fan.sinks[i].arg);
    cox_summary_destroy(summary);
    cox_dump_destroy(dump);
    close(fd);
    close(json_fd);
}
