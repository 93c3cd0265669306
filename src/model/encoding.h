/* encoding.h - text files as editors and spreadsheets save them. */
#ifndef COX_ENCODING_H
#define COX_ENCODING_H

#include "base/buf.h"

#include <stdbool.h>

/* What a file that is not plain text is, by its first bytes: "a zip file or a workbook (.xlsx)".
 * NULL if it is none that we know. */
const char *cox_encoding_document(const struct cox_buf *text);

/* Turn UTF-16 and UTF-32 into UTF-8, and drop a byte-order mark and the end mark of DOS. Other
 * bytes stay as they are. Returns 1 if anything changed, 0 if not, and -1 if the text is damaged.
 */
int cox_encoding_to_utf8(struct cox_buf *text, struct cox_error *err);

/* Turn CRLF into LF up to the first NUL, and a lone CR too with `lone_cr`. True if there was any.
 */
bool cox_encoding_unix_lines(struct cox_buf *text, bool lone_cr);

/* The number, from 1, of the line of `text` that `at` points into. */
size_t cox_line_number(const char *text, const char *at);

#endif
