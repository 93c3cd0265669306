/* Our side of a collection: say what is wanted of each run, store what comes, and give receipts.
 *
 * A failure that belongs to one file spoils only that. One that waiting may cure, or that would
 * have the host send much in vain, *stops* the conversation at that run; the server then asks again
 * for the others. A run that has failed keeps its files on the host, so asking again fails alike.
 */
#include "base/fs.h"
#include "base/mem.h"
#include "base/units.h"
#include "stage/consignment.h"
#include "stage/landing.h"
#include "stage/receipt.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { ARCHIVE = 2, FIRST_SIDE_FILE = 3, SIDE_FILES = 3 };
enum {
    ENTRY_BYTES = 16 << 10,      /* what a file counts for beyond its size */
    MOST_SIDE_BYTES = 1 << 30,   /* of any but the trace */
    TRACE_SLACK_BYTES = 16 << 20 /* a store learns of its limit only after a chunk */
};

static char *(*const side_paths[SIDE_FILES])(const struct cox_task *) = {
    cox_task_trace, cox_task_journal, cox_task_keepsake};

struct arrival {
    const json_t *order; /* the server's */
    struct cox_talk *talk;
    struct cox_receipt receipt;
    struct cox_landing landing;
    bool last, wants_output, wants_archive, wants_files;
    int64_t limit_bytes; /* 0 for none */
    int64_t asked_bytes; /* of each stream */
    bool more;           /* the host may have more output at once */
    bool wants_side_files;
    int64_t side_bytes[SIDE_FILES], asked_side_bytes[SIDE_FILES]; /* here; that may come now */
    struct cox_error failure;
    bool keep; /* the scratch directory is to stay */
    char *dir; /* as the host names it; only ever shown */
};

static bool may_pass(const struct cox_error *err)
{
    return err->code == ENOSPC || err->code == EDQUOT || err->code == ENXIO;
}

static void note_failure(struct arrival *arrival, const struct cox_error *err)
{
    if (!arrival->failure.code)
        arrival->failure = *err;
    arrival->keep = true;
}

static json_t *name_run(const struct arrival *arrival)
{
    const struct cox_task *task = arrival->receipt.task;
    return json_pack("{s:I, s:I, s:I}", "run", (json_int_t)task->run, "job", (json_int_t)task->job,
                     "task", (json_int_t)task->number);
}

static json_t *taken_bytes(const struct arrival *arrival)
{
    const struct cox_receipt_file *own = arrival->receipt.record.own;
    return json_pack("[I, I]", (json_int_t)own[0].taken_bytes, (json_int_t)own[1].taken_bytes);
}

static json_t *of_side_files(const int64_t numbers[SIDE_FILES])
{
    json_t *list = json_array();
    for (size_t i = 0; i < SIDE_FILES; i++)
        json_array_append_new(list, json_integer(numbers[i]));
    return list;
}

static json_t *make_want(const struct arrival *arrival, const struct cox_consignment *consignment)
{
    const struct cox_receipt_record *record = &arrival->receipt.record;
    json_t *want = name_run(arrival);
    if (arrival->wants_output)
        json_object_set_new(want, "from", taken_bytes(arrival));
    cox_json_set_int(want, "most_bytes", arrival->asked_bytes);
    if (arrival->wants_side_files) {
        json_object_set_new(want, "side_from", of_side_files(arrival->side_bytes));
        json_object_set_new(want, "side_bytes", of_side_files(arrival->asked_side_bytes));
    }
    cox_json_set_bool(want, "archive", arrival->wants_archive);
    if (arrival->wants_files)
        json_object_set_new(want, "files",
                            json_pack("{s:o, s:b, s:I}", "globs",
                                      cox_json_strv(&arrival->landing.globs), "everything",
                                      !consignment->trusted, "skip",
                                      (json_int_t)record->result_count));
    return want;
}

/* Count `size_bytes` more against what one task may send. */
static int admit(const struct arrival *arrival, int64_t size_bytes, struct cox_error *err)
{
    const struct cox_receipt_record *record = &arrival->receipt.record;
    int64_t used = record->own[0].taken_bytes + record->own[1].taken_bytes + record->result_bytes;
    if (size_bytes < 0 || size_bytes > INT64_MAX / 2)
        return cox_talk_fail(arrival->talk, err);
    if (!arrival->limit_bytes || size_bytes <= arrival->limit_bytes - used)
        return 0;
    cox_fail(err, EFBIG, "its output and results are over the limit of %s for a task on %s",
             cox_size_label(arrival->limit_bytes).text, arrival->receipt.task->host);
    return cox_error_hint(err, "raise it with `cox pool set POOL --max-return SIZE`");
}

static int receive_output(struct arrival *arrival, enum cox_output stream, int64_t size_bytes,
                          struct cox_error *err)
{
    if (size_bytes > arrival->asked_bytes || !arrival->wants_output)
        return cox_talk_fail(arrival->talk, err);
    arrival->more |= size_bytes == arrival->asked_bytes;
    const char *data = NULL;
    for (ssize_t size; (size = cox_talk_hear_data(arrival->talk, &data, err)) != 0;) {
        if (size > size_bytes)
            return cox_talk_fail(arrival->talk, err);
        if (size < 0 || admit(arrival, size, err) < 0 ||
            cox_receipt_add_output(&arrival->receipt, stream, data, (size_t)size, err) < 0)
            return -1;
        size_bytes -= size;
    }
    return 0;
}

/* A side file only grows, so the size of our copy says where to go on, whatever has died. One that
 * is cut off at a limit is whole up to there, and its readers trust none of its bytes. */
static void plan_side_file(struct arrival *arrival, size_t index)
{
    const struct cox_task *task = arrival->receipt.task;
    char *path = side_paths[index](task);
    struct stat status;
    int64_t here_bytes = stat(path, &status) == 0 ? status.st_size : 0;
    free(path);
    int64_t most_bytes =
        index ? MOST_SIDE_BYTES : cox_spec_trace_limit(task->spec) + TRACE_SLACK_BYTES;
    if (arrival->limit_bytes)
        most_bytes = COX_MIN(most_bytes, arrival->limit_bytes);
    arrival->side_bytes[index] = here_bytes;
    arrival->asked_side_bytes[index] = COX_MIN(most_bytes - here_bytes, arrival->asked_bytes);
}

static int append_side_file(struct arrival *arrival, int fd, const char *path, int64_t size_bytes,
                            struct cox_error *err)
{
    const char *data = NULL;
    for (ssize_t size; (size = cox_talk_hear_data(arrival->talk, &data, err)) != 0;) {
        if (size < 0)
            return -1;
        if ((size_bytes -= size) < 0)
            return cox_talk_fail(arrival->talk, err);
        if (cox_write_all(fd, data, (size_t)size) < 0)
            return cox_fail_errno(err, "cannot write '%s'", path);
    }
    if (arrival->last) /* the host is about to remove its copy */
        fdatasync(fd);
    return 0;
}

static int receive_side_file(struct arrival *arrival, size_t index, int64_t size_bytes,
                             struct cox_error *err)
{
    if (size_bytes <= 0 || size_bytes > arrival->asked_side_bytes[index])
        return cox_talk_fail(arrival->talk, err);
    arrival->more |= size_bytes == arrival->asked_bytes;
    arrival->asked_side_bytes[index] = 0;
    char *path = side_paths[index](arrival->receipt.task);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int result = fd < 0 ? cox_fail_errno(err, "cannot write '%s'", path)
                        : append_side_file(arrival, fd, path, size_bytes, err);
    if (fd >= 0)
        close(fd);
    free(path);
    return result;
}

static int skip_data(struct cox_talk *talk, int64_t most_bytes, struct cox_error *err)
{
    const char *data = NULL;
    ssize_t size = 0;
    while ((size = cox_talk_hear_data(talk, &data, err)) > 0) {
        if ((most_bytes -= size) < 0)
            return cox_talk_fail(talk, err);
    }
    return (int)size;
}

static int receive_file(struct arrival *arrival, const json_t *note, bool is_archive,
                        struct cox_error *err)
{
    struct cox_receipt_record *record = &arrival->receipt.record;
    int64_t size_bytes = cox_json_int(note, "size", 0);
    if (!(is_archive ? arrival->wants_archive : arrival->wants_files))
        return cox_talk_fail(arrival->talk, err);
    if (admit(arrival, size_bytes, err) < 0 || admit(arrival, size_bytes + ENTRY_BYTES, err) < 0)
        return -1;
    int result = cox_json_to_error(note, err);
    if (result < 0)
        err->code = EIO; /* the host's trouble, which waiting here does not cure */
    else if (is_archive)
        result = cox_landing_archive(&arrival->landing, size_bytes, err);
    else
        result = cox_landing_result(&arrival->landing, note, err);
    if (result < 0 && (arrival->talk->broken || may_pass(err)))
        return -1;
    record->result_bytes += size_bytes + ENTRY_BYTES;
    if (result < 0) {
        note_failure(arrival, err);
        return skip_data(arrival->talk, size_bytes, err);
    }
    record->result_count += !is_archive && !arrival->failure.code;
    return cox_receipt_save(&arrival->receipt, err);
}

static void check_output_is_whole(struct arrival *arrival)
{
    const json_t *written = json_object_get(arrival->order, "written");
    int64_t missing = 0;
    for (size_t stream = 0; stream < 2; stream++) {
        int64_t size = json_integer_value(json_array_get(written, stream));
        int64_t taken = arrival->receipt.record.own[stream].taken_bytes;
        missing += size > taken ? COX_MIN(size - taken, INT64_MAX / 2) : 0;
    }
    if (missing && !arrival->failure.code)
        cox_fail(&arrival->failure, ENOENT, "the last %s of its output is gone from %s",
                 cox_size_label(missing).text, arrival->receipt.task->host);
}

static int receive_end(struct arrival *arrival, const json_t *end, struct cox_error *err)
{
    struct cox_receipt_record *record = &arrival->receipt.record;
    const struct cox_task *task = arrival->receipt.task;
    if (cox_json_to_error(end, err) < 0) {
        err->code = EIO;
        note_failure(arrival, err);
    }
    if (arrival->wants_files) {
        int64_t unmatched = cox_json_int(end, "unmatched", -1);
        arrival->dir = cox_json_dup(end, "dir");
        record->unmatched = (uint64_t)unmatched < arrival->landing.globs.count ? unmatched + 1 : 0;
        arrival->keep |= record->unmatched && cox_json_bool(end, "left_behind");
        if (cox_json_bool(end, "missing") && cox_json_bool(arrival->order, "succeeded"))
            cox_fail(&arrival->failure, ENOENT, "its scratch directory is gone from %s",
                     task->host);
    }
    if (arrival->last && arrival->wants_output)
        check_output_is_whole(arrival);
    record->complete |= arrival->last && !arrival->keep && !arrival->failure.code;
    return arrival->wants_output ? cox_receipt_end_output(&arrival->receipt, arrival->last, err)
                                 : cox_receipt_save(&arrival->receipt, err);
}

static int receive(struct arrival *arrival, struct cox_error *err)
{
    for (;;) {
        json_t *note = cox_talk_hear_note(arrival->talk, err);
        const json_t *end = json_object_get(note, "end");
        int64_t spool = cox_json_int(note, "spool", -1);
        int result = -1;
        if (end)
            result = receive_end(arrival, end, err) < 0 ? -1 : 1;
        else if (spool == COX_STDOUT || spool == COX_STDERR)
            result =
                receive_output(arrival, (enum cox_output)spool, cox_json_int(note, "size", 0), err);
        else if (spool >= FIRST_SIDE_FILE && spool < FIRST_SIDE_FILE + SIDE_FILES)
            result = receive_side_file(arrival, (size_t)(spool - FIRST_SIDE_FILE),
                                       cox_json_int(note, "size", 0), err);
        else if (note)
            result = receive_file(arrival, note, spool == ARCHIVE, err);
        json_decref(note);
        if (result)
            return result < 0 ? -1 : 0;
    }
}

/* Of a task on several hosts, any one may hold what an --out selects. */
static void word_verdict(struct arrival *arrival, json_t *report)
{
    const struct cox_task *task = arrival->receipt.task;
    int64_t unmatched = arrival->receipt.record.unmatched;
    struct cox_error *failure = &arrival->failure;
    struct cox_error *remark = &arrival->landing.remark;
    if (unmatched && !failure->code && !task->spans_hosts)
        cox_fail(failure, ENOENT, "--out '%s' matches no file",
                 arrival->landing.globs.items[unmatched - 1]);
    if (arrival->keep && arrival->dir && failure->code)
        cox_fail(failure, failure->code, "%.350s; the task's files are kept in '%.200s' on %s",
                 failure->message, arrival->dir, task->host);
    else if (arrival->keep && arrival->dir)
        cox_fail(remark, 0, "what --out did not select is kept in '%.200s' on %s", arrival->dir,
                 task->host);
    if (failure->code)
        json_object_update_new(report, cox_json_from_error(failure));
    else if (remark->message[0])
        cox_json_set_str(report, "remark", remark->message);
}

static json_t *make_report(struct arrival *arrival)
{
    const struct cox_extent *extents = arrival->receipt.record.extents;
    json_t *report = json_pack("{s:[I, I, I, I], s:o, s:b}", "extents",
                               (json_int_t)extents[0].start, (json_int_t)extents[0].end,
                               (json_int_t)extents[1].start, (json_int_t)extents[1].end, "stored",
                               taken_bytes(arrival), "more", arrival->more);
    word_verdict(arrival, report);
    return report;
}

static json_t *make_receipt(const struct arrival *arrival)
{
    json_t *receipt = name_run(arrival);
    json_object_set_new(receipt, "stored", taken_bytes(arrival));
    cox_json_set_bool(receipt, "over", arrival->last && !arrival->keep);
    cox_json_set_bool(receipt, "clear",
                      arrival->last && !arrival->keep && cox_json_bool(arrival->order, "staged"));
    return receipt;
}

static int open_arrival(struct arrival *arrival, const struct cox_consignment *consignment,
                        size_t index, struct cox_talk *talk, struct cox_error *err)
{
    const json_t *request = consignment->request;
    const struct cox_task *task = &consignment->tasks[index];
    arrival->order = json_array_get(json_object_get(request, "runs"), index);
    arrival->talk = talk;
    arrival->last = cox_json_bool(arrival->order, "last");
    arrival->limit_bytes = cox_json_int(request, "limit_bytes", 0);
    arrival->asked_bytes = arrival->last ? INT64_MAX : cox_json_int(request, "most_bytes", 1);
    cox_landing_open(&arrival->landing, consignment, task, talk);
    if (cox_receipt_open(&arrival->receipt, task, err) < 0)
        return -1;
    if (cox_json_bool(arrival->order, "discard"))
        return 0;
    bool results_due = arrival->last && !arrival->receipt.record.complete;
    arrival->wants_output = !task->part;
    arrival->wants_side_files = cox_json_bool(arrival->order, "side") && !task->part;
    for (size_t i = 0; arrival->wants_side_files && i < SIDE_FILES; i++)
        plan_side_file(arrival, i);
    arrival->wants_archive = results_due && task->spec->archive;
    arrival->wants_files = results_due && cox_json_bool(arrival->order, "staged");
    return arrival->wants_output ? cox_receipt_begin_output(&arrival->receipt, err) : 0;
}

/* Returns the index of the run at which it stopped, or the count if it did not. */
static size_t converse(struct arrival *arrivals, const struct cox_consignment *consignment,
                       struct cox_talk *talk, struct cox_error *err)
{
    size_t count = consignment->count;
    for (size_t i = 0; i < count; i++) {
        if (open_arrival(&arrivals[i], consignment, i, talk, err) < 0)
            return i;
    }
    json_t *wants = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(wants, make_want(&arrivals[i], consignment));
    cox_talk_say(talk, json_pack("{s:o}", "wants", wants));
    for (size_t i = 0; i < count; i++) {
        if (receive(&arrivals[i], err) < 0)
            return i;
    }
    json_t *receipts = json_array();
    for (size_t i = 0; i < count; i++) {
        if (arrivals[i].wants_files) /* the host is about to remove its copies */
            fdatasync(arrivals[i].receipt.fd);
        json_array_append_new(receipts, make_receipt(&arrivals[i]));
    }
    cox_talk_say(talk, json_pack("{s:o}", "receipts", receipts));
    return count;
}

int cox_stage_collect(struct cox_talk *talk, const struct cox_consignment *consignment,
                      json_t *answer, struct cox_error *err)
{
    size_t count = consignment->count;
    struct arrival *arrivals = cox_alloc(count, sizeof(*arrivals));
    umask(consignment->spec->inherited.umask & 077);
    size_t stop = converse(arrivals, consignment, talk, err);
    if (stop < count && !talk->broken) {
        cox_json_set_int(answer, "stopped_at", (int64_t)stop);
        cox_json_set_bool(answer, "may_pass", may_pass(err));
    }
    json_t *reports = json_array();
    for (struct arrival *arrival = arrivals; arrival < arrivals + count && arrival->talk;
         arrival++) {
        json_array_append_new(reports, make_report(arrival));
        cox_receipt_close(&arrival->receipt);
        cox_landing_close(&arrival->landing);
        free(arrival->dir);
    }
    json_object_set_new(answer, "runs", reports);
    free(arrivals);
    return stop < count ? -1 : 0;
}
