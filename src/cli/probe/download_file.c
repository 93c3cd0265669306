/* A download goes on from where it stopped only if the file still begins with the bytes that we
 * have. An unchanged Cox-Version proves that at no cost; otherwise both ends hash those bytes. */
#include "base/digest.h"
#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/root.h"
#include "base/text.h"
#include "cli/probe/transfer.h"
#include "cli/route.h"
#include "cli/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { MAX_TRIES = 3, WRITE_BACK_BYTES = 8 << 20 };

struct download {
    const struct cox_job_path *source;
    bool durable; /* it is likely to be synced at the end */
    int fd;
    const char *shown;
    struct cox_digest *digest; /* of all that was written, if `fd` cannot be read back */
    int64_t have_bytes;
    char *version, *file; /* the Cox-Version and Cox-File that those bytes belong to */
    mode_t mode;
    struct timespec modified;
};

static int64_t header_number(const struct cox_job_path *source, const char *name, int base)
{
    const char *text = cox_client_header(source->client, name);
    return text ? strtoll(text, NULL, base) : 0;
}

static bool header_is(const struct download *download, const char *name, const char *value)
{
    return cox_streq(cox_client_header(download->source->client, name), value);
}

/* Ask for the rest of the file, or only about it. */
static int request(const struct download *download, bool with_proof, bool only_head,
                   struct cox_error *err)
{
    struct cox_buf route = cox_job_path_route(download->source, "file");
    cox_route_param_int(&route, "offset", download->have_bytes);
    cox_route_param(&route, "length", only_head ? "0" : NULL);
    if (with_proof) {
        char hash[COX_HASH_SIZE];
        if (download->digest)
            cox_digest_read(download->digest, hash);
        else
            cox_digest_prefix(download->fd, download->have_bytes, hash);
        cox_route_param(&route, "sha256", hash);
    }
    return cox_job_path_request(download->source, &route, err);
}

static bool goes_on(const struct download *download)
{
    return header_number(download->source, "Cox-Offset", 10) == download->have_bytes;
}

static int fail_rewritten(const struct download *download, struct cox_error *err)
{
    return cox_fail(err, EBUSY, "'%s' was rewritten while it was being fetched",
                    download->source->path);
}

static int start_over(struct download *download, struct cox_error *err)
{
    if (download->digest)
        return fail_rewritten(download, err);
    download->have_bytes = 0;
    if (ftruncate(download->fd, 0) < 0)
        return cox_fail_errno(err, "cannot write '%s'", download->shown);
    return 0;
}

static int request_rest(struct download *download, struct cox_error *err)
{
    const struct cox_job_path *source = download->source;
    bool needs_proof = download->have_bytes > 0;
    if (needs_proof && download->version) {
        if (request(download, false, false, err) < 0)
            return -1;
        if (header_is(download, "Cox-Version", download->version))
            return 0;
        cox_client_disconnect(source->client);
    }
    if (request(download, needs_proof, false, err) < 0 ||
        (!goes_on(download) && start_over(download, err) < 0))
        return -1;
    cox_str_replace(&download->version, cox_client_header(source->client, "Cox-Version"));
    cox_str_replace(&download->file, cox_client_header(source->client, "Cox-File"));
    download->mode = (mode_t)header_number(source, "Cox-Mode", 8) & 0777;
    download->modified.tv_sec = header_number(source, "Cox-Modified", 10);
    return 0;
}

/* The disk works while the rest arrives, which leaves little for the sync at the end. */
static void start_write_back(const struct download *download, int64_t *from)
{
    if (!download->durable || download->have_bytes - *from < WRITE_BACK_BYTES)
        return;
    sync_file_range(download->fd, *from, WRITE_BACK_BYTES, SYNC_FILE_RANGE_WRITE);
    *from += WRITE_BACK_BYTES;
}

static int receive(struct download *download, struct cox_error *err)
{
    const struct cox_job_path *source = download->source;
    struct cox_progress progress = cox_progress_start(source->path, download->have_bytes,
                                                      header_number(source, "Cox-Size", 10));
    progress.enabled &= !isatty(download->fd);
    char *chunk = cox_realloc(NULL, COX_TRANSFER_CHUNK, 1);
    ssize_t count = 0;
    int64_t unwritten_from = download->have_bytes - download->have_bytes % WRITE_BACK_BYTES;
    while ((count = cox_client_read(source->client, chunk, COX_TRANSFER_CHUNK, err)) > 0) {
        if (cox_write_all(download->fd, chunk, (size_t)count) < 0) {
            count = cox_fail_errno(err, "cannot write '%s'", download->shown);
            break;
        }
        if (download->digest)
            cox_digest_add(download->digest, chunk, (size_t)count);
        download->have_bytes += count;
        start_write_back(download, &unwritten_from);
        cox_progress_update(&progress, download->have_bytes);
    }
    cox_progress_finish(&progress);
    free(chunk);
    return (int)count;
}

static int fetch(struct download *download, struct cox_error *err)
{
    int result = 0;
    do {
        if (request_rest(download, err) < 0)
            return -1;
        result = receive(download, err);
    } while (result < 0 && cox_client_should_repeat(download->source->client, err));
    return result;
}

/* Whether our copy may mix two states of the file. One chunk is read at one moment, and a file
 * that was replaced or removed meanwhile was read to its end as it had been. */
static int is_torn(const struct download *download, struct cox_error *err)
{
    if (download->have_bytes <= COX_TRANSFER_CHUNK)
        return 0;
    if (request(download, false, true, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (header_is(download, "Cox-Version", download->version) ||
        !header_is(download, "Cox-File", download->file))
        return 0;
    return request(download, true, true, err) < 0 ? -1 : !goes_on(download);
}

static int fetch_whole(struct download *download, struct cox_error *err)
{
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        int torn = fetch(download, err) < 0 ? -1 : is_torn(download, err);
        if (torn <= 0)
            return torn;
        if (start_over(download, err) < 0)
            return -1;
    }
    fail_rewritten(download, err);
    return cox_error_hint(err, "try again later, or take the bytes as they come with `cox get "
                               "JOB:PATH - > FILE`");
}

char *cox_partial_name(const char *name)
{
    char hash[COX_HASH_SIZE];
    if (strlen(name) + strlen(COX_DRAFT_SUFFIX) <= NAME_MAX)
        return cox_strdupf("%s" COX_DRAFT_SUFFIX, name);
    cox_hash(name, strlen(name), hash);
    return cox_strdupf("%s" COX_DRAFT_SUFFIX, hash);
}

static int open_partial(struct download *download, int dir, const char *partial,
                        struct cox_error *err)
{
    struct stat opened;
    struct stat named;
    download->fd = openat(dir, partial, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (download->fd < 0)
        return cox_fail_errno(err, "cannot write '%s'", download->shown);
    if ((flock(download->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) ||
        fstat(download->fd, &opened) < 0 || fstatat(dir, partial, &named, 0) < 0 ||
        !cox_same_file(&opened, &named))
        return cox_fail(err, EBUSY, "another `cox get` is writing '%s'", download->shown);
    download->have_bytes = opened.st_size;
    return 0;
}

/* Only a file that takes another's place is synced: a crash must not leave the user with neither.
 */
static int put_in_place(const struct download *download, int dir, const char *partial,
                        const char *name, struct cox_error *err)
{
    struct stat old;
    bool replaces = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
    fchmod(download->fd, replaces ? old.st_mode & 0777 : download->mode & ~cox_own_umask());
    futimens(download->fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, download->modified});
    if ((replaces && fsync(download->fd) < 0) || renameat(dir, partial, dir, name) < 0)
        return cox_fail_errno(err, "cannot write '%s'", download->shown);
    return 0;
}

int cox_download_file(const struct cox_job_path *source, int dir, const char *name,
                      const char *shown, struct cox_error *err)
{
    struct download download = {
        .source = source, .shown = shown, .durable = faccessat(dir, name, F_OK, 0) == 0};
    char *partial = cox_partial_name(name);
    int result = open_partial(&download, dir, partial, err);
    if (result == 0) {
        result = fetch_whole(&download, err);
        if (result == 0)
            result = put_in_place(&download, dir, partial, name, err);
        else if (!download.have_bytes)
            unlinkat(dir, partial, 0);
        else if (!err->hint[0])
            cox_error_hint(err, "the same command goes on from what is in '%s'", partial);
    }
    if (download.fd >= 0)
        close(download.fd);
    free(download.version);
    free(download.file);
    free(partial);
    return result;
}

int cox_download_stream(const struct cox_job_path *source, int fd, struct cox_error *err)
{
    struct download download = {
        .source = source, .fd = fd, .shown = "the output", .digest = cox_digest_create()};
    int result = fetch(&download, err);
    free(download.digest);
    free(download.version);
    free(download.file);
    return result;
}

bool cox_download_is_current(const struct cox_job_path *source, int fd, int64_t size_bytes)
{
    struct download download = {.source = source, .fd = fd, .have_bytes = size_bytes};
    struct cox_error ignored;
    return request(&download, true, true, &ignored) == 0 && goes_on(&download) &&
           header_number(source, "Cox-Size", 10) == size_bytes;
}
