/* domain.h - hosts as the scheduler sees them, and finding room among many without a look at each.
 *
 * A *node* is a host. A *domain* is the nodes that some jobs may use, under a tree in which each
 * branch knows the most that any one node below it has. */
#ifndef COX_DOMAIN_H
#define COX_DOMAIN_H

#include "sched/heap.h"
#include "sched/place.h"

#include <sys/queue.h>

#define COX_NEVER INT64_MAX

struct cox_node {
    struct cox_offer offer; /* its `free` is worked out here, less what is kept */
    struct cox_resources used;
    bool open;       /* it takes work */
    int64_t ends_ms; /* by when its tasks must be over, or COX_NEVER */
    LIST_HEAD(, cox_membership) memberships;
    int64_t visit; /* the scheduler's, so that a search takes no node twice */

    /* What a pass keeps of it for jobs that wait. The last two stay until the next pass. */
    struct cox_resources kept;
    int64_t lent_until_ms; /* a task that is over by then delays none of them */
    int64_t kept_for, kept_in_pass;
};

/* A node's place in a domain. */
struct cox_membership {
    struct cox_node *node;
    struct cox_domain *domain;
    LIST_ENTRY(cox_membership) link;
};

/* A zeroed one has no nodes. */
struct cox_domain {
    struct cox_membership *members;
    size_t count;
    size_t named, named_found; /* how many hosts -w names, and how many are its first members */
    bool grouped;              /* some node has a switch */
    int64_t layout;            /* rises when it is filled or cleared */
    int64_t shape;   /* rises then too, and when a node opens, closes or changes in size */
    int64_t changes; /* rises at any change of a node */
    struct cox_branch *tree;
    size_t leaves;
    struct cox_offer **open_offers;
    size_t open_count;
    int64_t open_shape;

    /* The scheduler's. */
    int64_t youngest_served; /* the highest id among the jobs that were given any of its nodes */
    int64_t pass;            /* of which the rest speak */
    int passed_over;
    const struct cox_bid *foremost; /* the first job that was left waiting, or NULL */
    int64_t foremost_id;
};

/* After a change to a node's `used` or `kept`; and after a change to anything else. */
void cox_node_recount(struct cox_node *node);
void cox_node_reshape(struct cox_node *node);
struct cox_membership *cox_node_membership(const struct cox_node *node,
                                           const struct cox_domain *domain);

/* The nodes must last until the domain is cleared or filled again. */
void cox_domain_fill(struct cox_domain *domain, struct cox_node *const *nodes, size_t count);
void cox_domain_clear(struct cox_domain *domain); /* it then holds no memory */

bool cox_domain_has_free_cpu(const struct cox_domain *domain);
/* The offers of its open nodes, which are `domain->open_count` many. */
struct cox_offer *const *cox_domain_offers(struct cox_domain *domain);

/* What a search asks of a node. */
struct cox_need {
    struct cox_resources least;
    bool exclusive, oversubscribe; /* the node must be idle; or that will do in place of the CPUs */
    bool when_idle;                /* it need only be that large */
    int64_t until_ms;
    int64_t changed_after; /* a count of the domain's `changes`, or 0 */
};

struct cox_search {
    const struct cox_domain *domain;
    struct cox_need need;
    struct cox_heap branches;
    int64_t steps;
};

/* The open nodes that meet the need, those with the most CPUs free first and otherwise in the
 * domain's order. No node may change until the search has ended. */
void cox_search_begin(struct cox_search *search, const struct cox_domain *domain,
                      struct cox_need need);
struct cox_membership *cox_search_next(struct cox_search *search); /* or NULL */
void cox_search_end(struct cox_search *search);

#endif
