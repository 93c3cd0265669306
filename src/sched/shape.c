/* A tree is woven over a list of nodes below a root. `auto` weaves one inside each group that is
 * worth entering only once, and another over those groups' first nodes and all the rest. */
#include "sched/shape.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FAR_US = 5000,         /* beyond a local network */
    MAX_FLAT_START = 512,  /* the server has an ssh process for each of its children */
    WIDE_START_ARITY = 64, /* two levels start 4,000 hosts */
    MAX_FLAT_GATHER = 256, /* so few answers cost the server less than another hop would */
    SCATTER_ARITY = 2      /* a pipeline runs at a host's bandwidth divided by this */
};

static const char *const names[] = {
    [COX_SHAPE_AUTO] = "auto", [COX_SHAPE_FLAT] = "flat", [COX_SHAPE_BINOMIAL] = "binomial"};

int cox_shape_parse(const char *text, struct cox_shape *shape, struct cox_error *err)
{
    for (size_t kind = 0; kind < COX_COUNT(names); kind++) {
        if (!text || strcmp(text, names[kind]) == 0) {
            *shape = (struct cox_shape){.kind = (enum cox_shape_kind)kind};
            return 0;
        }
    }
    size_t digits = strspn(text, "0123456789");
    unsigned long arity = digits ? strtoul(text, NULL, 10) : 0;
    if (arity < 1 || arity > COX_MAX_ARITY || strcmp(text + digits, "-ary") != 0) {
        cox_fail(err, EINVAL, "'%s' is not the shape of a tree", text);
        return cox_error_hint(err, "write auto, flat, binomial, or from 1-ary to %d-ary",
                              COX_MAX_ARITY);
    }
    *shape = (struct cox_shape){COX_SHAPE_N_ARY, (uint32_t)arity};
    return 0;
}

struct cox_label cox_shape_label(struct cox_shape shape)
{
    struct cox_label label;
    if (shape.kind == COX_SHAPE_N_ARY)
        snprintf(label.text, sizeof(label.text), "%u-ary", shape.arity);
    else
        snprintf(label.text, sizeof(label.text), "%s", names[shape.kind]);
    return label;
}

/* Places count from 1, and the root's is 0. */
static size_t parent_place(struct cox_shape shape, size_t place)
{
    if (shape.kind == COX_SHAPE_BINOMIAL)
        return place & (place - 1); /* so each subtree is a run of neighbours */
    return shape.kind == COX_SHAPE_N_ARY ? (place - 1) / shape.arity : 0;
}

static void weave(struct cox_shape shape, struct cox_tree_node *nodes, int32_t root,
                  const int32_t *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t place = parent_place(shape, i + 1);
        nodes[members[i]].parent = place ? members[place - 1] : root;
    }
}

static struct cox_shape best_for(enum cox_tree_purpose purpose, size_t count)
{
    if (purpose == COX_TREE_SCATTER)
        return (struct cox_shape){COX_SHAPE_N_ARY, SCATTER_ARITY};
    if (purpose == COX_TREE_START && count > MAX_FLAT_START)
        return (struct cox_shape){COX_SHAPE_N_ARY, WIDE_START_ARITY};
    if (purpose == COX_TREE_GATHER && count > MAX_FLAT_GATHER)
        return (struct cox_shape){.kind = COX_SHAPE_BINOMIAL};
    return (struct cox_shape){.kind = COX_SHAPE_FLAT};
}

static bool is_far(const struct cox_tree_node *node)
{
    return node->round_trip_us >= FAR_US;
}

/* Hosts without a label fall into two groups, the near and the far. */
static int compare_groups(const struct cox_tree_node *a, const struct cox_tree_node *b)
{
    if (a->group && b->group)
        return strcmp(a->group, b->group);
    if (a->group || b->group)
        return a->group ? 1 : -1;
    return is_far(a) - is_far(b);
}

static int by_index(const void *left, const void *right)
{
    return *(const int32_t *)left - *(const int32_t *)right;
}

static int by_group(const void *left, const void *right, void *arg)
{
    const struct cox_tree_node *nodes = arg;
    int order = compare_groups(&nodes[*(const int32_t *)left], &nodes[*(const int32_t *)right]);
    return order ? order : by_index(left, right);
}

/* Bulk should cross into any group once. Logins and answers gain only where the way there is long,
 * and a label says that the hosts are near one another. */
static bool is_entered_once(enum cox_tree_purpose purpose, const struct cox_tree_node *nodes,
                            const int32_t *members, size_t count)
{
    size_t far = 0;
    for (size_t i = 0; i < count; i++)
        far += is_far(&nodes[members[i]]);
    bool labelled = nodes[members[0]].group != NULL;
    return purpose == COX_TREE_SCATTER ? labelled || far : labelled && 2 * far > count;
}

static void choose(enum cox_tree_purpose purpose, struct cox_tree_node *nodes, int32_t *relays,
                   size_t count)
{
    qsort_r(relays, count, sizeof(*relays), by_group, nodes);
    int32_t *top = cox_alloc(count, sizeof(*top));
    size_t top_count = 0;
    for (size_t start = 0, size; start < count; start += size) {
        const int32_t *members = relays + start;
        size = 1;
        while (start + size < count && !compare_groups(&nodes[members[0]], &nodes[members[size]]))
            size++;
        size_t entries = is_entered_once(purpose, nodes, members, size) ? 1 : size;
        weave(best_for(purpose, size), nodes, members[0], members + entries, size - entries);
        if (entries == 1 && is_far(&nodes[members[0]]))
            continue; /* nothing should go the long way and then come back */
        memcpy(top + top_count, members, entries * sizeof(*top));
        top_count += entries;
    }
    qsort(top, top_count, sizeof(*top), by_index);
    weave(best_for(purpose, top_count), nodes, COX_TREE_SERVER, top, top_count);
    free(top);
}

void cox_shape_plan(struct cox_shape shape, enum cox_tree_purpose purpose,
                    struct cox_tree_node *nodes, size_t count)
{
    int32_t *relays = cox_alloc(count, sizeof(*relays));
    size_t relay_count = 0;
    for (size_t i = 0; i < count; i++) {
        nodes[i].parent = COX_TREE_SERVER;
        if (nodes[i].may_relay)
            relays[relay_count++] = (int32_t)i;
    }
    if (shape.kind == COX_SHAPE_AUTO)
        choose(purpose, nodes, relays, relay_count);
    else
        weave(shape, nodes, COX_TREE_SERVER, relays, relay_count);
    free(relays);
}
