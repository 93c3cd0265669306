#include "keeper/pmi_line.h"

#include "base/text.h"

#include <string.h>

bool cox_pmi_line_parse(const char *data, size_t size, struct cox_pmi_line *line)
{
    line->field_count = 0;
    if (size > COX_PMI_MAX_LINE_BYTES || memchr(data, '\0', size) || memchr(data, '\n', size))
        return false;
    char *text = line->text;
    memcpy(text, data, size);
    text[size] = '\0';

    for (size_t at = strspn(text, " "); text[at]; at += strspn(text + at, " ")) {
        size_t key = at;
        at += strcspn(text + at, "= ");
        if (at == key || text[at] != '=' || line->field_count == COX_PMI_MAX_FIELDS)
            return false;
        text[at++] = '\0';
        line->fields[line->field_count].key = key;
        line->fields[line->field_count++].value = at;
        if (cox_streq(text + key, "value") || cox_streq(text + key, "message"))
            break;
        at += strcspn(text + at, " ");
        if (text[at])
            text[at++] = '\0';
    }
    return line->field_count > 0;
}

const char *cox_pmi_line_get(const struct cox_pmi_line *line, const char *key)
{
    for (size_t i = 0; i < line->field_count; i++) {
        if (cox_streq(line->text + line->fields[i].key, key))
            return line->text + line->fields[i].value;
    }
    return NULL;
}
