#include "unit.h"

#include "base/text.h"
#include "model/task.h"
#include "server/portal/apps_prepare.h"

#include <string.h>

static const char fields[] = "[parameter t]\ntype = text\nmax_length = 40\n"
                             "[parameter maybe]\ntype = text\ndefault =\n"
                             "[parameter n]\ntype = integer\nmin = 0\nmax = 9\ndefault = 1\n"
                             "[parameter x]\ntype = number\nmin = -1\nmax = 1\ndefault = 0\n"
                             "[parameter free]\ntype = number\ndefault = 2\n"
                             "[parameter s]\ntype = integer\nmin = -9\nsigned = yes\ndefault = -1\n"
                             "[parameter c]\ntype = choice\nchoices = -a, b c\ndefault = b c\n"
                             "[parameter b]\ntype = boolean\ntrue = --loud\n"
                             "[input f]\nfile = mesh.dat\nmax_size = 1K\nrequired = no\n";

static char *queue_names[] = {"short", "long", NULL};
static const struct cox_strv queues = {queue_names, 2, 3};

static struct cox_app *parse(const char *text, struct cox_error *err)
{
    return cox_app_parse("a.ini", "/apps", text, strlen(text), err);
}

static struct cox_app *with_fields(const char *head, struct cox_error *err)
{
    char *text = cox_strdupf("[app]\n%s\n%s", head, fields);
    struct cox_app *app = parse(text, err);
    free(text);
    return app;
}

/* A NULL `fault` means that there is none. */
static void assert_verdict(struct cox_app *app, const struct cox_error *err, const char *subject,
                           const char *fault)
{
    if (app ? fault != NULL : !fault || !strstr(err->message, fault))
        fail_msg("%s: wanted %s, got %s", subject, fault, app ? "no error" : err->message);
    cox_app_destroy(app);
}

static void mistakes_name_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "a.ini, line 1: an entry begins with the line [app]"},
        {"\n[app]\n", "line 2: [app] needs command"},
        {"[app]\nversion = 2\nnew = 1", "line 2: this cox reads entries of version 1, not '2'"},
        {"[app]\ncommand = a\n\ntitel = b", "line 4: 'titel' is not a key"},
        {"[app]\ncommand = a \\\n b\nCommand = c", "line 4: 'Command' is on line 2 already"},
        {"[app]\ncommand = a | b", "line 2: no shell runs this command"},
        {"[app]\ncommand = a {nope}", "line 2: {nope} is not a parameter"},
        {"[app]\ncommand = ~/a", "line 2: no shell reads this file"},
        {"[app]\ncommand = a\nname = a/b", "line 3: 'a/b' cannot be an entry's name"},
        {"[app]\ncommand = a\noutputs = ../x", "line 3: the output '../x' is not in"},
        {"[app]\ncommand = a\npanel = nice", "line 3: the panel is program"},
        {"[app]\ncommand = a\ntitle = \xe9", "line 3: this is not UTF-8"},
        {"[app]\ncommand = a\nfiles = x/m\n[input m]", "line 3: two of the job's files"},
        {"[app]\ncommand = a\n[input m]\nfile = ../m", "line 4: an input's file is a name"},
        {"[app]\ncommand = a\n[input m]\nmax_size = 2G", "line 4: max_size must be"},
        {"[app]\ncommand = a\n[input ranks]", "line 3: every form has a field 'ranks'"},
        {"[app]\ncommand = a\n[parameters]", "line 3: the sections are"},
        {"[app]\ncommand = a\n[parameter p]\nmin = 1", "line 3: a parameter needs type"},
        {"[app]\n[parameter p]\ntype = integer\nmin = 2\nmax = 1", "line 5: max = 1: this must"},
        {"[app]\n[parameter p]\ntype = number\nmax = 1\ndefault = 1,5", "line 5: default = 1,5"},
        {"[app]\n[parameter p]\ntype = text\nmin = 1", "line 4: 'min' is not a key"},
        {"[app]\n[parameter p]\ntype = text\npattern = (a", "line 4: the pattern cannot be"},
        {"[app]\n[parameter p]\ntype = text\npattern = a)|(b", "a ) has no ("},
        {"[app]\n[parameter p]\ntype = text\npattern = \\d+", "write [0-9]"},
        {"[app]\n[parameter p]\ntype = text\npattern = (a{99}){99}", "repeats too much"},
        {"[app]\n[limits]\nmax_time = 1h\ntime = 2h", "line 4: time = 2h: this must be a time"},
        {"[app]\n[limits]\nranks = 0", "line 3: ranks = 0"},
        {"[app]\ncommand = a\n[environment]\nCOX_KEY = 1", "line 4: an entry cannot set"},
        {"[app]\ncommand=a\n[input f]\n[environment]\nBASH_ENV={f}",
         "line 5: with {f} in BASH_ENV"},
        {"[app]\ncommand = \"a -n {ranks}\"\nqueues = 'a, b'", NULL},
        {"\xef\xbb\xbf# a\r\n [APP] ; b\r\n\tcommand:\xc2\xa0sh -c 'a ; b' # c\r\n[input f]", NULL},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_error err;
        assert_verdict(parse(cases[i][0], &err), &err, cases[i][0], cases[i][1]);
    }
}

static void a_value_cannot_stand_for_a_program_code_or_an_option(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{t}", "program's name"},
        {"./{c} a", "program's name"},
        {"env {t}", "for the program"},
        {"nice {n}", "for the program"},
        {"env A={t} ./a", "for the program"},
        {"env -C /tmp {t}", "for the program"},
        {"timeout 5 nice -n 3 {f}", "for the program"},
        {"mpirun -n 2 ./a : -n 2 {t}", "for the program"},
        {"apptainer exec --nv ./a.sif {t}", "for the program"},
        {"sh -c 'echo {t}'", "for code"},
        {"/bin/bash -o pipefail -ec 'sleep {n}'", "for code"},
        {"sh -c -e {t}", "for code"},
        {"sh {f}", "for code"},
        {"mpirun -n 2 python3.11 -c 'print({x})'", "for code"},
        {"env -- perl -e 1 -e {t}", "for code"},
        {"awk {t} data", "for code"},
        {"ssh host ./a {t}", "for code"},
        {"a -{t}", "could make an option"},
        {"a -o{t}", "could make an option"},
        {"a --{t}=1", "could make an option"},
        {"a -{n}", "could make an option"},
        {"a @{t}", "could make an option"},
        {"a @{f}", "could make an option"},
        {"a {c}{t}", "could make an option"},
        {"a {b}{t}", "could make an option"},
        {"a {maybe}-x", "could make an option"},
        {"a {x}", "may be negative"},
        {"a --x {x}", "may be negative"},
        {"a {maybe}{x}", "may be negative"},
        {"env -- ./a {x}", "may be negative"},
        {"a {t} {n} {c} {b} {f} {s} --x={x} -O{n} --t={t} out-{t}.dat -- {x}", NULL},
        {"sh -c 'echo \"$1\" ${t} {{t}}' sh {t}", NULL},
        {"python3 -u sim.py -c {t}", NULL},
        {"env N={n} timeout {n} mpirun -n {ranks} ./a {t}", NULL},
    };
    for (size_t i = 0; i < COX_COUNT(cases); i++) {
        struct cox_error err;
        char *head = cox_strdupf("command = %s", cases[i][0]);
        assert_verdict(with_fields(head, &err), &err, cases[i][0], cases[i][1]);
        free(head);
    }
}

static void assert_json(const json_t *got, const char *wanted)
{
    struct cox_buf text = {0};
    cox_json_dump(got, &text);
    for (char *at = text.data; (at = strchr(at, '"'));)
        *at = '\'';
    assert_string_equal(text.data, wanted);
    cox_buf_free(&text);
}

/* `request` has ' for ". */
static void fill(struct cox_app_order *order, const struct cox_app *app, const char *request)
{
    char *text = cox_strdup(request);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    json_t *json = json_loads(text, JSON_ALLOW_NUL, NULL);
    assert_non_null(json);
    cox_app_order_fill(order, app, &queues, json);
    json_decref(json);
    free(text);
}

static void assert_arguments(const struct cox_app *app, const char *request, const char *wanted)
{
    struct cox_app_order order;
    fill(&order, app, request);
    assert_json(order.reasons, "{}");
    json_t *arguments = cox_json_strv(&order.arguments);
    assert_json(arguments, wanted);
    json_decref(arguments);
    cox_app_order_free(&order);
}

static void values_are_spelled_anew_and_defaults_filled_in(void **state)
{
    (void)state;
    struct cox_error err;
    struct cox_app *app = with_fields(
        "command = a {t} {maybe} {n} --x={x} {free} {s} {c} {b} --f={f} {{n}} {ranks}", &err);
    assert_arguments(app, "{'values': {'t': 'a b'}}",
                     "['a b','','1','--x=0','2','-1','b c','{n}','1']");
    assert_arguments(app,
                     "{'values': {'t': 7, 'n': '3.0', 'x': '-5e-1', 'free': '-0', 's': '', "
                     "'c': '-a', 'b': 'yes'}, 'inputs': {'f': 0}}",
                     "['7','','3','--x=-0.5','0','-1','-a','--loud','--f=mesh.dat','{n}','1']");
    cox_app_destroy(app);
}

static void every_reason_stands_under_its_field(void **state)
{
    (void)state;
    struct cox_error err;
    struct cox_app_order order;
    struct cox_app *app = with_fields("command = a {free}\n[parameter p]\ntype = text\n"
                                      "pattern = ^a|b$\n[limits]\nmax_ranks = 4\nmax_time = 1h\n"
                                      "memory = 1G",
                                      &err);
    fill(&order, app,
         "{'values': {'p': 'ab', 'maybe': 'a\\u0000b', 'n': 1.5, 'x': 'nan', 'free': -1, 'c': 'b', "
         "'b': 2, 'rank': 1, 'ranks': 5, 'cpus': 2, 'time': 0, 'memory': '2G', 'queue': "
         "'short,long', "
         "'host': '^file', 'name': '7', '': 1}, 'inputs': {'f': 1025, 's': 1}}");
    assert_json(order.reasons,
                "{'rank':'is not on the form; did you mean ranks?',"
                "'values':'has names that a does not know','s':'is not a file',"
                "'p':'must be text of up to 200 characters that matches ^a|b$',"
                "'t':'must be given: it is text of up to 40 characters',"
                "'maybe':'must be text of up to 200 characters',"
                "'n':'must be a whole number from 0 to 9','x':'must be a number from -1 to 1',"
                "'free':'must be a number of at least 0','c':'must be one of -a, b c',"
                "'b':'must be true or false','f':'is over the limit of 1 KiB, by 1 B',"
                "'ranks':'must be a whole number from 1 to 4','cpus':'must be 1',"
                "'memory':'must be 1G','time':'must be a time of up to 1h00m',"
                "'name':'must begin with a letter, and cannot be 'last'',"
                "'queue':'must be one of short, long',"
                "'host':'must have up to 64 letters, digits and signs among \\'._-\\', and begin "
                "with a letter or digit'}");
    cox_app_order_free(&order);
    cox_app_destroy(app);
}

static json_t *hostile_text(uint64_t *seed)
{
    static const char *const pieces[] = {
        "a",    "b",     "7",     " ", "-",    "--help", "+",    "@",       ":",  " : ", ";",
        "|",    "$(id)", "`id`",  "'", "\"",   "\\",     "*",    "~",       "/",  "..",  "=",
        "{t}",  "{n}",   "{}",    "{", "}",    "%j",     "%",    "${HOME}", "\n", "\t",  "\x1b",
        "\xff", "é",     "SLURM", "",  "srun", "#PBS",   "last", ","};
    struct cox_buf text = {0};
    for (size_t count = 1 + random_below(seed, 4); count; count--) {
        const char *piece = pieces[random_below(seed, COX_COUNT(pieces))];
        cox_buf_add(&text, piece, COX_MAX(strlen(piece), 1)); /* "" stands for a NUL */
    }
    json_t *json = cox_json_bytes(text.data, text.size);
    cox_buf_free(&text);
    return json;
}

/* The job as a keeper would see it. */
static void assert_arrives_whole(const struct cox_spec *made, const char *value)
{
    struct cox_error err;
    json_t *stored = cox_spec_to_json(made);
    struct cox_spec *spec = cox_spec_from_json(stored, &err);
    struct cox_task task = {.spec = spec, .job = 7, .attempt = 1};
    char *joined = cox_strdupf("--t=%s", value);
    const char *const wanted[] = {"/bin/echo", value, joined, "end"};
    assert_int_equal(spec->program_count, 1);
    assert_int_equal(spec->programs->argv.count, COX_COUNT(wanted));
    for (size_t i = 0; i < COX_COUNT(wanted); i++) {
        char *word = cox_task_expand(&task, spec->programs->argv.items[i]);
        assert_string_equal(word, wanted[i]);
        free(word);
    }
    assert_null(strchr("-+@ ", *value));
    assert_string_not_equal(value, ":");
    assert_null(strpbrk(value, "\n\t\x1b\xff"));
    assert_int_equal(made->env.count, 3);
    assert_string_equal(cox_env_get(&made->env, "TITLE"), value);
    assert_null(strpbrk(spec->name, "/%{$;\n"));
    assert_true(spec->confined && spec->scratch && spec->kind == COX_PLAIN);
    assert_false(spec->once || spec->slurm || spec->pbs || spec->output || spec->input);
    assert_int_equal(spec->in_files.count, 1);
    char *input = cox_task_path(&task, spec->in_files.items[0]);
    assert_string_equal(input, "/apps/100%j");
    assert_int_equal(spec->readable.count, 1);
    assert_string_equal(spec->readable.items[0], "/bin/echo");
    free(input);
    free(joined);
    cox_spec_destroy(spec);
    json_decref(stored);
}

static void any_value_is_refused_or_is_exactly_one_argument(void **state)
{
    (void)state;
    struct cox_error err;
    struct cox_app *app = with_fields(
        "command = /bin/echo {t} --t={t} end\nfiles = 100%j\n[environment]\nTITLE = {t}", &err);
    uint64_t seed = 7;
    int accepted = 0;
    for (int round = 0; round < 4000; round++) {
        json_t *value = hostile_text(&seed);
        json_t *request = json_pack("{s:{s:o, s:o*}}", "values", "t", value, "name",
                                    round % 4 ? NULL : hostile_text(&seed));
        struct cox_app_order order;
        struct cox_submission submission = {0};
        cox_app_order_fill(&order, app, &queues, request);
        if (!json_object_size(order.reasons)) {
            char *text = cox_json_to_str(value);
            assert_non_null(text);
            assert_int_equal(cox_apps_prepare(&order, &submission, &err), 0);
            assert_arrives_whole(submission.spec, text);
            free(text);
            accepted++;
        }
        cox_submission_free(&submission);
        cox_app_order_free(&order);
        json_decref(request);
    }
    assert_in_range(accepted, 1000, 3000);
    cox_app_destroy(app);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_name_their_line),
        cmocka_unit_test(a_value_cannot_stand_for_a_program_code_or_an_option),
        cmocka_unit_test(values_are_spelled_anew_and_defaults_filled_in),
        cmocka_unit_test(every_reason_stands_under_its_field),
        cmocka_unit_test(any_value_is_refused_or_is_exactly_one_argument),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
