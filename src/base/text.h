/* text.h - showing bytes as text, and reading plain numbers. */
#ifndef COX_TEXT_H
#define COX_TEXT_H

#include "base/buf.h"

#include <stdbool.h>
#include <stdint.h>

/* The length of the valid UTF-8 character at `data`, or 0. `size` is at least 1. */
size_t cox_utf8_decode(const char *data, size_t size, uint32_t *code_point);

/* Append `text` so that it cannot drive a terminal: control characters, direction overrides and
 * invalid bytes become \n, \t or \xNN. */
void cox_text_escape(struct cox_buf *out, const char *text);
char *cox_text_escaped(const char *text); /* the same as a new string */

/* Append `word` so that a POSIX shell reads it back as one word. */
void cox_text_shell_quote(struct cox_buf *out, const char *word);

/* Append one CSV field, quoted as needed, that a spreadsheet will not take for a formula. */
void cox_text_csv_field(struct cox_buf *out, const char *text);

/* Append `text` percent-encoded, for one part of a URL. */
void cox_text_url_encode(struct cox_buf *out, const char *text);

/* True if all of `text` is a decimal integer within [min, max]. */
bool cox_parse_int(const char *text, int64_t min, int64_t max, int64_t *value);

bool cox_starts_with(const char *text, const char *prefix);
bool cox_ends_with(const char *text, const char *suffix);
bool cox_streq(const char *a, const char *b); /* false if either is NULL */

/* A key for a table of names. Not for text that a stranger may choose so that it collides. */
uint64_t cox_text_hash(const char *text);

/* "" for one and "s" otherwise. */
const char *cox_plural(uint64_t count);

#endif
