#include "server/serving/names.h"

#include "base/address.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_FILE_BYTES = 8 << 20, MOST_NAMES = 32 };

bool cox_host_names_include(const struct cox_strv *names, const char *name)
{
    char *bare = cox_memdup(name, strlen(name) - cox_ends_with(name, "."));
    const char *domain = strchr(bare, '.');
    bool found = false;
    for (size_t i = 0; i < names->count && !found; i++) {
        const char *known = names->items[i];
        found = cox_starts_with(known, "*.") ? domain && strcasecmp(known + 1, domain) == 0
                                             : strcasecmp(known, bare) == 0;
    }
    free(bare);
    return found;
}

/* Takes `name`. */
static void add(struct cox_strv *names, char *name)
{
    struct cox_endpoint parsed;
    if (names->count < MOST_NAMES && !strchr(name, ':') && !cox_starts_with(name, "localhost") &&
        !cox_ends_with(name, ".") && !cox_host_names_include(names, name) &&
        cox_endpoint_parse(name, &parsed, &(struct cox_error){0}) == 0)
        cox_strv_take(names, name);
    else
        free(name);
}

/* The words of the line at `*text`, without its comment. False at the end. */
static bool next_line(const char **text, struct cox_strv *words)
{
    cox_strv_free(words);
    const char *at = *text;
    if (!*at)
        return false;
    while (!strchr("#;\n", *(at += strspn(at, " \t\r")))) {
        size_t length = strcspn(at, " \t\r#;\n");
        cox_strv_take(words, cox_memdup(at, length));
        at += length;
    }
    at += strcspn(at, "\n");
    *text = at + (*at == '\n');
    return true;
}

void cox_host_names_derive(const char *host_name, const char *hosts, const char *resolver,
                           struct cox_strv *names)
{
    char *label = cox_memdup(host_name, strcspn(host_name, "."));
    struct cox_strv words = {0};
    if (strchr(host_name, '.'))
        add(names, cox_strdup(host_name));
    while (next_line(&hosts, &words)) {
        bool ours =
            cox_host_names_include(&words, host_name) || cox_host_names_include(&words, label);
        for (size_t i = 1; ours && i < words.count; i++)
            add(names, cox_strdup(words.items[i]));
    }
    add(names, cox_strdup(label));
    while (next_line(&resolver, &words)) {
        for (size_t i = 1; i < words.count && (cox_streq(words.items[0], "search") ||
                                               cox_streq(words.items[0], "domain"));
             i++)
            add(names, cox_strdupf("%s.%s", label, words.items[i]));
    }
    add(names, cox_strdupf("%s.local", label));
    free(label);
}

void cox_host_names_of_machine(struct cox_strv *names)
{
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, HOST_NAME_MAX);
    struct cox_buf hosts = {0};
    struct cox_buf resolver = {0};
    cox_file_read("/etc/hosts", MAX_FILE_BYTES, &hosts, &(struct cox_error){0});
    cox_file_read("/etc/resolv.conf", MAX_FILE_BYTES, &resolver, &(struct cox_error){0});
    cox_host_names_derive(host_name, cox_buf_str(&hosts), cox_buf_str(&resolver), names);
    cox_buf_free(&hosts);
    cox_buf_free(&resolver);
}
