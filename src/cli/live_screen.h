/* live_screen.h - what a program has published, kept up to date and drawn as text. No I/O. */
#ifndef COX_LIVE_SCREEN_H
#define COX_LIVE_SCREEN_H

#include "cli/probe/chart.h"

/* A zeroed struct has seen nothing. */
struct cox_live_screen {
    json_t *head;   /* the latest update */
    json_t *series; /* by name, an object of whole lines by rank */
    json_t *load;
};

/* `update` is borrowed. Returns whether it is of another launch, for which all is forgotten. */
bool cox_live_screen_take(struct cox_live_screen *screen, json_t *update);
/* Append at most `style.rows` lines, escaped. `names` ends with NULL, and is empty for all. */
void cox_live_screen_draw(const struct cox_live_screen *screen, const char *job,
                          char *const names[], struct cox_chart_style style, struct cox_buf *out);
void cox_live_screen_free(struct cox_live_screen *screen);

bool cox_live_is_named(char *const names[], const char *name);

#endif
