#include "server/notify/delivery.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/words.h"
#include "model/notice.h"
#include "server/notify/webhook.h"
#include "server/timelines/errand.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

enum { WEBHOOK_TIMEOUT_MS = 15000, COMMAND_TIMEOUT_MS = 60000, MOST_KEPT_OUTPUT = 1000 };

static void post(struct cox_delivery *delivery)
{
    struct cox_buf body = {0};
    struct cox_error err = {0};
    cox_json_dump(delivery->notice, &body);
    int status = cox_webhook_post(&(struct cox_post){delivery->target, delivery->ca_file, &body,
                                                     WEBHOOK_TIMEOUT_MS, delivery->stopping},
                                  &err);
    cox_buf_free(&body);
    delivery->delivered = status / 100 == 2;
    delivery->may_retry =
        status < 0 ? err.code != EKEYREJECTED : status >= 500 || status == 408 || status == 429;
    if (status < 0)
        snprintf(delivery->verdict, sizeof(delivery->verdict), "%.300s", err.message);
    else
        snprintf(delivery->verdict, sizeof(delivery->verdict), "it answered %d%s", status,
                 status / 100 == 3 ? ", and redirects are not followed" : "");
}

/* A command that has failed may yet have had its effect, so it runs again only if it asks to. */
static void run(struct cox_delivery *delivery, const char *command, const char *address)
{
    struct cox_action_errand errand = {.timeout_ms = COMMAND_TIMEOUT_MS,
                                       .stopping = delivery->stopping,
                                       .may_leave_children = true};
    struct cox_error err;
    if (cox_notice_argv(command, delivery->notice, address, &errand.argv, &err) == 0) {
        cox_strv_add_all(&errand.env, environ);
        cox_notice_export(delivery->notice, address, &errand.env);
        cox_notice_text(delivery->notice, &errand.input);
        cox_action_errand_run(&errand);
        delivery->delivered = errand.exit_code == 0;
        delivery->may_retry = errand.exit_code == EX_TEMPFAIL;
        snprintf(delivery->verdict, sizeof(delivery->verdict), "the command %s", errand.verdict);
        cox_buf_add(&delivery->output, cox_buf_str(&errand.output),
                    COX_MIN(errand.output.size, MOST_KEPT_OUTPUT));
    } else {
        snprintf(delivery->verdict, sizeof(delivery->verdict), "%.300s", err.message);
    }
    cox_action_errand_free(&errand);
}

void cox_delivery_attempt(struct cox_delivery *delivery)
{
    enum cox_target_kind kind = cox_target_kind_of(delivery->target);
    if (kind == COX_TO_WEBHOOK)
        post(delivery);
    else if (kind == COX_TO_COMMAND)
        run(delivery, delivery->target, NULL);
    else if (delivery->mailer)
        run(delivery, delivery->mailer, cox_target_address(delivery->target));
    else
        snprintf(delivery->verdict, sizeof(delivery->verdict), "the owner has turned mail off");
}

void cox_delivery_free(struct cox_delivery *delivery)
{
    json_decref(delivery->notice);
    free(delivery->target);
    free(delivery->ca_file);
    free(delivery->mailer);
    cox_buf_free(&delivery->output);
    *delivery = (struct cox_delivery){0};
}

/* A new string, or NULL. */
static char *program_in(const char *dir, const char *name)
{
    struct stat status;
    char *path = cox_path_join(dir, name);
    if (*path == '/' && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        access(path, X_OK) == 0)
        return path;
    free(path);
    return NULL;
}

static char *find_program(const char *name, const char *dir, const char *search_path)
{
    if (strchr(name, '/'))
        return program_in(dir ? dir : "/", name);
    const char *own_path = getenv("PATH");
    char *dirs = cox_strdupf("%s:%s", search_path ? search_path : "", own_path ? own_path : "");
    char *path = NULL;
    for (char *rest = dirs; rest && !path;) {
        const char *next = strsep(&rest, ":");
        path = *next == '/' ? program_in(next, name) : NULL;
    }
    free(dirs);
    return path;
}

int cox_delivery_locate(char **command, const char *dir, const char *search_path,
                        struct cox_error *err)
{
    struct cox_strv words = {0};
    int result = cox_words_split(*command, &words, err);
    const char *name = words.count ? words.items[0] : "";
    char *path = result == 0 ? find_program(name, dir, search_path) : NULL;
    if (path) {
        struct cox_buf respelled = {0};
        for (size_t i = 0; i < words.count; i++) {
            cox_buf_add_str(&respelled, i ? " " : "");
            cox_text_shell_quote(&respelled, i ? words.items[i] : path);
        }
        free(*command);
        *command = cox_buf_take(&respelled);
    } else if (result == 0) {
        cox_fail(err, EINVAL, "the server's machine has no program '%.200s'", name);
        result = cox_error_hint(err, "a notice goes to a mail address, a URL or a command");
    }
    free(path);
    cox_strv_free(&words);
    return result;
}
