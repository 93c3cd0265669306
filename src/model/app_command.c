/* We cannot know every program, so a value may stand only where it is certain that the well-known
 * ones that run other programs or code will take it for data. What is in doubt is refused. */
#include "model/app_command.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/knob.h"
#include "model/placeholder.h"
#include "model/script.h"
#include "model/suggest.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What the words that come next are taken for. */
enum stage {
    DATA,
    PROGRAM, /* by a wrapper such as env or mpirun, until one has named a program */
    CODE,    /* by an interpreter, until one has given it a script */
    SHELL    /* by ssh, make and their like, to which any of them may be code */
};

static const char *const wrappers[] = {
    "env",        "nice",      "nohup",       "time", "timeout",  "stdbuf", "setsid",
    "taskset",    "numactl",   "ionice",      "chrt", "prlimit",  "xargs",  "busybox",
    "valgrind",   "strace",    "ltrace",      "perf", "xvfb-run", "conda",  "mamba",
    "micromamba", "apptainer", "singularity", NULL};
static const char *const interpreters[] = {
    "python", "python[23]*", "pypy*",  "perl",    "perl5*", "ruby",    "node",    "nodejs",
    "php*",   "lua*",        "tclsh*", "*awk",    "sed",    "R",       "Rscript", "julia",
    "octave", "octave-cli",  "matlab", "gnuplot", "java",   "sqlite3", NULL};
static const char *const joiners[] = {"ssh",    "su",     "sudo",   "doas", "watch", "parallel",
                                      "script", "expect", "make",   "find", "flock", "chroot",
                                      "gdb",    "docker", "podman", "cox",  NULL};
static const char *const scripts[] = {"*.py", "*.sh", "*.pl",  "*.R",   "*.jl",  "*.rb", "*.js",
                                      "*.m",  "*.gp", "*.awk", "*.lua", "*.jar", NULL};
/* Variables that choose programs or libraries, or hold options or code. */
static const char *const potent_variables[] = {
    "LD_*",   "*PATH",  "*HOME",   "*OPT",    "*OPTS",   "*OPTIONS", "*FLAGS",  "*ARGS", "*COMMAND",
    "*CMD",   "BASH*",  "ENV",     "IFS",     "SHELL*",  "PS4",      "PYTHON*", "PERL*", "R_*",
    "OMPI_*", "PMIX_*", "HYDRA_*", "GLIBC_*", "*EDITOR", "*PAGER",   NULL};

static bool is_among(const char *word, const char *const globs[])
{
    while (*globs && fnmatch(*globs, word, 0) != 0)
        globs++;
    return *globs;
}

/* The length of a {name} at `at`, or 0. Other braces mean nothing to us. */
static size_t name_at(const char *text, const char *at)
{
    size_t length = cox_braces_at(text, at);
    for (size_t i = 1; i + 1 < length; i++) {
        if (!isalpha((unsigned char)at[i]) &&
            (i == 1 || !(isdigit((unsigned char)at[i]) || at[i] == '_')))
            return 0;
    }
    return length > 2 ? length : 0;
}

/* One step through a word: a {name}, or plain bytes. {{name}} is plain, less its outer braces. */
struct piece {
    const char *start, *next;
    size_t size;
    bool is_name;
};

static struct piece piece_at(const char *text, const char *at)
{
    size_t inner = *at == '{' ? name_at(text, at + 1) : 0;
    if (inner && at[inner + 1] == '}')
        return (struct piece){at + 1, at + inner + 2, inner, false};
    size_t length = name_at(text, at);
    return length ? (struct piece){at + 1, at + length, length - 2, true}
                  : (struct piece){at, at + 1, 1, false};
}

static struct cox_app_field *field_of(const struct cox_app *app, struct piece piece,
                                      struct cox_error *err)
{
    struct cox_app_field *field = cox_app_field_named(app, piece.start, piece.size);
    if (field && field->type <= COX_APP_FILE)
        return field;
    char *name = cox_memdup(piece.start, COX_MIN(piece.size, 80));
    struct cox_suggestion suggestion = {.typed = name};
    for (size_t i = 0; !field && i < app->field_count; i++)
        cox_suggestion_offer(&suggestion, app->fields[i].name);
    cox_fail(err, EINVAL, "{%s} is not a parameter or an input", name);
    if (suggestion.nearest)
        cox_error_hint(err, "did you mean {%s}?", suggestion.nearest);
    else
        cox_error_hint(err, "add [parameter %s], or write {{%s}} for the braces themselves", name,
                       name);
    free(name);
    return NULL;
}

static bool is_number(const struct cox_app_field *field)
{
    return field->type <= COX_APP_NUMBER;
}

static bool may_be_empty(const struct cox_app_field *field)
{
    const json_t *choices = json_object_get(field->knob, "choices");
    bool found = field->type == COX_APP_TEXT && field->fallback;
    for (size_t i = 0; i < json_array_size(choices); i++)
        found |= !json_string_length(json_array_get(choices, i));
    return found || (field->type == COX_APP_BOOLEAN && (!*field->words[0] || !*field->words[1]));
}

/* The words of a choice or a boolean are the entry's own, and so may be options. */
static bool may_be_option(const struct cox_app_field *field)
{
    const json_t *choices = json_object_get(field->knob, "choices");
    bool found = false;
    for (size_t i = 0; i < json_array_size(choices); i++)
        found |= cox_app_looks_like_option(json_string_value(json_array_get(choices, i)));
    for (size_t i = 0; field->type == COX_APP_BOOLEAN && i < COX_COUNT(field->words); i++)
        found |= cox_app_looks_like_option(field->words[i]);
    return found;
}

static int forbid_sign(struct cox_app_field *field, struct cox_error *err)
{
    const json_t *least = json_object_get(field->knob, "min");
    if (field->is_signed || (least && json_number_value(least) >= 0))
        return 0;
    if (!least && json_number_value(field->fallback) >= 0 &&
        cox_json_real(field->knob, "max", INFINITY) >= 0) {
        cox_json_set_int(field->knob, "min", 0);
        return 0;
    }
    cox_fail(err, EINVAL, "{%s} may be negative, and the program could take that for an option",
             field->name);
    return cox_error_hint(err,
                          "join it to its option, as in --%s={%s}, or put -- before it; or, if the "
                          "program reads -1 there as a number, give the parameter signed = yes",
                          field->name, field->name);
}

static int refuse_in_option(const struct cox_app_field *field, const char *word,
                            struct cox_error *err)
{
    cox_fail(err, EINVAL, "in '%.80s', {%s} could make an option of a member's choosing", word,
             field->name);
    return cox_error_hint(err, "make it an argument of its own or --option={%s}, or use a choice",
                          field->name);
}

static int check_word(struct cox_app *app, const char *word, bool after_dashes,
                      struct cox_error *err)
{
    bool at_start = true; /* all before may be empty */
    bool in_option = false, in_file_name = false;
    const struct cox_app_field *optional = NULL;
    for (const char *at = word; *at;) {
        struct piece piece = piece_at(word, at);
        struct cox_app_field *field = piece.is_name ? field_of(app, piece, err) : NULL;
        if (piece.is_name && !field)
            return -1;
        if (!field) {
            bool opens = at_start && cox_app_looks_like_option(at);
            if (opens && optional)
                return refuse_in_option(optional, word, err);
            in_file_name |= at_start && *at == '@';
            in_option = opens || (in_option && *at != '=');
        } else if (field->type == COX_APP_TEXT || is_number(field)) {
            bool is_value = is_number(field) && at > word && isalpha((unsigned char)at[-1]);
            if (in_file_name || (in_option && !is_value))
                return refuse_in_option(field, word, err);
            if (is_number(field) && at_start && !after_dashes && forbid_sign(field, err) < 0)
                return -1;
        } else if (field->type == COX_APP_FILE && in_file_name) {
            return refuse_in_option(field, word, err);
        } else {
            in_option |= at_start && may_be_option(field);
        }
        at_start &= field && may_be_empty(field);
        optional = at_start ? field : NULL;
        at = piece.next;
    }
    return 0;
}

/* The first field that `word` names, or the first that is not a number. */
static const struct cox_app_field *field_in(const struct cox_app *app, const char *word,
                                            bool numbers_too)
{
    for (const char *at = word; *at;) {
        struct piece piece = piece_at(word, at);
        const struct cox_app_field *field =
            piece.is_name ? cox_app_field_named(app, piece.start, piece.size) : NULL;
        if (field && (numbers_too || !is_number(field)))
            return field;
        at = piece.next;
    }
    return NULL;
}

static enum stage stage_after(const char *program)
{
    const char *name = cox_path_base(program);
    if (cox_is_shell(name) || is_among(name, interpreters))
        return CODE;
    if (cox_is_launcher(name) || is_among(name, wrappers))
        return PROGRAM;
    return is_among(name, joiners) ? SHELL : DATA;
}

/* A word that follows an option may be only its value. */
static bool may_take_value(const char *word)
{
    return cox_app_looks_like_option(word) && !strchr(word, '=') && !cox_streq(word, "--");
}

/* Whether `word` is certainly all the code that `program` will run. */
static bool ends_code(const char *program, const char *before, const char *word)
{
    if (cox_app_looks_like_option(word))
        return false;
    const char *name = cox_path_base(program);
    bool is_last = (cox_is_shell(name) || cox_starts_with(name, "python")) && *before == '-' &&
                   before[1] != '-' && (cox_ends_with(before, "c") || cox_streq(before, "-m"));
    return is_last || !may_take_value(before) || is_among(word, scripts);
}

/* Whether `word` is certainly the program that a wrapper will run. A bare name may be one of the
 * wrapper's own, as in `conda run`. */
static bool names_program(const char *before, const char *word)
{
    return !cox_app_looks_like_option(word) && !may_take_value(before) && !strchr(word, '=') &&
           (strchr(word, '/') || cox_streq(before, "--")) && !cox_streq(before, "exec") &&
           !cox_ends_with(word, ".sif");
}

/* As in `mpirun -n {ranks}`, `env THREADS={cpus}` and `timeout {seconds}`. */
static bool is_setting(const char *before, const char *word)
{
    return may_take_value(before) || cox_app_looks_like_option(word) || strchr(word, '=') ||
           cox_streq(cox_path_base(before), "timeout");
}

static int refuse_place(const struct cox_app_field *field, enum stage stage, const char *program,
                        struct cox_error *err)
{
    if (stage == PROGRAM) {
        cox_fail(err, EINVAL, "{%s} stands where '%.80s' could take it for the program to run",
                 field->name, program);
        return cox_error_hint(err, "name the program before it, by its path or after --");
    }
    cox_fail(err, EINVAL, "{%s} stands where '%.80s' could take it for code", field->name, program);
    if (stage == SHELL)
        return cox_error_hint(err, "write a script that takes it as an argument");
    return cox_error_hint(err, "pass it after the script, as in sh -c 'echo \"$1\"' sh {%s}",
                          field->name);
}

static int check_places(const struct cox_app *app, struct cox_error *err)
{
    char *const *words = app->command.items;
    const char *program = words[0];
    const char *launcher = NULL;
    enum stage stage = stage_after(program);
    for (size_t i = 1; i < app->command.count; i++) {
        bool takes_numbers = stage == PROGRAM && is_setting(words[i - 1], words[i]);
        const struct cox_app_field *field = field_in(app, words[i], !takes_numbers);
        if (field && stage != DATA)
            return refuse_place(field, stage, program, err);
        launcher = cox_is_launcher(program) ? program : launcher;
        if (launcher && cox_streq(words[i], ":")) {
            program = launcher;
            stage = PROGRAM;
        } else if (stage == PROGRAM &&
                   (stage_after(words[i]) != DATA || names_program(words[i - 1], words[i]))) {
            program = words[i];
            stage = stage_after(program);
        } else if (stage == CODE && ends_code(program, words[i - 1], words[i])) {
            stage = DATA;
        }
    }
    return 0;
}

int cox_app_check_command(struct cox_app *app, struct cox_error *err)
{
    if (strchr(app->command.items[0], '{')) {
        cox_fail(err, EINVAL, "the program's name cannot have a {field}");
        return cox_error_hint(err, "make an entry for each program");
    }
    bool after_dashes = false;
    for (size_t i = 1; i < app->command.count; i++) {
        if (check_word(app, app->command.items[i], after_dashes, err) < 0)
            return -1;
        /* A wrapper's -- does not end the options of the program that it runs. */
        after_dashes |=
            cox_streq(app->command.items[i], "--") && stage_after(app->command.items[0]) == DATA;
    }
    return check_places(app, err);
}

int cox_app_check_variable(const struct cox_app *app, const char *name, const char *value,
                           struct cox_error *err)
{
    for (const char *at = value; *at;) {
        struct piece piece = piece_at(value, at);
        const struct cox_app_field *field = piece.is_name ? field_of(app, piece, err) : NULL;
        if (piece.is_name && !field)
            return -1;
        if (field && field->type >= COX_APP_TEXT && is_among(name, potent_variables)) {
            cox_fail(err, EINVAL, "with {%s} in %s, a member could choose what runs", field->name,
                     name);
            return cox_error_hint(err, "use a number or a choice there");
        }
        at = piece.next;
    }
    return 0;
}

char *cox_app_expand(const struct cox_app *app, const char *text, const json_t *values)
{
    struct cox_buf out = {0};
    bool left_out = false;
    for (const char *at = text; *at;) {
        struct piece piece = piece_at(text, at);
        const struct cox_app_field *field =
            piece.is_name ? cox_app_field_named(app, piece.start, piece.size) : NULL;
        const json_t *value = field ? json_object_get(values, field->name) : NULL;
        if (!field) {
            cox_buf_add(&out, piece.start, piece.size);
        } else if (field->type == COX_APP_FILE) {
            cox_buf_add_str(&out, field->file);
            left_out |= !json_is_integer(value);
        } else if (field->type == COX_APP_BOOLEAN) {
            cox_buf_add_str(&out, field->words[json_is_true(value)]);
            left_out |= at == text && !*piece.next && !out.size;
        } else if (value) {
            cox_knob_spell(value, &out);
        }
        at = piece.next;
    }
    char *word = left_out ? NULL : cox_strdup(cox_buf_str(&out));
    cox_buf_free(&out);
    return word;
}
