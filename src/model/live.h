/* live.h - what server and keeper agree on about a program that publishes (docs/protocol/live.md).
 */
#ifndef COX_MODEL_LIVE_H
#define COX_MODEL_LIVE_H

#include "base/json.h"

enum {
    COX_LIVE_MOST_PICTURES = 8,
    COX_LIVE_MOST_TAGS = 64,
    COX_LIVE_MOST_SIDE = 2048,
    COX_LIVE_MOST_FPS = 30,
    COX_LIVE_LONGEST_CALL_MS = 5000, /* for which a keeper keeps a viewer waiting */
    COX_KEEPSAKE_VERSION = 1
};

json_t *cox_live_blank(const char *state); /* an update with nothing published */
/* Whether that list of a viewer's request has the name, or "*". */
bool cox_live_lists(const json_t *request, const char *list, const char *name);

#endif
