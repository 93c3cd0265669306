#include "model/choice.h"

#include "base/hostlist.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CONSTRAINT_BYTES = 1024 };

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

bool cox_names_include(const struct cox_strv *sorted, const char *name)
{
    return sorted->count &&
           bsearch(&name, sorted->items, sorted->count, sizeof(char *), compare_names);
}

static void names_without(const char *list, const struct cox_strv *unwanted, struct cox_strv *names)
{
    struct cox_strv all = {0};
    struct cox_error ignored;
    if (list && cox_hostlist_expand(list, &all, &ignored) == 0 && all.count) {
        qsort(all.items, all.count, sizeof(char *), compare_names);
        for (size_t i = 0; i < all.count; i++) {
            if ((!i || !cox_streq(all.items[i], all.items[i - 1])) &&
                !cox_names_include(unwanted, all.items[i]))
                cox_strv_add(names, all.items[i]);
        }
    }
    cox_strv_free(&all);
}

void cox_names_of(const char *list, struct cox_strv *names)
{
    names_without(list, &(struct cox_strv){0}, names);
}

void cox_spec_named_hosts(const struct cox_spec *spec, struct cox_strv *names)
{
    struct cox_strv excluded = {0};
    if (spec->hosts)
        cox_names_of(spec->excluded, &excluded);
    names_without(spec->hosts, &excluded, names);
    cox_strv_free(&excluded);
}

struct term {
    char name[MAX_CONSTRAINT_BYTES + 1];
    const char *value; /* in `name`, past its end; NULL if any will do */
    bool negated;
};

/* Read the term at `*at`, and leave `*at` on what ends it. False if it is malformed. */
static bool read_term(const char **at, struct term *term)
{
    term->negated = **at == '!';
    const char *start = *at + term->negated;
    size_t length = strcspn(start, "|&,");
    *at = start + length;
    if (length > MAX_CONSTRAINT_BYTES)
        return false;
    memcpy(term->name, start, length);
    term->name[length] = '\0';
    char *sign = term->name + strcspn(term->name, "!=");
    term->value = *sign ? sign + 1 : NULL;
    if (*sign == '!') {
        if (term->negated || sign[1] != '=')
            return false;
        term->negated = true;
        term->value++;
    }
    *sign = '\0';
    return *term->name && !strpbrk(term->name, " \t\n()[]*") &&
           (!term->value || (*term->value && *term->value != '='));
}

int cox_constraint_check(const char *constraint, struct cox_error *err)
{
    if (strlen(constraint) > MAX_CONSTRAINT_BYTES)
        return cox_fail(err, E2BIG, "it is over the limit of %d bytes", MAX_CONSTRAINT_BYTES);
    struct term term;
    for (const char *at = constraint; read_term(&at, &term); at++) {
        if (!*at)
            return 0;
    }
    cox_fail(err, EINVAL, "'%.80s' is not a choice of labels", constraint);
    return cox_error_hint(err, "write NAME, !NAME, NAME=VALUE or NAME!=VALUE, joined by & or |, "
                               "with no blanks or brackets");
}

bool cox_constraint_holds(const char *constraint,
                          const char *(*label)(const void *host, const char *name),
                          const void *host)
{
    bool all_hold = true;
    struct term term;
    for (const char *at = constraint; read_term(&at, &term); at++) {
        const char *value = label(host, term.name);
        all_hold &= (term.value ? cox_streq(value, term.value) : value != NULL) != term.negated;
        if (!*at || (*at == '|' && all_hold))
            return all_hold;
        all_hold |= *at == '|';
    }
    return false;
}
