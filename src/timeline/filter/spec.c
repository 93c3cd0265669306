#include "timeline/filter/spec.h"

#include "base/clock.h"
#include "base/mem.h"
#include "model/suggest.h"
#include "timeline/filter/formula.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RATES = 8, SHOWN_TEXT = 200 };

static const char *const fold_names[] = {"sum", "mean", "min", "max", "count"};

struct cox_filters *cox_filters_create(void)
{
    return cox_alloc(1, sizeof(struct cox_filters));
}

static void destroy_filter(struct cox_filter *filter)
{
    for (size_t i = 0; i < filter->made.operand_count; i++) {
        free(filter->made.operands[i].type);
        cox_patterns_destroy(filter->made.operands[i].values);
    }
    free(filter->made.by);
    free(filter->made.name);
    free(filter->made.value);
    free(filter->made.condition);
    cox_patterns_destroy(filter->patterns);
    cox_patterns_destroy(filter->of);
    cox_strv_free(&filter->words);
    free(filter->text);
    free(filter);
}

static void truncate_to(struct cox_filters *filters, size_t count)
{
    while (filters->count > count)
        destroy_filter(filters->items[--filters->count]);
}

void cox_filters_destroy(struct cox_filters *filters)
{
    if (!filters)
        return;
    truncate_to(filters, 0);
    free((void *)filters->items);
    free(filters);
}

size_t cox_filters_count(const struct cox_filters *filters)
{
    return filters->count;
}

bool cox_filters_have(const struct cox_filters *filters, enum cox_filter_verb verb)
{
    bool found = false;
    for (size_t i = 0; i < filters->count; i++)
        found |= filters->items[i]->verb == verb;
    return found;
}

bool cox_filters_look_around(const struct cox_filters *filters)
{
    return cox_filters_have(filters, COX_FILTER_RATE) || cox_filters_have(filters, COX_FILTER_PIPE);
}

const struct cox_aggregate *cox_filters_aggregate(const struct cox_filters *filters)
{
    bool is_one = filters->count == 1 && filters->items[0]->verb == COX_FILTER_AGGREGATE;
    return is_one ? &filters->items[0]->made : NULL;
}

static struct cox_filter *append(struct cox_filters *filters, enum cox_filter_verb verb)
{
    struct cox_filter *filter = cox_alloc(1, sizeof(*filter));
    filter->verb = verb;
    filters->items = (struct cox_filter **)cox_realloc((void *)filters->items, filters->count + 1,
                                                       sizeof(struct cox_filter *));
    filters->items[filters->count++] = filter;
    return filter;
}

void cox_filters_add_window(struct cox_filters *filters, struct cox_when from, struct cox_when to)
{
    struct cox_filter *filter = append(filters, COX_FILTER_WINDOW);
    filter->from = from;
    filter->to = to;
}

static bool ends_list(struct cox_scan *scan)
{
    return cox_scan_ends(scan) || cox_scan_sees(scan, "of") || cox_scan_sees(scan, "as") ||
           cox_scan_sees(scan, "with") || cox_scan_sees(scan, "by");
}

static int parse_list(struct cox_scan *scan, enum cox_pattern_subject subject,
                      struct cox_patterns **patterns)
{
    *patterns = cox_patterns_create(subject);
    if (ends_list(scan) && !cox_scan_ends(scan))
        return cox_scan_expected(scan, "a pattern");
    do {
        if (cox_patterns_scan(*patterns, scan, COX_WORD_PATTERN) < 0)
            return -1;
    } while (cox_scan_symbol(scan, ",") || !ends_list(scan));
    return 0;
}

/* PATTERN... [of TYPE] */
static int parse_choice(struct cox_scan *scan, struct cox_filter *filter)
{
    bool by_type_alone = filter->subject == COX_OF_CONTAINERS && cox_scan_sees(scan, "of");
    if (!by_type_alone && parse_list(scan, filter->subject, &filter->patterns) < 0)
        return -1;
    if (filter->subject == COX_OF_TYPES || !cox_scan_keyword(scan, "of"))
        return 0;
    return parse_list(scan, COX_OF_TYPES, &filter->of);
}

static int parse_select(struct cox_scan *scan, struct cox_filter *filter)
{
    static const char *const nouns[][2] = {
        {"container", "containers"}, {"type", "types"}, {"value", "values"}};
    for (filter->subject = 0; filter->subject < COX_COUNT(nouns); filter->subject++) {
        const char *const *noun = nouns[filter->subject];
        if (cox_scan_keyword(scan, noun[0]) || cox_scan_keyword(scan, noun[1]))
            return parse_choice(scan, filter);
    }
    return cox_scan_expected(scan, "'container', 'type' or 'value'");
}

static int parse_time(struct cox_scan *scan, struct cox_when *when)
{
    if (cox_scan_ends(scan) || cox_scan_sees(scan, "to"))
        return cox_scan_expected(scan, "a time");
    const char *start = scan->at;
    struct cox_buf text = {0};
    int result = 0;
    while (result == 0 && !cox_scan_ends(scan) && !cox_scan_sees(scan, "to")) {
        char *word = cox_scan_word(scan, COX_WORD_PLAIN, "a time");
        cox_buf_addf(&text, "%s%s", text.size ? " " : "", word ? word : "");
        result = word ? 0 : -1;
        free(word);
    }
    if (result == 0 &&
        cox_when_parse(cox_buf_str(&text), (double)cox_wall_us() / 1e6, when, scan->err) < 0) {
        scan->at = start;
        result = cox_scan_place_error(scan);
    }
    cox_buf_free(&text);
    return result;
}

static int parse_window(struct cox_scan *scan, struct cox_filter *filter)
{
    filter->from.seconds = -INFINITY;
    filter->to.seconds = INFINITY;
    if (!cox_scan_sees(scan, "from") && !cox_scan_sees(scan, "to"))
        return cox_scan_expected(scan, "'from' or 'to'");
    if (cox_scan_keyword(scan, "from") && parse_time(scan, &filter->from) < 0)
        return -1;
    return cox_scan_keyword(scan, "to") ? parse_time(scan, &filter->to) : 0;
}

static int parse_new_name(struct cox_scan *scan, enum cox_word_style style, char **name)
{
    *name = cox_scan_word(scan, style, "a name for what it makes");
    if (*name && **name && strlen(*name) <= COX_MOST_NAME_BYTES)
        return 0;
    if (!*name)
        return -1;
    cox_fail(scan->err, EINVAL, "a name has 1 to %d bytes", COX_MOST_NAME_BYTES);
    return cox_scan_place_error(scan);
}

static int parse_group(struct cox_scan *scan, struct cox_filter *filter)
{
    int result = 0;
    if (cox_scan_keyword(scan, "by"))
        result = parse_list(scan, COX_OF_TYPES, &filter->of);
    else if (cox_scan_keyword(scan, "under"))
        result = parse_choice(scan, filter);
    else if (cox_scan_ends(scan))
        result = cox_scan_expected(scan, "'by', 'under' or containers");
    else if (parse_choice(scan, filter) < 0)
        result = -1;
    else if (cox_scan_keyword(scan, "as"))
        result = parse_new_name(scan, COX_WORD_PLAIN, &filter->made.name);
    else
        result = cox_scan_expected(scan, "'as' and the group's name");
    if (result < 0 || !cox_scan_keyword(scan, "with"))
        return result;
    filter->fold_is_given = true;
    filter->made.fold = cox_scan_keyword(scan, "mean") ? COX_FOLD_MEAN : COX_FOLD_SUM;
    if (filter->made.fold == COX_FOLD_SUM && !cox_scan_keyword(scan, "sum"))
        return cox_scan_expected(scan, "'sum' or 'mean'");
    return 0;
}

static int need_operand(struct cox_scan *scan, const struct cox_aggregate *made)
{
    if (made->operand_count)
        return 0;
    cox_fail(scan->err, EINVAL, "the formula names no variable or state");
    return cox_scan_place_error(scan);
}

static int parse_aggregate(struct cox_scan *scan, struct cox_filter *filter)
{
    struct cox_aggregate *made = &filter->made;
    bool counts = made->fold == COX_FOLD_COUNT;
    if (counts && !cox_scan_sees(scan, "where"))
        return cox_scan_expected(scan, "'where'");
    if (!counts && !(made->value = cox_formula_scan(scan, made, false)))
        return -1;
    if (cox_scan_keyword(scan, "where") && !(made->condition = cox_formula_scan(scan, made, true)))
        return -1;
    if (need_operand(scan, made) < 0 ||
        (cox_scan_keyword(scan, "by") &&
         !(made->by = cox_scan_word(scan, COX_WORD_PLAIN, "a type of container"))))
        return -1;
    if (cox_scan_keyword(scan, "as"))
        return parse_new_name(scan, COX_WORD_PLAIN, &made->name);
    if (!counts && !cox_formula_is_plain(made->value))
        return cox_scan_expected(scan, "'as' and a name for the result");
    made->name = counts ? cox_strdup("count")
                        : cox_strdupf("%s.%s", made->operands[0].type, fold_names[made->fold]);
    return 0;
}

static int parse_derive(struct cox_scan *scan, struct cox_filter *filter)
{
    if (parse_new_name(scan, COX_WORD_NAME, &filter->made.name) < 0)
        return -1;
    if (!cox_scan_symbol(scan, "="))
        return cox_scan_expected(scan, "=");
    filter->made.value = cox_formula_scan(scan, &filter->made, false);
    return filter->made.value ? need_operand(scan, &filter->made) : -1;
}

static int parse_pipe(struct cox_scan *scan, struct cox_filter *filter)
{
    do {
        char *word = cox_scan_word(scan, COX_WORD_PLAIN, "a program");
        if (!word)
            return -1;
        cox_strv_take(&filter->words, word);
    } while (!cox_scan_ends(scan));
    return 0;
}

static const struct verb {
    const char *word, *forms;
    int (*parse)(struct cox_scan *scan, struct cox_filter *filter);
    enum cox_filter_verb verb;
    enum cox_fold fold;
} verbs[] = {
#define CHOICES " container PATTERN... [of TYPE] | type PATTERN... | value PATTERN... [of TYPE]"
#define FORMULAS " FORMULA [where FORMULA] [by TYPE] [as NAME]"
    {"select", CHOICES, parse_select, COX_FILTER_SELECT, 0},
    {"hide", CHOICES, parse_select, COX_FILTER_SELECT, 0},
    {"window", " [from TIME] [to TIME]", parse_window, COX_FILTER_WINDOW, 0},
    {"group", " by TYPE | under PATTERN... | PATTERN... as NAME", parse_group, COX_FILTER_GROUP, 0},
    {"sum", FORMULAS, parse_aggregate, COX_FILTER_AGGREGATE, COX_FOLD_SUM},
    {"mean", FORMULAS, parse_aggregate, COX_FILTER_AGGREGATE, COX_FOLD_MEAN},
    {"min", FORMULAS, parse_aggregate, COX_FILTER_AGGREGATE, COX_FOLD_MIN},
    {"max", FORMULAS, parse_aggregate, COX_FILTER_AGGREGATE, COX_FOLD_MAX},
    {"count", " where FORMULA [by TYPE] [as NAME]", parse_aggregate, COX_FILTER_AGGREGATE,
     COX_FOLD_COUNT},
    {"derive", " NAME = FORMULA", parse_derive, COX_FILTER_DERIVE, 0},
    {"pipe", " PROGRAM [ARG...]", parse_pipe, COX_FILTER_PIPE, 0}};

static int refuse_verb(struct cox_scan *scan)
{
    char *typed = cox_memdup(scan->at, strcspn(scan->at, " ;"));
    struct cox_suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < COX_COUNT(verbs); i++)
        cox_suggestion_offer(&suggestion, verbs[i].word);
    free(typed);
    cox_scan_expected(scan, "select, hide, window, group, sum, mean, min, max, count, derive or "
                            "pipe");
    if (suggestion.nearest)
        return cox_error_hint(scan->err, "did you mean '%s'?", suggestion.nearest);
    return cox_error_hint(scan->err, "`cox trace dump --help` has examples");
}

/* From "rate(NAME)". */
static char *rated_name(const struct cox_operand *operand)
{
    size_t before = strlen("rate(");
    return cox_memdup(operand->type + before, strlen(operand->type) - before - 1);
}

/* Each rate() of the last filter becomes a filter before it, whose variable it then hides. */
static void lift_rates(struct cox_filters *filters)
{
    struct cox_filter *user = filters->items[filters->count - 1];
    for (size_t i = 0; i < user->made.operand_count; i++) {
        struct cox_operand *operand = &user->made.operands[i];
        if (!operand->is_rate)
            continue;
        char *source = rated_name(operand);
        if (user->verb == COX_FILTER_DERIVE && cox_formula_is_plain(user->made.value)) {
            user->verb = COX_FILTER_RATE;
            free(operand->type);
            *operand = (struct cox_operand){.type = source};
            return;
        }
        struct cox_filter *rate = append(filters, COX_FILTER_RATE);
        rate->text = cox_strdup(user->text);
        rate->is_interim = true;
        rate->made.name = cox_strdup(operand->type);
        rate->made.operands[rate->made.operand_count++].type = source;
        filters->items[filters->count - 2] = rate;
        filters->items[filters->count - 1] = user;
    }
}

static int check_limits(const struct cox_filters *filters, struct cox_scan *scan)
{
    size_t rates = 0;
    for (size_t i = 0; i < filters->count; i++)
        rates += filters->items[i]->verb == COX_FILTER_RATE;
    if (filters->count <= COX_MOST_FILTERS && rates <= MOST_RATES)
        return 0;
    cox_fail(scan->err, EINVAL, "a chain has at most %d filters, of which %d may be rates",
             COX_MOST_FILTERS, MOST_RATES);
    return cox_scan_place_error(scan);
}

static int parse_filter(struct cox_filters *filters, struct cox_scan *scan)
{
    cox_scan_ends(scan);
    const char *start = scan->at;
    const struct verb *verb = verbs;
    while (!cox_scan_keyword(scan, verb->word)) {
        if (++verb == verbs + COX_COUNT(verbs))
            return refuse_verb(scan);
    }
    struct cox_filter *filter = append(filters, verb->verb);
    filter->hides = strcmp(verb->word, "hide") == 0;
    filter->made.fold = verb->fold;
    if (verb->parse(scan, filter) < 0 ||
        (!cox_scan_ends(scan) && cox_scan_expected(scan, "the end of the filter") < 0))
        return *scan->err->hint ? -1
                                : cox_error_hint(scan->err, "write %s%s", verb->word, verb->forms);
    filter->text = cox_memdup(start, COX_MIN((size_t)(scan->at - start), (size_t)SHOWN_TEXT));
    lift_rates(filters);
    return check_limits(filters, scan);
}

int cox_filters_add(struct cox_filters *filters, const char *spec, struct cox_error *err)
{
    if (strlen(spec) > COX_MOST_SPEC_BYTES)
        return cox_fail(err, EINVAL, "a filter has at most %d bytes", COX_MOST_SPEC_BYTES);
    struct cox_scan scan = {spec, spec, err};
    size_t before = filters->count;
    do {
        if (parse_filter(filters, &scan) < 0) {
            truncate_to(filters, before);
            return -1;
        }
    } while (cox_scan_symbol(&scan, ";") && !(cox_scan_ends(&scan) && !*scan.at));
    return 0;
}
