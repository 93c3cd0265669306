/* ls, stat, get, put, rm and archive. */
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/probe/commands.h"
#include "cli/probe/listing.h"
#include "cli/probe/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef int action(const struct cox_job_path *remote, const struct cox_args *args,
                   struct cox_error *err);

int cox_expect_job_path(const struct cox_args *args, const char *word)
{
    if (strchr(word, ':'))
        return 0;
    return cox_usage_error(args, "'%s' is not of the form JOB:PATH, as in 7:out.dat", word);
}

static int act_on(struct cox_client *client, const char *word, action *act,
                  const struct cox_args *args, struct cox_error *err)
{
    struct cox_job_path remote;
    int result = cox_job_path_parse(client, word, &remote, err);
    if (result == 0)
        result = act(&remote, args, err);
    if (result < 0 && err->code == ENOENT && !err->hint[0] && strpbrk(remote.path, "*?"))
        cox_error_hint(err, "'*' and '?' match nothing here; name one file, or a directory");
    cox_job_path_free(&remote);
    return result;
}

static int list(const struct cox_job_path *remote, const struct cox_args *args,
                struct cox_error *err)
{
    if (!cox_args_flag(args, "json"))
        return cox_listing_print(
            remote, cox_args_flag(args, "names") ? COX_LIST_NAMES : COX_LIST_LONG, err);
    json_t *listing = cox_listing_fetch(remote, err);
    if (!listing)
        return -1;
    cox_print_json(listing);
    json_decref(listing);
    return 0;
}

int cox_command_ls(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    return act_on(client, args->words[0], list, args, err);
}

static int describe(const struct cox_job_path *remote, const struct cox_args *args,
                    struct cox_error *err)
{
    json_t *entry = cox_job_path_stat(remote, false, err);
    if (!entry)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(entry);
    else
        cox_entry_print(entry);
    json_decref(entry);
    return 0;
}

int cox_command_stat(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int wrong = cox_expect_job_path(args, args->words[0]);
    return wrong ? wrong : act_on(client, args->words[0], describe, args, err);
}

static int get(const struct cox_job_path *remote, const struct cox_args *args,
               struct cox_error *err)
{
    return cox_download(remote, args->words[1], err);
}

int cox_command_get(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    if (args->words[1] && !*args->words[1])
        return cox_usage_error(args, "the destination is empty");
    int wrong = cox_expect_job_path(args, args->words[0]);
    return wrong ? wrong : act_on(client, args->words[0], get, args, err);
}

static int put(const struct cox_job_path *remote, const struct cox_args *args,
               struct cox_error *err)
{
    /* Several sources can only go into a directory. */
    struct cox_job_path into = cox_job_path_below(remote, "");
    int result = 0;
    for (size_t i = 0; i + 1 < args->word_count && result == 0; i++)
        result = cox_upload(args->words[i], args->word_count > 2 ? &into : remote, err);
    cox_job_path_free(&into);
    return result;
}

int cox_command_put(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    const char *last = args->words[args->word_count - 1];
    int wrong = cox_expect_job_path(args, last);
    return wrong ? wrong : act_on(client, last, put, args, err);
}

static int erase(const struct cox_job_path *remote, const struct cox_args *args,
                 struct cox_error *err)
{
    return cox_job_path_remove(remote, cox_args_flag(args, "recursive"), err);
}

int cox_command_rm(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int result = 0;
    for (size_t i = 0; i < args->word_count && result == 0; i++)
        result = cox_expect_job_path(args, args->words[i]);
    if (result)
        return result;
    for (size_t i = 0; i < args->word_count; i++) {
        if (act_on(client, args->words[i], erase, args, err) < 0) {
            cox_print_error(err);
            result = COX_EXIT_FAILURE;
        }
    }
    return result;
}

static void note_if_misnamed(const char *path)
{
    static const char *const others[] = {".tar", ".gz", ".tgz", ".bz2", ".xz", ".zip"};
    for (size_t i = 0; i < COX_COUNT(others); i++) {
        if (cox_ends_with(path, others[i]))
            cox_print_note("'%s' is a .tar.zst file despite its name; `tar -xf` unpacks it", path);
    }
}

static int archive(const struct cox_job_path *remote, const struct cox_args *args,
                   struct cox_error *err)
{
    if (*remote->path) {
        cox_fail(err, EINVAL, "an archive is of a whole job");
        return cox_error_hint(err, "`cox get JOB:PATH -` writes one directory as a tar file");
    }
    const char *given = args->words[1];
    struct stat status;
    char *name = cox_strdupf("job-%s.tar.zst", remote->job);
    bool into = given && stat(given, &status) == 0 && S_ISDIR(status.st_mode);
    char *path = into ? cox_path_join(given, name) : cox_strdup(given ? given : name);
    struct cox_buf route = cox_job_path_route(remote, "archive");
    int result = cox_download_archive(remote, &route, path, err);
    if (result == 0 && (into || !given))
        cox_print_note("wrote '%s'", path);
    else if (result == 0)
        note_if_misnamed(path);
    free(path);
    free(name);
    return result;
}

int cox_command_archive(struct cox_client *client, const struct cox_args *args,
                        struct cox_error *err)
{
    return act_on(client, args->words[0], archive, args, err);
}
