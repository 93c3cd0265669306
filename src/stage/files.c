#include "stage/files.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { KERNEL_STEP_BYTES = 1 << 30, STEP_BYTES = 256 << 10 };

static int copy_contents(int from, struct cox_draft *to, const char *source, struct cox_error *err)
{
    /* The kernel copies, or shares blocks, where it can. Plain reading takes over where it stops,
     * and finds the end or the error. */
    while (copy_file_range(from, NULL, to->fd, NULL, KERNEL_STEP_BYTES, 0) > 0)
        continue;
    char *chunk = cox_realloc(NULL, STEP_BYTES, 1);
    int result = 0;
    for (ssize_t count = 0; result == 0 && (count = cox_read_all(from, chunk, STEP_BYTES)) != 0;)
        result = count < 0 ? cox_fail_errno(err, "cannot read '%s'", source)
                           : cox_draft_write(to, chunk, (size_t)count, err);
    free(chunk);
    return result;
}

int cox_stage_copy(const struct cox_walk_entry *source, const struct cox_place *place,
                   const char *shown, bool durable, struct cox_error *err)
{
    struct stat status;
    int fd = cox_open_regular(source->dir, source->name, source->path, &status, err);
    if (fd < 0)
        return -1;
    struct cox_draft draft;
    int result = cox_draft_open(&draft, place->dir, place->name, shown, err);
    if (result == 0)
        result = copy_contents(fd, &draft, source->path, err);
    if (result == 0)
        result = cox_draft_commit(&draft, source->status.st_mode & 0777, &source->status.st_mtim,
                                  durable, err);
    cox_draft_close(&draft);
    close(fd);
    return result;
}

void cox_stage_avoid_home(struct cox_walk *walk, const struct cox_task *task)
{
    char *jobs_dir = cox_path_dir(task->job_dir);
    char *home = cox_path_dir(jobs_dir);
    cox_walk_avoid(walk, home);
    free(home);
    free(jobs_dir);
}

/* A number that changes when a file is written, replaced, renamed or given another mode. */
static int64_t fingerprint_of(const struct cox_walk_entry *entry)
{
    const struct stat *status = &entry->status;
    struct cox_buf facts = {0};
    cox_buf_add_str(&facts, entry->path);
    /* A directory's size and time follow its contents, which are judged on their own. */
    if (!S_ISDIR(status->st_mode))
        cox_buf_addf(&facts, "//%lu %o %ld %ld.%ld", status->st_ino, status->st_mode,
                     status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    char hash[COX_HASH_SIZE];
    cox_hash(facts.data, facts.size, hash);
    cox_buf_free(&facts);
    hash[2 * sizeof(int64_t)] = '\0';
    return (int64_t)strtoull(hash, NULL, 16);
}

static char *record_path(const char *scratch_dir)
{
    return cox_strdupf("%s.staged", scratch_dir);
}

static int note_fingerprint(void *arg, const struct cox_walk_entry *entry, struct cox_error *err)
{
    (void)err;
    int64_t fingerprint = fingerprint_of(entry);
    cox_buf_add(arg, &fingerprint, sizeof(fingerprint));
    return 0;
}

int cox_stage_write_record(const struct cox_root *scratch, struct cox_error *err)
{
    struct cox_buf record = {0};
    struct cox_walk walk = {.visit = note_fingerprint, .arg = &record};
    char *path = record_path(scratch->path);
    int result = cox_walk_run(&walk, scratch->fd, ".", err);
    if (result == 0)
        result = cox_file_replace(path, record.data, record.size, 0600, false, err);
    free(path);
    cox_buf_free(&record);
    return result;
}

int cox_stage_read_record(const char *scratch_dir, struct cox_map *record, struct cox_error *err)
{
    char *path = record_path(scratch_dir);
    struct cox_buf bytes = {0};
    int result = cox_file_read(path, SIZE_MAX, &bytes, err);
    for (size_t at = 0; at + sizeof(int64_t) <= bytes.size; at += sizeof(int64_t)) {
        int64_t fingerprint = 0;
        memcpy(&fingerprint, bytes.data + at, sizeof(fingerprint));
        cox_map_put(record, fingerprint, record);
    }
    cox_buf_free(&bytes);
    free(path);
    return result;
}

bool cox_stage_is_result(const struct cox_map *record, const struct cox_walk_entry *entry)
{
    mode_t mode = entry->status.st_mode;
    return (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) &&
           !cox_map_get(record, fingerprint_of(entry));
}

int cox_stage_remove(const char *scratch_dir, struct cox_error *err)
{
    char *record = record_path(scratch_dir);
    unlink(record);
    free(record);
    return cox_tree_remove(scratch_dir, err);
}

void cox_stage_lock(int fd, off_t offset, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
    while (fcntl(fd, F_OFD_SETLKW, &lock) < 0 && errno == EINTR)
        continue;
}

char *cox_stage_boot_id(void)
{
    char *id = cox_file_first_line("/proc/sys/kernel/random/boot_id");
    return id ? id : cox_strdup("");
}

bool cox_stage_selects(const struct cox_strv *globs, const char *path)
{
    for (size_t i = 0; i < globs->count; i++) {
        if (cox_glob_match(globs->items[i], path) == COX_GLOB_YES)
            return true;
    }
    return false;
}

bool cox_may_be_loaded(const char *path, mode_t mode)
{
    return mode & (S_IXUSR | S_IXGRP | S_IXOTH) || cox_ends_with(path, ".so") ||
           strstr(cox_path_base(path), ".so.");
}

bool cox_stage_is_launcher(const char *word)
{
    return cox_streq(word, "cox") || cox_streq(word, "srun") || cox_streq(word, "mpirun") ||
           cox_streq(word, "mpiexec");
}

static char *if_executable(const char *dir, const char *path)
{
    char *full = dir || *path == '/' ? cox_path_join(dir ? dir : "", path) : NULL;
    struct stat status;
    if (full && (stat(full, &status) < 0 || !S_ISREG(status.st_mode) || access(full, X_OK) < 0))
        cox_str_replace(&full, NULL);
    return full;
}

char *cox_stage_find_program(const char *word, const char *search_path, const char *dir)
{
    if (strchr(word, '/'))
        return if_executable(dir, word);
    char *copy = cox_strdup(search_path ? search_path : COX_PLAIN_PATH);
    char *found = NULL;
    for (char *rest = copy; rest && !found;) {
        const char *entry = strsep(&rest, ":");
        char *path = cox_path_join(*entry ? entry : ".", word);
        found = if_executable(dir, path);
        free(path);
    }
    free(copy);
    return found;
}
