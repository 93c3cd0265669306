/* paje.h - the vocabulary of Pajé's text format, shared by its reader and its writer. */
#ifndef COX_PAJE_H
#define COX_PAJE_H

#include "timeline/format/formats.h"

/* The first five are in the order of enum cox_type_kind. */
enum cox_paje_record {
    COX_PAJE_CONTAINER_TYPE,
    COX_PAJE_STATE_TYPE,
    COX_PAJE_VARIABLE_TYPE,
    COX_PAJE_EVENT_TYPE,
    COX_PAJE_LINK_TYPE,
    COX_PAJE_VALUE,
    COX_PAJE_CREATE,
    COX_PAJE_DESTROY,
    COX_PAJE_SET_STATE,
    COX_PAJE_PUSH,
    COX_PAJE_POP,
    COX_PAJE_RESET,
    COX_PAJE_SET,
    COX_PAJE_ADD,
    COX_PAJE_SUB,
    COX_PAJE_EVENT,
    COX_PAJE_START_LINK,
    COX_PAJE_END_LINK,
    COX_PAJE_TRACE_FILE,
    COX_PAJE_RECORD_COUNT
};

/* In the order in which we write them. */
enum cox_paje_field {
    COX_PAJE_TIME,
    COX_PAJE_ALIAS,
    COX_PAJE_TYPE,
    COX_PAJE_CONTAINER,
    COX_PAJE_FROM_TYPE,
    COX_PAJE_TO_TYPE,
    COX_PAJE_NAME,
    COX_PAJE_COLOR,
    COX_PAJE_THE_VALUE,
    COX_PAJE_FROM,
    COX_PAJE_TO,
    COX_PAJE_KEY,
    COX_PAJE_FIELD_COUNT
};

struct cox_paje_kind {
    const char *name;
    unsigned needed, optional; /* a bit for each field */
};

extern const struct cox_paje_kind cox_paje_kinds[COX_PAJE_RECORD_COUNT];
extern const char *const cox_paje_field_names[COX_PAJE_FIELD_COUNT];

/* The field of this record that `name` means, old names included; or -1 if it is user-defined. */
int cox_paje_field_named(enum cox_paje_record record, const char *name);
enum cox_detail_tag cox_paje_type_tag(const char *type); /* a string's, if it is unknown */
const char *cox_paje_type_name(enum cox_detail_tag tag);

/* What Pajé has no word for travels in this user-defined field of a type, and in this comment. */
#define COX_PAJE_UNIT_FIELD "Unit"
#define COX_PAJE_ORIGIN_COMMENT "# Time 0, in seconds since 1970: "

extern const struct cox_import_format cox_paje_import;
extern const struct cox_export_format cox_paje_export;

#endif
