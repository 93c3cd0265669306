/* otf2_text.h - reads what `otf2-print -A` prints. */
#ifndef COX_OTF2_TEXT_H
#define COX_OTF2_TEXT_H

#include "timeline/format/formats.h"

#define COX_OTF2_BANNER "=== OTF2-PRINT ==="

/* Returns 1, or 0 if it ended before any event, or -1. */
int cox_otf2_text_read(struct cox_import *import, struct cox_error *err);

#endif
