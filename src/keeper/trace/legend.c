/* The types, values and colours of a task's timeline. */
#include "keeper/trace/assembly_core.h"

#include <stdio.h>

#define LOCK_ROW(name) {#name, COX_CALLS_LOCK},
#define MPI_ROW(name, group, handler, index) {"MPI_" #name, COX_CALLS_##group},

static const struct {
    const char *name;
    enum cox_trace_group group;
} functions[COX_CALL_COUNT] = {
    {0}, COX_TRACE_LOCK_FUNCTIONS(LOCK_ROW) COX_TRACE_MPI_FUNCTIONS(MPI_ROW, MPI_ROW)};

static const double hues[][3] = {
    [COX_CALLS_LOCK] = {0.80, 0.27, 0.62},       [COX_CALLS_SETUP] = {0.56, 0.60, 0.66},
    [COX_CALLS_SEND] = {0.20, 0.49, 0.86},       [COX_CALLS_RECEIVE] = {0.87, 0.29, 0.25},
    [COX_CALLS_REQUEST] = {0.25, 0.72, 0.80},    [COX_CALLS_WAIT] = {0.95, 0.56, 0.16},
    [COX_CALLS_POLL] = {0.92, 0.78, 0.22},       [COX_CALLS_BARRIER] = {0.38, 0.32, 0.70},
    [COX_CALLS_COLLECTIVE] = {0.62, 0.44, 0.86}, [COX_CALLS_ONE_SIDED] = {0.24, 0.68, 0.42},
    [COX_CALLS_FILE] = {0.62, 0.45, 0.30}};

static uint32_t add_type(struct cox_catalog *catalog, const char *name, enum cox_type_kind kind,
                         uint32_t parent)
{
    struct cox_type type = {.name = name, .kind = kind, .parent = parent};
    return cox_catalog_add_type(catalog, type, &(struct cox_error){0});
}

static uint32_t add_variable(struct cox_catalog *catalog, const char *name, uint32_t parent,
                             const char *unit, const char *color)
{
    struct cox_type type = {
        .name = name, .kind = COX_VARIABLE_TYPE, .parent = parent, .unit = unit, .color = color};
    return cox_catalog_add_type(catalog, type, &(struct cox_error){0});
}

static uint32_t add_value(struct cox_catalog *catalog, const char *name, uint32_t type,
                          const char *color)
{
    return cox_catalog_add_value(catalog, (struct cox_value){name, type, color, NULL},
                                 &(struct cox_error){0});
}

void cox_legend_begin(struct cox_legend *legend, struct cox_catalog *catalog)
{
    legend->host = add_type(catalog, "host", COX_CONTAINER_TYPE, 0);
    legend->rank = add_type(catalog, "rank", COX_CONTAINER_TYPE, legend->host);
    legend->thread = add_type(catalog, "thread", COX_CONTAINER_TYPE, legend->rank);
    legend->state = add_type(catalog, "state", COX_STATE_TYPE, legend->thread);
    legend->tracing = add_type(catalog, "tracing", COX_STATE_TYPE, legend->rank);
    legend->utilisation = add_variable(catalog, "utilisation", legend->rank, "%", "0.24 0.68 0.42");
    legend->pending = add_variable(catalog, "pending", legend->rank, "messages", "0.2 0.49 0.86");
    struct cox_type link = {.name = "message",
                            .kind = COX_LINK_TYPE,
                            .from_type = legend->thread,
                            .to_type = legend->thread};
    legend->link = cox_catalog_add_type(catalog, link, &(struct cox_error){0});
    legend->message = add_value(catalog, "message", legend->link, "0.45 0.48 0.53");
}

/* Functions of one group are shades of one colour. */
uint32_t cox_legend_function(struct cox_legend *legend, struct cox_catalog *catalog,
                             uint32_t function)
{
    if (legend->functions[function])
        return legend->functions[function];
    const double *hue = hues[functions[function].group];
    double shade = 1 - 0.07 * (function % 4);
    char color[64];
    snprintf(color, sizeof(color), "%.2f %.2f %.2f", hue[0] * shade, hue[1] * shade,
             hue[2] * shade);
    return legend->functions[function] =
               add_value(catalog, functions[function].name, legend->state, color);
}

uint32_t cox_legend_trouble(struct cox_legend *legend, struct cox_catalog *catalog, bool lost)
{
    uint32_t *value = lost ? &legend->lost : &legend->stalled;
    if (!*value)
        *value = add_value(catalog, lost ? "lost" : "stalled", legend->tracing,
                           lost ? "0.55 0.05 0.1" : "0.85 0.65 0.55");
    return *value;
}
