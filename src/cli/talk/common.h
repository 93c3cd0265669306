/* common.h - what the commands for messages and attributes share. */
#ifndef COX_CLI_TALK_COMMON_H
#define COX_CLI_TALK_COMMON_H

#include "cli/command.h"

extern const char cox_talk_group[];

/* `word`, or if that is NULL standard input, of which at most `limit_bytes` + 1 are read. */
int cox_talk_read_value(const char *word, size_t limit_bytes, struct cox_buf *value,
                        struct cox_error *err);
/* The bytes as they are. A terminal gets them escaped, and as a line. */
int cox_talk_write_value(const struct cox_buf *value, struct cox_error *err);
/* --timeout, or -1 without it. Returns 0, or the exit code for wrong usage. */
int cox_talk_timeout(const struct cox_args *args, int64_t *timeout_ms);
/* What a command returns for this error: a timeout is printed here, and has a code of its own. */
int cox_talk_failure(const struct cox_error *err);

#endif
