#include "model/notice.h"

#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "base/words.h"
#include "model/placeholder.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MOST_ADDRESS_BYTES = 254 };

static const char mail_scheme[] = "mailto:";

struct occasion_word {
    const char *word;
    unsigned occasions;
};

static const struct occasion_word own_words[] = {
    {"start", COX_ON_START}, {"end", COX_ON_END}, {"fail", COX_ON_FAIL}, {0}};

static int parse_words(const char *text, const struct occasion_word *words, const char *choices,
                       unsigned *occasions, struct cox_error *err)
{
    *occasions = 0;
    for (const char *at = text;; at++) {
        size_t length = strcspn(at, ",");
        const struct occasion_word *known = words;
        while (known->word &&
               (strlen(known->word) != length || strncasecmp(known->word, at, length) != 0))
            known++;
        if (!known->word)
            return cox_fail(err, EINVAL, "'%.*s' is not one of %s", (int)COX_MIN(length, 80), at,
                            choices);
        *occasions |= known->occasions;
        at += length;
        if (!*at)
            return 0;
    }
}

int cox_occasions_parse(const char *text, unsigned *occasions, struct cox_error *err)
{
    return parse_words(text, own_words, "start, end and fail", occasions, err);
}

int cox_occasions_parse_slurm(const char *text, unsigned *occasions, struct cox_error *err)
{
    static const struct occasion_word words[] = {{"BEGIN", COX_ON_START},
                                                 {"END", COX_ON_END},
                                                 {"FAIL", COX_ON_FAIL},
                                                 {"TIME_LIMIT", COX_ON_FAIL},
                                                 {"ALL", COX_ON_START | COX_ON_END},
                                                 {"NONE", 0},
                                                 {"REQUEUE", 0},
                                                 {"INVALID_DEPEND", 0},
                                                 {"STAGE_OUT", 0},
                                                 {"ARRAY_TASKS", 0},
                                                 {"TIME_LIMIT_90", 0},
                                                 {"TIME_LIMIT_80", 0},
                                                 {"TIME_LIMIT_50", 0},
                                                 {0}};
    return parse_words(text, words, "BEGIN, END, FAIL, ALL and NONE", occasions, err);
}

int cox_occasions_parse_pbs(const char *text, unsigned *occasions, struct cox_error *err)
{
    if (!*text || text[strspn(text, "abefjnp,")])
        return cox_fail(err, EINVAL, "'%.80s' is not made of the letters a, b, e and n", text);
    *occasions = (strchr(text, 'b') ? COX_ON_START : 0U) | (strchr(text, 'e') ? COX_ON_END : 0U) |
                 (strpbrk(text, "af") ? COX_ON_FAIL : 0U);
    return 0;
}

json_t *cox_occasions_to_json(unsigned occasions)
{
    json_t *list = json_array();
    for (const struct occasion_word *known = own_words; known->word; known++) {
        if (occasions & known->occasions)
            json_array_append_new(list, json_string(known->word));
    }
    return list;
}

unsigned cox_occasions_of(enum cox_state state)
{
    if (!cox_state_ended(state))
        return COX_ON_START;
    return cox_state_is_failure(state) ? COX_ON_END | COX_ON_FAIL : COX_ON_END;
}

enum cox_target_kind cox_target_kind_of(const char *target)
{
    size_t first_word = strcspn(target, " \t");
    if (memmem(target, first_word, "://", 3))
        return COX_TO_WEBHOOK;
    bool is_address = !target[first_word] && strchr(target, '@') && !strchr(target, '/');
    return is_address || cox_starts_with(target, mail_scheme) ? COX_TO_MAIL : COX_TO_COMMAND;
}

const char *cox_target_kind_name(enum cox_target_kind kind)
{
    static const char *const names[] = {"mail", "webhook", "command"};
    return names[kind];
}

const char *cox_target_address(const char *target)
{
    return cox_starts_with(target, mail_scheme) ? target + strlen(mail_scheme) : target;
}

/* Narrower than mail allows: `mail` takes other characters for options, files and pipes. */
static int check_address(const char *address, struct cox_error *err)
{
    size_t size = 0;
    while (isalnum((unsigned char)address[size]) ||
           (size && address[size] && strchr("._+-@", address[size])))
        size++;
    if (size && !address[size] && size <= MOST_ADDRESS_BYTES && address[size - 1] != '@' &&
        strchr(address, '@') == strrchr(address, '@'))
        return 0;
    cox_fail(err, EINVAL, "'%.80s' is not a mail address", address);
    return cox_error_hint(err, "it may have letters, digits, one @, and . _ + - after its start");
}

char *cox_target_of_address(const char *address, struct cox_error *err)
{
    return check_address(address, err) < 0 ? NULL : cox_strdupf("%s%s", mail_scheme, address);
}

int cox_webhook_url_parse(const char *text, struct cox_webhook_url *url, struct cox_error *err)
{
    *url = (struct cox_webhook_url){.is_secure = strncasecmp(text, "https://", 8) == 0};
    if (!url->is_secure && strncasecmp(text, "http://", 7) != 0)
        return cox_fail(err, EINVAL, "a webhook's URL begins with http:// or https://");
    for (const char *at = text; *at; at++) {
        if (*at <= ' ' || *at > '~')
            return cox_fail(err, EINVAL, "byte %td of the webhook's URL must be written as %%%02X",
                            at - text + 1, (unsigned char)*at);
    }
    const char *authority = strchr(text, '/') + 2;
    const char *path = authority + strcspn(authority, "/?#");
    url->authority = cox_memdup(authority, (size_t)(path - authority));
    url->path = cox_strdupf("%s%.*s", *path == '/' ? "" : "/", (int)strcspn(path, "#"), path);
    if (strchr(url->authority, '@')) {
        cox_fail(err, EINVAL, "a webhook's URL cannot hold a user or a password");
        return cox_error_hint(err, "for that, name a command such as curl");
    }
    if (cox_endpoint_parse(url->authority, &url->endpoint, err) < 0 || !url->endpoint.port)
        return cox_fail(err, EINVAL, "the webhook's URL has no valid host and port");
    if (url->endpoint.port < 0)
        url->endpoint.port = url->is_secure ? 443 : 80;
    return 0;
}

void cox_webhook_url_free(struct cox_webhook_url *url)
{
    free(url->authority);
    free(url->path);
    *url = (struct cox_webhook_url){0};
}

int cox_target_check(const char *target, struct cox_error *err)
{
    if (strlen(target) > COX_MOST_TARGET_BYTES)
        return cox_fail(err, EINVAL, "it is over the limit of %d bytes", COX_MOST_TARGET_BYTES);
    enum cox_target_kind kind = cox_target_kind_of(target);
    if (kind == COX_TO_MAIL)
        return check_address(cox_target_address(target), err);
    struct cox_webhook_url url = {0};
    struct cox_strv argv = {0};
    int result = kind == COX_TO_WEBHOOK ? cox_webhook_url_parse(target, &url, err)
                                        : cox_notice_argv(target, NULL, NULL, &argv, err);
    cox_webhook_url_free(&url);
    cox_strv_free(&argv);
    return result;
}

char *cox_target_shown(const char *target)
{
    struct cox_buf shown = {0};
    const char *rest = cox_target_address(target);
    for (const char *mark; (mark = strstr(rest, "://"));) {
        const char *authority = mark + 3;
        size_t length = strcspn(authority, "/?#'\" \t");
        cox_buf_add(&shown, rest, (size_t)(authority - rest));
        cox_buf_add(&shown, authority, memchr(authority, '@', length) ? 0 : length);
        cox_buf_add_str(&shown, "/...");
        rest = authority + strcspn(authority, " \t");
    }
    cox_buf_add_str(&shown, rest);
    return cox_buf_take(&shown);
}

/* Takes `target`. */
static int add_once(struct cox_strv *targets, char *target, struct cox_error *err)
{
    bool is_new = true;
    for (size_t i = 0; i < targets->count; i++)
        is_new &= !cox_streq(targets->items[i], target);
    if (is_new && targets->count < COX_MOST_NOTICE_TARGETS) {
        cox_strv_take(targets, target);
        return 0;
    }
    free(target);
    return is_new ? cox_fail(err, E2BIG, "at most %d can be given", COX_MOST_NOTICE_TARGETS) : 0;
}

int cox_notice_wishes_add(struct cox_notice_wishes *wishes, const char *target,
                          struct cox_error *err)
{
    if (cox_target_check(target, err) < 0)
        return -1;
    return add_once(&wishes->targets, cox_strdup(target), err);
}

int cox_notice_wishes_mail(struct cox_notice_wishes *wishes, const char *addresses,
                           struct cox_error *err)
{
    char *copy = cox_strdup(addresses);
    int result = 0;
    cox_strv_free(&wishes->mail_targets);
    for (char *rest = copy; rest && result == 0;) {
        char *target = cox_target_of_address(strsep(&rest, ","), err);
        result = target ? add_once(&wishes->mail_targets, target, err) : -1;
    }
    free(copy);
    return result;
}

void cox_notice_wishes_free(struct cox_notice_wishes *wishes)
{
    cox_strv_free(&wishes->targets);
    cox_strv_free(&wishes->mail_targets);
}

/* A new string; empty for a field that is null or missing. */
static char *field_of(const json_t *notice, const char *field)
{
    const json_t *value = json_object_get(notice, field);
    char *text = json_is_integer(value)
                     ? cox_strdupf("%" JSON_INTEGER_FORMAT, json_integer_value(value))
                     : cox_json_to_str(value);
    return text ? text : cox_strdup("");
}

static int add_placeholder(const char *name, const json_t *notice, const char *address,
                           struct cox_buf *word, struct cox_error *err)
{
    static const char *const plain[] = {"job", "state", "exit_code", "user", "subject"};
    if (cox_streq(name, "name") || cox_streq(name, "reason")) {
        cox_fail(err, EINVAL,
                 "{%s} is a user's text, and could be taken for an option or a command", name);
        return cox_error_hint(err, "read it from standard input, COX_NOTICE_NAME or "
                                   "COX_NOTICE_REASON");
    }
    for (size_t i = 0; i < COX_COUNT(plain); i++) {
        if (!cox_streq(name, plain[i]))
            continue;
        char *value = field_of(notice, name);
        cox_buf_add_str(word, value);
        free(value);
        return 0;
    }
    if (cox_streq(name, "address") && address)
        cox_buf_add_str(word, address);
    else
        cox_buf_addf(word, "{%s}", name); /* as in JSON or awk */
    return 0;
}

int cox_notice_argv(const char *command, const json_t *notice, const char *address,
                    struct cox_strv *argv, struct cox_error *err)
{
    struct cox_strv words = {0};
    int result = cox_words_split(command, &words, err);
    if (result == 0 && !words.count)
        result = cox_fail(err, EINVAL, "the command is empty");
    for (size_t i = 0; i < words.count && result == 0; i++) {
        struct cox_buf word = {0};
        for (const char *at = words.items[i]; *at && result == 0;) {
            size_t length = cox_braces_at(words.items[i], at);
            char *name = length ? cox_memdup(at + 1, length - 2) : NULL;
            if (name)
                result = add_placeholder(name, notice, address, &word, err);
            else
                cox_buf_add_char(&word, *at);
            at += COX_MAX(length, 1);
            free(name);
        }
        cox_strv_add(argv, cox_buf_str(&word));
        cox_buf_free(&word);
    }
    cox_strv_free(&words);
    return result;
}

void cox_notice_export(const json_t *notice, const char *address, struct cox_strv *env)
{
    static const char *const variables[][2] = {
        {"COX_NOTICE_ID", "id"},           {"COX_NOTICE_EVENT", "event"},
        {"COX_NOTICE_JOB", "job"},         {"COX_NOTICE_NAME", "name"},
        {"COX_NOTICE_USER", "user"},       {"COX_NOTICE_STATE", "state"},
        {"COX_NOTICE_REASON", "reason"},   {"COX_NOTICE_EXIT_CODE", "exit_code"},
        {"COX_NOTICE_SUBJECT", "subject"}, {"COX_NOTICE_URL", "url"}};
    for (size_t i = 0; i < COX_COUNT(variables); i++) {
        char *value = field_of(notice, variables[i][1]);
        cox_env_set(env, variables[i][0], value);
        free(value);
    }
    if (address)
        cox_env_set(env, "COX_NOTICE_ADDRESS", address);
}

/* No line begins with a user's text: `mail` runs one that starts with ~, and sendmail ends at a
 * dot.
 */
static void add_line(struct cox_buf *text, const char *label, const json_t *notice,
                     const char *field)
{
    char *value = field_of(notice, field);
    if (*value) {
        cox_buf_addf(text, "  %-10s ", label);
        cox_text_escape(text, value);
        cox_buf_add_char(text, '\n');
    }
    free(value);
}

void cox_notice_text(const json_t *notice, struct cox_buf *text)
{
    char *subject = field_of(notice, "subject");
    cox_buf_addf(text, "%s.\n\n", subject);
    free(subject);
    add_line(text, "name", notice, "name");
    add_line(text, "user", notice, "user");
    add_line(text, "reason", notice, "reason");
    add_line(text, "exit code", notice, "exit_code");
    double started = cox_json_real(notice, "started_at", 0);
    double ended = cox_json_real(notice, "ended_at", 0);
    if (started > 0 && ended >= started && ended < 1e12)
        cox_buf_addf(text, "  %-10s %s\n", "ran for",
                     cox_duration_label((int64_t)(1000 * (ended - started))).text);
    const json_t *tasks = json_object_get(notice, "tasks");
    if (cox_json_int(tasks, "total", 0) > 1) {
        cox_buf_addf(text, "  %-10s %lld", "tasks", (long long)cox_json_int(tasks, "total", 0));
        for (int state = 0; state < COX_STATE_COUNT; state++) {
            const char *name = cox_state_name((enum cox_state)state);
            if (cox_json_int(tasks, name, 0))
                cox_buf_addf(text, ", %lld %s", (long long)cox_json_int(tasks, name, 0), name);
        }
        cox_buf_add_char(text, '\n');
    }
    add_line(text, "console", notice, "url");
}
