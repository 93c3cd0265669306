/* top_screen.h - the answer of GET /top, as lines of text. */
#ifndef COX_TOP_SCREEN_H
#define COX_TOP_SCREEN_H

#include "cli/print.h"

struct cox_top_line {
    char *text; /* escaped */
    enum cox_colour colour;
    const char *group; /* the name of the switch whose line this is, borrowed; or NULL */
};

struct cox_top_screen {
    struct cox_top_line *lines; /* the first is the heading */
    size_t count;
};

enum cox_top_depth { COX_TOP_SWITCHES, COX_TOP_HOSTS, COX_TOP_JOBS };

struct cox_top_screen cox_top_draw(const json_t *top, enum cox_top_depth depth);
void cox_top_screen_free(struct cox_top_screen *screen);

#endif
