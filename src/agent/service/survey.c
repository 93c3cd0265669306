/* What `cox doctor` wants to know of this host. */
#include "agent/service/request.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/tools.h"

#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

static int try_writing(const char *dir, struct cox_error *err)
{
    char *path = cox_strdupf("%s/doctor.%d", dir, (int)getpid());
    int result = cox_file_replace(path, "test\n", strlen("test\n"), 0600, false, err);
    if (result < 0)
        cox_fail(err, err->code, "'%s' cannot be written: %s", dir, strerror(err->code));
    unlink(path);
    free(path);
    return result;
}

static json_t *survey_scratch(const char *dir)
{
    json_t *scratch = json_object();
    struct cox_error err;
    struct statvfs disk;
    cox_json_set_str(scratch, "path", dir);
    if (cox_dir_make(dir, 0700, &err) < 0 || try_writing(dir, &err) < 0) {
        cox_json_set_str(scratch, "trouble", err.message);
    } else if (statvfs(dir, &disk) == 0) {
        if (disk.f_blocks)
            cox_json_set_int(scratch, "free_bytes", (int64_t)(disk.f_bavail * disk.f_frsize));
        if (disk.f_files)
            cox_json_set_int(scratch, "free_inodes", (int64_t)disk.f_favail);
        cox_json_set_bool(scratch, "noexec", disk.f_flag & ST_NOEXEC);
    }
    return scratch;
}

/* The name of the file itself, which tells its version. */
static void survey_library(json_t *survey, const char *key, const char *pattern)
{
    char *path = cox_library_find(pattern);
    char *real = path ? realpath(path, NULL) : NULL;
    cox_json_set_str(survey, key, real ? cox_path_base(real) : NULL);
    free(real);
    free(path);
}

int cox_serve_survey(struct cox_service_request *request, struct cox_error *err)
{
    json_t *survey = json_object();
    cox_json_set_int(survey, "asked_us", cox_wall_us());
    struct utsname system;
    cox_json_set_str(survey, "arch", uname(&system) == 0 ? system.machine : NULL);
    char *scratch_dir = cox_json_dup(request->json, "scratch_dir");
    if (scratch_dir)
        json_object_set_new(survey, "scratch", survey_scratch(scratch_dir));
    free(scratch_dir);
    survey_library(survey, "mpich", "libmpich.so.*");
    survey_library(survey, "openmpi", "libopen-pal.so.*");
    survey_library(survey, "pmix", "libpmix.so.2");
    cox_json_set_int(survey, "answered_us", cox_wall_us());
    return cox_service_reply(request, survey, err);
}
