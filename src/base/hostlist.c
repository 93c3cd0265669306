/* A list is walked twice: once to check and count it, and once to make the names. */
#include "base/hostlist.h"

#include "base/mem.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DIGITS = 9, MAX_ITEM_BRACKETS = 8, MAX_NAME_BYTES = 255 };

static const char digits[] = "0123456789";
static const char separators[] = ", \t\r\n";

struct range {
    unsigned long first, last;
    int width;
};

static bool read_number(const char **text, unsigned long *number)
{
    size_t length = strspn(*text, digits);
    *number = strtoul(*text, NULL, 10);
    *text += length;
    return length > 0 && length <= MAX_DIGITS;
}

/* Read "07" or "01-16", and stop at the comma or bracket that must follow. */
static bool read_range(const char **text, struct range *range)
{
    range->width = (int)strspn(*text, digits);
    if (!read_number(text, &range->first))
        return false;
    range->last = range->first;
    if (**text == '-') {
        ++*text;
        if (!read_number(text, &range->last))
            return false;
    }
    return range->first <= range->last && (**text == ',' || **text == ']');
}

/* Pass one item, such as r[1-2]n[01-16]. Returns how many names it has, or 0 if it is malformed. */
static double count_item(const char **text)
{
    double count = 1;
    size_t name_bytes = 0;
    for (int brackets = 0; **text && !strchr(separators, **text); ++*text) {
        if (**text == ']' || iscntrl((unsigned char)**text) || ++name_bytes > MAX_NAME_BYTES)
            return 0;
        if (**text != '[')
            continue;
        double choices = 0;
        for (struct range range; **text != ']';) {
            ++*text;
            if (!read_range(text, &range))
                return 0;
            choices += (double)(range.last - range.first + 1);
        }
        count *= choices;
        if (++brackets > MAX_ITEM_BRACKETS)
            return 0;
    }
    return count;
}

/* Add the names that begin with `name` and go on as [text, end) says, which is well formed. */
static void expand_item(const char *text, const char *end, struct cox_buf *name,
                        struct cox_strv *names)
{
    const char *open = memchr(text, '[', (size_t)(end - text));
    cox_buf_add(name, text, (size_t)((open ? open : end) - text));
    if (!open) {
        cox_strv_add(names, cox_buf_str(name));
        return;
    }
    const char *close = open + strcspn(open, "]");
    size_t stem = name->size;
    struct range range;
    for (const char *at = open + 1; at < close && read_range(&at, &range); at++) {
        for (unsigned long number = range.first; number <= range.last; number++) {
            cox_buf_truncate(name, stem);
            cox_buf_addf(name, "%0*lu", range.width, number);
            expand_item(close + 1, end, name, names);
        }
    }
}

int cox_hostlist_expand(const char *text, struct cox_strv *names, struct cox_error *err)
{
    double total = 0;
    for (const char *at = text; *(at += strspn(at, separators));) {
        double count = count_item(&at);
        total = count > 0 ? total + count : 0;
        if (total == 0)
            break;
    }
    if (total == 0) {
        cox_fail(err, EINVAL, "'%.200s' is not a list of hosts", text);
        return cox_error_hint(err, "write it like node[01-16,20],login1");
    }
    if (total > COX_MAX_HOSTS)
        return cox_fail(err, E2BIG, "'%.200s' names more than %d hosts", text, COX_MAX_HOSTS);

    struct cox_buf name = {0};
    for (const char *at = text; *(at += strspn(at, separators));) {
        const char *start = at;
        count_item(&at);
        cox_buf_truncate(&name, 0);
        expand_item(start, at, &name, names);
    }
    cox_buf_free(&name);
    return 0;
}

/* A name split around its last number. */
struct numbered {
    const char *name, *suffix;
    size_t stem; /* bytes before the number */
    int width;   /* 0 without a number */
    unsigned long number;
};

static struct numbered split_name(const char *name)
{
    size_t end = strlen(name);
    while (end && !isdigit((unsigned char)name[end - 1]))
        end--;
    size_t stem = end;
    while (stem && end - stem < MAX_DIGITS && isdigit((unsigned char)name[stem - 1]))
        stem--;
    return (struct numbered){name, name + end, stem, (int)(end - stem),
                             strtoul(name + stem, NULL, 10)};
}

static bool same_family(const struct numbered *a, const struct numbered *b)
{
    return a->width && b->width && a->stem == b->stem && memcmp(a->name, b->name, a->stem) == 0 &&
           strcmp(a->suffix, b->suffix) == 0;
}

/* Whether a range that began with `first` and has reached `last` would spell `next` next. */
static bool continues(const struct numbered *first, const struct numbered *last,
                      const struct numbered *next)
{
    return next->number == last->number + 1 &&
           (next->width == first->width ||
            (next->width > first->width && next->name[next->stem] != '0'));
}

static void fold_family(const struct numbered *family, size_t count, struct cox_buf *out)
{
    cox_buf_add(out, family->name, family->stem);
    for (size_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && continues(&family[first], &family[last], &family[last + 1]))
            last++;
        cox_buf_addf(out, "%c%0*lu", first ? ',' : '[', family[first].width, family[first].number);
        if (last > first)
            cox_buf_addf(out, "-%0*lu", family[last].width, family[last].number);
    }
    cox_buf_addf(out, "]%s", family->suffix);
}

void cox_hostlist_fold(const struct cox_strv *names, struct cox_buf *out)
{
    struct numbered *all = cox_alloc(names->count, sizeof(*all));
    for (size_t i = 0; i < names->count; i++)
        all[i] = split_name(names->items[i]);
    for (size_t first = 0, end = 1; first < names->count; first = end++) {
        while (end < names->count && same_family(&all[first], &all[end]))
            end++;
        if (first)
            cox_buf_add_char(out, ',');
        if (end - first == 1)
            cox_buf_add_str(out, names->items[first]);
        else
            fold_family(all + first, end - first, out);
    }
    free(all);
}
