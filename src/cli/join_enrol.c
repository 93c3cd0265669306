/* From a `cox join` line to a stored membership. */
#include "cli/join.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/peer.h"
#include "sched/courtesy.h"
#include "sched/slots.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static int read_key(char *word, struct cox_join_key *key, struct cox_error *err)
{
    char line[256] = "";
    if (cox_streq(word, "-") && fgets(line, sizeof(line), stdin))
        line[strcspn(line, " \t\r\n")] = '\0';
    int result = cox_join_key_parse(cox_streq(word, "-") ? line : word, key, err);
    memset(word, 'x', strlen(word)); /* out of the sight of ps */
    return result;
}

static int read_offer(const struct cox_args *args, json_t *membership, struct cox_error *err)
{
    int64_t cpus = -1;
    int64_t gpus = -1;
    int64_t mem_bytes = -1;
    const char *text = cox_args_value(args, "cpus");
    if (text && !cox_parse_int(text, 1, COX_MAX_HOST_CPUS, &cpus))
        return cox_fail(err, EINVAL, "--cpus must be from 1 to %d", COX_MAX_HOST_CPUS);
    if ((text = cox_args_value(args, "gpus")) && !cox_parse_int(text, 0, COX_MAX_HOST_GPUS, &gpus))
        return cox_fail(err, EINVAL, "--gpus must be from 0 to %d", COX_MAX_HOST_GPUS);
    if ((text = cox_args_value(args, "mem")) && cox_size_parse(text, &mem_bytes, err) < 0)
        return cox_error_prefix(err, "--mem");
    return json_object_set_new(membership, "offer",
                               json_pack("{s:o*, s:o*, s:o*}", "cpus",
                                         cpus < 0 ? NULL : json_integer(cpus), "mem_bytes",
                                         mem_bytes < 0 ? NULL : json_integer(mem_bytes), "gpus",
                                         gpus < 0 ? NULL : json_integer(gpus)));
}

/* The agent is detached, and would not have what ssh needs. */
static void set_via(json_t *membership, const char *via)
{
    static const char *const needed[] = {"PATH",          "HOME",       "USER",           "LOGNAME",
                                         "SSH_AUTH_SOCK", "KRB5CCNAME", "XDG_RUNTIME_DIR"};
    struct cox_strv env = {0};
    for (size_t i = 0; i < COX_COUNT(needed); i++) {
        if (getenv(needed[i]))
            cox_env_set(&env, needed[i], getenv(needed[i]));
    }
    cox_json_set_str(membership, "via", via);
    json_object_set_new(membership, "via_env", cox_json_strv(&env));
    cox_strv_free(&env);
}

static int read_choices(const struct cox_args *args, json_t *membership, struct cox_error *err)
{
    struct cox_strv addresses = {0};
    json_t *options = cox_args_to_json(args);
    bool valid = cox_join_addresses_parse(args->words[0], true, &addresses, err) == 0 &&
                 read_offer(args, membership, err) == 0 &&
                 cox_courtesy_configure(membership, options, err) == 0;
    json_object_set_new(membership, "addresses", cox_json_strv(&addresses));
    cox_strv_free(&addresses);
    json_decref(options);
    if (cox_args_value(args, "via"))
        set_via(membership, cox_args_value(args, "via"));
    return valid ? 0 : -1;
}

static int read_scratch(const struct cox_args *args, json_t *membership, struct cox_error *err)
{
    const char *given = cox_args_value(args, "scratch");
    char *dir = given ? cox_member_check_scratch(given, err) : NULL;
    int result = given && !dir ? -1 : 0;
    if (dir)
        cox_json_set_str(membership, "scratch", dir);
    free(dir);
    return result;
}

static void take_identity(json_t *membership, const json_t *from)
{
    static const char *const fields[] = {"pool", "host", "key"};
    for (size_t i = 0; i < COX_COUNT(fields); i++)
        json_object_set(membership, fields[i], json_object_get(from, fields[i]));
}

static int introduce(json_t *membership, enum cox_join_purpose purpose, const char *key,
                     const char *chosen_name, struct cox_error *err)
{
    char *machine = cox_machine_name();
    json_t *request = json_object();
    cox_json_set_str(request, "name", chosen_name ? chosen_name : machine);
    cox_json_set_bool(request, "name_chosen", chosen_name != NULL);
    free(machine);
    json_t *reply = cox_member_ask_server(membership, purpose, key, COX_MSG_JOIN, request, err);
    if (!reply)
        return -1;
    int result = 0;
    if (cox_membership_is_whole(reply)) {
        take_identity(membership, reply);
        cox_membership_learn(membership, reply);
    } else {
        result = cox_fail(err, EPROTO, "the server's answer holds no key for this host");
    }
    json_decref(reply);
    return result;
}

/* One that has joined needs no join key, so the same line goes on working after that has expired,
 * and at boot before there is a network. Returns 1 if the server no longer knows it. */
static int carry_on(json_t *membership, const json_t *earlier, const char *chosen_name,
                    struct cox_error *err)
{
    const char *name = cox_json_word(earlier, "host");
    /* The line may be from before the server moved. */
    json_t *learnt = json_object_get(membership, "learnt");
    json_object_set(learnt, "addresses",
                    json_object_get(json_object_get(earlier, "learnt"), "addresses"));
    if (introduce(membership, COX_TO_SPEAK, cox_json_word(earlier, "key"), NULL, err) < 0) {
        if (err->code == ENOENT || err->code == EKEYREJECTED)
            return 1;
        take_identity(membership, earlier);
        cox_membership_learn(membership, json_object_get(earlier, "learnt"));
    }
    if (!chosen_name || cox_streq(chosen_name, name))
        return 0;
    cox_fail(err, EEXIST, "this machine is in that pool already, as %s", name);
    return cox_error_hint(err, "to change its name, `cox leave` first");
}

static int enrol(struct cox_member *member, const char *secret, const char *chosen_name,
                 struct cox_error *err)
{
    struct cox_member earlier = {member->path, cox_membership_load(member->path, err)};
    int result = err->code == ENOENT ? 1 : -1;
    if (earlier.membership)
        result = carry_on(member->membership, earlier.membership, chosen_name, err);
    if (result == 1) {
        result = introduce(member->membership, COX_TO_JOIN, secret, chosen_name, err);
        int fd = result == 0 && earlier.membership ? cox_member_stop_agent(&earlier, err) : -1;
        if (fd >= 0)
            close(fd);
    }
    json_decref(earlier.membership);
    return result < 0 ? -1 : cox_membership_save(member->path, member->membership, err);
}

int cox_member_enrol(const struct cox_args *args, struct cox_member *member, struct cox_error *err)
{
    *member = (struct cox_member){.membership = cox_membership_create()};
    struct cox_join_key key;
    if (read_key(args->words[1], &key, err) < 0 || read_choices(args, member->membership, err) < 0)
        return cox_usage_failure(args, err);
    json_object_set_new(member->membership, "learnt", json_pack("{s:s}", "network", key.network));
    char *dir = read_scratch(args, member->membership, err) == 0 ? cox_members_dir(err) : NULL;
    int result = dir ? cox_dir_make(dir, 0700, err) : -1;
    if (result == 0) {
        member->path = cox_member_path(dir, key.pool_id);
        int lock = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        flock(lock, LOCK_EX); /* or two commands at once would make two hosts */
        result = enrol(member, key.secret, cox_args_value(args, "name"), err);
        close(lock);
    }
    free(dir);
    return result;
}
