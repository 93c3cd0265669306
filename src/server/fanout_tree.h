/* fanout_tree.h - an operation's hosts, and who is whose parent. For fanout.c. */
#ifndef COX_SERVER_FANOUT_TREE_H
#define COX_SERVER_FANOUT_TREE_H

#include "link/broadcast.h"
#include "server/fanout.h"

enum cox_branch_place {
    COX_BRANCH_LOOSE,  /* waiting to become a child of the server */
    COX_BRANCH_LINKED, /* a child of the server */
    COX_BRANCH_BELOW,  /* a child of `planned_parent` */
    COX_BRANCH_OUT     /* finished, and needed by nobody */
};

/* One host, with those below it. */
struct cox_branch {
    char *name;
    struct cox_host *host; /* NULL while it has no link */
    int64_t absent_since_ms;
    int64_t agent_pid; /* that it is to run under; 0 until it has had one */
    char *instance;

    enum cox_branch_place place;
    struct cox_branch *planned_parent, *first_child, *next_sibling;
    struct cox_branch *top; /* the child of the server that it was last assigned through */
    uint32_t epoch;         /* of that assignment; 0 before the first */

    int64_t next_piece;
    size_t unreceipted_bytes;
    bool finished;

    /* Of a child of the server. */
    struct cox_outlet outlet;
    bool relays;
    unsigned silent_ticks;
};

struct cox_fanout_tree {
    struct cox_branch *branches; /* a parent comes before its children */
    size_t count;
    json_t *indexes; /* by name */
};

void cox_fanout_tree_plan(struct cox_fanout_tree *tree, struct cox_server *server,
                          const struct cox_operation_request *request);
void cox_fanout_tree_free(struct cox_fanout_tree *tree);
struct cox_branch *cox_fanout_tree_find(const struct cox_fanout_tree *tree, const char *name);

/* Note that its host is connected. False if that is not the agent that it was. */
bool cox_branch_meet(struct cox_branch *branch, struct cox_host *host);
/* Make it loose, and each of its children too, which keep theirs. */
void cox_branch_split(struct cox_branch *branch);
/* Make it a child of the server, and fill in the assignment's members. The caller frees those. */
void cox_branch_link(const struct cox_fanout_tree *tree, struct cox_branch *branch,
                     struct cox_assignment *assignment);

#endif
