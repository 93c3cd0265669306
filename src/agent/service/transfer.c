/* get and put.
 *
 * Times and inode numbers can prove that a file is unchanged, but cannot tell a log that has grown
 * from a file that was rewritten. So a client that finds the version changed sends the hash of what
 * it has, and the contents decide. */
#include "agent/service/request.h"
#include "base/digest.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static unsigned long long nanoseconds(const struct timespec *time)
{
    return (uint64_t)time->tv_sec * 1000000000 + (uint64_t)time->tv_nsec;
}

static json_t *file_headers(const struct cox_service_request *request, int fd,
                            const struct stat *status, int64_t offset)
{
    json_t *headers = cox_service_attachment(cox_path_base(request->path));
    cox_json_set_str(headers, "Cox-File", cox_file_id(fd, "", AT_EMPTY_PATH).text);
    json_object_set_new(headers, "Cox-Version",
                        json_sprintf("%llx-%llx-%llx", (unsigned long long)status->st_ino,
                                     (long long)status->st_size, nanoseconds(&status->st_ctim)));
    json_object_set_new(headers, "Cox-Offset", json_sprintf("%lld", (long long)offset));
    json_object_set_new(headers, "Cox-Size", json_sprintf("%lld", (long long)status->st_size));
    json_object_set_new(headers, "Cox-Mode", json_sprintf("%o", status->st_mode & 0777));
    json_object_set_new(headers, "Cox-Modified", json_sprintf("%lld", (long long)status->st_mtime));
    return headers;
}

static bool client_has_prefix(const struct cox_service_request *request, int fd, int64_t offset)
{
    char *theirs = cox_query_dup(request, "sha256");
    char ours[COX_HASH_SIZE];
    bool agrees = !theirs || (cox_digest_prefix(fd, offset, ours) && cox_streq(ours, theirs));
    free(theirs);
    return agrees;
}

/* The first chunk is read before the size is promised, so a small file arrives as it was at one
 * moment, however often the job rewrites it. */
static int send_range(const struct cox_service_request *request, int fd, const struct stat *status,
                      int64_t offset, int64_t length, struct cox_error *err)
{
    char *chunk = cox_realloc(NULL, COX_SERVICE_CHUNK, 1);
    int result = 0;
    int64_t done = 0;
    lseek(fd, offset, SEEK_SET);
    do {
        size_t wanted = (size_t)COX_MIN(length - done, (int64_t)COX_SERVICE_CHUNK);
        ssize_t count = cox_read_all(fd, chunk, wanted);
        if (count < 0) {
            result = cox_fail_errno(err, "cannot read '%s'", request->path);
        } else if (!done) {
            length = (size_t)count < wanted ? count : length;
            result = cox_service_begin(request, "application/octet-stream", length,
                                       file_headers(request, fd, status, offset), err);
        } else if ((size_t)count < wanted) {
            result = cox_fail(err, EBUSY, "'%s' shrank while it was being read", request->path);
        }
        if (result == 0)
            result = cox_service_send(request, chunk, (size_t)count, err);
        done += count;
    } while (result == 0 && done < length);
    free(chunk);
    return result;
}

int cox_serve_get(struct cox_service_request *request, struct cox_error *err)
{
    int64_t offset = 0;
    int64_t length = INT64_MAX;
    if (cox_query_int(request, "offset", INT64_MAX, &offset, err) < 0 ||
        cox_query_int(request, "length", INT64_MAX, &length, err) < 0)
        return -1;
    struct stat status;
    int fd = cox_service_open(request, &status, err);
    if (fd < 0)
        return -1;
    offset = client_has_prefix(request, fd, offset) ? COX_MIN(offset, status.st_size) : 0;
    int result =
        send_range(request, fd, &status, offset, COX_MIN(length, status.st_size - offset), err);
    close(fd);
    return result;
}

static int read_mode(const struct cox_service_request *request, mode_t *mode, struct cox_error *err)
{
    char *text = cox_query_dup(request, "mode");
    int result = 0;
    if (text && (strlen(text) > 4 || text[strspn(text, "01234567")]))
        result = cox_fail(err, EINVAL, "mode is '%.40s', not an octal number such as 644", text);
    else if (text && *text)
        *mode = (mode_t)strtoul(text, NULL, 8) & 0777;
    free(text);
    return result;
}

static int receive_body(struct cox_service_request *request, struct cox_draft *draft,
                        struct cox_error *err)
{
    int64_t total = 0;
    const char *data = NULL;
    for (ssize_t count; (count = cox_service_receive(request, &data, err)) != 0; total += count) {
        if (count < 0 || cox_draft_write(draft, data, (size_t)count, err) < 0)
            return -1;
    }
    int64_t promised = cox_json_int(request->json, "body_bytes", -1);
    if (promised >= 0 && total != promised)
        return cox_fail(err, EIO, "only a part of '%s' arrived", request->path);
    return 0;
}

static int put_file(struct cox_service_request *request, const struct cox_place *place, mode_t mode,
                    const char *shown, struct cox_error *err)
{
    if (place->exists && S_ISDIR(place->status.st_mode))
        return cox_fail(err, EISDIR, "'%s' is a directory", shown);
    if (place->exists && !S_ISREG(place->status.st_mode))
        return cox_fail(err, EINVAL, "'%s' is not a regular file", shown);
    struct cox_draft draft;
    int result = cox_draft_open(&draft, place->dir, place->name, shown, err);
    if (result == 0)
        result = receive_body(request, &draft, err);
    if (result == 0 && place->exists) {
        mode = place->status.st_mode & 0777;
        if (fchown(draft.fd, (uid_t)-1, place->status.st_gid) < 0)
            mode &= (mode_t)~S_IRWXG; /* those rights were meant for another group */
    }
    if (result == 0)
        result = cox_draft_commit(&draft, mode, NULL, true, err);
    cox_draft_close(&draft);
    return result;
}

int cox_serve_put(struct cox_service_request *request, struct cox_error *err)
{
    bool is_dir = cox_query_flag(request, "directory");
    bool is_link = cox_query_has(request, "target");
    mode_t mode = (is_dir ? 0777 : 0666) & ~request->umask;
    struct cox_place place;
    if (read_mode(request, &mode, err) < 0 ||
        cox_service_locate(request, COX_MAKE_PARENTS | (is_link ? 0 : COX_FOLLOW), &place, err) < 0)
        return -1;
    char *shown = cox_path_join(request->root.path, request->path);
    char *target = cox_query_dup(request, "target");
    int result = 0;
    if (is_link)
        result = cox_link_replace(place.dir, place.name, target ? target : "", shown, err);
    else if (is_dir)
        result = cox_place_make_dir(&place, mode, shown, err);
    else
        result = put_file(request, &place, mode, shown, err);
    if (result == 0) {
        /* The job may have taken the file already, and the put has still succeeded. */
        if (fstatat(place.dir, place.name, &place.status, AT_SYMLINK_NOFOLLOW) < 0)
            place.status = (struct stat){.st_mode = S_IFREG | mode};
        result = cox_service_reply(request,
                                   cox_service_describe(place.dir, place.name, &place.status), err);
    }
    free(target);
    free(shown);
    close(place.dir);
    return result;
}
