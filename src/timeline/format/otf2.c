/* An OTF2 archive is a directory of files that only the OTF2 library can read, so its own
 * otf2-print is run on the anchor file, and what that prints is read as it comes. */
#include "timeline/format/others.h"

#include "base/proc.h"
#include "base/text.h"
#include "timeline/format/otf2_text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COMPLAINT_BYTES = 64 << 10, MAGIC_AT = 2 };

static bool is_anchor(const char *head, size_t size)
{
    return size >= MAGIC_AT + sizeof("OTF2") && !memcmp(head + MAGIC_AT, "OTF2", sizeof("OTF2"));
}

static bool sniff(const char *name, const char *head, size_t size)
{
    (void)name;
    return is_anchor(head, size) || cox_starts_with(head + strspn(head, "\r\n"), COX_OTF2_BANNER);
}

static int start_printer(const char *path, int output, int complaints, pid_t *pid,
                         struct cox_error *err)
{
    char *argv[] = {"otf2-print", "-A", "--", (char *)path, NULL};
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, complaints, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    sigset_t broken_pipe; /* which ends it if we are killed */
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &broken_pipe);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    cox_raise_limits(); /* it opens a file for each thread */
    int code = posix_spawnp(pid, argv[0], &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (!code)
        return 0;
    cox_fail(err, code, "'%s' is an OTF2 archive, and otf2-print, which reads it, %s%s", path,
             code == ENOENT ? "is not on the PATH" : "cannot be run: ",
             code == ENOENT ? "" : strerror(code));
    return cox_error_hint(err,
                          "install otf2-tools or load Score-P; or run `otf2-print -A` where it "
                          "is, and give cox what that prints");
}

/* Its first line is the cause, and the others are the callers that failed with it. */
static const char *read_complaint(int complaints, char *text, size_t size)
{
    ssize_t count = pread(complaints, text, size - 1, 0);
    text[count > 0 ? count : 0] = '\0';
    text[strcspn(text, "\n")] = '\0';
    const char *cause = strstr(text, "error: ");
    return cause ? cause + strlen("error: ") : *text ? text : "it gave no reason";
}

static int read_printed(struct cox_import *import, pid_t pid, int printed, int complaints,
                        struct cox_error *err)
{
    const char *path = cox_source_name(import->source);
    struct cox_buf name = {0};
    cox_buf_addf(&name, "otf2-print -A %s", path);
    struct cox_import text = *import;
    text.source = cox_source_adopt(printed, name.data);
    cox_buf_free(&name);
    int result = cox_otf2_text_read(&text, err);
    if (result < 0)
        kill(pid, SIGKILL);
    cox_source_destroy(text.source);
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (result < 0 || !status)
        return result;
    char room[512];
    const char *cause = read_complaint(complaints, room, sizeof(room));
    if (result == 0)
        return cox_fail(err, EBADMSG, "otf2-print cannot read '%s': %s", path, cause);
    cox_import_warn(import, "%s: otf2-print broke off (%s); what comes before is used", path,
                    cause);
    return 0;
}

static int read_archive(struct cox_import *import, struct cox_error *err)
{
    const char *path = cox_source_name(import->source);
    if (!cox_source_is_file(import->source) || !cox_ends_with(path, ".otf2")) {
        cox_fail(err, EINVAL, "'%s' is only the anchor of an OTF2 archive", path);
        return cox_error_hint(err,
                              "name the file NAME.otf2 where it lies, beside NAME.def and NAME/");
    }
    /* Sealed at its size, so that endless complaints take no more. */
    int complaints = memfd_create("complaints", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int ends[2];
    int result = -1;
    if (complaints < 0 || ftruncate(complaints, COMPLAINT_BYTES) < 0 ||
        fcntl(complaints, F_ADD_SEALS, F_SEAL_GROW) < 0 || pipe2(ends, O_CLOEXEC) < 0) {
        cox_fail_errno(err, "cannot run otf2-print");
    } else {
        pid_t pid = 0;
        result = start_printer(path, ends[1], complaints, &pid, err);
        close(ends[1]);
        if (result < 0)
            close(ends[0]);
        else
            result = read_printed(import, pid, ends[0], complaints, err);
    }
    if (complaints >= 0)
        close(complaints);
    return result;
}

static int read_otf2(struct cox_import *import, struct cox_error *err)
{
    const char *head = NULL;
    size_t size = 0;
    if (cox_source_peek(import->source, &head, &size, err) < 0)
        return -1;
    int result =
        is_anchor(head, size) ? read_archive(import, err) : cox_otf2_text_read(import, err);
    return result < 0 ? -1 : 0;
}

const struct cox_import_format cox_otf2_import = {"otf2", "an archive of Score-P, Vampir or TAU",
                                                  sniff, read_otf2};
