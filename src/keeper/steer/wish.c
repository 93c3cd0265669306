/* A steer is checked here, so that nothing wrong reaches any rank. */
#include "keeper/steer/helm_core.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/journal.h"
#include "model/knob.h"
#include "model/ranges.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MOST_DATA_BYTES = 1 << 20 };

static int check_cast(const struct cox_cast *cast, struct cox_error *err)
{
    if (!cast->launch) {
        cox_fail(err, EAGAIN, "the program has not called cox_init");
        return cox_error_hint(err,
                              "it may still be starting; only one that uses libcox is steered");
    }
    uint8_t *marks = cox_alloc(cast->ranks, 1);
    bool any_finished = cast->finished;
    for (uint32_t rank = 0; rank < cast->ranks; rank++) {
        const struct cox_player *player = &cast->players[rank];
        marks[rank] = any_finished ? player->left && !player->passive : !player->joined;
    }
    struct cox_buf phrase = {0};
    uint32_t count = cox_ranks_phrase(marks, cast->ranks, &phrase);
    const char *verb = count == 1 ? "has" : "have";
    if (any_finished) {
        cox_fail(err, ESRCH, "%s %s finished, so no step is left that all share", phrase.data,
                 verb);
    } else if (count) {
        cox_fail(err, EAGAIN, "%s %s not called cox_init", phrase.data, verb);
        cox_error_hint(err, "a rank that is not to be steered calls cox_opt_out");
    } else if (cast->passive == cast->ranks) {
        cox_fail(err, EINVAL, "every rank has opted out of steering");
    }
    cox_buf_free(&phrase);
    free(marks);
    return count || cast->passive == cast->ranks ? -1 : 0;
}

static int check_list(const struct cox_cast *cast, const char *list, struct cox_error *err)
{
    const char *cursor = list;
    int64_t first = 0;
    int64_t last = 0;
    int64_t named = 0;
    for (int found; (found = cox_range_next(&cursor, &first, &last)) || !named;) {
        if (found <= 0 || first < 0 || named > COX_MAX_RANKS)
            return cox_fail(err, EINVAL, "'%.80s' is not a list of ranks such as 0,2-5", list);
        if (last >= cast->ranks)
            return cox_fail(err, EINVAL, "there is no rank %" PRId64 ": the last is %u", last,
                            cast->ranks - 1);
        for (; first <= last; first++, named++) {
            if (cast->players[first].passive)
                return cox_fail(err, EINVAL, "rank %" PRId64 " has opted out of steering", first);
        }
    }
    return 0;
}

static int take_ranks(const struct cox_cast *cast, const json_t *given, json_t *entry,
                      struct cox_error *err)
{
    if (!given || json_is_null(given))
        return 0;
    struct cox_buf list = {0};
    cox_knob_spell(given, &list);
    int result = check_list(cast, cox_buf_str(&list), err);
    if (result == 0) {
        uint8_t *marks = cox_cast_choose(cast, list.data);
        cox_buf_truncate(&list, 0);
        if (cox_ranges_format(marks, cast->ranks, 1, &list) < cast->ranks - cast->passive)
            cox_json_set_str(entry, "ranks", list.data);
        free(marks);
    }
    cox_buf_free(&list);
    return result;
}

static const json_t *find(struct cox_helm *helm, enum cox_declared kind, const char *name,
                          json_t *entry, struct cox_error *err)
{
    const json_t *view = cox_wares_find(&helm->wares, &helm->cast, kind, name ? name : "",
                                        cox_json_word(entry, "ranks"), err);
    json_object_set(entry, "read_only", json_object_get(view, "read_only"));
    return view;
}

static int take_set(struct cox_helm *helm, const json_t *request, json_t *entry,
                    struct cox_error *err)
{
    json_t *values = json_object();
    json_object_set_new(entry, "set", values);
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (json_object_get(request, "set"), name, value) {
        const json_t *knob = find(helm, COX_DECLARED_DOUBLE, name, entry, err);
        if (!knob || json_object_set_new(values, name, cox_knob_take(knob, value, err)) < 0)
            return -1;
    }
    return json_object_size(values) ? 0 : cox_fail(err, EINVAL, "'set' must name a parameter");
}

static int take_action(struct cox_helm *helm, const json_t *request, json_t *entry,
                       struct cox_error *err)
{
    const char *name = cox_json_word(request, "action");
    const json_t *given = json_object_get(request, "args");
    const json_t *action = find(helm, COX_DECLARED_ACTION, name, entry, err);
    if (!action)
        return -1;
    if (given && !json_is_null(given) && !json_is_object(given))
        return cox_fail(err, EINVAL, "'args' must be an object");
    if (cox_json_bool(action, "all_ranks") && json_object_get(entry, "ranks"))
        return cox_fail(err, EINVAL, "%s runs on all ranks together, and not on chosen ones", name);
    cox_json_set_str(entry, "action", name);
    json_t *args = cox_knobs_fill(json_object_get(action, "args"), given, err);
    return json_object_set_new(entry, "args", args) < 0 ? cox_error_prefix(err, "%s", name) : 0;
}

static int take_handler(struct cox_helm *helm, const json_t *request, json_t *entry,
                        struct cox_error *err)
{
    const char *name = cox_json_word(request, "handler");
    const json_t *given = json_object_get(request, "data");
    const json_t *handler = find(helm, COX_DECLARED_HANDLER, name, entry, err);
    if (!handler)
        return -1;
    json_object_set(entry, "merge", json_object_get(handler, "merge"));
    struct cox_buf data = {0};
    bool fits = (!given || cox_json_to_buf(given, &data)) && data.size <= MOST_DATA_BYTES;
    cox_json_set_str(entry, "handler", name);
    if (fits)
        json_object_set_new(entry, "data", cox_json_bytes(cox_buf_str(&data), data.size));
    cox_buf_free(&data);
    return fits ? 0 : cox_fail(err, EINVAL, "'data' must be a string of up to 1 MiB");
}

static int take_balance(struct cox_helm *helm, const json_t *request, json_t *entry,
                        struct cox_error *err)
{
    json_t *wish = cox_balancing_check(helm->deck, json_object_get(request, "balance"), err);
    return json_object_set_new(entry, "balance", wish);
}

static int take_control(struct cox_helm *helm, const json_t *request, json_t *entry,
                        struct cox_error *err)
{
    const char *word = cox_json_word(request, "control");
    int64_t steps = json_object_get(request, "steps") ? cox_json_int(request, "steps", 0) : 1;
    (void)helm;
    if (!cox_streq(word, cox_control_named(word)))
        return cox_fail(err, EINVAL, "'control' must be pause, resume or step");
    if (steps < 1 || steps > INT32_MAX)
        return cox_fail(err, EINVAL, "the steps must be a whole number from 1 to %d", INT32_MAX);
    cox_json_set_str(entry, "control", word);
    if (cox_streq(word, "step"))
        cox_json_set_int(entry, "steps", steps);
    return 0;
}

static int fill_entry(struct cox_helm *helm, const json_t *request, json_t *entry,
                      struct cox_error *err)
{
    static const struct kind {
        const char *key;
        int (*take)(struct cox_helm *, const json_t *, json_t *, struct cox_error *);
        bool takes_ranks;
    } kinds[] = {{"set", take_set, true},
                 {"action", take_action, true},
                 {"handler", take_handler, true},
                 {"balance", take_balance, false},
                 {"control", take_control, false}};
    const struct kind *kind = NULL;
    size_t named = 0;
    for (size_t i = 0; i < COX_COUNT(kinds); i++) {
        if (json_object_get(request, kinds[i].key)) {
            kind = &kinds[i];
            named++;
        }
    }
    const json_t *ranks = json_object_get(request, "ranks");
    if (!kind || named > 1)
        return cox_fail(err, EINVAL,
                        "a steer has one of set, action, handler, balance and control");
    if (ranks && !json_is_null(ranks) && !kind->takes_ranks)
        return cox_fail(err, EINVAL, "only parameters and actions can go to chosen ranks");
    bool resumes = cox_streq(cox_json_word(request, "control"), "resume");
    if ((!resumes && check_cast(&helm->cast, err) < 0) ||
        take_ranks(&helm->cast, ranks, entry, err) < 0)
        return -1;
    return kind->take(helm, request, entry, err);
}

json_t *cox_wish_check(struct cox_helm *helm, const json_t *request, struct cox_error *err)
{
    json_t *entry = json_object();
    if (fill_entry(helm, request, entry, err) == 0)
        return entry;
    json_decref(entry);
    return NULL;
}
