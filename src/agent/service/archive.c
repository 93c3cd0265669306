/* tar and archive. */
#include "agent/service/request.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/tar.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The head waits for the first bytes, so that most failures can still be told in words. */
struct download {
    const struct cox_service_request *request;
    const char *type;
    char *file_name;
    bool begun;
};

struct archive {
    const struct cox_service_request *request;
    struct cox_tar_writer *writer;
    char *prefix, *job_dir;
    char *exclude; /* the client's copy of this very archive, or NULL */
    struct cox_strv globs;
};

static int send_piece(void *arg, const void *data, size_t size, struct cox_error *err)
{
    struct download *download = arg;
    if (!download->begun && cox_service_begin(download->request, download->type, -1,
                                              cox_service_attachment(download->file_name), err) < 0)
        return -1;
    download->begun = true;
    return cox_service_send(download->request, data, size, err);
}

static int send_tree(const struct cox_service_request *request, const struct cox_place *place,
                     int64_t omit_over_bytes, struct cox_error *err)
{
    if (!S_ISDIR(place->status.st_mode))
        return cox_fail(err, ENOTDIR, "'%s' is not a directory", request->path);
    const char *name = place->name;
    if (cox_streq(name, ".") && !*request->path && *cox_path_base(request->root.real_path))
        name = cox_path_base(request->root.real_path);
    struct download download = {request, "application/x-tar", cox_strdupf("%s.tar", name), false};
    struct cox_tar_writer *writer = cox_tar_writer_create(false, send_piece, &download);
    cox_tar_omit_over(writer, omit_over_bytes);
    struct cox_walk selection = {0};
    char *exclude = cox_query_dup(request, "exclude");
    cox_service_fence_walk(request, &selection);
    cox_walk_avoid(&selection, exclude);
    int result = cox_tar_add_tree(writer, &selection, place->dir, place->name, name, err);
    if (result == 0)
        result = cox_tar_finish(writer, err);
    cox_tar_writer_destroy(writer);
    free(exclude);
    free(download.file_name);
    return result;
}

int cox_serve_tar(struct cox_service_request *request, struct cox_error *err)
{
    int64_t omit_over_bytes = INT64_MAX;
    struct cox_place place;
    if (cox_query_int(request, "omit_over", INT64_MAX, &omit_over_bytes, err) < 0 ||
        cox_service_locate(request, COX_FOLLOW | COX_EXISTING, &place, err) < 0)
        return -1;
    int result = send_tree(request, &place, omit_over_bytes, err);
    close(place.dir);
    return result;
}

/* The length of the {column} or %a at `text`, or 0. */
static size_t placeholder_length(const char *text)
{
    if (*text == '{' && strchr(text, '}'))
        return strcspn(text, "}") + 1;
    size_t width = *text == '%' ? strspn(text + 1, "0123456789") : 0;
    return *text == '%' && isalpha((unsigned char)text[1 + width]) ? width + 2 : 0;
}

/* A glob for what any task's --out selects, also under the name that staging gives a result when
 * another task has taken its own. */
static void add_glob(struct archive *archive, const char *pattern)
{
    const char *relative = cox_root_relative(&archive->request->root, pattern);
    struct cox_buf glob = {0};
    for (const char *at = relative ? relative : pattern; *at;) {
        size_t length = placeholder_length(at);
        cox_buf_add(&glob, length ? "?*" : at, length ? 2 : 1);
        at += length ? length : 1;
    }
    const char *text = cox_buf_str(&glob);
    const char *name = cox_path_base(text);
    const char *extension = *name ? strchrnul(name + 1, '.') : name;
    cox_strv_add(&archive->globs, text);
    cox_strv_take(&archive->globs,
                  cox_strdupf("%.*s.task[0-9]*%s", (int)(extension - text), text, extension));
    cox_buf_free(&glob);
}

static int add_workdir(struct archive *archive, struct cox_error *err)
{
    const struct cox_service_request *request = archive->request;
    if (request->root.fd < 0)
        return 0;
    struct cox_strv patterns = {0};
    cox_json_to_strv(json_object_get(request->json, "out_globs"), &patterns);
    for (size_t i = 0; i < patterns.count; i++)
        add_glob(archive, patterns.items[i]);
    cox_strv_free(&patterns);

    struct cox_walk selection = {.globs = &archive->globs};
    cox_service_fence_walk(request, &selection);
    cox_walk_avoid(&selection, archive->exclude);
    char *prefix = cox_path_join(archive->prefix, "work");
    int result = cox_tar_add_tree(archive->writer, &selection, request->root.fd, ".", prefix, err);
    free(prefix);
    return result;
}

static int add_job_dir(const struct archive *archive, struct cox_error *err)
{
    if (!archive->job_dir || access(archive->job_dir, F_OK) < 0)
        return 0;
    struct cox_strv visible = {0}; /* hidden files there are our own book-keeping */
    cox_strv_add(&visible, "*");
    struct cox_walk selection = {.globs = &visible};
    cox_walk_avoid(&selection, archive->exclude);
    char *results = cox_path_join(archive->job_dir, "files"); /* a catalogue job's "work" */
    cox_walk_avoid(&selection, results);
    free(results);
    int result = cox_tar_add_tree(archive->writer, &selection, AT_FDCWD, archive->job_dir,
                                  archive->prefix, err);
    cox_strv_free(&visible);
    return result;
}

static bool is_selected(const struct archive *archive, const char *relative)
{
    for (size_t i = 0; i < archive->globs.count; i++) {
        if (cox_glob_match(archive->globs.items[i], relative) == COX_GLOB_YES)
            return true;
    }
    return !archive->globs.count;
}

/* Where an -o or -e file goes in the archive, or NULL if it is there already. */
static char *output_name(const struct archive *archive, const char *real)
{
    const struct cox_root *root = &archive->request->root;
    if (archive->job_dir && cox_starts_with(real, archive->job_dir) &&
        real[strlen(archive->job_dir)] == '/')
        return NULL;
    const char *relative = root->fd < 0 ? NULL : cox_root_relative(root, real);
    if (!relative)
        return cox_strdupf("%s/output%s", archive->prefix, real);
    return is_selected(archive, relative) ? NULL
                                          : cox_strdupf("%s/work/%s", archive->prefix, relative);
}

static int add_outputs(const struct archive *archive, struct cox_error *err)
{
    if (archive->request->guarded) /* they may lie anywhere, or be links by now */
        return 0;
    const json_t *outputs = json_object_get(archive->request->json, "outputs");
    int result = 0;
    for (size_t i = 0; i < json_array_size(outputs) && result == 0; i++) {
        char *path = cox_json_to_str(json_array_get(outputs, i));
        char *real = path ? realpath(path, NULL) : NULL;
        char *name = real ? output_name(archive, real) : NULL;
        struct cox_walk_entry entry = {.dir = AT_FDCWD, .name = real, .path = name};
        if (name && stat(real, &entry.status) == 0)
            result = cox_tar_add(archive->writer, &entry, err);
        free(name);
        free(real);
        free(path);
    }
    return result;
}

int cox_serve_archive(struct cox_service_request *request, struct cox_error *err)
{
    struct archive archive = {
        .request = request,
        .prefix = cox_strdupf("job-%lld", (long long)cox_json_int(request->json, "job", 0)),
        .job_dir = cox_json_dup(request->json, "job_dir"),
        .exclude = cox_query_dup(request, "exclude")};
    struct download download = {request, "application/zstd",
                                cox_strdupf("%s.tar.zst", archive.prefix), false};
    archive.writer = cox_tar_writer_create(true, send_piece, &download);
    bool continued = cox_json_bool(request->json, "continued"); /* by the task's own host */
    bool failed = add_job_dir(&archive, err) < 0 || add_workdir(&archive, err) < 0 ||
                  add_outputs(&archive, err) < 0 ||
                  (continued ? cox_tar_break_off : cox_tar_finish)(archive.writer, err) < 0;
    cox_tar_writer_destroy(archive.writer);
    cox_strv_free(&archive.globs);
    free(archive.exclude);
    free(archive.job_dir);
    free(archive.prefix);
    free(download.file_name);
    return failed ? -1 : 0;
}
