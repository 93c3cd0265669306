#include "keeper/publish/activity.h"

#include "base/mem.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 512, LEAST_ROWS = 4, ALL_CELLS = 1 << 16 };

struct cell {
    float utilisation; /* NaN for a rank that is not there */
    uint32_t queue;
};

struct row {
    double time;
    int64_t serial;
    uint64_t samples;
    struct cell *cells;
};

struct cox_activity {
    struct cox_scene *scene;
    uint32_t *sent;
    struct cell *coming, *latest;
    bool has_samples;
    enum cox_measure measure, queue_measure; /* the best that any rank has had */
    int64_t closed_ns;
    struct row rows[MOST_ROWS + 1];
    size_t row_count, most_rows;
    uint64_t samples_in_row;
};

static struct cell *blank_cells(uint32_t count)
{
    struct cell *cells = cox_alloc(count, sizeof(*cells));
    for (uint32_t i = 0; i < count; i++)
        cells[i].utilisation = NAN;
    return cells;
}

struct cox_activity *cox_activity_create(struct cox_scene *scene)
{
    struct cox_activity *activity = cox_alloc(1, sizeof(*activity));
    activity->scene = scene;
    activity->sent = cox_alloc(scene->ranks, sizeof(*activity->sent));
    activity->coming = blank_cells(scene->ranks);
    activity->measure = activity->queue_measure = COX_UNMEASURED;
    activity->closed_ns = scene->now_ns;
    activity->most_rows = COX_MAX(COX_MIN(ALL_CELLS / scene->ranks, MOST_ROWS), LEAST_ROWS);
    activity->samples_in_row = 1;
    return activity;
}

void cox_activity_destroy(struct cox_activity *activity)
{
    if (!activity)
        return;
    for (size_t i = 0; i < activity->row_count; i++)
        free(activity->rows[i].cells);
    free(activity->sent);
    free(activity->coming);
    free(activity->latest);
    free(activity);
}

void cox_activity_sent(struct cox_activity *activity, uint32_t rank, uint32_t count)
{
    if (rank < activity->scene->ranks)
        activity->sent[rank] += count;
}

void cox_activity_sample(struct cox_activity *activity, uint32_t rank,
                         const struct cox_news_sample *sample)
{
    if (sample->measure > COX_BY_CPU || !(sample->utilisation >= 0 && sample->utilisation <= 1))
        return;
    uint32_t queue = sample->queue_measure == COX_BY_MPI ? activity->sent[rank] - sample->count
                     : sample->queue_measure == COX_BY_PROGRAM ? sample->count
                                                               : 0;
    activity->coming[rank] = (struct cell){sample->utilisation, queue > INT32_MAX ? 0 : queue};
    activity->measure = COX_MIN(activity->measure, sample->measure);
    if (sample->queue_measure <= COX_BY_MPI)
        activity->queue_measure = COX_MIN(activity->queue_measure, sample->queue_measure);
    activity->has_samples = true;
}

/* Takes the cells of `later`. */
static void join(const struct cox_scene *scene, struct row *row, struct row later)
{
    float weight = (float)later.samples / (float)(row->samples + later.samples);
    for (uint32_t rank = 0; rank < scene->ranks; rank++) {
        struct cell *cell = &row->cells[rank];
        float utilisation = later.cells[rank].utilisation;
        if (isnan(cell->utilisation))
            cell->utilisation = utilisation;
        else if (!isnan(utilisation))
            cell->utilisation += weight * (utilisation - cell->utilisation);
        cell->queue = COX_MAX(cell->queue, later.cells[rank].queue);
    }
    *row = (struct row){later.time, scene->serial, row->samples + later.samples, row->cells};
    free(later.cells);
}

static void add_row(struct cox_activity *activity, struct row row)
{
    struct row *rows = activity->rows;
    if (activity->row_count && rows[activity->row_count - 1].samples < activity->samples_in_row)
        join(activity->scene, &rows[activity->row_count - 1], row);
    else
        rows[activity->row_count++] = row;
    if (activity->row_count <= activity->most_rows)
        return;
    for (size_t i = 0; i < activity->row_count; i++) {
        if (i % 2)
            join(activity->scene, &rows[i / 2], rows[i]);
        else
            rows[i / 2] = rows[i];
    }
    activity->row_count = (activity->row_count + 1) / 2;
    activity->samples_in_row *= 2;
}

/* Utilisation is that of the time since the sample before, and so begins there. */
static void mark_cell(const struct cox_activity *activity, uint32_t rank, struct cell cell)
{
    const struct cox_scene *scene = activity->scene;
    if (isnan(cell.utilisation))
        return;
    cox_scene_mark(scene, (struct cox_mark){"utilisation", "%", rank, -1, activity->closed_ns,
                                            .value = round(1000.0 * cell.utilisation) / 10});
    if (activity->queue_measure != COX_UNMEASURED)
        cox_scene_mark(scene, (struct cox_mark){"queue", "messages", rank, -1, scene->now_ns,
                                                .value = cell.queue});
}

void cox_activity_close(struct cox_activity *activity)
{
    struct cox_scene *scene = activity->scene;
    if (!activity->has_samples)
        return;
    for (uint32_t rank = 0; rank < scene->ranks; rank++)
        mark_cell(activity, rank, activity->coming[rank]);
    free(activity->latest);
    activity->latest = activity->coming;
    activity->coming = blank_cells(scene->ranks);
    activity->has_samples = false;
    activity->closed_ns = scene->now_ns;
    struct row row = {cox_scene_seconds(scene, scene->now_ns), ++scene->serial, 1,
                      blank_cells(scene->ranks)};
    memcpy(row.cells, activity->latest, scene->ranks * sizeof(*row.cells));
    add_row(activity, row);
}

static json_t *list_cells(const struct cell *cells, uint32_t count, bool queues)
{
    json_t *list = json_array();
    for (const struct cell *cell = cells; cell < cells + count; cell++)
        json_array_append_new(list, isnan(cell->utilisation) ? json_null()
                                    : queues                 ? json_integer(cell->queue)
                                             : json_real(round(1000.0 * cell->utilisation) / 1000));
    return list;
}

json_t *cox_activity_describe(const struct cox_activity *activity, int64_t after)
{
    static const char *const measures[] = {"program", "mpi", "objects", "cpu", NULL};
    uint32_t ranks = activity->scene->ranks;
    size_t from = activity->row_count;
    while (from && activity->rows[from - 1].serial > after)
        from--;
    if (from == activity->row_count)
        return NULL;
    json_t *times = json_array();
    json_t *utilisations = json_array();
    json_t *queues = json_array();
    for (size_t i = from; i < activity->row_count; i++) {
        json_array_append_new(times, json_real(round(activity->rows[i].time * 1e3) / 1e3));
        json_array_append_new(utilisations, list_cells(activity->rows[i].cells, ranks, false));
        json_array_append_new(queues, list_cells(activity->rows[i].cells, ranks, true));
    }
    return json_pack("{s:s?, s:s?, s:{s:o, s:o}, s:I, s:o, s:o, s:o}", "measure",
                     measures[activity->measure], "queue_measure",
                     measures[activity->queue_measure], "now", "utilisation",
                     list_cells(activity->latest, ranks, false), "queue",
                     list_cells(activity->latest, ranks, true), "from", (json_int_t)from, "time",
                     times, "utilisation", utilisations, "queue", queues);
}
