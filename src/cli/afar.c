#include "cli/afar.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/tools.h"
#include "model/export.h"
#include "model/script.h"
#include "model/submission.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static bool exports_all(const char *list)
{
    for (; *(list += strspn(list, ", ")); list += strcspn(list, ",")) {
        if (strcspn(list, ",") == 3 && strncasecmp(list, "ALL", 3) == 0)
            return true;
    }
    return false;
}

static void keep_exported(json_t *submission)
{
    char *list = cox_json_dup(json_object_get(submission, "options"), "export");
    struct cox_strv names = {0};
    struct cox_strv env = {0};
    if (list)
        cox_export_names(list, &names);
    for (size_t i = 0; i < names.count; i++) {
        if (getenv(names.items[i]))
            cox_env_set(&env, names.items[i], getenv(names.items[i]));
    }
    if (!list || !exports_all(list))
        json_object_set_new(submission, "env", cox_json_strv(&env));
    cox_strv_free(&env);
    cox_strv_free(&names);
    free(list);
}

/* An absolute path, or a name on the PATH, means the server's program. */
static void attach_script(json_t *submission)
{
    char *name = cox_json_to_str(json_array_get(json_object_get(submission, "argv"), 0));
    char *on_path = name && !strchr(name, '/') ? cox_tool_find(name) : NULL;
    struct cox_buf text = {0};
    struct stat status;
    if (name && *name != '/' && !on_path && stat(name, &status) == 0 && S_ISREG(status.st_mode) &&
        cox_file_read(name, COX_MAX_SCRIPT_BYTES, &text, &(struct cox_error){0}) == 0 &&
        !cox_script_is_binary(&text))
        json_object_set_new(submission, "script", cox_json_bytes(text.data, text.size));
    cox_buf_free(&text);
    free(on_path);
    free(name);
}

json_t *cox_submission_for_afar(const json_t *submission)
{
    json_t *copy = json_copy((json_t *)submission);
    cox_json_set_bool(copy, "afar", true);
    json_object_del(copy, "inherited");
    json_object_del(copy, "user");
    keep_exported(copy);
    if (!json_object_get(copy, "script"))
        attach_script(copy);
    return copy;
}
