/* chart.h - curves drawn as lines of text. No I/O. */
#ifndef COX_PROBE_CHART_H
#define COX_PROBE_CHART_H

#include "base/json.h"

struct cox_chart_style {
    unsigned rows, columns; /* the room that it has */
    bool log;               /* y on a logarithmic scale */
    bool braille;           /* otherwise ASCII, with a mark for each curve */
    bool colour;
};

/* Append the chart of `plot`, which is as the `plot` route sends it and holds all points. */
void cox_chart_draw(const json_t *plot, const char *title, struct cox_chart_style style,
                    struct cox_buf *out);

#endif
