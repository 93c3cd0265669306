/* labels.h - what is known of a host, such as switch=s1, as a JSON object of ASCII strings. A label
 * with no value, such as `ssd`, has the empty one. */
#ifndef COX_LABELS_H
#define COX_LABELS_H

#include "base/json.h"

enum { COX_MAX_LABELS = 64, COX_MAX_LABEL_BYTES = 128 /* of a name, and of a value */ };

/* Apply changes parted by commas or spaces: NAME=VALUE, NAME, or NAME- to take one away. After a
 * failure the earlier ones have been made. */
int cox_labels_change(json_t *labels, const char *changes, struct cox_error *err);
/* Append "a=1,b", sorted by name. */
void cox_labels_format(const json_t *labels, struct cox_buf *out);

#endif
