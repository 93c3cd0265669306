#include "model/labels.h"

#include "base/mem.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const char separators[] = ", \t\r\n";

/* Nothing that a constraint or a list uses as punctuation. */
static bool is_plain(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("._-:/+@", *at))
            return false;
    }
    return strlen(text) <= COX_MAX_LABEL_BYTES;
}

static int change_one(json_t *labels, const char *change, size_t size, struct cox_error *err)
{
    char *name = cox_memdup(change, size);
    char *value = name + strcspn(name, "=");
    bool removal = !*value && name[size - 1] == '-';
    if (*value)
        *value++ = '\0';
    else if (removal)
        name[size - 1] = '\0';

    int result = 0;
    /* A name that ends in a dash would be listed as a removal. */
    if (!isalnum((unsigned char)name[0]) || !is_plain(name) || !is_plain(value) ||
        name[strlen(name) - 1] == '-') {
        cox_fail(err, EINVAL, "'%.*s' is not a label", (int)COX_MIN(size, 200), change);
        result = cox_error_hint(err,
                                "write NAME=VALUE or NAME, each of up to %d letters, digits and "
                                ". _ - : / + @; NAME- takes a label away",
                                COX_MAX_LABEL_BYTES);
    } else if (removal) {
        json_object_del(labels, name);
    } else if (json_object_size(labels) >= COX_MAX_LABELS && !json_object_get(labels, name)) {
        result = cox_fail(err, E2BIG, "there can be no more than %d labels", COX_MAX_LABELS);
    } else {
        cox_json_set_str(labels, name, value);
    }
    free(name);
    return result;
}

int cox_labels_change(json_t *labels, const char *changes, struct cox_error *err)
{
    for (const char *at = changes; *(at += strspn(at, separators));) {
        size_t size = strcspn(at, separators);
        if (change_one(labels, at, size, err) < 0)
            return -1;
        at += size;
    }
    return 0;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void cox_labels_format(const json_t *labels, struct cox_buf *out)
{
    const char **names = cox_alloc(json_object_size(labels), sizeof(*names));
    size_t count = 0;
    for (void *at = json_object_iter((json_t *)labels); at;
         at = json_object_iter_next((json_t *)labels, at))
        names[count++] = json_object_iter_key(at);
    qsort(names, count, sizeof(*names), compare_names);
    for (size_t i = 0; i < count; i++) {
        const char *value = cox_json_word(labels, names[i]);
        cox_buf_addf(out, "%s%s", i ? "," : "", names[i]);
        if (value && *value)
            cox_buf_addf(out, "=%s", value);
    }
    free(names);
}
