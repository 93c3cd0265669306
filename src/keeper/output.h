/* output.h - carries what a group of ranks writes, from their pipes to files, descriptors
 * or another host.
 *
 * One object serves a job's runs in turn: open, connect each rank, finish, close. */
#ifndef COX_OUTPUT_H
#define COX_OUTPUT_H

#include "link/message.h"
#include "model/task.h"

struct event_base;
struct cox_output_relay;

/* All are called from the loop. Only `drained` may close or destroy the relay. */
struct cox_output_ops {
    void (*grew)(void *arg);                      /* may be NULL */
    void (*trouble)(void *arg, const char *text); /* NULL once it is over */
    void (*failed)(void *arg, const struct cox_error *err);
    void (*drained)(void *arg);
};

struct cox_output_relay *cox_output_create(struct event_base *base);
void cox_output_destroy(struct cox_output_relay *relay); /* accepts NULL */

/* Send the output of `processes` ranks to the task's files. Close it even after a failure. */
int cox_output_open_files(struct cox_output_relay *relay, const struct cox_task *task,
                          uint32_t processes, const struct cox_output_ops *ops, void *arg,
                          struct cox_error *err);
/* Send it to two descriptors, which it takes. If their reader leaves, the ranks get SIGPIPE. */
void cox_output_open_descriptors(struct cox_output_relay *relay, const int fds[2], bool label,
                                 const struct cox_output_ops *ops, void *arg);

/* Send it to the relay of another host, in whole lines and in the form that that one has. */
struct cox_output_remote {
    void (*send)(void *arg, enum cox_output stream, const char *data, size_t size);
    void *arg;
    bool merged, label;
};
void cox_output_open_remote(struct cox_output_relay *relay, const struct cox_output_remote *remote,
                            const struct cox_output_ops *ops, void *arg);
void cox_output_hold(struct cox_output_relay *relay, bool held); /* that host has no room */
void cox_output_shut(struct cox_output_relay *relay, enum cox_output stream); /* or no reader */

/* That host's side. What it injects is held if the relay is stalled, so it must heed that.
 * `changed` is called from the loop when the answers below or cox_output_stalled may have; it may
 * be NULL. */
void cox_output_inject(struct cox_output_relay *relay, enum cox_output stream, const char *data,
                       size_t size);
void cox_output_watch(struct cox_output_relay *relay, void (*changed)(void *arg), void *arg);
bool cox_output_reader_left(const struct cox_output_relay *relay, enum cox_output stream);
bool cox_output_is_merged(const struct cox_output_relay *relay);
bool cox_output_is_labelled(const struct cox_output_relay *relay);

/* Fill `fds` with a rank's standard output and error, which are valid until cox_output_connected.
 */
int cox_output_connect(struct cox_output_relay *relay, uint32_t rank, int fds[2],
                       struct cox_error *err);
void cox_output_connected(struct cox_output_relay *relay);
/* Also read a terminal, as standard output. Takes the non-blocking `master_fd`. */
void cox_output_add_terminal(struct cox_output_relay *relay, int master_fd);

bool cox_output_stalled(const struct cox_output_relay *relay); /* ranks may be blocked on us */
void cox_output_extents(const struct cox_output_relay *relay, struct cox_extent extents[2]);

/* No writer is left: write what the pipes hold, however long that takes, and call `drained`. */
void cox_output_finish(struct cox_output_relay *relay);
/* Returns -1 if output was lost. With `keep_pipes`, a lone rank's serve the next run too. */
int cox_output_close(struct cox_output_relay *relay, bool keep_pipes, struct cox_error *err);

#endif
