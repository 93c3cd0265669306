#include "stage/files.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/secret.h"

#include <stdlib.h>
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
        result = cox_draft_commit(&draft, status.st_mode & 0777, &status.st_mtim, durable, err);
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

int64_t cox_stage_fingerprint(const struct cox_walk_entry *entry)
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

char *cox_stage_record_path(const char *scratch_dir)
{
    return cox_strdupf("%s.staged", scratch_dir);
}

int cox_stage_remove(const char *scratch_dir, struct cox_error *err)
{
    char *record = cox_stage_record_path(scratch_dir);
    unlink(record);
    free(record);
    return cox_tree_remove(scratch_dir, err);
}
