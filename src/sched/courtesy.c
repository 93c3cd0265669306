#include "sched/courtesy.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { MOST_CPU_PERCENT = 1000000, SHORTEST_MS = 1000 };
static const struct cox_courtesy_terms defaults = {50, 60000, 300000};

bool cox_courtesy_from_json(const json_t *json, struct cox_courtesy_terms *terms)
{
    *terms =
        (struct cox_courtesy_terms){cox_json_int(json, "cpu_percent", defaults.cpu_percent),
                                    cox_json_int(json, "idle_after_ms", defaults.idle_after_ms),
                                    cox_json_int(json, "leave_after_ms", defaults.leave_after_ms)};
    return json_is_object(json);
}

/* A field as the text that was typed. False if it is absent. */
static bool typed(const json_t *request, const char *key, char text[64])
{
    const json_t *value = json_object_get(request, key);
    if (json_is_integer(value))
        snprintf(text, 64, "%lld", (long long)json_integer_value(value));
    else
        snprintf(text, 64, "%s", json_is_string(value) ? json_string_value(value) : "");
    return value && !json_is_null(value);
}

static int parse_percent(char *text, int64_t *percent, struct cox_error *err)
{
    if (cox_ends_with(text, "%"))
        text[strlen(text) - 1] = '\0';
    if (cox_streq(text, "off"))
        *percent = 0;
    else if (!cox_parse_int(text, 1, MOST_CPU_PERCENT, percent))
        return cox_fail(err, EINVAL, "--idle-cpu takes a percentage of one CPU or `off`, not '%s'",
                        text);
    return 0;
}

static int parse_time(const char *option, const char *text, int64_t *ms, struct cox_error *err)
{
    struct cox_error ignored;
    if (cox_duration_parse(text, ms, &ignored) == 0 && *ms >= SHORTEST_MS)
        return 0;
    return cox_fail(err, EINVAL, "%s takes a time of 1s or more, such as 90s or 5m, not '%s'",
                    option, text);
}

int cox_courtesy_configure(json_t *settings, const json_t *request, struct cox_error *err)
{
    struct cox_courtesy_terms terms;
    bool wanted = cox_courtesy_from_json(json_object_get(settings, "when_idle"), &terms);
    const json_t *flag = json_object_get(request, "when_idle");
    if (flag && !json_is_boolean(flag))
        return cox_fail(err, EINVAL, "`when_idle` is true or false");
    wanted = flag ? json_is_true(flag) : wanted;

    char cpu[64];
    char idle[64];
    char leave[64];
    bool has_cpu = typed(request, "idle_cpu", cpu);
    bool has_idle = typed(request, "idle_after", idle);
    bool has_leave = typed(request, "leave_after", leave);
    if (!wanted && (has_cpu || has_idle || has_leave)) {
        cox_fail(err, EINVAL, "--idle-cpu, --idle-after and --leave-after adjust --when-idle");
        return cox_error_hint(err, "add --when-idle");
    }
    if ((has_cpu && parse_percent(cpu, &terms.cpu_percent, err) < 0) ||
        (has_idle && parse_time("--idle-after", idle, &terms.idle_after_ms, err) < 0) ||
        (has_leave && parse_time("--leave-after", leave, &terms.leave_after_ms, err) < 0))
        return -1;
    json_object_del(settings, "when_idle");
    if (wanted)
        json_object_set_new(settings, "when_idle",
                            json_pack("{s:I, s:I, s:I}", "cpu_percent",
                                      (json_int_t)terms.cpu_percent, "idle_after_ms",
                                      (json_int_t)terms.idle_after_ms, "leave_after_ms",
                                      (json_int_t)terms.leave_after_ms));
    return 0;
}

static void note_sign(struct cox_courtesy *state, enum cox_owner_sign sign, int64_t time_ms)
{
    if (state->sign == COX_NO_SIGN)
        state->arrived_ms = state->last.time_ms;
    else if (time_ms <= state->sign_ms)
        return;
    state->sign = sign;
    state->sign_ms = time_ms;
}

static bool others_were_busy(const struct cox_presence *before, const struct cox_presence *now,
                             int64_t cpu_percent)
{
    int64_t others_us =
        (now->all_cpu_us - before->all_cpu_us) - (now->own_cpu_us - before->own_cpu_us);
    return cpu_percent && others_us / 10 > cpu_percent * COX_MAX(now->time_ms - before->time_ms, 1);
}

enum cox_courtesy_verdict cox_courtesy_judge(struct cox_courtesy *state,
                                             const struct cox_courtesy_terms *terms,
                                             const struct cox_presence *look)
{
    const struct cox_presence before = state->has_looked ? state->last : *look;
    int64_t now_ms = look->time_ms;
    state->has_looked = true;
    state->last = *look;
    if (state->sign != COX_NO_SIGN && now_ms - state->sign_ms >= terms->idle_after_ms)
        state->sign = COX_NO_SIGN;

    if (look->device_events != before.device_events)
        note_sign(state, COX_SIGN_DEVICE, now_ms);
    if (look->typed_ms > now_ms - terms->idle_after_ms)
        note_sign(state, COX_SIGN_TERMINAL, COX_MIN(look->typed_ms, now_ms));
    /* Twice running, since a process that ends between two readings throws one of them off. */
    bool busy = others_were_busy(&before, look, terms->cpu_percent);
    if (busy && state->was_busy)
        note_sign(state, COX_SIGN_CPU, now_ms);
    state->was_busy = busy;

    if (state->sign == COX_NO_SIGN)
        return COX_CARRY_ON;
    return now_ms - state->arrived_ms >= terms->leave_after_ms ? COX_LEAVE : COX_SUSPEND;
}

const char *cox_owner_sign_text(enum cox_owner_sign sign)
{
    static const char *const texts[] = {
        [COX_NO_SIGN] = NULL,
        [COX_SIGN_TERMINAL] = "its owner is typing at a terminal",
        [COX_SIGN_DEVICE] = "its owner is using the keyboard or mouse",
        [COX_SIGN_CPU] = "its owner's programs are using the CPU",
    };
    return texts[sign];
}
