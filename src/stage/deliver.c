/* A host's side of a collection. It hears what is wanted of each run and sends that; then it hears
 * what has been stored, and only that does it free. */
#include "base/fs.h"
#include "base/mem.h"
#include "stage/consignment.h"
#include "stage/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { FIRST_SIDE_FILE = 3 };

static const char *const extensions[] = {"out", "err", "tar.zst", "cox", "journal", "live"};

struct delivery {
    struct cox_talk *talk;
    struct cox_task task; /* only its numbers and its scratch directory */
    struct cox_root scratch;
    struct cox_map staged;
    struct cox_strv globs;
    bool everything; /* also what --out does not select */
    int64_t skip;    /* results that have been stored before */
    bool left_behind;
    struct cox_error failure;
};

/* Takes `path`. */
static bool exists(char *path)
{
    bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

static struct cox_task task_of(const json_t *want, const struct cox_strv *scratch_dirs)
{
    struct cox_task task = {.job = cox_json_int(want, "job", 0),
                            .number = (uint32_t)cox_json_int(want, "task", 0),
                            .run = cox_json_int(want, "run", 0)};
    bool found = false;
    for (size_t dir = scratch_dirs->count; !found && dir-- > 0;) {
        task.scratch_dir = scratch_dirs->items[dir];
        found = !dir || exists(cox_task_scratch(&task));
        for (size_t i = 0; i < COX_COUNT(extensions) && !found; i++)
            found = exists(cox_task_spool(task.scratch_dir, task.run, extensions[i]));
    }
    return task;
}

static int64_t number_at(const json_t *object, const char *key, size_t index)
{
    return json_integer_value(json_array_get(json_object_get(object, key), index));
}

static void note_failure(struct delivery *delivery, const struct cox_error *err)
{
    if (!delivery->failure.code)
        delivery->failure = *err;
}

static void send_contents(struct delivery *delivery, int fd, const char *shown, int64_t offset,
                          int64_t size_bytes)
{
    struct cox_error err;
    if (cox_talk_send_file(delivery->talk, fd, offset, size_bytes) < 0) {
        cox_fail_errno(&err, "cannot read '%s'", shown);
        note_failure(delivery, &err);
    }
}

/* `index` is that of a stream, 2 for the archive, or from 3 that of a side file. */
static void send_spooled(struct delivery *delivery, size_t index, int64_t offset,
                         int64_t most_bytes)
{
    char *path = cox_task_spool(delivery->task.scratch_dir, delivery->task.run, extensions[index]);
    struct stat status;
    struct cox_error err;
    int fd = cox_open_regular(AT_FDCWD, path, path, &status, &err);
    if (fd < 0 && err.code != ENOENT)
        note_failure(delivery, &err);
    if (fd >= 0 && status.st_size > offset) {
        int64_t size_bytes = COX_MIN(status.st_size - offset, most_bytes);
        cox_talk_say(delivery->talk, json_pack("{s:I, s:I}", "spool", (json_int_t)index, "size",
                                               (json_int_t)size_bytes));
        send_contents(delivery, fd, path, offset, size_bytes);
    }
    if (fd >= 0)
        close(fd);
    free(path);
}

static json_t *describe(const struct cox_walk_entry *entry)
{
    json_t *note = json_object();
    cox_json_set_str(note, "path", entry->path);
    cox_json_set_int(note, "mode", entry->status.st_mode);
    cox_json_set_int(note, "size", S_ISREG(entry->status.st_mode) ? entry->status.st_size : 0);
    cox_json_set_int(note, "modified_s", entry->status.st_mtim.tv_sec);
    cox_json_set_int(note, "modified_ns", entry->status.st_mtim.tv_nsec);
    return note;
}

static int send_link(struct delivery *delivery, const struct cox_walk_entry *entry,
                     struct cox_error *err)
{
    char *target = cox_link_target(entry->dir, entry->name);
    if (!target)
        return cox_fail_errno(err, "cannot read '%s'", entry->path);
    const char *in_scratch = cox_root_relative(&delivery->scratch, target);
    json_t *note = describe(entry);
    cox_json_set_str(note, "target", in_scratch ? in_scratch : target);
    cox_json_set_bool(note, "from_top", in_scratch != NULL);
    cox_talk_say(delivery->talk, note);
    free(target);
    return 0;
}

static int send_file(struct delivery *delivery, const struct cox_walk_entry *entry,
                     struct cox_error *err)
{
    struct stat status;
    int fd = cox_open_regular(entry->dir, entry->name, entry->path, &status, err);
    if (fd < 0)
        return -1;
    cox_talk_say(delivery->talk, describe(entry));
    send_contents(delivery, fd, entry->path, 0, entry->status.st_size);
    close(fd);
    return 0;
}

/* A result that cannot be read still takes its turn, so that both sides count alike. */
static int send_result(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    struct delivery *delivery = arg;
    mode_t mode = entry->status.st_mode;
    if (!cox_stage_is_result(&delivery->staged, entry) || delivery->skip-- > 0)
        return 0;
    if (S_ISDIR(mode))
        cox_talk_say(delivery->talk, describe(entry));
    else if ((S_ISLNK(mode) ? send_link : send_file)(delivery, entry, err) < 0)
        cox_talk_say(delivery->talk, cox_json_from_error(err));
    return delivery->talk->broken ? cox_talk_fail(delivery->talk, err) : 0;
}

static int see_unselected(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    struct delivery *delivery = arg;
    if (cox_stage_selects(&delivery->globs, entry->path))
        return COX_WALK_SKIP;
    if (delivery->everything)
        return send_result(delivery, entry, err);
    delivery->left_behind |=
        !S_ISDIR(entry->status.st_mode) && cox_stage_is_result(&delivery->staged, entry);
    return 0;
}

/* What --out selects goes first, so that it is the rest that a limit cuts off. */
static int send_results(struct delivery *delivery, json_t *end, struct cox_error *err)
{
    size_t count = delivery->globs.count;
    bool *matched = cox_alloc(count + 1, sizeof(*matched));
    struct cox_walk walk = {
        .visit = send_result, .arg = delivery, .globs = &delivery->globs, .matched = matched};
    int result = cox_walk_run(&walk, delivery->scratch.fd, ".", err);
    size_t unmatched = 0;
    while (unmatched < count && matched[unmatched])
        unmatched++;
    free(matched);
    walk = (struct cox_walk){.visit = see_unselected, .arg = delivery};
    if (result == 0 && count && (delivery->everything || unmatched < count))
        result = cox_walk_run(&walk, delivery->scratch.fd, ".", err);
    if (unmatched < count)
        cox_json_set_int(end, "unmatched", (int64_t)unmatched);
    cox_json_set_bool(end, "left_behind", delivery->left_behind);
    return result;
}

static void send_scratch(struct delivery *delivery, const json_t *files, json_t *end)
{
    char *dir = cox_task_scratch(&delivery->task);
    struct cox_error err;
    cox_json_to_strv(json_object_get(files, "globs"), &delivery->globs);
    delivery->everything = cox_json_bool(files, "everything");
    /* A copy lists its files in another order than the original, from which some may have come. */
    if (!exists(cox_path_join(delivery->task.scratch_dir, COX_FERRIED_MARK)))
        delivery->skip = cox_json_int(files, "skip", 0);
    cox_json_set_str(end, "dir", dir);
    /* With no record, the inputs were never all there, and nothing has run. */
    if (cox_stage_read_record(dir, &delivery->staged, &err) < 0 && err.code == ENOENT)
        cox_json_set_bool(end, "missing", true);
    else if (cox_root_open(&delivery->scratch, dir, &err) < 0 ||
             send_results(delivery, end, &err) < 0)
        note_failure(delivery, &err);
    free(dir);
}

static void deliver(struct cox_talk *talk, const json_t *want, const struct cox_strv *scratch_dirs)
{
    struct delivery delivery = {
        .talk = talk, .task = task_of(want, scratch_dirs), .scratch = {.fd = -1}};
    json_t *end = json_object();
    for (size_t stream = 0; stream < json_array_size(json_object_get(want, "from")); stream++)
        send_spooled(&delivery, stream, number_at(want, "from", stream),
                     cox_json_int(want, "most_bytes", INT64_MAX));
    for (size_t i = 0; FIRST_SIDE_FILE + i < COX_COUNT(extensions); i++) {
        if (number_at(want, "side_bytes", i) > 0)
            send_spooled(&delivery, FIRST_SIDE_FILE + i, number_at(want, "side_from", i),
                         number_at(want, "side_bytes", i));
    }
    if (cox_json_bool(want, "archive"))
        send_spooled(&delivery, 2, 0, INT64_MAX);
    if (json_object_get(want, "files"))
        send_scratch(&delivery, json_object_get(want, "files"), end);
    if (delivery.failure.code)
        json_object_update_new(end, cox_json_from_error(&delivery.failure));
    cox_talk_say(talk, json_pack("{s:o}", "end", end));
    cox_root_close(&delivery.scratch);
    cox_map_free(&delivery.staged);
    cox_strv_free(&delivery.globs);
}

static void free_stored(const json_t *receipt, const struct cox_strv *scratch_dirs)
{
    struct cox_task task = task_of(receipt, scratch_dirs);
    bool over = cox_json_bool(receipt, "over");
    for (size_t i = 0; i < COX_COUNT(extensions); i++) {
        char *path = cox_task_spool(task.scratch_dir, task.run, extensions[i]);
        int64_t stored_bytes = number_at(receipt, "stored", i);
        int fd = !over && stored_bytes ? open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK) : -1;
        if (fd >= 0) {
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, stored_bytes);
            close(fd);
        }
        if (over)
            unlink(path);
        free(path);
    }
    if (cox_json_bool(receipt, "clear")) {
        char *dir = cox_task_scratch(&task);
        cox_stage_remove(dir, &(struct cox_error){0});
        free(dir);
    }
}

int cox_stage_deliver(struct cox_talk *talk, const struct cox_strv *scratch_dirs,
                      struct cox_error *err)
{
    json_t *order = cox_talk_hear_note(talk, err);
    const json_t *wants = json_object_get(order, "wants");
    for (size_t i = 0; i < json_array_size(wants) && !talk->broken; i++)
        deliver(talk, json_array_get(wants, i), scratch_dirs);
    json_t *last = order ? cox_talk_hear_note(talk, err) : NULL;
    const json_t *receipts = json_object_get(last, "receipts");
    for (size_t i = 0; i < json_array_size(receipts); i++)
        free_stored(json_array_get(receipts, i), scratch_dirs);
    int result = last ? 0 : -1;
    json_decref(last);
    json_decref(order);
    return result;
}
