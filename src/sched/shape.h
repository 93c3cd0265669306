/* shape.h - the trees by which hosts are started, asked and sent files. No I/O and no clock. */
#ifndef COX_SHAPE_H
#define COX_SHAPE_H

#include "base/units.h"

#include <stdbool.h>
#include <stddef.h>

enum cox_shape_kind { COX_SHAPE_AUTO, COX_SHAPE_FLAT, COX_SHAPE_BINOMIAL, COX_SHAPE_N_ARY };
enum { COX_MAX_ARITY = 1024 };

/* A zeroed struct is `auto`. */
struct cox_shape {
    enum cox_shape_kind kind;
    uint32_t arity; /* of an n-ary tree; 1 is a chain */
};

/* "auto", "flat", "binomial", or "N-ary" such as "4-ary". NULL is `auto`. */
int cox_shape_parse(const char *text, struct cox_shape *shape, struct cox_error *err);
struct cox_label cox_shape_label(struct cox_shape shape);

enum cox_tree_purpose {
    COX_TREE_START,  /* logging in to hosts */
    COX_TREE_GATHER, /* a small order down, and answers up */
    COX_TREE_SCATTER /* the same bulk of bytes to all */
};

enum { COX_TREE_SERVER = -1 };

struct cox_tree_node {
    const char *group;     /* hosts that are near one another, such as one switch's; or NULL */
    int64_t round_trip_us; /* from the server; 0 if it has not been measured */
    bool may_relay;        /* otherwise it is a child of the server, and has no children */
    int32_t parent;        /* out: the index of a node before this one, or COX_TREE_SERVER */
};

/* Set each node's parent. Only `auto` looks at the purpose, the groups and the round trips. */
void cox_shape_plan(struct cox_shape shape, enum cox_tree_purpose purpose,
                    struct cox_tree_node *nodes, size_t count);

#endif
