/* An entry of the catalogue, and after a NUL a request for it. Each mistake has its line, and
 * whatever the entry, a member's text is never the name of an option. Quick runs: 5000 */
#include "base/text.h"
#include "fuzz.h"
#include "model/app_order.h"

#define MARK "\xe2\x98\x83" /* which the entry does not hold */

static char *queue_names[] = {"local", NULL};
static const struct cox_strv queues = {queue_names, 1, 2};

static void try_request(const struct cox_app *app, const json_t *request, bool marked)
{
    struct cox_app_order order;
    cox_app_order_fill(&order, app, &queues, request);
    assert(order.submission && order.arguments.count < app->command.count);
    assert(order.input_bytes >= 0 && order.input_count <= app->field_count);
    for (size_t i = 0; marked && i < order.arguments.count; i++) {
        const char *word = order.arguments.items[i];
        const char *mark = strstr(word, MARK);
        assert(!mark || !cox_app_looks_like_option(word) ||
               memchr(word, '=', (size_t)(mark - word)));
    }
    json_t *refusal = cox_app_order_refusal(&order);
    assert(!refusal == !json_object_size(order.reasons));
    json_decref(refusal);
    cox_app_order_free(&order);
}

static void try_marks(const struct cox_app *app)
{
    json_t *values = json_object();
    for (size_t i = 0; i < app->field_count; i++) {
        if (app->fields[i].type == COX_APP_TEXT)
            cox_json_set_str(values, app->fields[i].name, MARK);
    }
    json_t *request = json_pack("{s:o}", "values", values);
    try_request(app, request, true);
    json_decref(request);
}

void fuzz_try(const char *data, size_t size)
{
    const char *end = memchr(data, '\0', size);
    size_t entry_size = end ? (size_t)(end - data) : size;
    struct cox_error err;
    struct cox_app *app = cox_app_parse("a.ini", "/apps", data, entry_size, &err);
    if (!app) {
        assert(cox_starts_with(err.message, "a.ini, line "));
        return;
    }
    json_decref(cox_app_describe(app));
    if (*data == '[' && !memmem(data, entry_size, MARK, strlen(MARK)))
        try_marks(app);
    json_t *request = end ? cox_json_parse(end + 1, size - entry_size - 1, &err) : NULL;
    try_request(app, request, false);
    json_decref(request);
    cox_app_destroy(app);
}

static void sow(const char *entry, const char *request)
{
    struct cox_buf input = {0};
    cox_buf_add(&input, entry, strlen(entry) + 1);
    cox_buf_add_str(&input, request);
    fuzz_seed(&input);
    cox_buf_free(&input);
}

void fuzz_sow(void)
{
    sow("[app]\nversion = 1\ncommand = ./a {t} --t={t} {c}_{u} {b} \\\n -O{n} {f} {{t}}\n"
        "files = x, 'y,z'\npanel = plot a.log\n"
        "[parameter t]\ntype = text\npattern = ([^-]|[[:digit:]]){1,9}x?\n"
        "[parameter u]\ntype = text\ndefault =\n[parameter c]\ntype = choice\nchoices = a b\n"
        "[parameter b]\ntype = boolean\ntrue = -v\n[parameter n]\ntype = integer\nmax = 3\n"
        "[input f]\nmax_size = 1K\nrequired = no\n[environment]\nA = {t}\n",
        "{\"values\": {\"t\": \"a b\", \"c\": \"a\", \"b\": true, \"n\": 2}, \"inputs\": {\"f\": "
        "3}}");
    sow("[app]\r\ncommand = mpirun -n {ranks} sh -c 'echo \"$1\" ; :' sh {t} ; why\r\n"
        "queues = a\r\noutputs = *.vtk\r\n[parameter t]\r\ntype = text\r\n[limits]\r\n"
        "max_ranks = 4\r\ntime = 1m\r\nmax_time = 1h\r\nmemory = 1G\r\nhosts = 1-2\r\n",
        "{\"values\": {\"ranks\": \"2\", \"time\": \"90s\", \"name\": \"x\", \"queue\": \"a\"}}");
}
