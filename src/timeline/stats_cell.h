/* stats_cell.h - what statistics keep for one value of one series, and the rows made of them. */
#ifndef COX_STATS_CELL_H
#define COX_STATS_CELL_H

#include "timeline/stats.h"

/* The value of the cell for a container's time in no state. Its `time` is the container's life. */
enum { COX_NO_STATE = COX_MOST_VALUES + 1 };

struct cox_stats_cell {
    uint32_t container, type, value;
    uint32_t holder; /* the container whose row it goes into */
    uint64_t count;
    double time;
    double amount;   /* a state's exclusive time, a variable's integral, or links' sizes */
    double min, max; /* of the durations, or of a variable; infinite while none is known */
    bool has_size;
};

/* Add the arrays of rows to `result`. It reorders `cells`. */
int cox_stats_add_rows(json_t *result, const struct cox_catalog *catalog,
                       struct cox_stats_cell **cells, size_t count, bool by_container,
                       struct cox_error *err);

#endif
