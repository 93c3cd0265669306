/* `cox pool`. */
#include "base/mem.h"
#include "base/text.h"
#include "cli/feed.h"
#include "cli/hosts.h"
#include "cli/pilots.h"
#include "cli/pool_options.h"
#include "cli/terminal.h"
#include "model/findings.h"
#include "model/labels.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *cox_pool_path(const char *pool, const char *rest)
{
    struct cox_buf path = {0};
    cox_buf_add_str(&path, "/pools/");
    cox_text_url_encode(&path, pool);
    cox_buf_add_str(&path, rest);
    return cox_buf_take(&path);
}

static void draw_progress(const char *pool, const json_t *progress)
{
    struct cox_buf line = {0};
    cox_text_escape(&line, pool);
    cox_buf_addf(&line, ": %" PRId64 " of %" PRId64 " up", cox_json_int(progress, "hosts_up", 0),
                 cox_json_int(progress, "hosts", 0));
    const char *stage = NULL;
    json_t *count = NULL;
    json_object_foreach (json_object_get(progress, "stages"), stage, count) {
        cox_buf_addf(&line, ", %lld ", json_integer_value(count));
        cox_text_escape(&line, stage);
    }
    struct cox_terminal_size size;
    cox_terminal_size(STDERR_FILENO, &size);
    cox_terminal_cut(line.data, size.columns - 1);
    fprintf(stderr, "\r%s\033[K", line.data);
    cox_buf_free(&line);
}

int cox_pool_await(struct cox_client *client, const char *pool, struct cox_error *err)
{
    char *path = cox_pool_path(pool, "/progress?after=0");
    struct cox_feed feed = {.client = client};
    cox_buf_add_str(&feed.path, path);
    bool drawn = false;
    int result = 0;
    for (json_t *progress; (result = cox_feed_event(&feed, &progress, err)) > 0;) {
        if (isatty(STDERR_FILENO) && cox_terminal_foreground(STDERR_FILENO)) {
            draw_progress(pool, progress);
            drawn = true;
        }
        json_decref(progress);
    }
    if (drawn)
        fputs("\r\033[K", stderr);
    cox_feed_free(&feed);
    free(path);
    return result;
}

static void print_failures(json_t *failures)
{
    json_t *groups = cox_findings_finish(failures);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        char *detail = cox_json_dup(group, "detail");
        char *hint = cox_json_dup(group, "hint");
        struct cox_error err;
        cox_fail(&err, EHOSTUNREACH, "%.250s: %s", cox_json_word(group, "hosts"), detail);
        cox_error_hint(&err, "%s", hint ? hint : "");
        cox_print_error(&err);
        free(detail);
        free(hint);
    }
    json_decref(groups);
}

/* Say how many of the pool's hosts are up, and why the others are not. Returns how many are. */
static int64_t summarise(const char *pool, const json_t *hosts)
{
    json_t *failures = json_object();
    int64_t count = 0;
    int64_t up = 0;
    int64_t cpus = 0;
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        if (!cox_streq(cox_json_word(host, "pool"), pool))
            continue;
        count++;
        if (!cox_streq(cox_json_word(host, "state"), "down")) {
            up++;
            cpus += cox_json_int(host, "cpus", 0);
            continue;
        }
        char *reason = cox_json_dup(host, "reason");
        char *hint = cox_json_dup(host, "hint");
        cox_findings_add(
            failures, cox_json_word(host, "name"),
            &(struct cox_finding){"reach", COX_VERDICT_FAILURE, reason ? reason : "", hint});
        free(reason);
        free(hint);
    }
    print_failures(failures);
    if (up)
        cox_print_note(
            "pool %s: %" PRId64 " of %" PRId64 " host%s joined, with %" PRId64 " CPU%s%s", pool, up,
            count, cox_plural((uint64_t)count), cpus, cox_plural((uint64_t)cpus),
            up < count ? "; the rest will be tried again" : "");
    return up;
}

/* Follow the hosts of `view`'s pool until they have come, and bring its count up to date. */
static int await_hosts(struct cox_client *client, json_t *view, struct cox_error *err)
{
    const char *pool = cox_json_word(view, "name");
    json_t *hosts = NULL;
    if (cox_pool_await(client, pool, err) < 0 ||
        !(hosts = cox_client_call(client, "GET", "/hosts", NULL, err)))
        return -1;
    int64_t up = summarise(pool, hosts);
    cox_json_set_int(view, "hosts_up", up);
    json_decref(hosts);
    if (up)
        return 0;
    cox_fail(err, EHOSTUNREACH, "pool %s: no host has joined", pool);
    return cox_error_hint(err,
                          "they will be tried again, and at once after `cox hosts resume %s`; `cox "
                          "pool remove %s` gives up",
                          pool, pool);
}

/* The options, with the directory and environment in which a kind is to understand them. */
static int fill_request(const struct cox_args *args, json_t *body, struct cox_error *err)
{
    char *cwd = getcwd(NULL, 0);
    struct cox_strv env = {0};
    cox_strv_add_all(&env, environ);
    cox_json_set_str(body, "cwd", cwd ? cwd : "/");
    json_object_set_new(body, "env", cox_json_strv(&env));
    cox_strv_free(&env);
    free(cwd);
    if (json_object_del(body, "no_when_idle") == 0)
        cox_json_set_bool(body, "when_idle", false);
    json_object_del(body, "no_wait");
    json_object_del(body, "hostfile");
    struct cox_strv options = {0};
    cox_strv_add_all(&options, args->words + args->command->min_words);
    if (options.count || args->ends_with_dashes)
        json_object_set_new(body, "options", cox_json_strv(&options));
    cox_strv_free(&options);

    const char *file = cox_args_value(args, "hostfile");
    const char *list = cox_args_value(args, "hosts");
    if (!file && list && (list[0] == '^' || strchr(list, '/'))) { /* ^FILE is pdsh's spelling */
        file = list + (list[0] == '^');
        json_object_del(body, "hosts");
    }
    return file ? cox_attach_file(body, "hostfile_text", file, err) : 0;
}

static int conclude(struct cox_client *client, const struct cox_args *args, json_t *view,
                    bool await, struct cox_error *err)
{
    struct cox_strv warnings = {0};
    cox_json_to_strv(json_object_get(view, "warnings"), &warnings);
    for (size_t i = 0; i < warnings.count; i++)
        cox_print_note("%s", warnings.items[i]);
    cox_strv_free(&warnings);
    int result = 0;
    if (json_object_get(view, "batch"))
        result = cox_batch_conclude(client, args, view, err);
    else if (await && cox_json_int(view, "hosts", 0) && !cox_args_flag(args, "no-wait"))
        result = await_hosts(client, view, err);
    if (cox_args_flag(args, "json"))
        cox_print_json(view);
    else if (cox_json_word(view, "join"))
        puts(cox_json_word(view, "join"));
    json_decref(view);
    return result;
}

static int add(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *body = cox_args_to_json(args);
    cox_json_set_str(body, "name", args->words[0]);
    cox_json_set_str(body, "kind", args->words[1]);
    json_t *view = fill_request(args, body, err) == 0
                       ? cox_client_call(client, "POST", "/pools", body, err)
                       : NULL;
    json_decref(body);
    return view ? conclude(client, args, view, true, err) : -1;
}

static int set(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    /* For another pool it still renews the environment of ssh, and tries failed hosts again. */
    if (!args->option_count && args->word_count == 1 && cox_streq(args->words[0], "local"))
        return cox_usage_error(args, "say what to set, such as --cpus, --mem or --gpus");
    char *path = cox_pool_path(args->words[0], "");
    json_t *body = cox_args_to_json(args);
    json_t *view = fill_request(args, body, err) == 0
                       ? cox_client_insist(client, "PATCH", path, body, err)
                       : NULL;
    json_decref(body);
    free(path);
    bool dials = cox_args_flag(args, "hosts") || cox_args_flag(args, "hostfile") ||
                 cox_args_flag(args, "ssh-config");
    return view ? conclude(client, args, view, dials, err) : -1;
}

static void add_limit(struct cox_table *table, const json_t *pool, const char *key)
{
    int64_t value = cox_json_int(pool, key, -1);
    if (value < 0)
        cox_table_add(table, COX_DIM, "auto");
    else if (cox_ends_with(key, "_bytes"))
        cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_size_label(value).text);
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, value);
}

/* The rest, as the options that would set it. */
static void add_settings(struct cox_table *table, const json_t *pool)
{
    static const char *const texts[][2] = {
        {"start_tree", "start-tree"}, {"gather_tree", "gather-tree"}, {"scratch", "scratch"}};
    struct cox_buf options = {0};
    cox_batch_add_settings(pool, &options);
    if (json_is_object(json_object_get(pool, "when_idle")))
        cox_buf_add_str(&options, " --when-idle");
    if (json_object_size(json_object_get(pool, "labels"))) {
        cox_buf_add_str(&options, " --labels ");
        cox_labels_format(json_object_get(pool, "labels"), &options);
    }
    for (size_t i = 0; i < COX_COUNT(texts); i++) {
        char *value = cox_json_dup(pool, texts[i][0]);
        if (value)
            cox_buf_addf(&options, " --%s %s", texts[i][1], value);
        free(value);
    }
    int64_t term_ms = cox_json_int(pool, "quarantine_ms", -1);
    if (term_ms >= 0)
        cox_buf_addf(&options, " --quarantine %s",
                     term_ms ? cox_duration_label(term_ms).text : "off");
    cox_batch_add_options(pool, &options);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", options.size ? options.data + 1 : "");
    cox_buf_free(&options);
}

static void print_pools(const json_t *pools)
{
    static const struct cox_column columns[] = {
        {.title = "POOL"},
        {.title = "KIND"},
        {.title = "HOSTS", .right = true},
        {.title = "CPUS", .right = true},
        {.title = "MEMORY", .right = true},
        {.title = "GPUS", .right = true},
        {.title = "SETTINGS", .cut = true, .optional = true},
    };
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *pool = json_array_get(pools, i);
        cox_table_add_field(table, COX_PLAIN_TEXT, pool, "name");
        cox_table_add_field(table, COX_PLAIN_TEXT, pool, "kind");
        int64_t count = cox_json_int(pool, "hosts", 0);
        int64_t up = cox_json_int(pool, "hosts_up", 0);
        int64_t waiting = cox_json_int(json_object_get(pool, "batch"), "pilots_waiting", 0);
        if (waiting)
            cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 ", and %" PRId64 " pilot%s queued", up,
                          waiting, cox_plural((uint64_t)waiting));
        else if (up < count)
            cox_table_add(table, COX_YELLOW, "%" PRId64 " of %" PRId64 " up", up, count);
        else
            cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64, count);
        add_limit(table, pool, "cpus");
        add_limit(table, pool, "mem_bytes");
        add_limit(table, pool, "gpus");
        add_settings(table, pool);
    }
    cox_table_finish(table);
    for (size_t i = 0; i < json_array_size(pools); i++)
        cox_pool_print_trouble(json_array_get(pools, i));
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    json_t *pools = cox_client_call(client, "GET", "/pools", NULL, err);
    if (!pools)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_print_json(pools);
    else
        print_pools(pools);
    json_decref(pools);
    return 0;
}

static int remove_pool(struct cox_client *client, const struct cox_args *args,
                       struct cox_error *err)
{
    return cox_remove_hosts(client, args, args->words[0], NULL, err);
}

const struct cox_command cox_pool_commands[] = {
    {
        .name = "pool add",
        .group = "Hosts and the server",
        .summary = "add a pool of hosts",
        .usage = "NAME KIND [-- ENGINE-OPTIONS]",
        .description = "KIND is ssh, slurm, pbs, htcondor or volunteer. An ssh pool logs in to its "
                       "hosts and starts an agent on each. A host that "
                       "fails is named and tried again later, and the command fails only if none "
                       "joins. A volunteer pool prints the line with which a host joins it. A "
                       "batch pool submits pilots, batch jobs that run agents, when work waits for "
                       "it; what follows `--` is passed to sbatch, qsub or condor_submit.\n"
                       "Jobs reach a pool with -p NAME.",
        .options = cox_pool_options,
        .example = "cox pool add lab ssh --hosts 'lab[01-12]'\n"
                   "cox pool add room ssh --hostfile room.txt --when-idle\n"
                   "cox pool add hpc slurm --max-hosts 8 -- -A myproject -p long -t 8:00:00\n"
                   "cox pool add home volunteer",
        .min_words = 2,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = add,
    },
    {
        .name = "pool list",
        .group = "Hosts and the server",
        .summary = "list the pools, which hosts come from",
        .example = "cox pool list",
        .json = true,
        .run = list,
    },
    {
        .name = "pool set",
        .group = "Hosts and the server",
        .summary = "change a pool's settings, or add hosts to it",
        .usage = "POOL [-- ENGINE-OPTIONS]",
        .description =
            "`auto` goes back to the default. With more CPUs than a host has, ranks are "
            "not bound to cores. Running jobs keep what they hold. A batch pool's options are "
            "replaced as a whole, and one that has stopped after failures tries again.",
        .options = cox_pool_options,
        .example = "cox pool set local --cpus 6 --mem 24G\ncox pool set lab --hosts 'lab[13-16]'",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = set,
    },
    {
        .name = "pool remove",
        .group = "Hosts and the server",
        .summary = "remove a pool, and all that cox has put on its hosts",
        .usage = "POOL",
        .description = "Jobs that were submitted to it are cancelled, and other jobs' tasks there "
                       "are lost. On a terminal it asks before that.",
        .options = cox_removal_options,
        .example = "cox pool remove lab",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .run = remove_pool,
    },
    {0},
};
