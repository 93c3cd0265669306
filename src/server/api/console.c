/* The console's files, which are found by the last part of the path so that any prefix works. */
#include "server/api/handlers.h"

#include "base/embed.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>

static const char index_page[] = "web/index.html";
static const char sandbox_page[] = "web/sandbox.html";

/* For the frame around a program's own panel; web/src/sandbox/main.ts has the rest. The last two
 * headers cover what a security policy does not, in the browsers that know them. */
static const char sandbox_headers[] =
    "Content-Security-Policy: sandbox allow-scripts; default-src 'none'; "
    "script-src 'unsafe-inline' 'wasm-unsafe-eval' blob:; style-src 'unsafe-inline'; "
    "img-src blob: data:; font-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'self'\r\n"
    "Connection-Allowlist: ()\r\n"
    "X-DNS-Prefetch-Control: off\r\n";

static const struct {
    const char *name, *type;
} files[] = {{index_page, "text/html; charset=utf-8"},
             {sandbox_page, "text/html; charset=utf-8"},
             {"web/app.js", "text/javascript; charset=utf-8"},
             {"web/app.css", "text/css; charset=utf-8"},
             {"web/icon.svg", "image/svg+xml"}};

const char *cox_console_file(const struct cox_exchange *exchange)
{
    const char *method = cox_request_method(exchange->request);
    if (!cox_streq(method, "GET") && !cox_streq(method, "HEAD"))
        return NULL;
    const char *last = exchange->url.segments.items[exchange->url.segments.count - 1];
    for (size_t i = 0; i < COX_COUNT(files); i++) {
        if (cox_streq(cox_path_base(files[i].name), last))
            return files[i].name;
    }
    return *last ? NULL : index_page;
}

void cox_reply_embedded(struct cox_exchange *exchange, const char *name)
{
    const char *type = "application/json";
    for (size_t i = 0; i < COX_COUNT(files); i++) {
        if (cox_streq(files[i].name, name))
            type = files[i].type;
    }
    const struct cox_embedded *file = cox_embedded_find(name);
    if (file)
        cox_reply_bytes(exchange, 200, type, file->data, file->size,
                        cox_streq(name, sandbox_page) ? sandbox_headers : NULL);
    else
        cox_reply_failure(exchange, ENOENT, "this executable was built without '%s'", name);
}

static void state_needs(json_t *paths)
{
    for (const struct cox_route *const *table = cox_route_tables; *table; table++) {
        for (const struct cox_route *route = *table; route->method; route++) {
            char method[8] = "";
            for (size_t i = 0; route->method[i] && i + 1 < sizeof(method); i++)
                method[i] = (char)tolower(route->method[i]);
            json_object_set_new(json_object_get(json_object_get(paths, route->path), method),
                                "x-cox-needs", json_string(cox_audience_name(route->need)));
        }
    }
}

/* The document is kept in parts, by subject. */
void cox_get_openapi(struct cox_exchange *exchange)
{
    json_t *document = json_object();
    for (const struct cox_embedded *file = cox_embedded_files; file->name; file++) {
        if (!cox_starts_with(file->name, "openapi/"))
            continue;
        json_t *part = json_loadb(file->data, file->size, 0, NULL);
        json_object_update_recursive(document, part);
        json_decref(part);
    }
    state_needs(json_object_get(document, "paths"));
    cox_reply_json(exchange, document);
}
