/* The file is looked at several times a second rather than watched, since inotify hears nothing of
 * what other hosts write to a shared file system. */
#include "agent/service/columns.h"
#include "agent/service/request.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOOK_MS = 150, READING_MS = 500, KEEP_ALIVE_MS = 15000, LANDMARK_BYTES = 512 };

/* Bytes that have been read. Once they differ, the file was rewritten and has not just grown. */
struct landmark {
    int64_t offset;
    size_t size;
    char bytes[LANDMARK_BYTES];
};

struct plot {
    struct cox_service_request *request;
    char *x;
    struct cox_strv y;
    struct cox_columns *columns;
    struct stat file;
    int64_t offset;
    struct landmark first, last;
    struct {
        int64_t serial, thinnings; /* serial 0: the next update resets */
        size_t points;
        int64_t at_ms;
        char *note;
    } sent;
};

static void start_over(struct plot *plot)
{
    cox_columns_destroy(plot->columns);
    plot->columns = cox_columns_create(plot->x, &plot->y);
    plot->offset = 0;
    plot->first = plot->last = (struct landmark){0};
    plot->sent.serial = 0;
}

static bool still_there(int fd, const struct landmark *landmark)
{
    char now[LANDMARK_BYTES];
    return pread(fd, now, landmark->size, landmark->offset) == (ssize_t)landmark->size &&
           memcmp(now, landmark->bytes, landmark->size) == 0;
}

static void take_chunk(struct plot *plot, const char *chunk, size_t size)
{
    struct landmark *last = &plot->last;
    last->size = COX_MIN(size, sizeof(last->bytes));
    if (!plot->offset) {
        plot->first.size = last->size;
        memcpy(plot->first.bytes, chunk, last->size);
    }
    plot->offset += (int64_t)size;
    last->offset = plot->offset - (int64_t)last->size;
    memcpy(last->bytes, chunk + size - last->size, last->size);
    cox_columns_feed(plot->columns, chunk, size);
}

/* Of all that lies outside the working directory, the job's own stored output can be drawn. */
static int open_file(const struct cox_service_request *request, struct stat *status,
                     struct cox_error *err)
{
    char *job_dir = cox_json_dup(request->json, "job_dir");
    char *dir = cox_path_dir(request->path);
    bool stored = cox_streq(dir, job_dir) && cox_ends_with(request->path, ".out");
    free(dir);
    free(job_dir);
    if (!stored)
        return cox_service_open(request, status, err);
    int fd = cox_open_regular(AT_FDCWD, request->path, request->path, status, err);
    return fd < 0 && err->code == ENOENT ? cox_fail(err, ENOENT, "there is no output to plot") : fd;
}

/* Read up to the size that the file has now. Returns 1 if the deadline came first. */
static int read_news(struct plot *plot, int64_t deadline_ms, struct cox_error *err)
{
    struct stat status;
    int fd = open_file(plot->request, &status, err);
    if (fd < 0)
        return -1;
    if (!cox_same_file(&status, &plot->file) || !still_there(fd, &plot->first) ||
        !still_there(fd, &plot->last))
        start_over(plot);
    plot->file = status;
    char *chunk = cox_realloc(NULL, COX_SERVICE_CHUNK, 1);
    int result = 0;
    while (result == 0 && plot->offset < status.st_size) {
        ssize_t count = pread(fd, chunk, COX_SERVICE_CHUNK, plot->offset);
        if (count <= 0) {
            result = count ? cox_fail_errno(err, "cannot read '%s'", plot->request->path) : 0;
            break;
        }
        take_chunk(plot, chunk, (size_t)count);
        result = cox_monotonic_ms() > deadline_ms ? 1 : cox_service_pause(plot->request, 0, err);
    }
    free(chunk);
    close(fd);
    return result;
}

static json_t *source_name(const struct cox_column_table *table, size_t index)
{
    ssize_t source = table->sources[index];
    return cox_json_str(source >= 0 ? table->names.items[source] : "row");
}

static void add_points(json_t *update, const struct cox_column_table *table, size_t first)
{
    const struct cox_points *series = &table->series;
    json_object_set_new(update, "x", source_name(table, 0));
    for (size_t i = 1; i < series->width; i++)
        json_array_append_new(json_object_get(update, "y"), source_name(table, i));
    cox_json_set_int(update, "rows", series->row_count);
    for (size_t i = first; i < series->count; i++) {
        json_t *point = json_array();
        for (size_t j = 0; j < series->width; j++) {
            double value = series->values[i * series->width + j];
            json_array_append_new(point, isnan(value) ? json_null() : json_real(value));
        }
        json_array_append_new(json_object_get(update, "points"), point);
    }
}

/* `table` may be NULL. `note`, unless NULL, says why there is nothing to plot yet. */
static int send_update(struct plot *plot, const struct cox_column_table *table, const char *note,
                       struct cox_error *err)
{
    const struct cox_points *series = note ? &(struct cox_points){0} : &table->series;
    int64_t serial = note ? -1 : table->serial;
    bool reset = serial != plot->sent.serial || series->thinnings != plot->sent.thinnings;
    if (!reset && series->count == plot->sent.points &&
        (!note || cox_streq(note, plot->sent.note)) &&
        cox_monotonic_ms() - plot->sent.at_ms < KEEP_ALIVE_MS)
        return 0;
    json_t *update = json_pack("{s:o,s:s,s:[],s:b,s:i,s:[],s:b,s:o}", "columns",
                               table ? cox_json_strv(&table->names) : json_array(), "x", "row", "y",
                               "reset", reset, "rows", 0, "points", "unfinished",
                               cox_columns_unfinished(plot->columns), "note", cox_json_str(note));
    if (!note)
        add_points(update, table, reset ? 0 : plot->sent.points);
    plot->sent.serial = serial;
    plot->sent.thinnings = series->thinnings;
    plot->sent.points = series->count;
    plot->sent.at_ms = cox_monotonic_ms();
    cox_str_replace(&plot->sent.note, note);

    struct cox_buf line = {0};
    cox_json_dump(update, &line);
    cox_buf_add_char(&line, '\n');
    int result = cox_service_send(plot->request, line.data, line.size, err);
    cox_buf_free(&line);
    json_decref(update);
    return result;
}

static int begin(const struct plot *plot, struct cox_error *err)
{
    return cox_service_begin(plot->request, "application/x-ndjson", -1, NULL, err);
}

static int plot_once(struct plot *plot, struct cox_error *err)
{
    if (read_news(plot, INT64_MAX, err) < 0)
        return -1;
    const struct cox_column_table *table = cox_columns_best(plot->columns, err);
    if (err->code)
        return cox_error_prefix(err, "cannot plot '%s'", plot->request->path);
    return begin(plot, err) < 0 ? -1 : send_update(plot, table, NULL, err);
}

/* What has been drawn stays while the file is missing, as it is when a scratch directory goes. */
static int send_news(struct plot *plot, bool missing, struct cox_error *err)
{
    struct cox_error problem;
    const struct cox_column_table *table = cox_columns_best(plot->columns, &problem);
    if (missing && !table)
        return send_update(plot, NULL, "the file is not there yet", err);
    char *note = NULL;
    if (problem.code)
        note = cox_strdupf("%s so far%s%s", problem.message, problem.hint[0] ? "; " : "",
                           problem.hint);
    int result = send_update(plot, table, note, err);
    free(note);
    return result;
}

static int follow(struct plot *plot, struct cox_error *err)
{
    for (bool begun = false;; begun = true) {
        int more = read_news(plot, cox_monotonic_ms() + READING_MS, err);
        if ((more < 0 && err->code != ENOENT) || (!begun && begin(plot, err) < 0) ||
            send_news(plot, more < 0, err) < 0 ||
            cox_service_pause(plot->request, more > 0 ? 0 : LOOK_MS, err) < 0)
            return -1;
    }
}

static int read_choice(struct plot *plot, struct cox_error *err)
{
    plot->x = cox_query_dup(plot->request, "x");
    if (plot->x && !*plot->x)
        cox_str_replace(&plot->x, NULL);
    char *list = cox_query_dup(plot->request, "y");
    char *rest = list;
    for (const char *name; (name = strsep(&rest, ","));) {
        name += strspn(name, " ");
        if (*name)
            cox_strv_add(&plot->y, name);
    }
    free(list);
    if (plot->y.count > COX_MAX_CURVES)
        return cox_fail(err, EINVAL, "at most %d columns can be plotted at once", COX_MAX_CURVES);
    return 0;
}

int cox_serve_plot(struct cox_service_request *request, struct cox_error *err)
{
    struct plot plot = {.request = request};
    int result = read_choice(&plot, err);
    if (result == 0) {
        start_over(&plot);
        result = cox_query_flag(request, "follow") ? follow(&plot, err) : plot_once(&plot, err);
    }
    cox_columns_destroy(plot.columns);
    cox_strv_free(&plot.y);
    free(plot.x);
    free(plot.sent.note);
    return result;
}
