/* Filters on demand. Each is a *layer*, a timeline over the one before, so that it can ask its
 * input for whatever it needs. A program's layer is a scratch store of what the program wrote. */
#include "timeline/filter/filter.h"

#include "base/mem.h"
#include "timeline/filter/program.h"
#include "timeline/filter/stage.h"
#include "timeline/scratch.h"
#include "timeline/store/store_file.h"

#include <stdlib.h>
#include <unistd.h>

struct layer {
    struct cox_timeline staged;
    struct cox_stage *stage;
    struct cox_timeline *input;
    struct cox_timeline *output; /* `staged`, or a program's store */
};

struct filtered {
    struct cox_timeline timeline;
    const struct cox_filters *filters;
    struct cox_filter_settings settings;
    struct cox_timeline *source;
    const struct cox_catalog *built_on; /* the source's, which only grows unless it is replaced */
    double piped_end;                   /* of the source, when the programs last ran */
    struct layer *layers;
};

static int learn(struct layer *layer, struct cox_error *err)
{
    const struct cox_catalog *in = layer->input->catalog;
    int result = cox_stage_learn(layer->stage, in, in->end, err);
    layer->staged.catalog = cox_mirror_catalog(&layer->stage->mirror);
    layer->staged.finished = layer->input->finished;
    return result;
}

static bool wants(void *arg, uint32_t container, uint32_t type)
{
    struct cox_stage *stage = arg;
    return stage->kind->wants(stage, container, type);
}

static int take(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct layer *layer = arg;
    return learn(layer, err) < 0 ? -1 : layer->stage->kind->take(layer->stage, slice, err);
}

static int read_layer(struct cox_timeline *timeline, const struct cox_query *query,
                      struct cox_slice_sink sink, struct cox_error *err)
{
    struct layer *layer = (struct layer *)timeline;
    struct cox_stage *stage = layer->stage;
    struct cox_query inner = *query;
    inner.wants = wants;
    inner.wants_arg = stage;
    cox_stage_begin(stage, query, sink);
    int result = stage->kind->plan ? stage->kind->plan(stage, layer->input, &inner, err) : 0;
    if (result == 0)
        result = cox_timeline_read(layer->input, &inner, (struct cox_slice_sink){take, layer}, err);
    if (stage->kind->forget)
        stage->kind->forget(stage);
    return result;
}

static struct cox_timeline *run_program(const struct cox_filter *filter,
                                        const struct cox_filter_settings *settings,
                                        struct cox_timeline *input, struct cox_error *err)
{
    const char *name = "a temporary file";
    int fd = cox_scratch_open(err);
    if (fd < 0)
        return NULL;
    struct cox_store_writer *writer = cox_store_writer_create(fd, name);
    struct cox_program *program =
        cox_program_start(filter, settings, cox_store_writer_sink(writer), err);
    int result =
        program ? cox_timeline_read(input, &COX_WHOLE_QUERY, cox_program_sink(program), err) : -1;
    cox_program_destroy(program);
    cox_store_writer_destroy(writer);
    if (result < 0) {
        close(fd);
        return NULL;
    }
    return cox_store_file_adopt(fd, name, err);
}

static void destroy_layers(struct layer *layers, size_t count)
{
    for (size_t i = 0; layers && i < count; i++) {
        if (!layers[i].stage)
            cox_timeline_destroy(layers[i].output);
        cox_stage_destroy(layers[i].stage);
    }
    free(layers);
}

static struct cox_timeline *top_of(const struct filtered *filtered)
{
    size_t count = filtered->filters->count;
    return count ? filtered->layers[count - 1].output : filtered->source;
}

/* After a failure, the layers are as they were. */
static int build(struct filtered *filtered, struct cox_error *err)
{
    static const struct cox_timeline_kind kind = {.read = read_layer};
    const struct cox_filters *filters = filtered->filters;
    struct layer *layers = cox_alloc(filters->count + 1, sizeof(*layers));
    int result = 0;
    for (size_t i = 0; result == 0 && i < filters->count; i++) {
        struct layer *layer = &layers[i];
        layer->input = i ? layer[-1].output : filtered->source;
        if (filters->items[i]->verb == COX_FILTER_PIPE) {
            layer->output = run_program(filters->items[i], &filtered->settings, layer->input, err);
            result = layer->output ? 0 : -1;
            continue;
        }
        layer->staged.kind = &kind;
        layer->output = &layer->staged;
        layer->stage =
            cox_stage_create(filters->items[i], &filtered->settings, i ? layer[-1].stage : NULL);
        result = learn(layer, err);
        if (result == 0)
            result = cox_stage_check(layer->stage, filtered->source->finished, err);
    }
    destroy_layers(result < 0 ? layers : filtered->layers, filters->count);
    if (result < 0)
        return -1;
    filtered->layers = layers;
    filtered->built_on = filtered->source->catalog;
    filtered->piped_end = filtered->source->catalog->end;
    filtered->timeline.catalog = top_of(filtered)->catalog;
    filtered->timeline.finished = filtered->source->finished;
    return 0;
}

/* Another user of the source may have refreshed it. */
static int catch_up(struct filtered *filtered, struct cox_error *err)
{
    if (filtered->source->catalog != filtered->built_on)
        return build(filtered, err);
    for (size_t i = 0; i < filtered->filters->count; i++) {
        if (filtered->layers[i].stage && learn(&filtered->layers[i], err) < 0)
            return -1;
    }
    return 0;
}

static int read_filtered(struct cox_timeline *timeline, const struct cox_query *query,
                         struct cox_slice_sink sink, struct cox_error *err)
{
    struct filtered *filtered = (struct filtered *)timeline;
    return catch_up(filtered, err) < 0 ? -1 : cox_timeline_read(top_of(filtered), query, sink, err);
}

static int refresh(struct cox_timeline *timeline, struct cox_error *err)
{
    struct filtered *filtered = (struct filtered *)timeline;
    int gained = cox_timeline_refresh(filtered->source, err);
    if (gained < 0)
        return -1;
    const struct cox_timeline *source = filtered->source;
    bool is_stale = cox_filters_have(filtered->filters, COX_FILTER_PIPE) &&
                    (gained || source->catalog->end != filtered->piped_end);
    if (is_stale)
        return build(filtered, err) < 0 ? -1 : 1;
    timeline->finished = source->finished;
    return catch_up(filtered, err) < 0 ? -1 : gained;
}

static void destroy(struct cox_timeline *timeline)
{
    struct filtered *filtered = (struct filtered *)timeline;
    destroy_layers(filtered->layers, filtered->filters->count);
    free(filtered);
}

struct cox_timeline *cox_filters_over(const struct cox_filters *filters,
                                      struct cox_timeline *source,
                                      const struct cox_filter_settings *settings,
                                      struct cox_error *err)
{
    static const struct cox_timeline_kind kind = {read_filtered, refresh, destroy};
    struct filtered *filtered = cox_alloc(1, sizeof(*filtered));
    *filtered = (struct filtered){
        .timeline.kind = &kind, .filters = filters, .settings = *settings, .source = source};
    if (build(filtered, err) == 0)
        return &filtered->timeline;
    free(filtered);
    return NULL;
}
