#include "cli/graph/terms.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/graph_job.h"

#include <errno.h>
#include <string.h>

enum { YEAR_SECONDS = 365 * 24 * 3600 };

int cox_terms_read(json_t *options, struct cox_terms *terms, struct cox_error *err)
{
    const char *scenario = cox_json_word(options, "scenario");
    const char *pi = cox_json_word(options, "pi");
    int64_t number = 0;
    if (scenario && !cox_parse_int(scenario, 1, 5, &number)) {
        cox_fail(err, EINVAL, "--scenario must be 1, 2, 3, 4 or 5, not '%.80s'", scenario);
        return cox_error_hint(err, "`cox plan` compares them; without it, the cheapest is taken");
    }
    *terms = (struct cox_terms){.scenario = (int)number, .options = options};
    if (cox_prices_parse(pi ? pi : COX_DEFAULT_PI, cox_json_word(options, "tau"),
                         cox_json_word(options, "theta"), &terms->prices, err) < 0)
        return -1;
    return cox_graph_options_check(options, terms->scenario, err);
}

/* -t is for each subtask, so an allocation must last for as many as follow one another in it. */
static void set_allocation_time(const struct cox_terms *terms, int64_t stages, json_t *options)
{
    const char *limit = cox_json_word(terms->options, "time");
    int64_t limit_ms = 0;
    if (!limit || cox_duration_parse(limit, &limit_ms, &(struct cox_error){0}) < 0)
        return;
    int64_t seconds = COX_MIN((limit_ms + 999) / 1000 * stages, YEAR_SECONDS);
    json_object_set_new(options, "time", json_sprintf("%llds", (long long)seconds));
}

/* Or else each subtask would wipe out what the others have written. */
static void append_if_shared(json_t *options, const char *key)
{
    const char *file = cox_json_word(options, key);
    if (file && !strstr(file, "%x") && !strstr(file, "%a"))
        cox_json_set_str(options, "open_mode", "append");
}

json_t *cox_terms_options(const struct cox_terms *terms, const struct cox_move *move)
{
    bool allocates = move->kind == COX_MOVE_ALLOCATE;
    json_t *options =
        cox_graph_options_for(terms->options, allocates ? COX_FOR_ALLOCATIONS : COX_FOR_SUBTASKS);
    cox_json_set_int(options, "ntasks", move->bundle.ranks);
    cox_json_set_int(options, "cpus_per_task", move->bundle.cpus_per_rank);
    append_if_shared(options, "output");
    append_if_shared(options, "error");
    if (allocates)
        set_allocation_time(terms, move->stages, options);
    return options;
}
