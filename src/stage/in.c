/* A scratch directory is filled from the working directory or, where the host does not see that,
 * from its cache. Either way the task gets copies, which it may change. */
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "stage/cache.h"
#include "stage/files.h"
#include "stage/inputs.h"
#include "stage/stage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct staging {
    const struct cox_task *task;
    struct cox_root scratch;
};

static int place_input(void *arg, const struct cox_input_file *file, struct cox_error *err)
{
    const struct cox_root *scratch = &((const struct staging *)arg)->scratch;
    struct cox_place place;
    if (cox_root_locate(scratch, file->name, COX_MAKE_PARENTS, &place, err) < 0)
        return -1;
    char *shown = cox_path_join(scratch->path, file->name);
    struct cox_walk_entry source = {AT_FDCWD, file->source, file->source, file->status};
    int result = 0;
    if (S_ISDIR(file->status.st_mode))
        result = cox_place_make_dir(&place, file->status.st_mode, shown, err);
    else if (S_ISLNK(file->status.st_mode))
        result = cox_link_replace(place.dir, place.name, file->target, shown, err);
    else
        result = cox_stage_copy(&source, &place, shown, false, err);
    free(shown);
    close(place.dir);
    return result;
}

static int place_cached(void *arg, const struct cox_manifest_entry *entry, struct cox_error *err)
{
    const struct staging *staging = arg;
    if (!*entry->name)
        return 0;
    char *source = cox_task_cached(staging->task->scratch_dir, entry->content);
    struct cox_input_file file = {.name = entry->name,
                                  .source = source,
                                  .target = entry->content,
                                  .status = {.st_mode = entry->mode, .st_mtim = entry->modified}};
    int result = place_input(arg, &file, err);
    free(source);
    return result;
}

static int stage_program(struct cox_inputs *inputs, const char *program, struct cox_error *err)
{
    char *workdir = cox_task_workdir(inputs->task);
    char *full = cox_path_join(workdir, program);
    struct stat status;
    bool is_here = *program != '/' && stat(full, &status) == 0 && S_ISREG(status.st_mode);
    free(full);
    free(workdir);
    if (is_here && cox_path_climbs(program)) {
        cox_fail(err, EINVAL, "'%s' cannot be reached from a scratch directory", program);
        return cox_error_hint(err, "give the program's absolute path");
    }
    return is_here ? cox_inputs_add(inputs, program, err) : 0;
}

static int stage_from_workdir(struct staging *staging, struct cox_error *err)
{
    const struct cox_spec *spec = staging->task->spec;
    struct cox_inputs inputs = {.task = staging->task,
                                .visit = place_input,
                                .arg = staging,
                                .avoided = staging->scratch.path};
    int result = cox_inputs_add_listed(&inputs, err);
    /* A stored script is the first program, and needs no file. */
    for (size_t i = spec->script.size ? 1 : 0; i < spec->program_count && result == 0; i++) {
        char *program = cox_task_expand(staging->task, spec->programs[i].argv.items[0]);
        result = stage_program(&inputs, program, err);
        free(program);
    }
    cox_inputs_free(&inputs);
    return result;
}

static int stage_all(struct staging *staging, struct cox_error *err)
{
    const struct cox_task *task = staging->task;
    if (task->manner != COX_STAGED)
        return stage_from_workdir(staging, err);
    const char *manifest = cox_json_word(task->cargo, "manifest");
    return manifest ? cox_cache_visit(task->scratch_dir, manifest, place_cached, staging, err) : 0;
}

int cox_stage_in(const struct cox_task *task, const char *scratch_dir, struct cox_error *err)
{
    if (cox_dir_make(scratch_dir, 0700, err) < 0 || cox_dir_make_private(scratch_dir, err) < 0)
        return -1;
    umask(task->spec->inherited.umask & 077);
    struct staging staging = {.task = task};
    int result = cox_root_open(&staging.scratch, scratch_dir, err);
    if (result == 0)
        result = stage_all(&staging, err);
    if (result == 0)
        result = cox_stage_write_record(&staging.scratch, err);
    if (result < 0)
        cox_stage_remove(scratch_dir, &(struct cox_error){0});
    cox_root_close(&staging.scratch);
    return result;
}
