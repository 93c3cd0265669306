/* Finds the directives and splits them into words; sbatch.c and pbs.c know what those mean. */
#include "model/directives.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/options.h"
#include "model/warning.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

enum dialect { NOT_A_DIRECTIVE, SBATCH, PBS, COX };

static const char *const prefixes[] = {[SBATCH] = "#SBATCH", [PBS] = "#PBS", [COX] = "#COX"};
static const char no_break_space[] = "\xc2\xa0"; /* comes with lines copied from a web page */

void cox_directive_ignore(struct cox_directives *directives, const char *option, const char *value,
                          const char *why)
{
    cox_warn(directives->warnings, "%s:%zu: ignored '%.80s%s%.80s': %s", directives->file,
             directives->line, option,
             !value             ? ""
             : option[1] == '-' ? "="
                                : " ",
             value ? value : "", why);
}

void cox_directive_wish_hosts(struct cox_directives *directives)
{
    struct cox_spec *spec = directives->settings->spec;
    free(spec->nodes_line);
    spec->nodes_line = cox_strdupf("%s:%zu", directives->file, directives->line);
}

int cox_directive_stray(const char *word, struct cox_error *err)
{
    cox_fail(err, EINVAL, "'%.80s' is not an option", word);
    if (cox_starts_with(word, "\xe2\x80") || cox_starts_with(word, "\xe2\x88\x92"))
        return cox_error_hint(err, "it starts with a typographic dash or quote; type it again");
    return cox_error_hint(err, "put no blank around '=', and quote a value that holds a blank");
}

static size_t blank_at(const char *at)
{
    if (*at == ' ' || *at == '\t')
        return 1;
    return cox_starts_with(at, no_break_space) ? 2 : 0;
}

static const char *skip_blanks(const char *at)
{
    while (blank_at(at))
        at += blank_at(at);
    return at;
}

/* In any case of letters, so that a near miss can be reported. */
static enum dialect dialect_of(const char *at)
{
    for (enum dialect dialect = SBATCH; *at == '#' && dialect <= COX; dialect++) {
        size_t length = strlen(prefixes[dialect]);
        if (strncasecmp(at, prefixes[dialect], length) != 0)
            continue;
        /* "#PBS settings follow" is a comment, to PBS as well. */
        const char *rest = skip_blanks(at + length);
        bool exact = cox_starts_with(at, prefixes[dialect]) && dialect != PBS;
        if (*rest == '-' || *rest == '\xe2' || (exact && rest > at + length))
            return dialect;
    }
    return NOT_A_DIRECTIVE;
}

/* PBS lets a backslash protect anything, and a '#' inside a word is no comment to it. */
static int read_word(const char **text, enum dialect dialect, struct cox_buf *word,
                     struct cox_error *err)
{
    const char *at = *text;
    char quote = 0;
    for (; *at && *at != '\n'; at++) {
        if (!quote && (blank_at(at) || (*at == '#' && dialect != PBS)))
            break;
        if (*at == '\\' && at[1] == '\n' && dialect == PBS)
            at++;
        else if (*at == '\\' && at[1] && (dialect == PBS || strchr("#\"'\\", at[1])))
            cox_buf_add_char(word, *++at);
        else if (*at == quote)
            quote = 0;
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
        else
            cox_buf_add_char(word, *at);
    }
    *text = at;
    return quote ? cox_fail(err, EINVAL, "a %c is never closed", quote) : 0;
}

/* Read up to the end of the line or a comment. */
static int read_words(const char **at, enum dialect dialect, struct cox_strv *words,
                      struct cox_error *err)
{
    for (;;) {
        *at = skip_blanks(*at);
        if (dialect == PBS && cox_starts_with(*at, "\\\n")) {
            *at += 2;
            continue;
        }
        if (!**at || **at == '\n' || **at == '#')
            return 0;
        struct cox_buf word = {0};
        int result = read_word(at, dialect, &word, err);
        cox_strv_take(words, cox_buf_take(&word));
        if (result < 0)
            return -1;
    }
}

static int apply_cox(struct cox_directives *directives, const struct cox_strv *words,
                     struct cox_error *err)
{
    json_t *parsed = cox_options_parse(words->items, words->count, NULL, err);
    if (!parsed)
        return -1;
    const json_t *options = json_object_get(parsed, "options");
    const char *stray = json_string_value(json_array_get(json_object_get(parsed, "argv"), 0));
    int result = 0;
    if (stray || json_object_get(parsed, "programs"))
        result = cox_directive_stray(stray ? stray : ":", err);
    else if (json_object_get(options, "wrap") || json_object_get(options, "dry_run"))
        result = cox_fail(err, EINVAL, "--wrap and --dry-run belong on the command line");
    else
        result = cox_settings_apply(directives->settings, options, err);
    json_decref(parsed);
    return result;
}

static int apply_words(struct cox_directives *directives, enum dialect dialect,
                       const struct cox_strv *words, struct cox_error *err)
{
    if (dialect == COX)
        return apply_cox(directives, words, err);
    directives->sbatch |= dialect == SBATCH;
    directives->pbs |= dialect == PBS;
    directives->settings->foreign = true;
    int result = dialect == PBS ? cox_pbs_apply(directives, words, err)
                                : cox_sbatch_apply(directives, words, err);
    directives->settings->foreign = false;
    return result;
}

/* Why the directive at `at`, in the line that starts at `line`, does not count; NULL if it does. */
static const char *flaw_of(const char *line, const char *at, enum dialect dialect, bool in_head)
{
    if (!in_head)
        return "it comes after the first command";
    if (!cox_starts_with(at, prefixes[dialect]))
        return "it must be written in capitals";
    return at > line && dialect != PBS ? "it must start in the first column" : NULL;
}

static void ignore_line(struct cox_directives *directives, const char *at, const char *why)
{
    struct cox_buf line = {0};
    cox_buf_add(&line, at, strcspn(at, "\n"));
    cox_directive_ignore(directives, cox_buf_str(&line), NULL, why);
    cox_buf_free(&line);
}

static bool is_other_engine(const char *at)
{
    return cox_starts_with(at, "#BSUB -") || cox_starts_with(at, "#$ -");
}

/* Go through the script for either the #PBS lines or the others; the second reports flaws. */
static int apply_lines(struct cox_directives *directives, const char *text, bool pbs_pass,
                       struct cox_error *err)
{
    bool in_head = true;
    directives->line = 1;
    for (const char *line = text; *line;) {
        const char *at = skip_blanks(line);
        enum dialect dialect = dialect_of(at);
        const char *flaw = dialect ? flaw_of(line, at, dialect, in_head) : NULL;
        if (in_head && is_other_engine(at))
            flaw = "cox reads only #SBATCH, #PBS and #COX lines";
        if (flaw && !pbs_pass)
            ignore_line(directives, at, flaw);
        if (dialect && !flaw) {
            struct cox_strv words = {0};
            at += strlen(prefixes[dialect]);
            int result = read_words(&at, dialect, &words, err);
            if (result == 0 && (dialect == PBS) == pbs_pass)
                result = apply_words(directives, dialect, &words, err);
            cox_strv_free(&words);
            if (result < 0)
                return cox_error_prefix(err, "%s:%zu", directives->file, directives->line);
        } else if (*at != '#' && *at != '\n' && !(line == text && *at == ':')) {
            in_head = false;
        }
        at += strcspn(at, "\n");
        for (at += *at == '\n'; line < at; line++)
            directives->line += *line == '\n';
    }
    return 0;
}

bool cox_directives_exist(const char *text)
{
    for (const char *line = text; *line; line += *line == '\n') {
        if (dialect_of(line))
            return true;
        line += strcspn(line, "\n");
    }
    return false;
}

int cox_directives_apply(struct cox_directives *directives, const char *text,
                         const struct cox_strv *env, struct cox_error *err)
{
    if ((strstr(text, prefixes[PBS]) && apply_lines(directives, text, true, err) < 0) ||
        apply_lines(directives, text, false, err) < 0)
        return -1;
    return directives->sbatch ? cox_sbatch_apply_env(directives->settings, env, err) : 0;
}
