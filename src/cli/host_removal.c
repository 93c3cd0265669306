#include "cli/hosts.h"

#include "base/text.h"
#include "cli/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

const struct cox_option cox_removal_options[] = {
    {.name = "force", .letter = 'f', .help = "do not ask before ending tasks"},
    {0},
};

static json_t *request_removal(struct cox_client *client, const char *pool, json_t *body,
                               bool force, struct cox_error *err)
{
    if (!pool) {
        cox_json_set_bool(body, "force", force);
        return cox_client_call(client, "POST", "/hosts/remove", body, err);
    }
    char *path = cox_pool_path(pool, force ? "?force=1" : "");
    json_t *reply = cox_client_call(client, "DELETE", path, NULL, err);
    free(path);
    return reply;
}

static bool user_agrees(struct cox_error *err)
{
    cox_print_error(err);
    fputs("Go on? [y/N] ", stderr);
    char answer[16] = "";
    if (fgets(answer, sizeof(answer), stdin) && (answer[0] == 'y' || answer[0] == 'Y'))
        return true;
    cox_fail(err, ECANCELED, "nothing was removed");
    return false;
}

void cox_report_uncleared(const json_t *reply)
{
    char *uncleared = cox_names_fold(json_object_get(reply, "uncleared"));
    if (*uncleared)
        cox_print_note(
            "%s could not be reached, so an agent, its tasks and its files may be left there",
            uncleared);
    free(uncleared);
}

static void report(const json_t *reply)
{
    const json_t *jobs = json_object_get(reply, "jobs");
    struct cox_buf ids = {0};
    for (size_t i = 0; i < json_array_size(jobs); i++)
        cox_buf_addf(&ids, "%s%lld", i ? ", " : "", json_integer_value(json_array_get(jobs, i)));
    if (ids.size)
        cox_print_note("this has ended tasks of job%s %s", cox_plural(json_array_size(jobs)),
                       ids.data);
    cox_buf_free(&ids);
    cox_report_uncleared(reply);
    struct cox_strv pilots = {0};
    cox_json_to_strv(json_object_get(reply, "unconfirmed"), &pilots);
    for (size_t i = 0; i < pilots.count; i++)
        cox_print_note("the end of %s could not be confirmed; cancel it if it is still queued, or "
                       "it will end by itself once it runs",
                       pilots.items[i]);
    cox_strv_free(&pilots);
}

int cox_remove_hosts(struct cox_client *client, const struct cox_args *args, const char *pool,
                     json_t *body, struct cox_error *err)
{
    bool ask = !cox_args_flag(args, "force") && isatty(STDIN_FILENO) && isatty(STDERR_FILENO) &&
               cox_terminal_foreground(STDIN_FILENO);
    json_t *reply = request_removal(client, pool, body, !ask, err);
    if (!reply && ask && err->code == EBUSY && user_agrees(err))
        reply = request_removal(client, pool, body, true, err);
    if (!reply)
        return -1;
    report(reply);
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    json_decref(reply);
    return 0;
}
