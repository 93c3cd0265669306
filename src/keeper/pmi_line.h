/* pmi_line.h - one line of the PMI-1 wire protocol: `key=value` words, separated by blanks. */
#ifndef COX_PMI_LINE_H
#define COX_PMI_LINE_H

#include <stdbool.h>
#include <stddef.h>

enum { COX_PMI_MAX_LINE_BYTES = 4096, COX_PMI_MAX_FIELDS = 16 };

struct cox_pmi_line {
    char text[COX_PMI_MAX_LINE_BYTES + 1];
    struct {
        size_t key, value; /* offsets into `text` */
    } fields[COX_PMI_MAX_FIELDS];
    size_t field_count;
};

/* Parse `size` bytes, without their newline. The fields `value` and `message` run to the end of the
 * line, blanks included. False if it is empty, over a limit or otherwise malformed. */
bool cox_pmi_line_parse(const char *data, size_t size, struct cox_pmi_line *line);

const char *cox_pmi_line_get(const struct cox_pmi_line *line, const char *key); /* or NULL */

#endif
