/* `cox hosts`. */
#include "cli/hosts.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/route.h"
#include "model/labels.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>

enum { MAX_FILE_BYTES = 512 << 10 };

char *cox_names_fold(const json_t *names)
{
    struct cox_strv list = {0};
    struct cox_buf folded = {0};
    cox_json_to_strv(names, &list);
    cox_buf_add_str(&folded, "");
    cox_hostlist_fold(&list, &folded);
    cox_strv_free(&list);
    return cox_buf_take(&folded);
}

static int attach_stream(json_t *body, const char *key, FILE *stream, const char *source,
                         struct cox_error *err)
{
    char *text = cox_alloc(MAX_FILE_BYTES + 1, 1);
    size_t size = fread(text, 1, MAX_FILE_BYTES + 1, stream);
    int result = 0;
    if (ferror(stream)) {
        result = cox_fail_errno(err, "cannot read '%s'", source);
    } else if (size > MAX_FILE_BYTES) {
        cox_fail(err, EFBIG, "'%s' is over the limit of %s", source,
                 cox_size_label(MAX_FILE_BYTES).text);
        result = cox_error_hint(
            err, "write hosts as ranges, such as node[001-500], or give it in parts");
    } else {
        json_object_set_new(body, key, cox_json_bytes(text, size));
    }
    free(text);
    return result;
}

int cox_attach_file(json_t *body, const char *key, const char *path, struct cox_error *err)
{
    if (cox_streq(path, "-"))
        return attach_stream(body, key, stdin, path, err);
    FILE *file = fopen(path, "re");
    if (!file)
        return cox_fail_errno(err, "cannot read '%s'", path);
    int result = attach_stream(body, key, file, path, err);
    fclose(file);
    return result;
}

static void add_state(struct cox_table *table, const json_t *host)
{
    const char *state = cox_json_word(host, "state");
    bool quarantined = cox_streq(state, "draining") && !cox_json_bool(host, "drained") &&
                       cox_json_real(host, "quarantined_until", 0) > 0;
    if (quarantined)
        cox_table_add(table, COX_RED, "quarantined");
    else
        cox_table_add_field(table, cox_state_colour(state), host, "state");
}

static void add_share(struct cox_table *table, const json_t *host, const char *used,
                      const char *total)
{
    if (!cox_json_int(host, total, 0))
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
    else if (cox_ends_with(total, "_bytes"))
        cox_table_add(table, COX_PLAIN_TEXT, "%s/%s", cox_bytes_label(host, used).text,
                      cox_bytes_label(host, total).text);
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 "/%" PRId64, cox_json_int(host, used, 0),
                      cox_json_int(host, total, 0));
}

static void add_host(struct cox_table *table, const json_t *host)
{
    cox_table_add_field(table, COX_PLAIN_TEXT, host, "name");
    cox_table_add_field(table, COX_PLAIN_TEXT, host, "pool");
    add_state(table, host);
    add_share(table, host, "cpus_used", "cpus");
    add_share(table, host, "mem_used_bytes", "mem_bytes");
    add_share(table, host, "gpus_used", "gpus");
    double load = cox_json_real(host, "load", -1);
    if (load < 0 || cox_streq(cox_json_word(host, "state"), "down"))
        cox_table_add(table, COX_PLAIN_TEXT, "%s", "");
    else
        cox_table_add(table, COX_PLAIN_TEXT, "%.2f", load);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_moment_label(host, "ends_at").text);

    struct cox_buf text = {0};
    const json_t *jobs = json_object_get(host, "jobs");
    for (size_t i = 0; i < json_array_size(jobs); i++)
        cox_buf_addf(&text, "%s%lld", i ? "," : "", json_integer_value(json_array_get(jobs, i)));
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&text));
    cox_buf_free(&text);
    cox_labels_format(json_object_get(host, "labels"), &text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&text));
    cox_buf_free(&text);
    const char *confinement = cox_json_word(host, "confinement");
    cox_table_add(table, cox_streq(confinement, "confined") ? COX_PLAIN_TEXT : COX_YELLOW, "%s",
                  confinement ? confinement : "");
    cox_table_add_field(table, COX_PLAIN_TEXT, host, "reason");
}

static void print_hosts(const json_t *hosts)
{
    static const struct cox_column columns[] = {
        {.title = "HOST"},
        {.title = "POOL"},
        {.title = "STATE"},
        {.title = "CPUS", .right = true},
        {.title = "MEMORY", .right = true},
        {.title = "GPUS", .right = true, .optional = true},
        {.title = "LOAD", .right = true},
        {.title = "UNTIL", .optional = true},
        {.title = "JOBS", .cut = true, .optional = true},
        {.title = "LABELS", .cut = true, .optional = true},
        {.title = "MEMBERS", .optional = true},
        {.title = "REASON", .optional = true},
    };
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(hosts); i++)
        add_host(table, json_array_get(hosts, i));
    cox_table_finish(table);
}

/* What a host is grouped under: its pool, its state, or a label's value. */
static const char *group_of(const json_t *host, const char *by)
{
    if (cox_streq(by, "pool") || cox_streq(by, "state"))
        return cox_json_word(host, by);
    const char *value = cox_json_word(json_object_get(host, "labels"), by);
    return !value ? "(none)" : *value ? value : by;
}

static json_t *group_hosts(const json_t *hosts, const char *by)
{
    static const char *const summed[] = {"cpus",           "cpus_used", "mem_bytes",
                                         "mem_used_bytes", "gpus",      "gpus_used"};
    json_t *by_name = json_object();
    json_t *groups = json_array();
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        const char *name = group_of(host, by);
        json_t *group = json_object_get(by_name, name);
        if (!group) {
            group = json_pack("{s:s, s:[]}", "name", name, "hosts");
            json_object_set(by_name, name, group);
            json_array_append_new(groups, group);
        }
        json_array_append(json_object_get(group, "hosts"), json_object_get(host, "name"));
        bool up = !cox_streq(cox_json_word(host, "state"), "down");
        cox_json_set_int(group, "hosts_up", cox_json_int(group, "hosts_up", 0) + up);
        for (size_t j = 0; j < COX_COUNT(summed); j++)
            cox_json_set_int(group, summed[j],
                             cox_json_int(group, summed[j], 0) +
                                 (up ? cox_json_int(host, summed[j], 0) : 0));
    }
    json_decref(by_name);
    return groups;
}

static void print_groups(const json_t *groups)
{
    static const struct cox_column columns[] = {
        {.title = "GROUP"},
        {.title = "UP", .right = true},
        {.title = "CPUS", .right = true},
        {.title = "MEMORY", .right = true},
        {.title = "GPUS", .right = true, .optional = true},
        {.title = "HOSTS"},
    };
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        const json_t *names = json_object_get(group, "hosts");
        cox_table_add_field(table, COX_PLAIN_TEXT, group, "name");
        cox_table_add(table, COX_PLAIN_TEXT, "%" PRId64 "/%zu", cox_json_int(group, "hosts_up", 0),
                      json_array_size(names));
        add_share(table, group, "cpus_used", "cpus");
        add_share(table, group, "mem_used_bytes", "mem_bytes");
        add_share(table, group, "gpus_used", "gpus");
        char *folded = cox_names_fold(names);
        cox_table_add(table, COX_PLAIN_TEXT, "%s", folded);
        free(folded);
    }
    cox_table_finish(table);
}

/* The operands from `first` on as one list, in a new string; NULL if there are none. */
static char *join_words(const struct cox_args *args, size_t first)
{
    struct cox_buf list = {0};
    for (size_t i = first; i < args->word_count; i++)
        cox_buf_addf(&list, "%s%s", i > first ? "," : "", args->words[i]);
    return list.data;
}

static int list(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    struct cox_buf path = {0};
    char *names = join_words(args, 0);
    cox_buf_add_str(&path, "/hosts");
    cox_route_param(&path, "hosts", names);
    free(names);
    json_t *hosts = cox_route_get(client, &path, err);
    if (!hosts)
        return -1;
    const char *by = cox_args_value(args, "by");
    json_t *groups = by ? group_hosts(hosts, by) : NULL;
    if (cox_args_flag(args, "json"))
        cox_print_json(groups ? groups : hosts);
    else if (groups)
        print_groups(groups);
    else
        print_hosts(hosts);
    json_decref(groups);
    json_decref(hosts);
    return 0;
}

static json_t *request_about_hosts(const struct cox_args *args)
{
    json_t *body = cox_args_to_json(args);
    char *names = join_words(args, 0);
    cox_json_set_str(body, "hosts", names);
    free(names);
    return body;
}

static void note_busy_hosts(const json_t *hosts)
{
    json_t *busy = json_array();
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        if (json_array_size(json_object_get(host, "jobs")))
            json_array_append(busy, json_object_get(host, "name"));
    }
    char *folded = cox_names_fold(busy);
    if (*folded)
        cox_print_note("the tasks that run on %s go on; `cox hosts` shows when they have ended",
                       folded);
    free(folded);
    json_decref(busy);
}

static int drain_or_resume(struct cox_client *client, const struct cox_args *args,
                           struct cox_error *err)
{
    bool draining = cox_streq(args->command->name, "hosts drain");
    json_t *body = request_about_hosts(args);
    json_t *hosts =
        cox_client_insist(client, "POST", draining ? "/hosts/drain" : "/hosts/resume", body, err);
    json_decref(body);
    if (!hosts)
        return -1;
    if (draining)
        note_busy_hosts(hosts);
    if (cox_args_flag(args, "json"))
        cox_print_json(hosts);
    json_decref(hosts);
    return 0;
}

static int remove_hosts(struct cox_client *client, const struct cox_args *args,
                        struct cox_error *err)
{
    json_t *body = request_about_hosts(args);
    int result = cox_remove_hosts(client, args, NULL, body, err);
    json_decref(body);
    return result;
}

static int attach_output(json_t *body, const char *command, struct cox_error *err)
{
    FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c): the user's own command line */
    if (!output)
        return cox_fail_errno(err, "cannot run '%s'", command);
    int result = attach_stream(body, "table", output, command, err);
    int status = pclose(output);
    if (result == 0 && status != 0)
        return cox_fail(err, EIO, "'%s' failed with the code %d, so no label was changed", command,
                        WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    return result;
}

static int fill_label_request(const struct cox_args *args, json_t *body, struct cox_error *err)
{
    if (cox_args_flag(args, "topology"))
        return cox_attach_file(body, "topology", cox_args_value(args, "topology"), err);
    if (cox_args_flag(args, "file"))
        return cox_attach_file(body, "table", cox_args_value(args, "file"), err);
    if (cox_args_flag(args, "command"))
        return attach_output(body, cox_args_value(args, "command"), err);
    char *changes = join_words(args, 1);
    cox_json_set_str(body, "hosts", args->words[0]);
    cox_json_set_str(body, "labels", changes);
    free(changes);
    return 0;
}

static int label(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    size_t sources = args->option_count - cox_args_flag(args, "json");
    if (sources ? sources > 1 || args->word_count : args->word_count < 2)
        return cox_usage_error(
            args, "give either hosts and labels, or one of --topology, --file and --command");
    json_t *body = json_object();
    json_t *reply = fill_label_request(args, body, err) == 0
                        ? cox_client_insist(client, "POST", "/hosts/label", body, err)
                        : NULL;
    json_decref(body);
    if (!reply)
        return -1;
    size_t count = json_array_size(json_object_get(reply, "hosts"));
    int64_t unknown = cox_json_int(reply, "unknown", 0);
    if (cox_args_flag(args, "json"))
        cox_print_json(reply);
    else if (unknown)
        cox_print_note("labelled %zu host%s, and passed over %" PRId64 " in no pool", count,
                       cox_plural(count), unknown);
    else if (sources)
        cox_print_note("labelled %zu host%s", count, cox_plural(count));
    json_decref(reply);
    return 0;
}

/* Plain `hosts` is last, since the first command that matches is taken. */
const struct cox_command cox_host_commands[] = {
    {
        .name = "hosts drain",
        .group = "Hosts and the server",
        .summary = "start no more tasks on some hosts, and let the running ones finish",
        .usage = "HOSTS...",
        .options =
            (const struct cox_option[]){
                {.name = "reason", .value = "TEXT", .help = "shown by `cox hosts` and `cox why`"},
                {0}},
        .example = "cox hosts drain 'lab[03-04]' --reason 'new disks'",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = drain_or_resume,
    },
    {
        .name = "hosts resume",
        .group = "Hosts and the server",
        .summary = "end a drain or a quarantine, or try a host that is down again",
        .usage = "HOSTS...",
        .example = "cox hosts resume 'lab[03-04]'",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = drain_or_resume,
    },
    {
        .name = "hosts label",
        .group = "Hosts and the server",
        .summary = "set the labels by which jobs choose hosts",
        .usage = "[HOSTS LABEL...]",
        .description = "A label is NAME=VALUE or NAME, and NAME- takes one away. Hosts with the "
                       "same `switch` are used together where they can be.",
        .options =
            (const struct cox_option[]){
                {.name = "topology",
                 .value = "FILE",
                 .help = "read switches from Slurm's topology.conf"},
                {.name = "file",
                 .value = "FILE",
                 .help = "read lines of hosts and their labels; - is standard input"},
                {.name = "command",
                 .value = "COMMAND",
                 .help = "read such lines from a shell command, which is run here"},
                {0},
            },
        .example = "cox hosts label 'lab[01-06]' switch=s1 ssd\n"
                   "cox hosts label --topology /etc/slurm/topology.conf\n"
                   "cox hosts label --command 'sinfo -h -o \"%N %f\"'",
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = label,
    },
    {
        .name = "hosts remove",
        .group = "Hosts and the server",
        .summary = "take hosts out of their pool, with all that cox has put on them",
        .usage = "HOSTS...",
        .description = "Tasks that run there are lost, and run elsewhere if they have retries. On "
                       "a terminal it asks before that.",
        .options = cox_removal_options,
        .example = "cox hosts remove lab07",
        .min_words = 1,
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = remove_hosts,
    },
    {
        .name = "hosts",
        .group = "Hosts and the server",
        .summary = "list the hosts, and how much of each is granted to jobs",
        .usage = "[HOSTS...]",
        .description =
            "HOSTS is a list such as 'lab[01-12]', in which a pool's name stands for its "
            "hosts. See also `cox hosts drain`, `resume`, `label` and `remove`.",
        .options =
            (const struct cox_option[]){
                {.name = "by",
                 .value = "LABEL",
                 .help = "a row for each value of a label, or of `pool` or `state`"},
                {0}},
        .example = "cox hosts\ncox hosts lab --by switch",
        .max_words = COX_ANY_COUNT,
        .json = true,
        .run = list,
    },
    {0},
};
