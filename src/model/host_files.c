#include "model/host_files.h"

#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/encoding.h"
#include "model/labels.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_NAMES = 4 * COX_MAX_HOSTS, MAX_CHANGES_BYTES = 16 << 10, MAX_SLOTS = 1000000 };

static const char blanks[] = " \t\f\v";

typedef int line_reader(void *arg, char *line, struct cox_error *err);

static int make_plain(struct cox_buf *text, struct cox_error *err)
{
    const char *document = cox_encoding_document(text);
    if (document)
        return cox_fail(err, EINVAL, "it is %s, not plain text", document);
    if (cox_encoding_to_utf8(text, err) < 0)
        return -1;
    if (strlen(cox_buf_str(text)) != text->size)
        return cox_fail(err, EINVAL, "it is not text: it holds a NUL byte");
    cox_encoding_unix_lines(text, true);
    /* What is pasted from a web page has spaces that do not break. */
    for (char *at = text->data; at && (at = strstr(at, "\xc2\xa0"));)
        memset(at, ' ', 2);
    return 0;
}

/* Pass on each line that is not empty, without its comment and the blanks around it. */
static int read_lines(struct cox_buf *text, line_reader *read_line, void *arg,
                      struct cox_error *err)
{
    int result = make_plain(text, err);
    struct cox_buf line = {0};
    size_t number = 0;
    for (const char *at = cox_buf_str(text); result == 0 && *at;) {
        size_t size = strcspn(at, "#\n");
        while (size && strchr(blanks, at[size - 1]))
            size--;
        bool joined = size && at[size - 1] == '\\';
        cox_buf_add(&line, at, size - joined);
        at = strchrnul(at, '\n');
        at += *at == '\n';
        number++;
        if (joined && *at)
            continue;
        size_t indent = strspn(cox_buf_str(&line), blanks);
        if (indent < line.size && read_line(arg, line.data + indent, err) < 0)
            result = cox_error_prefix(err, "line %zu", number);
        cox_buf_truncate(&line, 0);
    }
    cox_buf_free(&line);
    return result;
}

/* Cut the next word from `*line`, or return NULL. Blanks beside an = do not end a word. */
static char *next_word(char **line)
{
    char *word = *line + strspn(*line, blanks);
    char *from = word;
    char *to = word;
    while (*from) {
        size_t gap = strspn(from, blanks);
        from += gap;
        if (gap && *from != '=' && to[-1] != '=')
            break;
        if (*from)
            *to++ = *from++;
    }
    *to = '\0';
    *line = from;
    return *word ? word : NULL;
}

static int count_names(size_t *count, const struct cox_strv *names, struct cox_error *err)
{
    *count += names->count;
    return *count > MAX_NAMES ? cox_fail(err, E2BIG, "there are over %d names in all", MAX_NAMES)
                              : 0;
}

struct host_file {
    json_t *hosts;
    size_t name_count;
};

static int read_slots(const char *text, int64_t *slots, struct cox_error *err)
{
    if (cox_parse_int(text, 1, MAX_SLOTS, slots))
        return 0;
    return cox_fail(err, EINVAL, "'%.100s' is not a number of slots", text);
}

static int read_attribute(char *word, int64_t *slots, struct cox_error *err)
{
    const char *name = strsep(&word, "=");
    if (!strcasecmp(name, "slots") || !strcasecmp(name, "cpus") || !strcasecmp(name, "cpu"))
        return read_slots(word, slots, err);
    if (!strcasecmp(name, "max_slots") || !strcasecmp(name, "max-slots"))
        return 0;
    cox_fail(err, EINVAL, "a host file has no setting '%.100s'", name);
    return cox_error_hint(err, "only slots=N may follow a host; users and ports go in your ssh "
                               "configuration, and labels in `cox hosts label --file`");
}

static int read_host_line(void *arg, char *line, struct cox_error *err)
{
    struct host_file *file = arg;
    struct cox_strv names = {0};
    int result = 0;
    for (char *word; result == 0 && (word = next_word(&line));) {
        int64_t slots = 0;
        if (strchr(word, '=')) {
            result = read_attribute(word, &slots, err);
        } else {
            cox_strv_free(&names);
            result = cox_hostlist_expand(strsep(&word, ":"), &names, err);
            if (result == 0 && word)
                result = read_slots(word, &slots, err);
        }
        if (result == 0)
            result = count_names(&file->name_count, &names, err);
        for (size_t i = 0; result == 0 && i < names.count; i++) {
            if (slots || !json_object_get(file->hosts, names.items[i]))
                json_object_set_new_nocheck(file->hosts, names.items[i], json_integer(slots));
        }
    }
    cox_strv_free(&names);
    return result;
}

int cox_host_file_parse(struct cox_buf *text, json_t *hosts, struct cox_error *err)
{
    struct host_file file = {.hosts = hosts};
    if (read_lines(text, read_host_line, &file, err) < 0)
        return -1;
    return file.name_count ? 0 : cox_fail(err, EINVAL, "it names no host");
}

int cox_labelling_add(struct cox_labelling *labelling, const char *hosts, const char *changes,
                      struct cox_error *err)
{
    if (strlen(changes) > MAX_CHANGES_BYTES)
        return cox_fail(err, E2BIG, "the labels take over %d bytes", MAX_CHANGES_BYTES);
    json_t *trial = json_object();
    int result = cox_labels_change(trial, changes, err);
    json_decref(trial);
    if (result < 0)
        return -1;
    size_t count = labelling->count++;
    if ((count & (count - 1)) == 0)
        labelling->rules = cox_realloc(labelling->rules, count * 2 + 1, sizeof(*labelling->rules));
    struct cox_label_rule *rule = &labelling->rules[count];
    *rule = (struct cox_label_rule){.changes = cox_strdup(changes)};
    if (cox_hostlist_expand(hosts, &rule->hosts, err) < 0)
        return -1;
    return count_names(&labelling->name_count, &rule->hosts, err);
}

void cox_labelling_free(struct cox_labelling *labelling)
{
    for (size_t i = 0; i < labelling->count; i++) {
        cox_strv_free(&labelling->rules[i].hosts);
        free(labelling->rules[i].changes);
    }
    free(labelling->rules);
    *labelling = (struct cox_labelling){0};
}

static int read_label_line(void *labelling, char *line, struct cox_error *err)
{
    char *hosts = next_word(&line);
    if (strchr(hosts, '=')) {
        cox_fail(err, EINVAL, "it starts with '%.100s' and not with hosts", hosts);
        return cox_error_hint(err, "write lines like `node[01-16] rack=r1,ssd`; a Slurm "
                                   "topology.conf is read with --topology");
    }
    if (cox_ends_with(hosts, ":"))
        hosts[strlen(hosts) - 1] = '\0';
    struct cox_buf changes = {0};
    for (const char *word; (word = next_word(&line));) {
        if (!cox_streq(word, "(null)")) /* sinfo's word for no features */
            cox_buf_addf(&changes, "%s ", word);
    }
    int result = cox_labelling_add(labelling, hosts, cox_buf_str(&changes), err);
    cox_buf_free(&changes);
    return result;
}

int cox_label_table_parse(struct cox_buf *text, struct cox_labelling *labelling,
                          struct cox_error *err)
{
    if (read_lines(text, read_label_line, labelling, err) < 0)
        return -1;
    return labelling->count ? 0 : cox_fail(err, EINVAL, "it names no host");
}

/* The file is read twice, since a switch may be named before the one above it. */
struct topology {
    json_t *uplinks; /* by switch: the first that lists it */
    size_t name_count;
    struct cox_labelling *labelling; /* NULL the first time */
};

struct topology_line {
    const char *switch_name, *block_name, *nodes, *switches;
};

static int split_topology_line(char *line, struct topology_line *fields, struct cox_error *err)
{
    const char *unused = NULL;
    const struct {
        const char *key, **value;
    } keys[] = {
        {"SwitchName", &fields->switch_name},
        {"BlockName", &fields->block_name},
        {"Nodes", &fields->nodes},
        {"Switches", &fields->switches},
        {"LinkSpeed", &unused},
        {"BlockSizes", &unused},
        {"Level", &unused},
        {"BlockIndex", &unused},
        {"BlockSize", &unused}, /* from scontrol */
    };
    for (char *word; (word = next_word(&line));) {
        const char *key = strsep(&word, "=");
        size_t i = 0;
        while (i < COX_COUNT(keys) && strcasecmp(keys[i].key, key) != 0)
            i++;
        if (!word || i == COX_COUNT(keys)) {
            cox_fail(err, EINVAL, "'%.100s' is not a setting of a topology.conf", key);
            return cox_error_hint(err, "a line is like `SwitchName=s1 Nodes=node[01-16]`");
        }
        if (strchr(word, '='))
            return cox_fail(err, EINVAL, "%s has no value", keys[i].key);
        if (word[0] == '"' && cox_ends_with(word + 1, "\"")) {
            word[strlen(word) - 1] = '\0';
            word++;
        }
        *keys[i].value = *word && !cox_streq(word, "(null)") ? word : NULL;
    }
    const char *name = fields->switch_name ? fields->switch_name : fields->block_name;
    if (name && strchr(name, ','))
        return cox_fail(err, EINVAL, "'%.100s' is more than one name", name);
    if (fields->switches ? !fields->switch_name : fields->nodes && !name)
        return cox_fail(err, EINVAL, "it has no SwitchName");
    return 0;
}

static int note_uplinks(struct topology *topology, const struct topology_line *fields,
                        struct cox_error *err)
{
    struct cox_strv below = {0};
    int result = cox_hostlist_expand(fields->switches, &below, err);
    if (result == 0)
        result = count_names(&topology->name_count, &below, err);
    json_t *name = cox_json_str(fields->switch_name);
    for (size_t i = 0; result == 0 && i < below.count; i++) {
        if (!json_object_get(topology->uplinks, below.items[i]))
            json_object_set_nocheck(topology->uplinks, below.items[i], name);
    }
    json_decref(name);
    cox_strv_free(&below);
    return result;
}

static int read_topology_line(void *arg, char *line, struct cox_error *err)
{
    struct topology *topology = arg;
    struct topology_line fields = {0};
    if (split_topology_line(line, &fields, err) < 0)
        return -1;
    /* Above the lowest switches, `scontrol show topology` lists the nodes as well. */
    if (fields.switches)
        return topology->labelling ? 0 : note_uplinks(topology, &fields, err);
    if (!fields.nodes || !topology->labelling)
        return 0;
    const char *name = fields.switch_name;
    const char *uplink = name ? cox_json_word(topology->uplinks, name) : NULL;
    char *changes = !name    ? cox_strdupf("block=%s", fields.block_name)
                    : uplink ? cox_strdupf("switch=%s uplink=%s", name, uplink)
                             : cox_strdupf("switch=%s uplink-", name);
    int result = cox_labelling_add(topology->labelling, fields.nodes, changes, err);
    free(changes);
    return result;
}

int cox_topology_parse(struct cox_buf *text, struct cox_labelling *labelling, struct cox_error *err)
{
    struct topology topology = {.uplinks = json_object()};
    int result = read_lines(text, read_topology_line, &topology, err);
    topology.labelling = labelling;
    if (result == 0)
        result = read_lines(text, read_topology_line, &topology, err);
    json_decref(topology.uplinks);
    if (result == 0 && !labelling->count)
        return cox_fail(err, EINVAL, "it has no line with Nodes=");
    return result;
}
