#include "timeline/format/paje.h"

#include "base/mem.h"

#include <string.h>

enum {
    TIME = 1 << COX_PAJE_TIME,
    ALIAS = 1 << COX_PAJE_ALIAS,
    TYPE = 1 << COX_PAJE_TYPE,
    CONTAINER = 1 << COX_PAJE_CONTAINER,
    END_TYPES = 1 << COX_PAJE_FROM_TYPE | 1 << COX_PAJE_TO_TYPE,
    NAME = 1 << COX_PAJE_NAME,
    COLOR = 1 << COX_PAJE_COLOR,
    VALUE = 1 << COX_PAJE_THE_VALUE,
    KEY = 1 << COX_PAJE_KEY,
    CHANGE = TIME | TYPE | CONTAINER
};

const struct cox_paje_kind cox_paje_kinds[] = {
    {"PajeDefineContainerType", TYPE | NAME, ALIAS},
    {"PajeDefineStateType", TYPE | NAME, ALIAS},
    {"PajeDefineVariableType", TYPE | NAME, ALIAS | COLOR},
    {"PajeDefineEventType", TYPE | NAME, ALIAS},
    {"PajeDefineLinkType", TYPE | NAME | END_TYPES, ALIAS},
    {"PajeDefineEntityValue", TYPE | NAME, ALIAS | COLOR},
    {"PajeCreateContainer", CHANGE | NAME, ALIAS},
    {"PajeDestroyContainer", TIME | NAME, TYPE},
    {"PajeSetState", CHANGE | VALUE, 0},
    {"PajePushState", CHANGE | VALUE, 0},
    {"PajePopState", CHANGE, 0},
    {"PajeResetState", CHANGE, 0},
    {"PajeSetVariable", CHANGE | VALUE, 0},
    {"PajeAddVariable", CHANGE | VALUE, 0},
    {"PajeSubVariable", CHANGE | VALUE, 0},
    {"PajeNewEvent", CHANGE | VALUE, 0},
    {"PajeStartLink", CHANGE | VALUE | KEY | 1 << COX_PAJE_FROM, 0},
    {"PajeEndLink", CHANGE | KEY | 1 << COX_PAJE_TO, VALUE},
    {"PajeTraceFile", 0, 0},
};

const char *const cox_paje_field_names[] = {
    "Time", "Alias", "Type",  "Container",      "StartContainerType", "EndContainerType",
    "Name", "Color", "Value", "StartContainer", "EndContainer",       "Key"};

int cox_paje_field_named(enum cox_paje_record record, const char *name)
{
    static const struct {
        const char *name;
        enum cox_paje_field field;
    } old[] = {{"ContainerType", COX_PAJE_TYPE},        {"EntityType", COX_PAJE_TYPE},
               {"SourceContainer", COX_PAJE_FROM},      {"SourceContainerType", COX_PAJE_FROM_TYPE},
               {"DestContainerType", COX_PAJE_TO_TYPE}, {"DestContainer", COX_PAJE_TO}};
    int field = -1;
    for (int i = 0; i < COX_PAJE_FIELD_COUNT; i++)
        field = strcmp(name, cox_paje_field_names[i]) == 0 ? i : field;
    for (size_t i = 0; i < COX_COUNT(old); i++)
        field = strcmp(name, old[i].name) == 0 ? (int)old[i].field : field;
    if (record == COX_PAJE_DESTROY && field == COX_PAJE_CONTAINER)
        field = COX_PAJE_NAME;
    const struct cox_paje_kind *kind = &cox_paje_kinds[record];
    return field >= 0 && (kind->needed | kind->optional) >> field & 1 ? field : -1;
}

static const struct {
    const char *name;
    enum cox_detail_tag tag;
} types[] = {{"string", COX_FIELD_STRING}, {"int", COX_FIELD_INT},   {"double", COX_FIELD_DOUBLE},
             {"hex", COX_FIELD_HEX},       {"date", COX_FIELD_DATE}, {"color", COX_FIELD_COLOR}};

enum cox_detail_tag cox_paje_type_tag(const char *type)
{
    size_t i = COX_COUNT(types) - 1;
    while (i && strcmp(type, types[i].name) != 0)
        i--;
    return types[i].tag;
}

const char *cox_paje_type_name(enum cox_detail_tag tag)
{
    size_t i = COX_COUNT(types) - 1;
    while (i && tag != types[i].tag)
        i--;
    return types[i].name;
}
