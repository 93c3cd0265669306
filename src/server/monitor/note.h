/* note.h - news for the `hosts` timeline, on its way from the loop to the thread that writes. */
#ifndef COX_MONITOR_NOTE_H
#define COX_MONITOR_NOTE_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

enum cox_note_kind {
    COX_NOTE_PLACE,   /* `host` is in `pool` under `group`, and its state is `name`, if known */
    COX_NOTE_BIRTH,   /* the same, but only for a host that the timeline does not have */
    COX_NOTE_GONE,    /* `host` has been removed */
    COX_NOTE_HOLD,    /* `job`, called `name`, of the user `owner`, takes `host` */
    COX_NOTE_RELEASE, /* `job` leaves `host` */
    COX_NOTE_SAMPLE,  /* `readings` of `host` */
    COX_NOTE_SUM      /* `readings` of the switch `group`, or without one of `pool`, or the grid */
};

/* Times are milliseconds since 1970. Readings hold from `start_ms`. */
struct cox_note {
    enum cox_note_kind kind;
    int64_t start_ms, time_ms, job;
    const char *host, *pool, *group, *name, *owner;
    const char *readings;
    size_t readings_size;
    size_t number; /* in its list */
};

/* Zeroed, it is empty. */
struct cox_notes {
    struct cox_note **items;
    size_t count, capacity, bytes;
};

void cox_notes_add(struct cox_notes *notes, struct cox_note note); /* copies what it points to */
void cox_notes_sort(struct cox_notes *notes);                      /* by time, and else as added */
void cox_notes_free(struct cox_notes *notes);                      /* which are left usable */

#endif
