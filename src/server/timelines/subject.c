#include "server/timelines/subject.h"

#include "base/mem.h"
#include "base/text.h"
#include "timeline/decimal.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const char *const plain_names[] = {"source", "kind", "type",     "value",
                                          "start",  "end",  "container"};

static char *number_text(double number)
{
    char text[COX_DECIMAL_BYTES];
    return cox_memdup(text, (size_t)(cox_decimal_exact(text, number) - text));
}

static void add_fields(struct cox_strv *fields, const char *details)
{
    for (struct cox_detail detail; cox_details_next(&details, &detail);) {
        if (!detail.name)
            continue;
        cox_strv_add(fields, detail.name);
        cox_strv_add(fields, detail.text);
    }
}

uint32_t cox_found_container(const struct cox_catalog *catalog, const struct cox_found *found)
{
    return catalog->types[found->type].kind == COX_LINK_TYPE ? found->entity.from
                                                             : found->container;
}

struct cox_subject cox_subject_make(const struct cox_catalog *catalog, const char *source,
                                    uint32_t container, const struct cox_found *found)
{
    const struct cox_container *own = &catalog->containers[container];
    const struct cox_type *type = &catalog->types[found ? found->type : own->type];
    struct cox_subject subject = {
        .kind = cox_type_kind_name(type->kind),
        .source = cox_strdup(source),
        .type = cox_strdup(type->name),
        .start = number_text(found ? found->entity.start : own->start),
        .end = number_text(found ? found->entity.end : cox_container_end(catalog, container))};
    if (!found)
        subject.value = cox_strdup(own->name);
    else if (type->kind == COX_VARIABLE_TYPE)
        subject.value = number_text(found->entity.number);
    else
        subject.value = cox_strdup(cox_entity_value_name(catalog, &found->entity));
    add_fields(&subject.fields, found ? found->entity.details : own->details);
    do {
        own = &catalog->containers[container];
        cox_strv_add(&subject.hierarchy, catalog->types[own->type].name);
        cox_strv_add(&subject.hierarchy, own->name);
    } while ((container = own->parent));
    return subject;
}

void cox_subject_free(struct cox_subject *subject)
{
    free(subject->source);
    free(subject->type);
    free(subject->value);
    free(subject->start);
    free(subject->end);
    cox_strv_free(&subject->fields);
    cox_strv_free(&subject->hierarchy);
    *subject = (struct cox_subject){0};
}

static void add_words(struct cox_buf *text, const char *const words[], size_t count)
{
    cox_buf_addf(text, "%zu:", count);
    for (size_t i = 0; i < count; i++)
        cox_buf_add(text, words[i], strlen(words[i]) + 1);
}

void cox_subject_hash(const struct cox_subject *subject, char hash[COX_HASH_SIZE])
{
    const char *own[] = {subject->source, subject->kind, subject->type, subject->value,
                         subject->start};
    struct cox_buf text = {0};
    add_words(&text, own, COX_COUNT(own));
    add_words(&text, (const char *const *)subject->fields.items, subject->fields.count);
    add_words(&text, (const char *const *)subject->hierarchy.items, subject->hierarchy.count);
    cox_hash(text.data, text.size, hash);
    cox_buf_free(&text);
}

static const char *look_up(const struct cox_strv *pairs, const char *name)
{
    for (size_t i = 0; i + 1 < pairs->count; i += 2) {
        if (cox_streq(pairs->items[i], name))
            return pairs->items[i + 1];
    }
    return NULL;
}

const char *cox_subject_get(const struct cox_subject *subject, const char *name)
{
    const char *plain[] = {subject->source,
                           subject->kind,
                           subject->type,
                           subject->value,
                           subject->start,
                           subject->end,
                           subject->hierarchy.items[1]};
    for (size_t i = 0; i < COX_COUNT(plain_names); i++) {
        if (cox_streq(plain_names[i], name))
            return plain[i];
    }
    if (cox_starts_with(name, "field."))
        return look_up(&subject->fields, name + strlen("field."));
    return cox_starts_with(name, "in.") ? look_up(&subject->hierarchy, name + strlen("in.")) : NULL;
}

bool cox_is_placeholder(const char *name)
{
    for (size_t i = 0; i < COX_COUNT(plain_names); i++) {
        if (cox_streq(plain_names[i], name))
            return true;
    }
    return (cox_starts_with(name, "field.") || cox_starts_with(name, "in.")) &&
           strchr(name, '.')[1];
}

/* The first of a name counts, as for a placeholder. */
static void set_variable(struct cox_strv *env, const char *group, const char *name,
                         const char *text)
{
    char *variable = cox_strdupf("COX_ENTITY_%s%s", group, name);
    for (char *at = variable; *at; at++)
        *at = isascii(*at) && isalnum(*at) ? (char)toupper(*at) : '_';
    if (!cox_env_get(env, variable))
        cox_env_set(env, variable, text);
    free(variable);
}

void cox_subject_export(const struct cox_subject *subject, struct cox_strv *env)
{
    for (size_t i = 0; i < COX_COUNT(plain_names); i++)
        set_variable(env, "", plain_names[i], cox_subject_get(subject, plain_names[i]));
    for (size_t i = 0; i < subject->fields.count; i += 2)
        set_variable(env, "FIELD_", subject->fields.items[i], subject->fields.items[i + 1]);
    for (size_t i = 0; i < subject->hierarchy.count; i += 2)
        set_variable(env, "IN_", subject->hierarchy.items[i], subject->hierarchy.items[i + 1]);
}
