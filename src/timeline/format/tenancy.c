/* Each record goes into a sorter as a start and an end, and they are then played in order of time,
 * so that only the nodes and the running jobs are in memory. A node whose holder has left is
 * settled when time moves on, which leaves no empty `nobody` between two jobs. */
#include "timeline/format/tenancy.h"

#include "base/map.h"
#include "base/mem.h"
#include "timeline/format/sorter.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SORT_BYTES = 16 << 20, JOB = 0, STEP = 1, LAYERS = 2, MOST_SEATS = 4000000 };
/* The order within one instant. A run that lasts no time is in and out before others start, but is
 * remembered until they have, since one of them may be another record of it. */
enum rank { END, BRIEF_START, START, OPEN_START, SHRINK, BRIEF_END };

/* A record in the sorter. Its nodes' numbers follow, then its id, value and details. */
struct packet {
    double end;
    uint32_t layer, node_count;
};

struct run {
    double start, end;
    uint32_t layer, node_count, number;
    uint32_t *nodes; /* the start of a copy of its record; 0 for one that it has left */
    const char *value, *details;
};

/* Seat 0 is for who came to a free node, and each other has a container. */
struct layer {
    struct run **seats;
    uint32_t seat_count, taken;
    const struct run *holder;
    bool unsettled;
};

struct node {
    const char *cluster, *name;
    uint32_t container;
    uint32_t *slots;
    uint32_t slot_count;
    uint64_t mark;
    struct layer layers[LAYERS];
};

struct cox_tenancy {
    const struct cox_tenancy_words *words;
    struct cox_sorter *sorter;
    struct cox_buf packet, key;
    struct node *nodes; /* from 1 */
    uint32_t node_count;
    struct cox_names node_numbers;
    struct cox_arena text;
    uint64_t mark;
    double earliest, from, to;

    struct cox_recorder *recorder;
    uint32_t node_type, holder_types[LAYERS], count_type;
    struct cox_names run_numbers;
    struct cox_map runs;
    uint32_t last_number;
    size_t seated;
    struct cox_buf unsettled; /* twice a node's number, plus the layer */
    double now;
};

struct cox_tenancy *cox_tenancy_create(const struct cox_tenancy_words *words)
{
    struct cox_tenancy *tenancy = cox_alloc(1, sizeof(*tenancy));
    *tenancy = (struct cox_tenancy){.words = words,
                                    .sorter = cox_sorter_create(SORT_BYTES),
                                    .nodes = cox_alloc(1, sizeof(struct node)),
                                    .node_count = 1,
                                    .earliest = INFINITY,
                                    .from = INFINITY,
                                    .to = -INFINITY};
    return tenancy;
}

void cox_tenancy_destroy(struct cox_tenancy *tenancy)
{
    if (!tenancy)
        return;
    size_t cursor = 0;
    for (struct run *run; (run = cox_map_next(&tenancy->runs, &cursor));) {
        free(run->nodes);
        free(run);
    }
    for (struct node *node = tenancy->nodes; node < tenancy->nodes + tenancy->node_count; node++) {
        free(node->slots);
        free((void *)node->layers[JOB].seats);
        free((void *)node->layers[STEP].seats);
    }
    cox_sorter_destroy(tenancy->sorter);
    cox_buf_free(&tenancy->packet);
    cox_buf_free(&tenancy->key);
    cox_buf_free(&tenancy->unsettled);
    cox_names_free(&tenancy->node_numbers);
    cox_names_free(&tenancy->run_numbers);
    cox_arena_free(&tenancy->text);
    cox_map_free(&tenancy->runs);
    free(tenancy->nodes);
    free(tenancy);
}

void cox_tenancy_cover(struct cox_tenancy *tenancy, double time)
{
    tenancy->from = COX_MIN(tenancy->from, time);
    tenancy->to = COX_MAX(tenancy->to, time);
}

static uint32_t number_node(struct cox_tenancy *tenancy, const char *cluster, const char *name,
                            struct cox_error *err)
{
    struct cox_buf *key = &tenancy->key;
    cox_buf_truncate(key, 0);
    cox_buf_add(key, cluster, strlen(cluster) + 1);
    cox_buf_add_str(key, name);
    uint32_t number = cox_names_get(&tenancy->node_numbers, 0, key->data, key->size);
    if (number)
        return number;
    number = tenancy->node_count;
    if (key->size > COX_MOST_NAME_BYTES || number == COX_MOST_CONTAINERS) {
        cox_fail(err, E2BIG, "there may be %d nodes, each with a name of up to %d bytes",
                 COX_MOST_CONTAINERS, COX_MOST_NAME_BYTES);
        return 0;
    }
    if (!(number & (number - 1)))
        tenancy->nodes = cox_realloc(tenancy->nodes, (size_t)number * 2, sizeof(struct node));
    const char *copy = cox_arena_copy(&tenancy->text, key->data, key->size);
    tenancy->nodes[tenancy->node_count++] =
        (struct node){.cluster = copy, .name = copy + strlen(copy) + 1};
    cox_names_put(&tenancy->node_numbers, 0, key->data, key->size, number);
    return number;
}

static int pack(struct cox_tenancy *tenancy, const struct cox_tenant *tenant, double time,
                enum rank rank, struct cox_error *err)
{
    struct cox_buf *out = &tenancy->packet;
    struct packet packet = {.end = tenant->end, .layer = tenant->is_step};
    bool bare = rank == END || rank == BRIEF_END;
    cox_buf_truncate(out, 0);
    cox_buf_add(out, &packet, sizeof(packet));
    tenancy->mark++;
    for (size_t i = 0; !bare && i < tenant->nodes->count; i++) {
        uint32_t number = number_node(tenancy, tenant->cluster, tenant->nodes->items[i], err);
        if (!number)
            return -1;
        if (tenancy->nodes[number].mark == tenancy->mark)
            continue;
        tenancy->nodes[number].mark = tenancy->mark;
        cox_buf_add(out, &number, sizeof(number));
        packet.node_count++;
    }
    memcpy(out->data, &packet, sizeof(packet));
    cox_buf_add_str(out, tenant->cluster);
    cox_buf_add_char(out, '\n');
    cox_buf_add(out, tenant->id, strlen(tenant->id) + 1);
    if (!bare && rank != SHRINK) {
        cox_buf_add(out, tenant->value, strlen(tenant->value) + 1);
        cox_buf_add(out, tenant->details, cox_details_size(tenant->details) + 1);
    }
    return cox_sorter_add(tenancy->sorter,
                          (struct cox_sorted){time, rank, (uint32_t)out->size, out->data}, err);
}

int cox_tenancy_add(struct cox_tenancy *tenancy, const struct cox_tenant *tenant,
                    struct cox_error *err)
{
    struct cox_tenant named = *tenant;
    char id[sizeof("\n18446744073709551615")];
    if (!*named.id) {
        snprintf(id, sizeof(id), "\n%llu", (unsigned long long)tenancy->mark);
        named.id = id;
    }
    named.details = named.details ? named.details : "";
    named.end = COX_MAX(named.end, named.start);
    tenancy->earliest = COX_MIN(tenancy->earliest, named.start);
    if (isinf(named.end))
        return pack(tenancy, &named, named.start, OPEN_START, err);
    bool brief = named.end == named.start;
    if (pack(tenancy, &named, named.start, brief ? BRIEF_START : START, err) < 0)
        return -1;
    return pack(tenancy, &named, named.end, brief ? BRIEF_END : END, err);
}

int cox_tenancy_shrink(struct cox_tenancy *tenancy, const struct cox_tenant *tenant,
                       struct cox_error *err)
{
    return pack(tenancy, tenant, tenant->start, SHRINK, err);
}

static uint32_t find_type(struct cox_tenancy *tenancy, uint32_t parent, enum cox_type_kind kind,
                          const char *name, struct cox_error *err)
{
    return cox_record_type(tenancy->recorder,
                           (struct cox_type){.name = name, .kind = kind, .parent = parent}, err);
}

static uint32_t find_container(struct cox_tenancy *tenancy, uint32_t parent, const char *type_name,
                               const char *name, struct cox_error *err)
{
    uint32_t above = cox_recorder_catalog(tenancy->recorder)->containers[parent].type;
    struct cox_container container = {.name = name, .parent = parent, .start = tenancy->now};
    container.type = find_type(tenancy, above, COX_CONTAINER_TYPE, type_name, err);
    return container.type ? cox_record_container(tenancy->recorder, container, err) : 0;
}

static int compare_nodes(const void *left, const void *right, void *arg)
{
    const struct node *a = (const struct node *)arg + *(const uint32_t *)left;
    const struct node *b = (const struct node *)arg + *(const uint32_t *)right;
    int order = strverscmp(a->cluster, b->cluster);
    return order ? order : strverscmp(a->name, b->name);
}

static int create_nodes(struct cox_tenancy *tenancy, struct cox_error *err)
{
    uint32_t count = tenancy->node_count - 1;
    uint32_t *order = cox_alloc(count, sizeof(*order));
    for (uint32_t i = 0; i < count; i++)
        order[i] = i + 1;
    qsort_r(order, count, sizeof(*order), compare_nodes, tenancy->nodes);
    uint32_t grid = find_container(tenancy, 0, "grid", "grid", err);
    uint32_t id = grid;
    for (uint32_t i = 0; id && i < count; i++) {
        struct node *node = &tenancy->nodes[order[i]];
        id = find_container(tenancy, grid, "cluster", node->cluster, err);
        id = id ? find_container(tenancy, id, "switch", "unknown", err) : 0;
        id = node->container = id ? find_container(tenancy, id, "node", node->name, err) : 0;
    }
    free(order);
    if (!id)
        return -1;
    struct cox_catalog *catalog = cox_recorder_catalog(tenancy->recorder);
    const struct cox_tenancy_words *words = tenancy->words;
    uint32_t node_type = tenancy->node_type = catalog->containers[id].type;
    uint32_t holder = find_type(tenancy, node_type, COX_STATE_TYPE, words->holder[JOB], err);
    struct cox_value nobody = {"nobody", holder, "0.9 0.9 0.9", NULL};
    tenancy->holder_types[JOB] = holder;
    tenancy->count_type = find_type(tenancy, node_type, COX_VARIABLE_TYPE, words->count, err);
    return holder && tenancy->count_type && cox_catalog_add_value(catalog, nobody, err) ? 0 : -1;
}

static void unsettle(struct cox_tenancy *tenancy, uint32_t number, uint32_t layer)
{
    uint32_t entry = number * LAYERS + layer;
    if (!tenancy->nodes[number].layers[layer].unsettled)
        cox_buf_add(&tenancy->unsettled, &entry, sizeof(entry));
    tenancy->nodes[number].layers[layer].unsettled = true;
}

static int show(const struct cox_tenancy *tenancy, uint32_t container, uint32_t type,
                const struct run *run, struct cox_error *err)
{
    struct cox_moment at = {tenancy->now, container, type};
    if (!run)
        return cox_record_reset(tenancy->recorder, at, err);
    return cox_record_state(tenancy->recorder, at, (struct cox_value_ref){0, run->value},
                            *run->details ? run->details : NULL, err);
}

static int show_holder(struct cox_tenancy *tenancy, struct node *node, uint32_t layer,
                       const struct run *run, struct cox_error *err)
{
    static const struct run nobody = {.value = "nobody", .details = ""};
    uint32_t *type = &tenancy->holder_types[layer];
    if (!*type && !(*type = find_type(tenancy, tenancy->node_type, COX_STATE_TYPE,
                                      tenancy->words->holder[layer], err)))
        return -1;
    node->layers[layer].holder = run;
    return show(tenancy, node->container, *type, run || layer == STEP ? run : &nobody, err);
}

static int show_sharer(struct cox_tenancy *tenancy, struct node *node, uint32_t layer,
                       uint32_t seat, struct cox_error *err)
{
    if (seat > node->slot_count) {
        char *name = cox_strdupf("%s+%u", node->name, seat);
        node->slots = cox_realloc(node->slots, ++node->slot_count, sizeof(*node->slots));
        node->slots[seat - 1] = find_container(tenancy, node->container, "slot", name, err);
        free(name);
    }
    uint32_t slot = node->slots[seat - 1];
    uint32_t above = cox_recorder_catalog(tenancy->recorder)->containers[slot].type;
    uint32_t type =
        slot ? find_type(tenancy, above, COX_STATE_TYPE, tenancy->words->sharer[layer], err) : 0;
    return type ? show(tenancy, slot, type, node->layers[layer].seats[seat], err) : -1;
}

/* A node that has lost its holder goes to the run that has been there longest. */
static int settle(struct cox_tenancy *tenancy, struct cox_error *err)
{
    const uint32_t *entries = (const uint32_t *)(void *)tenancy->unsettled.data;
    for (size_t i = 0; i < tenancy->unsettled.size / sizeof(*entries); i++) {
        struct node *node = &tenancy->nodes[entries[i] / LAYERS];
        uint32_t which = entries[i] % LAYERS;
        struct layer *layer = &node->layers[which];
        const struct run *oldest = NULL;
        for (uint32_t seat = 0; !layer->holder && seat < layer->seat_count; seat++) {
            const struct run *run = layer->seats[seat];
            oldest = run && (!oldest || run->start < oldest->start) ? run : oldest;
        }
        layer->unsettled = false;
        struct cox_moment at = {tenancy->now, node->container, tenancy->count_type};
        if ((!layer->holder && show_holder(tenancy, node, which, oldest, err) < 0) ||
            (which == JOB && cox_record_set(tenancy->recorder, at, layer->taken, NULL, err) < 0))
            return -1;
    }
    cox_buf_truncate(&tenancy->unsettled, 0);
    return 0;
}

static int enter(struct cox_tenancy *tenancy, struct run *run, uint32_t number,
                 struct cox_error *err)
{
    struct node *node = &tenancy->nodes[number];
    struct layer *layer = &node->layers[run->layer];
    uint32_t seat = layer->taken > 0;
    while (seat < layer->seat_count && layer->seats[seat])
        seat++;
    if (seat == COX_MOST_SHARERS || ++tenancy->seated > MOST_SEATS)
        return cox_fail(err, E2BIG,
                        "too many jobs run at once as one starts on '%s': the limits are %d on a "
                        "node, and %d over all nodes",
                        node->name, COX_MOST_SHARERS, MOST_SEATS);
    if (seat == layer->seat_count)
        layer->seats = (struct run **)cox_realloc((void *)layer->seats, ++layer->seat_count,
                                                  sizeof(struct run *));
    layer->seats[seat] = run;
    layer->taken++;
    unsettle(tenancy, number, run->layer);
    return seat ? show_sharer(tenancy, node, run->layer, seat, err)
                : show_holder(tenancy, node, run->layer, run, err);
}

/* All of its nodes but those with the current mark. */
static int leave(struct cox_tenancy *tenancy, struct run *run, struct cox_error *err)
{
    for (uint32_t *number = run->nodes; number < run->nodes + run->node_count; number++) {
        struct node *node = &tenancy->nodes[*number];
        struct layer *layer = &node->layers[run->layer];
        if (!*number || node->mark == tenancy->mark)
            continue;
        uint32_t seat = 0;
        while (layer->seats[seat] != run)
            seat++;
        layer->seats[seat] = NULL;
        layer->taken--;
        layer->holder = layer->holder == run ? NULL : layer->holder;
        tenancy->seated--;
        unsettle(tenancy, *number, run->layer);
        *number = 0;
        if (seat && show_sharer(tenancy, node, run->layer, seat, err) < 0)
            return -1;
    }
    return 0;
}

static int end_run(struct cox_tenancy *tenancy, struct run *run, const char *id,
                   struct cox_error *err)
{
    if (leave(tenancy, run, err) < 0)
        return -1;
    cox_names_remove(&tenancy->run_numbers, run->layer, id, strlen(id));
    cox_map_remove(&tenancy->runs, run->number);
    free(run->nodes);
    free(run);
    return 0;
}

static int start_run(struct cox_tenancy *tenancy, const struct packet *packet, const char *body,
                     size_t size, struct cox_error *err)
{
    struct run *run = cox_alloc(1, sizeof(*run));
    *run = (struct run){.start = tenancy->now,
                        .end = packet->end,
                        .layer = packet->layer,
                        .node_count = packet->node_count,
                        .number = ++tenancy->last_number,
                        .nodes = (uint32_t *)(void *)cox_memdup(body, size)};
    const char *id = (const char *)(run->nodes + run->node_count);
    run->value = id + strlen(id) + 1;
    run->details = run->value + strlen(run->value) + 1;
    cox_names_put(&tenancy->run_numbers, run->layer, id, strlen(id), run->number);
    cox_map_put(&tenancy->runs, run->number, run);
    for (uint32_t i = 0; i < run->node_count; i++) {
        if (enter(tenancy, run, run->nodes[i], err) < 0)
            return -1;
    }
    return run->end == run->start ? leave(tenancy, run, err) : 0;
}

static int play(struct cox_tenancy *tenancy, const struct cox_sorted *record, struct cox_error *err)
{
    struct packet packet;
    memcpy(&packet, record->data, sizeof(packet));
    const char *body = record->data + sizeof(packet);
    const char *id = body + packet.node_count * sizeof(uint32_t);
    struct run *run = cox_map_get(
        &tenancy->runs, cox_names_get(&tenancy->run_numbers, packet.layer, id, strlen(id)));
    tenancy->mark++;
    if (record->rank == END || record->rank == BRIEF_END)
        return run && run->end == packet.end ? end_run(tenancy, run, id, err) : 0;
    if (record->rank == SHRINK && !packet.node_count)
        return run && isinf(run->end) ? end_run(tenancy, run, id, err) : 0;
    if (record->rank == SHRINK) {
        for (uint32_t i = 0, number = 0; i < packet.node_count; i++) {
            memcpy(&number, body + i * sizeof(number), sizeof(number));
            tenancy->nodes[number].mark = tenancy->mark;
        }
        return run ? leave(tenancy, run, err) : 0;
    }
    /* A job that failed to start may be started again within the second. */
    bool restarted = run && run->end == run->start && record->rank == START;
    bool known = run && (run->start == tenancy->now || (isinf(packet.end) && !isinf(run->end)));
    if (known && !restarted)
        return 0;
    if (run && end_run(tenancy, run, id, err) < 0)
        return -1;
    return start_run(tenancy, &packet, body, record->size - sizeof(packet), err);
}

/* Before `from`, nothing is known of a node but the jobs that were still on it then. */
static int move_on(struct cox_tenancy *tenancy, double time, struct cox_error *err)
{
    if (tenancy->from <= time) {
        if (tenancy->now < tenancy->from && settle(tenancy, err) < 0)
            return -1;
        tenancy->now = COX_MAX(tenancy->now, tenancy->from);
        tenancy->from = INFINITY;
        for (uint32_t number = 1; number < tenancy->node_count; number++) {
            const struct layer *layer = &tenancy->nodes[number].layers[JOB];
            if (!layer->seat_count)
                unsettle(tenancy, number, JOB);
        }
    }
    if (time > tenancy->now && settle(tenancy, err) < 0)
        return -1;
    tenancy->now = COX_MAX(tenancy->now, time);
    return 0;
}

int cox_tenancy_record(struct cox_tenancy *tenancy, struct cox_recorder *recorder,
                       struct cox_error *err)
{
    if (isinf(tenancy->earliest) || tenancy->node_count == 1)
        return 0;
    tenancy->recorder = recorder;
    tenancy->now = COX_MIN(tenancy->earliest, tenancy->from);
    cox_recorder_catalog(recorder)->origin = 0;
    if (create_nodes(tenancy, err) < 0)
        return -1;
    struct cox_sorted record;
    int more = 0;
    while ((more = cox_sorter_next(tenancy->sorter, &record, err)) > 0) {
        if (move_on(tenancy, record.time, err) < 0 || play(tenancy, &record, err) < 0)
            return -1;
    }
    if (more < 0 || move_on(tenancy, tenancy->to, err) < 0 || settle(tenancy, err) < 0)
        return -1;
    cox_recorder_advance(recorder, tenancy->now);
    return 1;
}
