/* service.h - the probe's work on a host: files, archives, plots, stacks and shells.
 *
 * The agent forks a child for each stream that the server opens, so a service is plain blocking
 * code, and a hung file system stops only that one request. docs/protocol.md lists them. */
#ifndef COX_SERVICE_H
#define COX_SERVICE_H

#include "base/json.h"

/* Carry out `request` in the child, and return its exit code.
 *
 * `fd` is a blocking socket that carries frames (link/conn.h) with id 0. The service sends one
 * HEAD, any number of DATA of at most 256 KiB, and an END that is empty or holds an error; an END
 * with an error may also come in place of the HEAD. It receives the request's body as DATA and an
 * empty END. If the socket closes before that END, the body is incomplete and the client gone. */
int cox_service_main(int fd, const json_t *request);

/* ferry.c. Copy the output and results of `runs`, each with `run`, `job` and `task`, from one
 * scratch directory to a new one. Their unchanged inputs are removed first. It blocks. */
int cox_service_copy_runs(const json_t *runs, const char *from, const char *to,
                          struct cox_error *err);

#endif
