#include "timeline/format/dump.h"

#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>

static const char *const natures[] = {"Container", "State", "Variable", "Event", "Link"};

/* For each id, its first child and its next sibling, in the order of their ids; 0 for none. */
struct kin {
    uint32_t first_child, sibling;
};

static void adopt(struct kin *kin, uint32_t child, uint32_t parent)
{
    kin[child].sibling = kin[parent].first_child;
    kin[parent].first_child = child;
}

static void add_row(struct cox_buf *out, const char *const cells[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        cox_text_escape(out, cells[i]);
        cox_buf_add_str(out, i + 1 < count ? ", " : "\n");
    }
}

void cox_dump_container_tree(const struct cox_catalog *catalog, struct cox_buf *out)
{
    struct kin *kin = cox_alloc(catalog->container_count, sizeof(*kin));
    for (uint32_t id = catalog->container_count - 1; id; id--)
        adopt(kin, id, catalog->containers[id].parent);
    uint32_t id = 0;
    int depth = 0;
    do {
        cox_buf_addf(out, "%*s", depth * 2, "");
        cox_text_escape(out, catalog->containers[id].name);
        cox_buf_add_str(out, " (");
        cox_text_escape(out, catalog->types[catalog->containers[id].type].name);
        cox_buf_add_str(out, ")\n");
        if (kin[id].first_child) {
            id = kin[id].first_child;
            depth++;
            continue;
        }
        for (; id && !kin[id].sibling; depth--)
            id = catalog->containers[id].parent;
        id = kin[id].sibling;
    } while (id);
    free(kin);
}

void cox_dump_type_graph(const struct cox_catalog *catalog, struct cox_buf *out)
{
    static const char *const shapes[] = {"folder", "box", "ellipse", "diamond", "rarrow"};
    cox_buf_add_str(out, "digraph PajeTypes {\n");
    for (uint32_t id = 0; id < catalog->type_count; id++) {
        const struct cox_type *type = &catalog->types[id];
        char *name = cox_text_escaped(type->name);
        cox_buf_addf(out, "t%u [shape=%s, label=\"", id, shapes[type->kind]);
        for (const char *at = name; *at; at++)
            cox_buf_addf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        cox_buf_add_str(out, "\"];\n");
        if (id)
            cox_buf_addf(out, "t%u -> t%u;\n", type->parent, id);
        free(name);
    }
    cox_buf_add_str(out, "}\n");
}

void cox_dump_type_table(const struct cox_catalog *catalog, struct cox_buf *out)
{
    const struct cox_type *types = catalog->types;
    cox_buf_add_str(out, "Parent, Name, Nature\n");
    for (uint32_t id = 1; id < catalog->type_count; id++) {
        const char *cells[] = {types[types[id].parent].name, types[id].name,
                               natures[types[id].kind]};
        add_row(out, cells, COX_COUNT(cells));
    }
    for (uint32_t id = 1; id < catalog->value_count; id++) {
        const char *cells[] = {types[catalog->values[id].type].name, catalog->values[id].name,
                               "Value"};
        add_row(out, cells, COX_COUNT(cells));
    }
}

void cox_dump_entity_table(const struct cox_catalog *catalog, struct cox_buf *out)
{
    const struct cox_type *types = catalog->types;
    struct kin *kin = cox_alloc(catalog->type_count, sizeof(*kin));
    for (uint32_t id = catalog->type_count - 1; id; id--) {
        if (types[id].kind != COX_CONTAINER_TYPE)
            adopt(kin, id, types[id].parent);
    }
    cox_buf_add_str(out, "Parent, Name, Type, Nature\n");
    for (uint32_t id = 0; id < catalog->container_count; id++) {
        const struct cox_container *container = &catalog->containers[id];
        const char *own[] = {catalog->containers[container->parent].name, container->name,
                             types[container->type].name, natures[COX_CONTAINER_TYPE]};
        add_row(out, own, COX_COUNT(own));
        for (uint32_t type = kin[container->type].first_child; type; type = kin[type].sibling) {
            const char *cells[] = {container->name, types[type].name, types[type].name,
                                   natures[types[type].kind]};
            add_row(out, cells, COX_COUNT(cells));
        }
    }
    free(kin);
}
