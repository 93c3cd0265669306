/* source.h - the bytes of a file or a pipe that may be compressed by gzip or zstd. It blocks. */
#ifndef COX_SOURCE_H
#define COX_SOURCE_H

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { COX_MOST_LINE_BYTES = 1 << 20, COX_SNIFF_BYTES = 4096 };

struct cox_source;

struct cox_source *cox_source_open(const char *path, struct cox_error *err); /* "-" is stdin */
struct cox_source *cox_source_adopt(int fd, const char *name);               /* takes `fd` */
void cox_source_destroy(struct cox_source *source);

const char *cox_source_name(const struct cox_source *source);
bool cox_source_is_file(const struct cox_source *source); /* a regular one, which will end */

/* The first bytes, with a NUL after them, and not taken: COX_SNIFF_BYTES unless it is shorter, or
 * is a pipe that has given a whole line and then paused. A UTF-8 byte-order mark is dropped. */
int cox_source_peek(struct cox_source *source, const char **data, size_t *size,
                    struct cox_error *err);
/* At least one byte; 0 at the end; -1. */
ssize_t cox_source_read(struct cox_source *source, char *data, size_t size, struct cox_error *err);
/* 1 with the next line, which has no line end, may be changed, and lasts until the next call; 0 at
 * the end; or -1, also past COX_MOST_LINE_BYTES. Do not mix it with cox_source_read. */
int cox_source_line(struct cox_source *source, char **line, size_t *size, struct cox_error *err);
uint64_t cox_source_line_number(const struct cox_source *source); /* of that line */
bool cox_source_line_ended(const struct cox_source *source);      /* it had its newline */

/* Whether the next read would wait for a tenth of a second: the time to flush a recorder. */
bool cox_source_is_quiet(struct cox_source *source);
/* After the end: whether a compressed stream broke off there. */
bool cox_source_was_cut(const struct cox_source *source);

#endif
