#include "model/proposal.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "base/units.h"
#include "model/export.h"
#include "model/script.h"
#include "model/warning.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_GRACE_MS = 10000, MAX_PROGRAMS = 1000, MAX_COMMAND_BYTES = 6 << 20 };

/* A field that is null counts as left out. */
static const json_t *field(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static int read_text(const json_t *request, const char *key, const char *fallback, char **text,
                     struct cox_error *err)
{
    *text = field(request, key) ? cox_json_dup(request, key) : cox_strdup(fallback);
    return *text ? 0 : cox_fail(err, EINVAL, "'%s' must be text", key);
}

static int read_env(const json_t *request, const struct cox_defaults *defaults,
                    struct cox_strv *env, struct cox_error *err)
{
    if (!field(request, "env"))
        cox_strv_add_all(env, defaults->env->items);
    else if (!cox_json_to_strv(field(request, "env"), env))
        return cox_fail(err, EINVAL, "'env' must be an array of NAME=VALUE");
    return 0;
}

static uint16_t read_dimension(const json_t *request, const char *key)
{
    int64_t size = cox_json_int(request, key, 0);
    return size > 0 && size <= UINT16_MAX ? (uint16_t)size : 0;
}

static int read_submitter(struct cox_proposal *proposal, const json_t *request,
                          const struct cox_defaults *defaults, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    const char *mode = cox_json_word(request, "mode");
    proposal->attached = cox_streq(mode, "run");
    if (field(request, "mode") && !proposal->attached && !cox_streq(mode, "submit"))
        return cox_fail(err, EINVAL, "'mode' must be \"submit\" or \"run\"");
    if (read_text(request, "cwd", defaults->dir, &spec->submit_dir, err) < 0 ||
        read_text(request, "user", defaults->user, &spec->user, err) < 0 ||
        read_env(request, defaults, &spec->env, err) < 0)
        return -1;
    if (*spec->submit_dir != '/')
        return cox_fail(err, EINVAL, "the directory '%s' is not an absolute path",
                        spec->submit_dir);
    spec->workdir = cox_strdup(spec->submit_dir);
    spec->stdin_attached = cox_json_bool(request, "stdin");
    spec->pty_rows = read_dimension(request, "pty_rows");
    spec->pty_columns = read_dimension(request, "pty_columns");
    proposal->separate_stderr = cox_json_bool(request, "separate_stderr");
    proposal->ignores_directives = cox_json_bool(request, "ignore_directives");
    return cox_inherited_from_json(field(request, "inherited"), &spec->inherited, err);
}

static int read_argv(const json_t *argv, struct cox_strv *words, struct cox_error *err)
{
    if (!cox_json_to_strv(argv, words))
        return cox_fail(err, EINVAL, "'argv' must be an array of text without NUL bytes");
    if (!words->count || !*words->items[0])
        return cox_fail(err, EINVAL, "the name of the program is empty");
    return 0;
}

static int read_several(struct cox_proposal *proposal, const json_t *programs,
                        struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    for (size_t i = 0; i < spec->program_count; i++) {
        const json_t *item = json_array_get(programs, i);
        struct cox_settings own = {.spec = spec, .ntasks = 1};
        json_t *options = json_pack("{s:O?}", "ntasks", json_object_get(item, "ntasks"));
        int result = cox_settings_apply(&own, options, err);
        json_decref(options);
        if (result < 0 || read_argv(field(item, "argv"), &spec->programs[i].argv, err) < 0)
            return -1;
        spec->programs[i].ranks = own.ntasks;
        if (spec->program_count == 1 && field(item, "ntasks"))
            proposal->settings.ntasks = own.ntasks;
    }
    return 0;
}

static int read_programs(struct cox_proposal *proposal, const json_t *request,
                         struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    const json_t *programs = field(request, "programs");
    const json_t *argv = field(request, "argv");
    bool has_argv = argv && (!json_is_array(argv) || json_array_size(argv));
    if (json_array_size(programs) > MAX_PROGRAMS)
        return cox_fail(err, E2BIG, "a job can have at most %d programs", MAX_PROGRAMS);
    spec->program_count = COX_MAX(json_array_size(programs), 1);
    spec->programs = cox_alloc(spec->program_count, sizeof(*spec->programs));

    if (proposal->settings.wrap && (programs || has_argv || field(request, "script"))) {
        cox_fail(err, EINVAL, "give either --wrap or a program, not both");
        return cox_error_hint(err, "quote the whole command: --wrap 'a | b'");
    }
    if (programs && has_argv)
        return cox_fail(err, EINVAL, "give either 'argv' or 'programs', not both");
    if (programs)
        return read_several(proposal, programs, err);
    if (has_argv)
        return read_argv(argv, &spec->programs->argv, err);
    if (proposal->settings.wrap)
        cox_strv_add_all(&spec->programs->argv,
                         (char *[]){(char *)proposal->shell, "-c", proposal->settings.wrap, NULL});
    else if (field(request, "script"))
        cox_strv_add(&spec->programs->argv, "script");
    else
        return cox_fail(err, EINVAL, "there is no program to run");
    return 0;
}

static const char *default_name(const char *program)
{
    bool piped = cox_streq(program, "-") || cox_streq(program, "/dev/stdin") ||
                 cox_starts_with(program, "/dev/fd/") || cox_starts_with(program, "/proc/self/fd/");
    return piped ? "script" : cox_path_base(program);
}

int cox_proposal_open(struct cox_proposal *proposal, const json_t *request,
                      const struct cox_defaults *defaults, struct cox_submission *submission,
                      struct cox_error *err)
{
    struct cox_spec *spec = cox_alloc(1, sizeof(*spec));
    *spec = (struct cox_spec){.cpus_per_rank = 1, .grace_ms = DEFAULT_GRACE_MS};
    *submission = (struct cox_submission){.spec = spec};
    *proposal = (struct cox_proposal){.submission = submission,
                                      .spec = spec,
                                      .settings = {.spec = spec},
                                      .options = field(request, "options"),
                                      .shell = defaults->shell};
    if (!json_is_object(request))
        return cox_fail(err, EINVAL, "a submission must be a JSON object");
    if (read_submitter(proposal, request, defaults, err) < 0 ||
        cox_settings_apply(&proposal->settings, proposal->options, err) < 0 ||
        read_programs(proposal, request, err) < 0)
        return -1;
    const char *wrap = proposal->settings.wrap;
    const char *program = spec->programs->argv.items[0];
    proposal->launches = wrap ? cox_script_launches(wrap) : cox_is_launcher(program);
    if (!spec->name)
        spec->name = cox_strdup(wrap ? "wrap" : default_name(program));
    return 0;
}

static int apply_directives(struct cox_proposal *proposal, const char *name, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    proposal->directives = (struct cox_directives){
        .file = name, .settings = &proposal->settings, .warnings = &proposal->submission->warnings};
    /* The command line is applied again afterwards, and so wins. */
    cox_strv_free(&spec->in_files);
    cox_strv_free(&spec->out_globs);
    if (cox_directives_apply(&proposal->directives, cox_buf_str(&spec->script), &spec->env, err) <
        0)
        return -1;
    return cox_settings_apply(&proposal->settings, proposal->options, err);
}

int cox_proposal_add_script(struct cox_proposal *proposal, struct cox_buf *text,
                            struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    const char *name = spec->programs->argv.items[0];
    spec->script = *text;
    *text = (struct cox_buf){0};
    int repaired = cox_script_repair(name, &spec->script, &proposal->submission->warnings, err);
    bool directed = spec->program_count == 1 && !proposal->ignores_directives;
    if (repaired < 0 || (directed && apply_directives(proposal, name, err) < 0))
        return -1;
    if (!spec->script.size)
        cox_warn(&proposal->submission->warnings, "'%s' is empty", name);
    proposal->is_script = true;
    proposal->repaired =
        cox_script_add_interpreter(name, proposal->shell, &spec->script) || repaired;
    proposal->launches |=
        cox_script_is_shell(spec->script.data) && cox_script_launches(spec->script.data);
    return 0;
}

/* As in `env A=1 mpirun ./a` and `sh -c 'cd run && srun ./a'`. */
static bool arguments_launch(const struct cox_strv *argv)
{
    for (size_t i = 1; i < argv->count; i++) {
        bool code = i > 1 && cox_is_shell(argv->items[i - 2]) && *argv->items[i - 1] == '-' &&
                    cox_ends_with(argv->items[i - 1], "c");
        if (code ? cox_script_launches(argv->items[i]) : cox_is_launcher(argv->items[i]))
            return true;
    }
    return false;
}

void cox_proposal_note_shell_file(struct cox_proposal *proposal, const char *text)
{
    char *const *argv = proposal->spec->programs->argv.items;
    proposal->file_launches = cox_script_launches(text);
    if (cox_directives_exist(text))
        cox_warn(&proposal->submission->warnings,
                 "the directives in '%s' are ignored, since the program is '%s'; leave out '%s' "
                 "for them to count",
                 argv[1], argv[0], argv[0]);
}

/* Say so where the number of copies may come as a surprise. */
static void explain_start(struct cox_proposal *proposal)
{
    const struct cox_spec *spec = proposal->spec;
    const struct cox_strv *argv = &spec->programs->argv;
    const char *what = proposal->settings.wrap ? "--wrap" : argv->items[0];
    struct cox_strv *warnings = &proposal->submission->warnings;
    if (spec->once && proposal->attached && !cox_is_launcher(what))
        cox_warn(warnings,
                 "'%s' %s, so it runs once and holds the slots of %u ranks; --each-rank "
                 "starts a copy for each, and --once silences this",
                 what, proposal->launches ? "starts its own ranks" : "is a batch script",
                 spec->ranks);
    else if (spec->once && !proposal->launches)
        cox_warn(warnings,
                 "'%s' is a script, so it runs once and holds the slots of %u ranks; "
                 "--each-rank starts a copy for each, and --once silences this",
                 what, spec->ranks);
    else if (!spec->once && (proposal->file_launches || arguments_launch(argv)))
        cox_warn(warnings,
                 "each of %u copies of '%s' will start ranks of its own; --once starts just one, "
                 "and --each-rank silences this",
                 spec->ranks, what);
    else if (!spec->once && !proposal->attached && cox_is_shell(what) && argv->count > 1 &&
             *argv->items[1] != '-')
        cox_warn(warnings,
                 "'%s' is a binary, so each of %u ranks runs '%s'; --once starts just "
                 "one, and --each-rank silences this",
                 what, spec->ranks, argv->items[1]);
}

static int settle_start(struct cox_proposal *proposal, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    enum cox_start start = proposal->settings.start;
    if (spec->program_count > 1 && start == COX_START_ONCE)
        return cox_fail(err, EINVAL, "--once cannot start several programs");
    spec->once = start == COX_START_ONCE;
    if (spec->program_count > 1 || start != COX_START_DEFAULT)
        return 0;
    spec->once = proposal->launches || proposal->directives.sbatch || proposal->directives.pbs ||
                 (!proposal->attached && (proposal->is_script || proposal->settings.wrap));
    if (spec->ranks > 1)
        explain_start(proposal);
    return 0;
}

static bool mentions(const struct cox_spec *spec, const char *word)
{
    for (size_t i = 0; i < spec->program_count; i++) {
        for (size_t k = 0; k < spec->programs[i].argv.count; k++) {
            if (strstr(spec->programs[i].argv.items[k], word))
                return true;
        }
    }
    return strstr(cox_buf_str(&spec->script), word);
}

static int settle_env(struct cox_proposal *proposal, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    spec->slurm = mentions(spec, "#SBATCH") || mentions(spec, "SLURM") || mentions(spec, "srun");
    spec->pbs = mentions(spec, "#PBS") || mentions(spec, "PBS_");
    if (!proposal->settings.export)
        return 0;
    struct cox_strv submitters = spec->env;
    spec->env = (struct cox_strv){0};
    int result = cox_export_apply(proposal->settings.export, &submitters, &spec->env, err);
    cox_export_names(proposal->settings.export, &spec->exported);
    cox_strv_free(&submitters);
    return result;
}

static int settle_tasks(struct cox_proposal *proposal, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    if (spec->kind == COX_PLAIN && spec->array.count)
        spec->kind = COX_ARRAY;
    if (spec->kind == COX_PLAIN && cox_array_parse("0", &spec->array, err) < 0)
        return -1;
    spec->stdin_attached &= spec->kind == COX_PLAIN && !spec->input;
    proposal->submission->notices = proposal->settings.notices;
    proposal->settings.notices = (struct cox_notice_wishes){0};
    if (cox_settings_resolve(&proposal->settings, err) < 0)
        return -1;
    if (proposal->settings.nodes > spec->ranks && !spec->nodes_line)
        cox_warn(&proposal->submission->warnings,
                 "-N asks for %u hosts, but every host needs a rank, so the job gets %u",
                 proposal->settings.nodes, spec->ranks);
    return 0;
}

static void check_warning_signal(struct cox_proposal *proposal)
{
    const struct cox_spec *spec = proposal->spec;
    struct cox_strv *warnings = &proposal->submission->warnings;
    if (spec->warn_signal && !spec->time_limit_ms)
        cox_warn(warnings, "without a time limit (-t), --signal warns only of the end of a batch "
                           "job that the task runs in");
    else if (spec->warn_signal && spec->warn_before_ms >= spec->time_limit_ms)
        cox_warn(warnings, "--signal asks for %s of warning, but the time limit is only %s",
                 cox_duration_label(spec->warn_before_ms).text,
                 cox_duration_label(spec->time_limit_ms).text);
}

static bool names_descriptor(const char *path)
{
    return path && (cox_starts_with(path, "/dev/fd/") || cox_starts_with(path, "/proc/self/fd/"));
}

/* The shell's <(...) and >(...) give such names. In a task they would mean other files. */
static int check_descriptors(struct cox_proposal *proposal, struct cox_error *err)
{
    const struct cox_spec *spec = proposal->spec;
    const char *files[] = {spec->input, spec->output, spec->error};
    for (size_t i = 0; i < COX_COUNT(files); i++) {
        if (!names_descriptor(files[i]) && !cox_streq(files[i], "/dev/stdin"))
            continue;
        cox_fail(err, EINVAL, "'%s' is a descriptor of this command, which a job cannot open",
                 files[i]);
        return cox_error_hint(err, "name a file, or use `cox run` with <, > or |");
    }
    const struct cox_strv *argv = &spec->programs->argv;
    for (size_t i = 1; i < argv->count; i++) {
        int64_t fd = 0;
        if (names_descriptor(argv->items[i]) &&
            cox_parse_int(cox_path_base(argv->items[i]), 3, INT32_MAX, &fd))
            cox_warn(&proposal->submission->warnings,
                     "the job will not have '%s', since only the standard streams reach it; <(...) "
                     "works inside --wrap",
                     argv->items[i]);
    }
    return 0;
}

static int measure(const struct cox_strv *words, size_t *total, struct cox_error *err)
{
    for (size_t i = 0; i < words->count; i++) {
        size_t size = strlen(words->items[i]);
        if (size > COX_MAX_WORD_BYTES)
            return cox_fail(err, E2BIG,
                            "'%.40s...' is over the limit of %d bytes for an argument "
                            "or a variable",
                            words->items[i], COX_MAX_WORD_BYTES);
        *total += size + 1 + sizeof(char *);
    }
    if (*total > MAX_COMMAND_BYTES)
        return cox_fail(err, E2BIG, "the arguments and the environment are over the limit of %s",
                        cox_size_label(MAX_COMMAND_BYTES).text);
    return 0;
}

int cox_proposal_finish(struct cox_proposal *proposal, struct cox_error *err)
{
    struct cox_spec *spec = proposal->spec;
    if (settle_tasks(proposal, err) < 0 || settle_start(proposal, err) < 0 ||
        settle_env(proposal, err) < 0)
        return -1;
    if (proposal->settings.wrap)
        cox_proposal_protect_wrap(proposal);
    cox_proposal_settle_output(proposal);
    check_warning_signal(proposal);
    if (check_descriptors(proposal, err) < 0)
        return -1;
    size_t total = 0;
    for (size_t i = 0; i < spec->program_count; i++) {
        if (measure(&spec->programs[i].argv, &total, err) < 0)
            return -1;
    }
    return measure(&spec->env, &total, err);
}

void cox_proposal_close(struct cox_proposal *proposal)
{
    cox_settings_free(&proposal->settings);
}
