/* paje_header.h - the %EventDef lines of a trace, which say how its records are laid out. */
#ifndef COX_PAJE_HEADER_H
#define COX_PAJE_HEADER_H

#include "timeline/format/paje.h"

struct cox_paje_extra {
    uint16_t place;
    enum cox_detail_tag tag;
    char *name;
};

/* Places count a record's words, of which 0 is its id; so a field that it lacks has place 0. */
struct cox_paje_layout {
    enum cox_paje_record record;
    uint16_t word_count, extra_count;
    uint16_t places[COX_PAJE_FIELD_COUNT];
    struct cox_paje_extra *extras;
};

/* Zeroed, it is empty. */
struct cox_paje_header {
    struct cox_paje_layout *layouts; /* from 1 */
    uint32_t count;
    struct cox_names by_id;
    bool within; /* the last layout has had no %EndEventDef */
};

/* The words of a line after its %. */
int cox_paje_header_take(struct cox_paje_header *header, const char *const words[], size_t count,
                         struct cox_error *err);
void cox_paje_header_free(struct cox_paje_header *header);

#endif
