#include "cli/step_hosts.h"

#include "base/fs.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/spec.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILE_BYTES = 16 << 20 };

static const char blanks[] = " \t";

uint32_t cox_job_host_count(void)
{
    const char *text = getenv("COX_HOST_COUNT");
    int64_t count = 0;
    return text && cox_parse_int(text, 1, COX_MAX_HOSTS, &count) ? (uint32_t)count : 1;
}

static bool parse_count(const char *text, size_t size, int64_t least, uint32_t *count)
{
    char *copy = cox_memdup(text, size);
    int64_t number = 0;
    bool good = cox_parse_int(copy, least, COX_MAX_RANKS, &number);
    free(copy);
    *count = (uint32_t)number;
    return good;
}

int cox_step_hosts_set_count(struct cox_step_hosts *hosts, const char *option, const char *value,
                             struct cox_error *err)
{
    size_t length = strcspn(value, "-");
    const char *most = value[length] ? value + length + 1 : value;
    if (!parse_count(value, length, 1, &hosts->least) ||
        !parse_count(most, strlen(most), hosts->least, &hosts->most))
        return cox_fail(err, EINVAL, "%s must be a number or a range such as 2-4, not '%.80s'",
                        option, value);
    uint32_t count = cox_job_host_count();
    if (hosts->least > count && count == 1)
        return cox_fail(err, EINVAL, "%s asks for %u hosts, but the job has one", option,
                        hosts->least);
    if (hosts->least > count)
        return cox_fail(err, EINVAL, "%s asks for %u hosts, but the job has %u", option,
                        hosts->least, count);
    return 0;
}

int cox_step_hosts_set_first(struct cox_step_hosts *hosts, const char *value, struct cox_error *err)
{
    uint32_t count = cox_job_host_count();
    if (!parse_count(value, strlen(value), 0, &hosts->first) || hosts->first >= count)
        return cox_fail(err, EINVAL, "the job's hosts are numbered from 0 to %u, not '%.80s'",
                        count - 1, value);
    return 0;
}

/* A name that repeats the one before it is counted in, so that a line for each rank costs little.
 */
static int add_name(struct cox_step_hosts *hosts, const char *name, uint32_t ranks,
                    struct cox_error *err)
{
    size_t count = hosts->names.count;
    if (count > hosts->earlier_names && cox_streq(hosts->names.items[count - 1], name)) {
        uint32_t *last = &hosts->ranks[count - 1];
        *last = COX_MIN(COX_MAX(*last, 1) + COX_MAX(ranks, 1), COX_MAX_RANKS);
        return 0;
    }
    if (count >= COX_MAX_HOSTS)
        return cox_fail(err, E2BIG, "there are more than %d hosts", COX_MAX_HOSTS);
    cox_strv_add(&hosts->names, name);
    hosts->ranks = cox_realloc(hosts->ranks, hosts->names.capacity, sizeof(*hosts->ranks));
    hosts->ranks[count] = ranks;
    return 0;
}

static int parse_ranks(const char *text, size_t size, uint32_t *ranks, struct cox_error *err)
{
    if (parse_count(text, size, 1, ranks))
        return 0;
    return cox_fail(err, EINVAL, "'%.*s' is not a number of ranks", (int)COX_MIN(size, 80), text);
}

/* HOSTS[:RANKS], of which `ranks` is the default. */
static int add_item(struct cox_step_hosts *hosts, char *item, uint32_t ranks, struct cox_error *err)
{
    char *colon = strchr(item, ':');
    if (colon) {
        *colon = '\0';
        if (parse_ranks(colon + 1, strcspn(colon + 1, ":"), &ranks, err) < 0)
            return -1;
    }
    struct cox_strv names = {0};
    int result = cox_hostlist_expand(item, &names, err);
    for (size_t i = 0; i < names.count && result == 0; i++)
        result = add_name(hosts, names.items[i], ranks, err);
    cox_strv_free(&names);
    return result;
}

static int add_items(struct cox_step_hosts *hosts, const char *list, uint32_t ranks,
                     struct cox_error *err)
{
    int result = 0;
    for (const char *start = list; *start && result == 0;) {
        const char *end = start;
        for (bool in_range = false; *end && (in_range || *end != ','); end++)
            in_range = *end == '[' || (in_range && *end != ']');
        char *item = cox_memdup(start, (size_t)(end - start));
        result = add_item(hosts, item, ranks, err);
        free(item);
        start = end + (*end != '\0');
    }
    return result;
}

int cox_step_hosts_add_list(struct cox_step_hosts *hosts, const char *list, struct cox_error *err)
{
    return *list ? add_items(hosts, list, 0, err) : cox_fail(err, EINVAL, "no host was named");
}

static int add_line(struct cox_step_hosts *hosts, char *line, struct cox_error *err)
{
    line[strcspn(line, "#")] = '\0';
    char *rest = NULL;
    const char *list = strtok_r(line, blanks, &rest);
    uint32_t ranks = 0;
    for (const char *word; list && (word = strtok_r(NULL, blanks, &rest));) {
        const char *value = word + strcspn(word, "=") + 1;
        if (cox_starts_with(word, "slots=") && parse_ranks(value, strlen(value), &ranks, err) < 0)
            return -1;
    }
    return list ? add_items(hosts, list, ranks, err) : 0;
}

static int add_text(struct cox_step_hosts *hosts, char *text, struct cox_error *err)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *line = text + (cox_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0);
    for (size_t number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (cox_starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        if (add_line(hosts, line, err) < 0)
            return cox_error_prefix(err, "line %zu", number);
        line = next;
    }
    return 0;
}

int cox_step_hosts_add_file(struct cox_step_hosts *hosts, const char *path, struct cox_error *err)
{
    struct cox_buf text = {0};
    size_t before = hosts->names.count;
    int result = cox_file_read(path, MOST_FILE_BYTES, &text, err);
    if (result == 0 && strlen(cox_buf_str(&text)) != text.size)
        result = cox_fail(err, EINVAL, "'%s' is not plain text; save it as UTF-8", path);
    if (result == 0 && text.size && add_text(hosts, text.data, err) < 0)
        result = cox_error_prefix(err, "'%s'", path);
    if (result == 0 && !before && !hosts->names.count)
        result = cox_fail(err, EINVAL, "'%s' names no host", path);
    cox_buf_free(&text);
    return result;
}

void cox_step_hosts_end_program(struct cox_step_hosts *hosts, uint32_t ranks)
{
    if (hosts->names.count == hosts->earlier_names + 1 && !hosts->ranks[hosts->earlier_names])
        hosts->ranks[hosts->earlier_names] = ranks;
    hosts->earlier_names = hosts->names.count;
}

void cox_step_hosts_to_json(const struct cox_step_hosts *hosts, json_t *request)
{
    json_t *ranks = json_array();
    for (size_t i = 0; i < hosts->names.count; i++)
        json_array_append_new(ranks, json_integer(hosts->ranks[i]));
    json_object_set_new(request, "hosts", cox_json_strv(&hosts->names));
    json_object_set_new(request, "host_ranks", ranks);
    json_object_set_new(request, "excluded", cox_json_strv(&hosts->excluded));
    cox_json_set_int(request, "least_hosts", hosts->least);
    cox_json_set_int(request, "most_hosts", hosts->most);
    cox_json_set_int(request, "first_host", hosts->first);
    cox_json_set_bool(request, "hosts_are_advice", hosts->advice);
    cox_json_set_bool(request, "spread", hosts->spread);
    cox_json_set_bool(request, "cyclic", hosts->cyclic);
}

void cox_step_hosts_free(struct cox_step_hosts *hosts)
{
    cox_strv_free(&hosts->names);
    cox_strv_free(&hosts->excluded);
    free(hosts->ranks);
}
