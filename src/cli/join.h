/* join.h - what the volunteer's commands share. They need no server on this machine. */
#ifndef COX_CLI_JOIN_H
#define COX_CLI_JOIN_H

#include "cli/command.h"
#include "cli/print.h"
#include "link/membership.h"

/* This machine as a host of one pool. */
struct cox_member {
    char *path;
    json_t *membership;
};

struct cox_members {
    struct cox_member *items;
    size_t count;
};

/* join_member.c. Strings are the caller's to free. */
char *cox_machine_name(void);
char *cox_members_dir(struct cox_error *err);
char *cox_member_path(const char *dir, const char *pool_id);
/* This machine's, in the pools of that name or in all. A file that cannot be read is reported. */
int cox_members_load(const char *pool, struct cox_members *members, struct cox_error *err);
void cox_members_free(struct cox_members *members);
void cox_member_free(struct cox_member *member);

/* join_enrol.c: join as the command line says, and store that. Returns what a command does;
 * `member` is to be freed in any case. */
int cox_member_enrol(const struct cox_args *args, struct cox_member *member, struct cox_error *err);

/* join_server.c: one request to the pool's server, having proved `key`. Takes `request`. */
json_t *cox_member_ask_server(const json_t *membership, enum cox_join_purpose purpose,
                              const char *key, uint32_t type, json_t *request,
                              struct cox_error *err);

/* join_agent.c. A descriptor is a connection on which the agent sends its standing, at once and at
 * each change, and which closes when the agent goes. */

/* Start the agent, or have the one that runs take up the membership as it is now. */
int cox_member_start_agent(const struct cox_member *member, struct cox_error *err);
/* Only if it runs; otherwise the code is ENOENT or ECONNREFUSED. */
int cox_member_watch_agent(const struct cox_member *member, struct cox_error *err);
/* Have it drop its link, end its tasks and clear up. ENOENT if there is nothing to stop. */
int cox_member_stop_agent(const struct cox_member *member, struct cox_error *err);
/* NULL with errno: ETIMEDOUT, or another if the agent has gone. */
json_t *cox_member_read_standing(int fd, int timeout_ms);
bool cox_member_has_agent_dir(const struct cox_member *member);
/* The directory that the owner has chosen for tasks, checked and made absolute. */
char *cox_member_check_scratch(const char *dir, struct cox_error *err);

#endif
