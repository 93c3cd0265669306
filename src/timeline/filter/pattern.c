#include "timeline/filter/pattern.h"

#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

enum { MOST_DIGITS = 18 };

struct pattern {
    char *written;
    struct cox_strv globs; /* a path's parts; a first one that is empty stands for the root */
};

struct cox_patterns {
    enum cox_pattern_subject subject;
    struct pattern *items;
    uint32_t *ids; /* in order */
    size_t count, id_count;
};

struct cox_patterns *cox_patterns_create(enum cox_pattern_subject subject)
{
    struct cox_patterns *patterns = cox_alloc(1, sizeof(*patterns));
    patterns->subject = subject;
    return patterns;
}

void cox_patterns_destroy(struct cox_patterns *patterns)
{
    if (!patterns)
        return;
    for (size_t i = 0; i < patterns->count; i++) {
        free(patterns->items[i].written);
        cox_strv_free(&patterns->items[i].globs);
    }
    free(patterns->items);
    free(patterns->ids);
    free(patterns);
}

struct numeral {
    uint64_t number;
    size_t width; /* 0 if there is none */
};

static struct numeral take_numeral(const char **text)
{
    struct numeral numeral = {0, strspn(*text, DIGITS)};
    numeral.width = numeral.width > MOST_DIGITS ? 0 : numeral.width;
    for (size_t i = 0; i < numeral.width; i++)
        numeral.number = numeral.number * 10 + (uint64_t)(*(*text)++ - '0');
    return numeral;
}

/* Move from a [ past its ], or return false. `*holds` is whether `name` is in the ranges. */
static bool take_ranges(const char **glob, struct numeral name, bool padded, bool *holds)
{
    *holds = false;
    do {
        ++*glob;
        struct numeral low = take_numeral(glob);
        struct numeral high = low;
        if (**glob == '-') {
            ++*glob;
            high = take_numeral(glob);
        }
        if (!low.width || !high.width || high.number < low.number)
            return false;
        *holds |= name.number >= low.number && name.number <= high.number &&
                  (padded ? name.width == low.width : name.width >= low.width);
    } while (**glob == ',');
    return **glob == ']' && ++*glob;
}

/* Match one item of a glob that is not a star, and move past it in both. */
static bool take_item(const char **glob, const char **name)
{
    if (**glob == '[') {
        bool padded = **name == '0';
        bool holds = false;
        return take_ranges(glob, take_numeral(name), padded, &holds) && holds;
    }
    if (**glob == '?') {
        ++*glob;
        while ((*++*name & 0xc0) == 0x80)
            continue;
        return true;
    }
    *glob += **glob == '\\';
    return *(*glob)++ == *(*name)++;
}

/* Only the latest star is ever tried again, so no pattern takes more than quadratic time. */
static bool matches(const char *glob, const char *name)
{
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = name;
        } else if (!*glob || !take_item(&glob, &name)) {
            if (!after_star)
                return false;
            glob = after_star;
            name = ++retry;
        }
    }
    return !glob[strspn(glob, "*")];
}

static bool split(const char *word, bool is_path, struct cox_strv *globs)
{
    const char *part = word;
    for (bool ignored = false; *word;) {
        if (*word == '[') {
            if (!take_ranges(&word, (struct numeral){0}, false, &ignored))
                return false;
        } else if (is_path && *word == '/') {
            cox_strv_take(globs, cox_memdup(part, (size_t)(word - part)));
            part = ++word;
        } else {
            word += *word == '\\' ? 2 : 1;
        }
    }
    cox_strv_add(globs, part);
    return true;
}

static void add_id(struct cox_patterns *patterns, uint32_t id)
{
    patterns->ids = cox_realloc(patterns->ids, patterns->id_count + 1, sizeof(id));
    size_t at = patterns->id_count++;
    for (; at && patterns->ids[at - 1] > id; at--)
        patterns->ids[at] = patterns->ids[at - 1];
    patterns->ids[at] = id;
}

static int add_glob(struct cox_patterns *patterns, const char *word, char *written,
                    struct cox_error *err)
{
    patterns->items = cox_realloc(patterns->items, patterns->count + 1, sizeof(struct pattern));
    struct pattern *pattern = &patterns->items[patterns->count++];
    *pattern = (struct pattern){0};
    pattern->written = written;
    if (patterns->count > COX_MOST_PATTERNS)
        return cox_fail(err, EINVAL, "a list has at most %d patterns", COX_MOST_PATTERNS);
    if (split(word, patterns->subject == COX_OF_CONTAINERS, &pattern->globs))
        return 0;
    cox_fail(err, EINVAL, "the [ in '%.100s' does not begin rising ranges of numbers", written);
    return cox_error_hint(err, "write ranges as in node[01-16,20], and quote a name that has a [");
}

int cox_patterns_scan(struct cox_patterns *patterns, struct cox_scan *scan,
                      enum cox_word_style style)
{
    static const char *const wanted[] = {"a container", "a type", "a value"};
    cox_scan_ends(scan);
    const char *start = scan->at;
    char *word = cox_scan_word(scan, style, wanted[patterns->subject]);
    if (!word)
        return -1;
    int result = 0;
    int64_t id = 0;
    if (patterns->subject == COX_OF_CONTAINERS && *word == '#' &&
        cox_parse_int(word + 1, 0, UINT32_MAX, &id))
        add_id(patterns, (uint32_t)id);
    else
        result = add_glob(patterns, word, cox_memdup(start, (size_t)(scan->at - start)), scan->err);
    free(word);
    if (result == 0)
        return 0;
    scan->at = start;
    return cox_scan_place_error(scan);
}

bool cox_patterns_match(const struct cox_patterns *patterns, const char *name)
{
    for (size_t i = 0; patterns && i < patterns->count; i++) {
        if (matches(patterns->items[i].globs.items[0], name))
            return true;
    }
    return !patterns;
}

/* The root has no name to match. */
static bool matches_path(const struct cox_strv *globs, const struct cox_catalog *catalog,
                         uint32_t container)
{
    for (size_t i = globs->count; i-- > 0; container = catalog->containers[container].parent) {
        if (!i && globs->count > 1 && !*globs->items[0])
            return !container;
        if (!container || !matches(globs->items[i], catalog->containers[container].name))
            return false;
    }
    return true;
}

static int compare_ids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

bool cox_patterns_match_container(const struct cox_patterns *patterns,
                                  const struct cox_catalog *catalog, uint32_t container)
{
    if (!patterns || (patterns->id_count && bsearch(&container, patterns->ids, patterns->id_count,
                                                    sizeof(container), compare_ids)))
        return true;
    for (size_t i = 0; i < patterns->count; i++) {
        if (matches_path(&patterns->items[i].globs, catalog, container))
            return true;
    }
    return false;
}

static bool matches_any(const struct pattern *pattern, enum cox_pattern_subject subject,
                        const struct cox_catalog *catalog)
{
    const uint32_t counts[] = {catalog->container_count, catalog->type_count, catalog->value_count};
    for (uint32_t id = 0; id < counts[subject]; id++) {
        if (subject == COX_OF_CONTAINERS
                ? matches_path(&pattern->globs, catalog, id)
                : matches(pattern->globs.items[0], subject == COX_OF_TYPES
                                                       ? catalog->types[id].name
                                                       : catalog->values[id].name))
            return true;
    }
    /* Further values are in no catalog. */
    return subject == COX_OF_VALUES && catalog->value_count > COX_MOST_VALUES;
}

int cox_patterns_check(const struct cox_patterns *patterns, const struct cox_catalog *catalog,
                       struct cox_error *err)
{
    static const char *const nouns[] = {"container", "type", "value"};
    if (!patterns)
        return 0;
    for (size_t i = 0; i < patterns->count; i++) {
        if (!matches_any(&patterns->items[i], patterns->subject, catalog))
            return cox_fail(err, ENOENT, "no %s matches %.100s", nouns[patterns->subject],
                            patterns->items[i].written);
    }
    uint32_t highest = patterns->id_count ? patterns->ids[patterns->id_count - 1] : 0;
    if (highest >= catalog->container_count)
        return cox_fail(err, ENOENT, "no container matches #%u", highest);
    return 0;
}
