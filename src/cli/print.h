/* print.h - messages and results. All text is escaped here, so callers pass it as it is. */
#ifndef COX_PRINT_H
#define COX_PRINT_H

#include "base/json.h"
#include "base/units.h"

#include <stdio.h>

enum cox_colour { COX_PLAIN_TEXT, COX_BOLD, COX_DIM, COX_RED, COX_GREEN, COX_YELLOW, COX_CYAN };

/* True on a terminal, unless NO_COLOR is set or TERM is dumb. */
bool cox_colour_enabled(FILE *stream);
enum cox_colour cox_state_colour(const char *state); /* of a job, task or host */
/* Write `text` escaped, and in colour if the stream shows it. */
void cox_print_text(FILE *stream, enum cox_colour colour, const char *text);

/* Flush standard output, and fail if any write to it has failed. */
int cox_print_flush(struct cox_error *err);

/* On standard error: "cox: MESSAGE", then "hint: HINT" if there is one. */
void cox_print_error(const struct cox_error *err);
/* On standard error: "cox: TEXT". */
void cox_print_note(const char *fmt, ...) COX_PRINTF(1, 2);

/* Append `value` as JSON in which no character can drive a terminal. */
void cox_json_format(const json_t *value, bool indented, struct cox_buf *out);
/* The result of --json, indented, on standard output. */
void cox_print_json(const json_t *value);

/* The same for an array that is printed as it comes. `*count` starts at 0. */
void cox_print_json_item(const json_t *value, size_t *count);
void cox_print_json_end(size_t count);

/* Seconds since 1970 in local time: "14:02:11" today, "Mar  3 14:02" this year, or "2024-03-03". */
struct cox_label cox_time_label(double seconds);

#endif
