/* ship and land: the two ends by which a relay moves files to and from a node that shares no disk
 * with it. The stream is four parcels.
 *
 * `ship` is given either `cargoes`, the terms of runs whose inputs are to go to the node, or `runs`
 * that have ended there. `discard` removes what such runs have brought. */
#include "agent/service.h"
#include "agent/service/request.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/parcel.h"
#include "stage/cache.h"
#include "stage/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* A run's record comes last, since without one its directory counts as missing. */
enum parcel { INPUTS, SPOOLS, DIRECTORIES, RECORDS, PARCEL_COUNT };
static const char *const parcel_dirs[] = {"inputs", "spool", ".", "."};

struct load {
    char *scratch_dir;
    json_t *paths[PARCEL_COUNT]; /* objects, used as sets */
};

/* Takes `path`. */
static void add(struct load *load, enum parcel parcel, char *path)
{
    if (access(path, F_OK) == 0)
        json_object_set_new_nocheck(load->paths[parcel], path, json_true());
    free(path);
}

static int add_listed(void *arg, const struct cox_manifest_entry *entry, struct cox_error *err)
{
    (void)err;
    struct load *load = arg;
    if (S_ISREG(entry->mode) && cox_is_hash(entry->content)) {
        add(load, INPUTS, cox_task_cached(load->scratch_dir, entry->content));
        add(load, INPUTS, cox_strdupf("%s/inputs/%s.d", load->scratch_dir, entry->content));
    }
    return 0;
}

static int add_inputs(struct load *load, const json_t *cargo, struct cox_error *err)
{
    const char *manifest = cox_json_word(cargo, "manifest");
    if (!cox_is_hash(manifest))
        return 0;
    add(load, INPUTS, cox_task_cached(load->scratch_dir, manifest));
    return cox_cache_visit(load->scratch_dir, manifest, add_listed, load, err);
}

static void add_spools(struct load *load, int64_t run)
{
    char *stem = cox_task_spool(load->scratch_dir, run, "");
    char *path = cox_path_dir(stem);
    DIR *dir = opendir(path);
    for (struct dirent *entry; dir && (entry = readdir(dir));) {
        if (cox_starts_with(entry->d_name, cox_path_base(stem)))
            add(load, SPOOLS, cox_path_join(path, entry->d_name));
    }
    if (dir)
        closedir(dir);
    free(path);
    free(stem);
}

static int remove_unless_result(void *staged, const struct cox_walk_entry *entry,
                                struct cox_error *err)
{
    (void)err;
    if (!S_ISDIR(entry->status.st_mode) && !cox_stage_is_result(staged, entry))
        unlinkat(entry->dir, entry->name, 0);
    return 0;
}

/* A copy would pass for a changed file, so the inputs that the task has left alone are removed. */
static int add_results(struct load *load, const json_t *run, bool pruned, struct cox_error *err)
{
    struct cox_task task = {.scratch_dir = load->scratch_dir,
                            .job = cox_json_int(run, "job", 0),
                            .number = (uint32_t)cox_json_int(run, "task", 0),
                            .run = cox_json_int(run, "run", 0)};
    add_spools(load, task.run);
    char *dir = cox_task_scratch(&task);
    struct cox_map staged = {0};
    struct cox_walk walk = {.visit = remove_unless_result, .arg = &staged};
    int result = 0;
    if (pruned && cox_stage_read_record(dir, &staged, err) == 0)
        result = cox_walk_run(&walk, AT_FDCWD, dir, err);
    cox_map_free(&staged);
    add(load, RECORDS, cox_strdupf("%s.staged", dir));
    add(load, DIRECTORIES, dir);
    return result;
}

static int gather(struct load *load, const json_t *request, bool pruned, struct cox_error *err)
{
    const json_t *cargoes = json_object_get(request, "cargoes");
    const json_t *runs = json_object_get(request, "runs");
    load->scratch_dir = cox_json_dup(request, "scratch_dir");
    for (size_t i = 0; i < PARCEL_COUNT; i++)
        load->paths[i] = json_object();
    int result = load->scratch_dir ? 0 : cox_fail(err, EINVAL, "there is no scratch directory");
    for (size_t i = 0; i < json_array_size(cargoes) && result == 0; i++)
        result = add_inputs(load, json_array_get(cargoes, i), err);
    for (size_t i = 0; i < json_array_size(runs) && result == 0; i++)
        result = add_results(load, json_array_get(runs, i), pruned, err);
    return result;
}

static void list_paths(json_t *set, struct cox_strv *paths)
{
    const char *path = NULL;
    const json_t *unused = NULL;
    json_object_foreach (set, path, unused)
        cox_strv_add(paths, path);
}

static void free_load(struct load *load)
{
    for (size_t i = 0; i < PARCEL_COUNT; i++)
        json_decref(load->paths[i]);
    free(load->scratch_dir);
}

static int send_parcel(const struct cox_service_request *request, json_t *set,
                       struct cox_error *err)
{
    struct cox_strv sources = {0};
    struct cox_strv left_out = {0};
    struct cox_buf frames = {0};
    list_paths(set, &sources);
    struct cox_packer *packer = cox_packer_create(&sources, &left_out, err);
    int more = packer ? 1 : -1;
    while (more > 0) {
        more = cox_packer_next(packer, &frames, err);
        if (more >= 0 && cox_service_send(request, frames.data, frames.size, err) < 0)
            more = -1;
        cox_buf_truncate(&frames, 0);
    }
    cox_packer_destroy(packer);
    cox_buf_free(&frames);
    cox_strv_free(&left_out);
    cox_strv_free(&sources);
    return more;
}

int cox_serve_ship(struct cox_service_request *request, struct cox_error *err)
{
    struct load load;
    int result = gather(&load, request->json, true, err);
    for (size_t i = 0; i < PARCEL_COUNT && result == 0; i++)
        result = send_parcel(request, load.paths[i], err);
    free_load(&load);
    return result;
}

int cox_serve_discard(struct cox_service_request *request, struct cox_error *err)
{
    struct load load;
    struct cox_strv paths = {0};
    int result = gather(&load, request->json, false, err);
    for (size_t i = SPOOLS; i < PARCEL_COUNT; i++)
        list_paths(load.paths[i], &paths);
    for (size_t i = 0; i < paths.count; i++)
        result |= cox_tree_remove(paths.items[i], err);
    cox_strv_free(&paths);
    free_load(&load);
    return result;
}

static int take_parcel(struct cox_service_request *request, const char *dir, struct cox_error *err)
{
    struct cox_unpacker *unpacker =
        cox_dir_make(dir, 0700, err) == 0 ? cox_unpacker_create(dir, NULL, err) : NULL;
    struct cox_buf input = {0};
    int more = unpacker ? 1 : -1;
    while (more > 0) {
        const char *data = NULL;
        ssize_t size = cox_service_receive(request, &data, err);
        if (size > 0)
            cox_buf_add(&input, data, (size_t)size);
        more = size > 0 ? cox_unpacker_take(unpacker, &input, err)
                        : cox_fail(err, ECONNRESET, "the files stopped coming");
    }
    cox_buf_free(&input);
    cox_unpacker_destroy(unpacker);
    return more;
}

int cox_serve_land(struct cox_service_request *request, struct cox_error *err)
{
    char *scratch_dir = cox_json_dup(request->json, "scratch_dir");
    if (!scratch_dir)
        return cox_fail(err, EINVAL, "there is no scratch directory");
    struct cox_cache cache; /* one that has never been opened is emptied when it first is */
    int result = cox_cache_open(&cache, scratch_dir, err);
    cox_cache_close(&cache);
    char *mark = cox_path_join(scratch_dir, COX_FERRIED_MARK);
    if (result == 0 && json_object_get(request->json, "runs"))
        result = cox_file_replace(mark, "", 0, 0600, false, err);
    for (size_t i = 0; i < PARCEL_COUNT && result == 0; i++) {
        char *dir = cox_path_join(scratch_dir, parcel_dirs[i]);
        result = take_parcel(request, dir, err);
        free(dir);
    }
    free(mark);
    free(scratch_dir);
    return result;
}

static int copy_parcel(json_t *set, const char *dir, struct cox_error *err)
{
    struct cox_strv sources = {0};
    struct cox_strv left_out = {0};
    struct cox_buf frames = {0};
    list_paths(set, &sources);
    struct cox_packer *packer =
        cox_dir_make(dir, 0700, err) == 0 ? cox_packer_create(&sources, &left_out, err) : NULL;
    struct cox_unpacker *unpacker = packer ? cox_unpacker_create(dir, NULL, err) : NULL;
    int more = unpacker ? 1 : -1;
    while (more > 0)
        more = cox_packer_next(packer, &frames, err) < 0
                   ? -1
                   : cox_unpacker_take(unpacker, &frames, err);
    cox_unpacker_destroy(unpacker);
    cox_packer_destroy(packer);
    cox_buf_free(&frames);
    cox_strv_free(&left_out);
    cox_strv_free(&sources);
    return more;
}

int cox_service_copy_runs(const json_t *runs, const char *from, const char *to,
                          struct cox_error *err)
{
    json_t *request =
        json_pack("{s:O, s:o}", "runs", (json_t *)runs, "scratch_dir", cox_json_str(from));
    struct load load;
    int result = gather(&load, request, true, err);
    for (size_t i = SPOOLS; i < PARCEL_COUNT && result == 0; i++) {
        char *dir = cox_path_join(to, parcel_dirs[i]);
        result = copy_parcel(load.paths[i], dir, err);
        free(dir);
    }
    char *mark = cox_path_join(to, COX_FERRIED_MARK);
    if (result == 0)
        result = cox_file_replace(mark, "", 0, 0600, false, err);
    free(mark);
    free_load(&load);
    json_decref(request);
    return result;
}
