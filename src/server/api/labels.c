/* POST /hosts/label. Every host's new labels are worked out before any is changed. */
#include "server/api/handlers.h"

#include "base/mem.h"
#include "base/text.h"
#include "model/host_files.h"
#include "model/labels.h"
#include "server/api/hosts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct draft {
    struct cox_server *server;
    json_t *labels;  /* by the host's name */
    json_t *aliases; /* by a short name: the hosts' that have a user or a domain too */
    int64_t unknown;
};

static int change(struct draft *draft, const struct cox_host *host, const char *changes,
                  struct cox_error *err)
{
    json_t *labels = json_object_get(draft->labels, host->record.name);
    if (!labels) {
        labels = json_object();
        json_object_update(labels, json_object_get(host->record.notes, "labels"));
        json_object_set_new(draft->labels, host->record.name, labels);
    }
    if (cox_labels_change(labels, changes, err) < 0)
        return cox_error_prefix(err, "%s", host->record.name);
    return 0;
}

static int read_by_hand(struct cox_exchange *exchange, struct draft *draft, struct cox_error *err)
{
    struct cox_selection selection;
    char *changes = cox_json_dup(exchange->json, "labels");
    struct cox_labelling trial = {0};
    int result = cox_select_given_hosts(exchange, &selection, err);
    if (result == 0)
        result = changes ? cox_labelling_add(&trial, "any", changes, err)
                         : cox_fail(err, EINVAL, "give `labels`, `topology` or `table` as text");
    for (size_t i = 0; result == 0 && i < selection.count; i++)
        result = change(draft, selection.hosts[i], changes, err);
    cox_labelling_free(&trial);
    free(selection.hosts);
    free(changes);
    return result;
}

/* A site's files say node1, where ssh may need ada@node1.example.org. */
static json_t *short_names(const struct cox_server *server)
{
    json_t *aliases = json_object();
    const struct cox_host *host = NULL;
    TAILQ_FOREACH (host, &server->hosts, link) {
        const char *user_end = strrchr(host->record.name, '@');
        const char *name = user_end ? user_end + 1 : host->record.name;
        json_t *full = cox_json_str(host->record.name);
        json_object_set(aliases, name, full);
        json_object_setn_new(aliases, name, strcspn(name, "."), full);
    }
    return aliases;
}

static int apply_rule(struct draft *draft, const struct cox_label_rule *rule, struct cox_error *err)
{
    for (size_t i = 0; i < rule->hosts.count; i++) {
        const char *name = rule->hosts.items[i];
        const struct cox_host *host = cox_host_find(draft->server, name);
        if (!host)
            host = cox_host_find(draft->server, cox_json_word(draft->aliases, name));
        draft->unknown += !host;
        if (host && change(draft, host, rule->changes, err) < 0)
            return -1;
    }
    return 0;
}

static int read_file(const json_t *request, struct draft *draft, struct cox_error *err)
{
    struct cox_buf text = {0};
    struct cox_labelling labelling = {0};
    int result = 0;
    if (cox_json_to_buf(json_object_get(request, "topology"), &text))
        result = cox_topology_parse(&text, &labelling, err);
    else if (cox_json_to_buf(json_object_get(request, "table"), &text))
        result = cox_label_table_parse(&text, &labelling, err);
    draft->aliases = short_names(draft->server);
    for (size_t i = 0; result == 0 && i < labelling.count; i++)
        result = apply_rule(draft, &labelling.rules[i], err);
    if (result == 0 && !json_object_size(draft->labels)) {
        cox_fail(err, ENOENT, "none of its hosts, such as '%.100s', is in a pool",
                 labelling.count ? labelling.rules[0].hosts.items[0] : "");
        result = cox_error_hint(err, "add the pool first; `cox hosts` shows the names");
    }
    cox_labelling_free(&labelling);
    cox_buf_free(&text);
    return result;
}

static void relabel(struct cox_host *host, json_t *labels)
{
    json_t *present = json_object_get(host->record.notes, "labels");
    if (present ? json_equal(present, labels) : !json_object_size(labels))
        return;
    json_object_set(host->record.notes, "labels", labels);
    cox_host_apply_settings(host);
    struct cox_buf text = {0};
    cox_labels_format(host->labels, &text);
    cox_host_event(host, "now has %s%s", text.size ? "the labels " : "no labels",
                   cox_buf_str(&text));
    cox_buf_free(&text);
    cox_host_changed(host);
}

void cox_post_label(struct cox_exchange *exchange)
{
    struct draft draft = {.server = exchange->server, .labels = json_object()};
    const json_t *request = exchange->json;
    bool from_file = json_is_string(json_object_get(request, "topology")) ||
                     json_is_string(json_object_get(request, "table"));
    struct cox_error err;
    if ((from_file ? read_file(request, &draft, &err) : read_by_hand(exchange, &draft, &err)) < 0) {
        cox_reply_error(exchange, &err);
    } else {
        json_t *names = json_array();
        const char *name = NULL;
        json_t *labels = NULL;
        json_object_foreach (draft.labels, name, labels) {
            relabel(cox_host_find(draft.server, name), labels);
            json_array_append_new(names, cox_json_str(name));
        }
        cox_reply_when_stored(exchange, json_pack("{s:o, s:I}", "hosts", names, "unknown",
                                                  (json_int_t)draft.unknown));
    }
    json_decref(draft.labels);
    json_decref(draft.aliases);
}
