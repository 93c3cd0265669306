/* `cox copy`. The server resumes a transfer around a dead relay or a broken link. What it cannot
 * resume, because an agent or the server itself has died, is done again here in another round. */
#include "cli/fanout/commands.h"

#include "base/fs.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/proc.h"
#include "base/text.h"
#include "cli/fanout/roll.h"
#include "cli/print.h"
#include "cli/route.h"
#include "cli/terminal.h"
#include "link/parcel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_ROUNDS = 4, MAX_REASON_BYTES = 4096 };

struct copy {
    struct cox_roll roll;
    const struct cox_args *args;
    struct cox_strv sources;
    const char *destination;
    struct cox_packer *packer; /* NULL for --gather */
    struct cox_progress progress;
    int64_t gathered_bytes;
};

/* For --gather, what a host's `arg` points to. */
struct arrival {
    struct cox_unpacker *unpacker;
    bool whole;
};

/* A shell has not expanded a quoted ~, and on a host a relative path means the same. */
static const char *on_host(const char *path)
{
    if (cox_streq(path, "~") || cox_streq(path, "~/"))
        return ".";
    return cox_starts_with(path, "~/") ? path + 1 + strspn(path + 1, "/") : path;
}

static void end_arrival(struct cox_host_outcome *host)
{
    struct arrival *arrival = host->arg;
    if (arrival)
        cox_unpacker_destroy(arrival->unpacker);
    free(arrival);
    host->arg = NULL;
    cox_buf_free(&host->output[0]);
}

static int unpack(const struct copy *copy, struct cox_host_outcome *host, struct cox_error *err)
{
    struct arrival *arrival = host->arg;
    if (!arrival) {
        arrival = host->arg = cox_alloc(1, sizeof(*arrival));
        char *dir = cox_path_join(copy->destination, host->name);
        if (cox_dir_make(dir, 0777, err) == 0)
            arrival->unpacker = cox_unpacker_create(dir, NULL, err);
        free(dir);
    }
    int more = arrival->unpacker ? cox_unpacker_take(arrival->unpacker, &host->output[0], err) : -1;
    arrival->whole = more == 0;
    return more;
}

static int on_output(void *arg, struct cox_host_outcome *host, int stream, const char *data,
                     size_t size, struct cox_error *err)
{
    struct copy *copy = arg;
    if (host->state || (stream ? host->output[1].size > MAX_REASON_BYTES : copy->packer != NULL))
        return 0;
    cox_buf_add(&host->output[stream], data, size);
    if (stream)
        return 0;
    cox_progress_update(&copy->progress, copy->gathered_bytes += (int64_t)size);
    if (unpack(copy, host, err) >= 0)
        return 0;
    cox_host_outcome_fail(host, err->message);
    end_arrival(host);
    return err->code == ENOSPC || err->code == EDQUOT ? -1 : 0; /* as it would be for all */
}

/* The process on the host writes notes on standard error, and last the reason why it failed. */
static int on_ended(void *arg, struct cox_host_outcome *host, struct cox_error *err)
{
    (void)err;
    struct copy *copy = arg;
    const struct arrival *arrival = host->arg;
    char *rest = host->output[1].data;
    for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
        if (host->exit_code > 0 && (!rest || !*rest))
            cox_host_outcome_fail(host, line);
        else
            cox_print_note("%s: %s", host->name, line);
    }
    if (!copy->packer && cox_streq(host->state, "done") && !(arrival && arrival->whole))
        cox_host_outcome_fail(host, "the copy was cut short");
    end_arrival(host);
    return 0;
}

static int pack(void *arg, struct cox_buf *out, struct cox_error *err)
{
    struct copy *copy = arg;
    cox_progress_update(&copy->progress, cox_packer_done_bytes(copy->packer));
    return cox_packer_next(copy->packer, out, err);
}

/* `request` is the route without its hosts, and a NULL `hosts` means those of the options. */
static int run_round(struct copy *copy, const char *request, const char *hosts,
                     const struct cox_roll_ops *ops, struct cox_error *err)
{
    struct cox_buf route = {0};
    cox_buf_add_str(&route, request);
    if (hosts)
        cox_route_param(&route, "hosts", hosts);
    else
        cox_roll_route_hosts(&route, copy->args);
    if (copy->packer)
        cox_packer_rewind(copy->packer);
    copy->gathered_bytes = 0;
    copy->progress = cox_progress_start(copy->sources.items[0], 0,
                                        copy->packer ? cox_packer_total_bytes(copy->packer) : -1);
    int result = cox_roll_run(&copy->roll, route.data, ops, copy, err);
    cox_progress_finish(&copy->progress);
    for (size_t i = 0; i < copy->roll.count; i++)
        end_arrival(&copy->roll.hosts[i]);
    cox_buf_free(&route);
    return result;
}

typedef bool host_filter(const struct cox_host_outcome *host);

/* The list of the hosts that pass, or NULL if none does. */
static char *list_hosts(const struct cox_roll *roll, host_filter *passes)
{
    struct cox_strv names = {0};
    struct cox_buf list = {0};
    for (size_t i = 0; i < roll->count; i++) {
        if (passes(&roll->hosts[i]))
            cox_strv_add(&names, roll->hosts[i].name);
    }
    cox_hostlist_fold(&names, &list);
    cox_strv_free(&names);
    return list.data;
}

static bool is_undone(const struct cox_host_outcome *host)
{
    return !host->state || cox_streq(host->state, "lost");
}

static int persevere(struct copy *copy, const char *request, const char *hosts,
                     const struct cox_roll_ops *ops, struct cox_error *err)
{
    char *undone = cox_strdup(hosts);
    int result = 0;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        result = run_round(copy, request, undone, ops, err);
        if (result < 0 && !cox_client_should_repeat(copy->roll.client, err))
            break;
        if (!copy->roll.begun)
            continue;
        free(undone);
        if (!(undone = list_hosts(&copy->roll, is_undone)))
            return 0;
    }
    free(undone);
    return result;
}

static void route_for(const struct copy *copy, const char *path, struct cox_buf *route)
{
    cox_buf_truncate(route, 0);
    cox_buf_add_str(route, path);
    cox_roll_route_options(route, copy->args);
}

static int scatter_to(struct copy *copy, const char *hosts, const char *into, struct cox_error *err)
{
    static const struct cox_roll_ops ops = {.output = on_output, .ended = on_ended, .input = pack};
    struct cox_buf route = {0};
    route_for(copy, "/copy", &route);
    cox_route_param(&route, "destination", on_host(copy->destination));
    cox_route_param(&route, "into", into);
    int result = persevere(copy, route.data, hosts, &ops, err);
    cox_buf_free(&route);
    return result;
}

/* What the shell's `test -d` said on a host, to which nothing has been copied yet. */
static bool has_directory(const struct cox_host_outcome *host)
{
    return host->exit_code == 0;
}

static bool lacks_directory(const struct cox_host_outcome *host)
{
    return host->exit_code == 1;
}

/* Whether DEST is a directory is settled for all hosts before any begins. Otherwise one that shares
 * a file system with a quicker host, or has to begin again, would copy into the copy. */
static int scatter_directory(struct copy *copy, struct cox_error *err)
{
    struct cox_buf route = {0}, command = {0};
    cox_buf_add_str(&command, "test -d ");
    cox_text_shell_quote(&command, on_host(copy->destination));
    route_for(copy, "/exec", &route);
    cox_route_param(&route, "command", command.data);
    int result = persevere(copy, route.data, NULL, &(struct cox_roll_ops){0}, err);
    char *hosts[] = {list_hosts(&copy->roll, lacks_directory),
                     list_hosts(&copy->roll, has_directory)};
    for (size_t i = 0; i < copy->roll.count; i++) {
        struct cox_host_outcome *host = &copy->roll.hosts[i];
        if (host->exit_code >= 0 || is_undone(host))
            cox_host_outcome_fail(host, "the copy did not begin");
    }
    for (int into = 0; into < 2; into++) {
        if (hosts[into] && result == 0)
            result = scatter_to(copy, hosts[into], into ? "1" : "0", err);
        free(hosts[into]);
    }
    cox_buf_free(&route);
    cox_buf_free(&command);
    return result;
}

static int scatter(struct copy *copy, struct cox_error *err)
{
    struct cox_strv left_out = {0};
    copy->packer = cox_packer_create(&copy->sources, &left_out, err);
    for (size_t i = 0; i < left_out.count; i++)
        cox_print_note("'%s' is left out: it is not a file, a directory or a link",
                       left_out.items[i]);
    cox_strv_free(&left_out);
    struct stat status;
    if (!copy->packer)
        return -1;
    if (copy->sources.count > 1 || cox_ends_with(copy->destination, "/"))
        return scatter_to(copy, NULL, "1", err);
    if (stat(copy->sources.items[0], &status) == 0 && S_ISDIR(status.st_mode))
        return scatter_directory(copy, err);
    return scatter_to(copy, NULL, NULL, err);
}

static int gather(struct copy *copy, struct cox_error *err)
{
    static const struct cox_roll_ops ops = {.output = on_output, .ended = on_ended};
    if (cox_dir_make(copy->destination, 0777, err) < 0)
        return -1;
    cox_raise_limits(); /* each host has a file and two directories open */
    struct cox_buf route = {0};
    route_for(copy, "/gather", &route);
    for (size_t i = 0; i < copy->sources.count; i++)
        cox_route_param(&route, "source", on_host(copy->sources.items[i]));
    int result = persevere(copy, route.data, NULL, &ops, err);
    cox_buf_free(&route);
    return result;
}

static void print_json(const struct cox_roll *roll)
{
    size_t count = 0;
    for (const struct cox_host_outcome *host = roll->hosts; count < roll->count; host++) {
        json_t *item = json_pack("{s:o, s:o}", "host", cox_json_str(host->name), "via",
                                 cox_json_str(host->via));
        json_object_update_new(item, cox_host_outcome_to_json(host));
        cox_print_json_item(item, &count);
        json_decref(item);
    }
    cox_print_json_end(count);
}

static int check_usage(const struct cox_args *args)
{
    for (size_t i = 0; i < args->word_count; i++) {
        if (!*args->words[i])
            return cox_usage_error(args, "a path is empty");
    }
    struct cox_buf route = {0};
    cox_buf_add_char(&route, '/');
    int code = cox_roll_route_hosts(&route, args);
    if (!code)
        code = cox_roll_route_options(&route, args);
    cox_buf_free(&route);
    return code;
}

int cox_command_copy(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    int code = check_usage(args);
    if (code)
        return code;
    struct copy copy = {.args = args, .destination = args->words[args->word_count - 1]};
    for (size_t i = 0; i + 1 < args->word_count; i++)
        cox_strv_add(&copy.sources, args->words[i]);
    cox_roll_init(&copy.roll, client);
    int result = cox_args_flag(args, "gather") ? gather(&copy, err) : scatter(&copy, err);
    if (cox_args_flag(args, "json") && copy.roll.count)
        print_json(&copy.roll);
    result = cox_roll_conclude(&copy.roll, result, err);
    cox_roll_free(&copy.roll);
    cox_packer_destroy(copy.packer);
    cox_strv_free(&copy.sources);
    return result;
}
