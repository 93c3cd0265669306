/* stdin.h - our standard input, passed to the job that `cox run` is attached to.
 *
 * Only what the program reads is taken from a file, pipe or socket. The rest stays there for
 * whoever reads next, such as the shell loop around us. */
#ifndef COX_RUN_STDIN_H
#define COX_RUN_STDIN_H

#include "cli/client.h"

bool cox_stdin_exists(void); /* false for /dev/null */
/* Pass it on in the background, for as long as this process lives. */
int cox_stdin_start(int64_t job, struct cox_error *err);
/* The job has ended, having read so much in all. Take that, and nothing more. */
void cox_stdin_settle(int64_t read_bytes);
/* We are leaving a job that goes on: give it the end of its input. */
void cox_stdin_close(struct cox_client *client);

#endif
