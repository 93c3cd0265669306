/* `cox join` and `cox leave`, which a volunteer's owner runs. */
#include "cli/join.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/table.h"
#include "link/peer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum { CONNECT_MS = 60000, CLEAR_MS = 60000 };

static const char *pool_of(const struct cox_member *member)
{
    return cox_json_word(member->membership, "pool");
}

static const char *host_of(const struct cox_member *member)
{
    return cox_json_word(member->membership, "host");
}

static int await_clearing(int fd, struct cox_error *err)
{
    for (json_t *standing; (standing = cox_member_read_standing(fd, CLEAR_MS));)
        json_decref(standing);
    bool gone = errno != ETIMEDOUT;
    close(fd);
    if (gone)
        return 0;
    cox_fail(err, ETIMEDOUT, "the pool's tasks have been told to end, but some are still there");
    return cox_error_hint(err, "they are killed when their grace period is over");
}

static int withdraw(const struct cox_member *member, bool for_now, struct cox_error *err)
{
    int fd = cox_member_stop_agent(member, err);
    if (fd < 0 && err->code != ENOENT)
        return -1;
    /* The server may give the tasks to others only once they have ended here. */
    int result = fd < 0 ? 0 : await_clearing(fd, err);
    struct cox_error unheard;
    json_t *reply = cox_member_ask_server(member->membership, COX_TO_SPEAK,
                                          cox_json_word(member->membership, "key"), COX_MSG_LEAVE,
                                          json_pack("{s:b}", "for_now", for_now), &unheard);
    if (!reply && unheard.code != ENOENT && unheard.code != EKEYREJECTED)
        cox_print_note("the server was not told, and will show %s as down: %s", host_of(member),
                       unheard.message);
    json_decref(reply);
    if (!for_now && unlink(member->path) < 0 && errno != ENOENT)
        return cox_fail_errno(err, "cannot remove '%s'", member->path);
    if (for_now)
        cox_print_note("no longer serving the pool %s; `cox join` takes it up again",
                       pool_of(member));
    else
        cox_print_note("left the pool %s", pool_of(member));
    return result;
}

static bool is_settled(const json_t *standing)
{
    return cox_json_bool(standing, "connected") || cox_json_word(standing, "trouble");
}

/* An agent that is clearing up cannot be turned back, so the next is started once it has gone. */
static int start_agent(const struct cox_member *member, json_t **standing, struct cox_error *err)
{
    for (int tries = 0; tries < 3; tries++) {
        int fd = cox_member_start_agent(member, err);
        if (fd < 0 && err->code != ENOENT)
            return -1;
        *standing = fd < 0 ? NULL : cox_member_read_standing(fd, CONNECT_MS);
        if (*standing && !cox_json_bool(*standing, "leaving"))
            return fd;
        json_decref(*standing);
        *standing = NULL;
        if (fd >= 0 && await_clearing(fd, err) < 0)
            return -1;
    }
    return cox_fail(err, ECANCELED, "the agent leaves as soon as it has started");
}

static int fail_dismissed(const struct cox_member *member, struct cox_error *err)
{
    if (access(member->path, F_OK) == 0) {
        cox_fail(err, ESHUTDOWN, "the host was stopped, by `cox leave --for-now` or by its server");
        return cox_error_hint(err, "`cox join` takes the pool %s up again", pool_of(member));
    }
    cox_fail(err, ENOENT, "%s is no longer in the pool %s", host_of(member), pool_of(member));
    return cox_error_hint(err, "it takes a `cox join` line with a key to come back");
}

static int serve_detached(const struct cox_member *member, struct cox_error *err)
{
    json_t *standing = NULL;
    int fd = start_agent(member, &standing, err);
    if (fd < 0)
        return -1;
    while (standing && !is_settled(standing)) {
        json_decref(standing);
        standing = cox_member_read_standing(fd, CONNECT_MS);
    }
    bool gone = !standing && errno != ETIMEDOUT;
    int result = 0;
    if (cox_json_bool(standing, "connected")) {
        cox_print_note("this machine serves the pool %s as %s, until `cox leave`", pool_of(member),
                       host_of(member));
    } else if (gone || access(member->path, F_OK) < 0) {
        result = fail_dismissed(member, err);
    } else {
        cox_fail(err, EHOSTUNREACH, "the pool %s cannot be reached: %s", pool_of(member),
                 standing ? cox_json_word(standing, "trouble") : "its server does not answer");
        result = cox_error_hint(err, "the agent goes on trying; see `cox join --status`");
    }
    json_decref(standing);
    close(fd);
    return result;
}

static void narrate(const struct cox_member *member, const json_t *standing)
{
    if (cox_json_bool(standing, "connected"))
        cox_print_note("serving the pool %s as %s; Ctrl-C stops", pool_of(member), host_of(member));
    else if (cox_json_word(standing, "trouble"))
        cox_print_note("no server, and trying again: %s", cox_json_word(standing, "trouble"));
}

/* Returns true at a signal, and false when the agent has gone. Takes `standing`. */
static bool follow(const struct cox_member *member, int fd, json_t *standing, int signals)
{
    struct pollfd either[] = {{.fd = signals, .events = POLLIN}, {.fd = fd, .events = POLLIN}};
    while (standing) {
        narrate(member, standing);
        json_decref(standing);
        TEMP_FAILURE_RETRY(poll(either, COX_COUNT(either), -1));
        standing = either[0].revents ? NULL : cox_member_read_standing(fd, CONNECT_MS);
    }
    close(fd);
    return either[0].revents != 0;
}

static int catch_stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN) /* or we are under nohup */
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

static int serve_in_foreground(struct cox_member *member, struct cox_error *err)
{
    int signals = catch_stop_signals();
    for (;;) {
        json_t *standing = NULL;
        int fd = start_agent(member, &standing, err);
        if (fd < 0)
            return -1;
        if (follow(member, fd, standing, signals))
            return withdraw(member, true, err);
        json_t *current =
            cox_member_has_agent_dir(member) ? cox_membership_load(member->path, err) : NULL;
        if (!current) {
            fail_dismissed(member, err);
            cox_print_note("%s", err->message);
            return 0;
        }
        json_decref(member->membership);
        member->membership = current;
    }
}

static json_t *view_member(const struct cox_member *member)
{
    struct cox_error ignored;
    int fd = cox_member_watch_agent(member, &ignored);
    json_t *standing = fd < 0 ? NULL : cox_member_read_standing(fd, CONNECT_MS);
    if (fd >= 0)
        close(fd);
    const char *state = cox_json_bool(standing, "connected") ? "up" : "connecting";
    const char *trouble = cox_json_word(standing, "trouble");
    json_t *view = json_pack(
        "{s:s, s:s, s:s, s:s, s:O?, s:I, s:O?}", "pool", pool_of(member), "host", host_of(member),
        "state", standing ? state : "stopped", "reason", trouble ? trouble : "", "agent_pid",
        json_object_get(standing, "pid"), "tasks", (json_int_t)cox_json_int(standing, "tasks", 0),
        "addresses", json_object_get(member->membership, "addresses"));
    json_decref(standing);
    return view;
}

static void print_status(const struct cox_members *members, bool as_json)
{
    static const struct cox_column columns[] = {{.title = "POOL"},
                                                {.title = "HOST"},
                                                {.title = "STATE"},
                                                {.title = "TASKS", .right = true},
                                                {.title = "REASON", .optional = true}};
    struct cox_table *table = cox_table_create(columns, COX_COUNT(columns));
    size_t printed = 0;
    for (size_t i = 0; i < members->count; i++) {
        json_t *view = view_member(&members->items[i]);
        if (as_json) {
            cox_print_json_item(view, &printed);
        } else {
            cox_table_add_field(table, COX_PLAIN_TEXT, view, "pool");
            cox_table_add_field(table, COX_PLAIN_TEXT, view, "host");
            cox_table_add_field(table, cox_state_colour(cox_json_word(view, "state")), view,
                                "state");
            cox_table_add(table, COX_PLAIN_TEXT, "%lld", (long long)cox_json_int(view, "tasks", 0));
            cox_table_add_field(table, COX_PLAIN_TEXT, view, "reason");
        }
        json_decref(view);
    }
    cox_table_finish(table);
    if (as_json)
        cox_print_json_end(printed);
    else if (!members->count)
        cox_print_note("this machine has joined no pool");
}

static int serve_all(const struct cox_args *args, struct cox_members *members,
                     struct cox_error *err)
{
    if (!members->count) {
        cox_fail(err, ENOENT, "this machine has joined no pool");
        return cox_error_hint(err, "run the whole `cox join` line that the pool's owner gave you");
    }
    if (cox_args_flag(args, "foreground"))
        return members->count == 1
                   ? serve_in_foreground(members->items, err)
                   : cox_usage_error(args, "this machine is in several pools, and --foreground "
                                           "serves one: give its ADDRESSES and KEY");
    int code = 0;
    for (size_t i = 0; i < members->count; i++) {
        if (serve_detached(&members->items[i], err) < 0) {
            cox_print_error(err);
            code = COX_EXIT_FAILURE;
        }
    }
    return code;
}

static int check_usage(const struct cox_args *args)
{
    bool status = cox_args_flag(args, "status");
    if (args->word_count == 1)
        return cox_usage_error(args, "the key is missing: cox join ADDRESSES KEY");
    if (status && (args->word_count || cox_args_flag(args, "foreground")))
        return cox_usage_error(args, "--status only reports, so give it alone");
    for (size_t i = 0; i < args->option_count && !args->word_count; i++) {
        const char *name = args->options[i].option->name;
        if (!cox_streq(name, "status") && !cox_streq(name, "foreground") &&
            !cox_streq(name, "json"))
            return cox_usage_error(args, "--%s goes with ADDRESSES and KEY", name);
    }
    return 0;
}

static int join(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    int code = check_usage(args);
    if (code)
        return code;
    struct cox_members members = {0};
    if (args->word_count) {
        members = (struct cox_members){cox_alloc(1, sizeof(*members.items)), 1};
        code = cox_member_enrol(args, members.items, err);
    } else {
        code = cox_members_load(NULL, &members, err);
    }
    if (code == 0 && !cox_args_flag(args, "status"))
        code = serve_all(args, &members, err);
    if (code == 0 && (cox_args_flag(args, "status") || cox_args_flag(args, "json")))
        print_status(&members, cox_args_flag(args, "json"));
    cox_members_free(&members);
    return code;
}

static int leave(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    const char *pool = args->word_count ? args->words[0] : NULL;
    struct cox_members members;
    int code = cox_members_load(pool, &members, err);
    if (code == 0 && !members.count) {
        cox_fail(err, ENOENT, "this machine has joined no pool%s%s", pool ? " called " : "",
                 pool ? pool : "");
        code = cox_error_hint(err, "`cox join --status` lists those that it has");
    }
    for (size_t i = 0; i < members.count; i++) {
        if (withdraw(&members.items[i], cox_args_flag(args, "for-now"), err) < 0) {
            cox_print_error(err);
            code = COX_EXIT_FAILURE;
        }
    }
    cox_members_free(&members);
    return code;
}

static const char group[] = "Lending this machine";
static const char share[] = "What the pool gets";

static const struct cox_option join_options[] = {
    {"name", 0, "NAME", false, NULL, "this machine's name in the pool"},
    {"via", 0, "HOST", false, NULL, "if no address answers, tunnel by ssh through this host"},
    {"foreground", 0, NULL, false, NULL, "stay, and stop serving at Ctrl-C or SIGTERM"},
    {"status", 0, NULL, false, NULL, "only show the pools that this machine has joined"},
    {"cpus", 0, "N", false, share, "no more CPUs than this"},
    {"mem", 0, "SIZE", false, share, "no more memory than this"},
    {"gpus", 0, "N", false, share, "no more GPUs than this"},
    {"scratch", 0, "DIR", false, share, "where its tasks' files go"},
    {"when-idle", 0, NULL, false, share, "only the time when you are not using the machine"},
    {"idle-cpu", 0, "PERCENT", false, share, "use of one CPU from which you count as being there"},
    {"idle-after", 0, "TIME", false, share, "how long you must be away for tasks to go on"},
    {"leave-after", 0, "TIME", false, share, "how long tasks stay suspended before they leave"},
    {0},
};

static const struct cox_option leave_options[] = {
    {"for-now", 0, NULL, false, NULL, "stay a member, so that `cox join` alone comes back"},
    {0},
};

const struct cox_command cox_join_commands[] = {
    {
        .name = "join",
        .group = group,
        .summary = "lend this machine to somebody's volunteer pool",
        .usage = "[ADDRESSES KEY]",
        .description =
            "The pool's owner gets this line from `cox pool add NAME volunteer`. A KEY of - is "
            "read "
            "from standard input. The agent stays in the background, and reconnects by itself.\n"
            "Whoever has that server can then run any program here as you, and read whatever you "
            "can. Join only those you trust so far, or join from an account or a container that "
            "holds nothing.\n"
            "Run the line again to change its options. `cox join` alone takes up the pools that "
            "this machine has joined, as after a reboot.",
        .options = join_options,
        .example = "cox join 192.0.2.7:8751 5d0c1a9e-6f1ed002ab5595859014ebf0951522d9 --when-idle\n"
                   "cox join --status",
        .max_words = 2,
        .json = true,
        .offline = true,
        .run = join,
    },
    {
        .name = "leave",
        .group = group,
        .summary = "take this machine back from a pool, or from all",
        .usage = "[POOL]",
        .description = "The pool's tasks here are ended and their files removed. Those with "
                       "retries run elsewhere.",
        .options = leave_options,
        .example = "cox leave\ncox leave home --for-now",
        .max_words = 1,
        .offline = true,
        .run = leave,
    },
    {0},
};
