#include "keeper/trace/scribe.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/timer.h"
#include "base/units.h"
#include "keeper/trace/assembly.h"
#include "timeline/store/store_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SETTLE_MS = 250, SETTLES_IN_CHUNK = 3 };

struct cox_scribe {
    const struct cox_site *site;
    char *path;
    int fd;
    int64_t size_bytes, limit_bytes;
    struct cox_store_writer *writer; /* NULL until there is something to write */
    struct cox_catalog *catalog;
    struct cox_recorder *recorder;
    int64_t origin_ns;
    struct cox_assembly *assembly; /* NULL without --trace */
    struct cox_marks *marks;       /* NULL until the first */
    struct cox_timer *timer;
    unsigned settles;
    bool thinned, stopped;
    struct cox_error failure;
};

static int open_store(struct cox_scribe *scribe, struct cox_error *err)
{
    char *dir = cox_path_dir(scribe->path);
    int result = cox_dir_make(dir, 0700, err);
    free(dir);
    if (result < 0)
        return -1;
    scribe->fd = open(scribe->path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (scribe->fd < 0)
        return cox_fail_errno(err, "cannot write '%s'", scribe->path);
    scribe->writer = cox_store_writer_create(scribe->fd, scribe->path);
    return 0;
}

static int write_slice(void *arg, const struct cox_slice *slice, struct cox_error *err)
{
    struct cox_scribe *scribe = arg;
    if (!scribe->writer && open_store(scribe, err) < 0)
        return -1;
    struct cox_slice_sink sink = cox_store_writer_sink(scribe->writer);
    struct stat status;
    if (sink.take(sink.arg, slice, err) < 0)
        return -1;
    if (fstat(scribe->fd, &status) == 0)
        scribe->size_bytes = status.st_size;
    cox_report_count(scribe->site->report, "trace_bytes", scribe->size_bytes);
    return 0;
}

static struct cox_assembly_totals totals_of(const struct cox_scribe *scribe)
{
    return scribe->assembly ? cox_assembly_totals(scribe->assembly)
                            : (struct cox_assembly_totals){0};
}

static void stop(struct cox_scribe *scribe)
{
    bool ends_marks = !scribe->stopped && scribe->marks && !scribe->failure.code &&
                      cox_marks_end(scribe->marks, cox_trace_now_ns(), &scribe->failure) == 0;
    if (!scribe->stopped && totals_of(scribe).ranks)
        cox_assembly_finish(scribe->assembly, cox_trace_now_ns(), &scribe->failure);
    else if (ends_marks)
        cox_recorder_finish(scribe->recorder, &scribe->failure);
    scribe->stopped = true;
    cox_timer_stop(scribe->timer);
}

/* The last tenth is for the variables, which grow slowly. */
static void review(struct cox_scribe *scribe, int result)
{
    if (!scribe->thinned && scribe->size_bytes >= scribe->limit_bytes - scribe->limit_bytes / 10) {
        scribe->thinned = true;
        if (scribe->assembly)
            cox_assembly_thin(scribe->assembly);
    }
    if (result < 0 || scribe->size_bytes >= scribe->limit_bytes)
        stop(scribe);
}

static void on_timer(void *arg)
{
    struct cox_scribe *scribe = arg;
    cox_timer_set(scribe->timer, SETTLE_MS);
    int64_t now_ns = cox_trace_now_ns();
    int result = scribe->marks ? cox_marks_settle(scribe->marks, now_ns, &scribe->failure) : 0;
    if (result == 0 && scribe->assembly)
        result = cox_assembly_settle(scribe->assembly, now_ns, &scribe->failure);
    if (result == 0 && scribe->settles++ % SETTLES_IN_CHUNK == 0)
        result = cox_recorder_flush(scribe->recorder, &scribe->failure);
    review(scribe, result);
}

struct cox_scribe *cox_scribe_create(const struct cox_site *site, const struct cox_task *task,
                                     struct cox_strv *hosts)
{
    struct cox_scribe *scribe = cox_alloc(1, sizeof(*scribe));
    scribe->site = site;
    scribe->path = cox_task_trace(task);
    scribe->fd = -1;
    scribe->limit_bytes = cox_spec_trace_limit(task->spec);
    scribe->catalog = cox_catalog_create();
    scribe->catalog->origin = (double)cox_wall_us() / 1e6;
    scribe->recorder =
        cox_recorder_create(scribe->catalog, (struct cox_slice_sink){write_slice, scribe});
    scribe->origin_ns = cox_trace_now_ns();
    scribe->timer = cox_timer_create(site->base, on_timer, scribe);
    cox_recorder_advance(scribe->recorder, 0);
    if (hosts) {
        scribe->assembly = cox_assembly_create(scribe->recorder, hosts, scribe->origin_ns);
        cox_strv_free(hosts);
    }
    return scribe;
}

void cox_scribe_destroy(struct cox_scribe *scribe)
{
    if (!scribe)
        return;
    cox_timer_destroy(scribe->timer);
    cox_assembly_destroy(scribe->assembly);
    cox_marks_destroy(scribe->marks);
    cox_recorder_destroy(scribe->recorder);
    cox_store_writer_destroy(scribe->writer);
    cox_catalog_destroy(scribe->catalog);
    if (scribe->fd >= 0)
        close(scribe->fd);
    free(scribe->path);
    free(scribe);
}

int64_t cox_scribe_origin_ns(const struct cox_scribe *scribe)
{
    return scribe->origin_ns;
}

void cox_scribe_mark(struct cox_scribe *scribe, const struct cox_mark *mark)
{
    if (scribe->stopped)
        return;
    if (!scribe->marks)
        scribe->marks = cox_marks_create(scribe->recorder, scribe->origin_ns);
    cox_timer_ensure(scribe->timer, SETTLE_MS);
    review(scribe, cox_marks_add(scribe->marks, mark, &scribe->failure));
}

void cox_scribe_take(struct cox_scribe *scribe, size_t part, const struct cox_buf *records)
{
    if (scribe->stopped)
        return;
    int result = cox_assembly_take(scribe->assembly, part, (const void *)records->data,
                                   records->size / sizeof(struct cox_trace_record),
                                   cox_trace_now_ns(), &scribe->failure);
    if (cox_assembly_totals(scribe->assembly).ranks)
        cox_timer_ensure(scribe->timer, SETTLE_MS);
    review(scribe, result);
}

json_t *cox_scribe_describe(const struct cox_scribe *scribe)
{
    return scribe->stopped ? json_array() : cox_assembly_describe(scribe->assembly);
}

bool cox_scribe_finish(struct cox_scribe *scribe, struct cox_buf *remark)
{
    stop(scribe);
    struct cox_assembly_totals totals = totals_of(scribe);
    const char *what = scribe->assembly ? "trace" : "timeline";
    if (scribe->failure.code)
        cox_buf_addf(remark, "the %s ends early: %.300s", what, scribe->failure.message);
    else if (scribe->thinned)
        cox_buf_addf(remark, "the %s reached its limit of %s; --trace-limit raises it", what,
                     cox_size_label(scribe->limit_bytes).text);
    else if (totals.lost_links)
        cox_buf_add_str(remark, "the trace lost count of some ranks' messages, and lacks them "
                                "from there on");
    else if (totals.fell_behind)
        cox_buf_add_str(remark, "the trace has gaps, marked 'lost', where calls came faster than "
                                "they could be stored");
    return totals.ranks > 0;
}
