/* cox.h - let a running program be watched and steered through Coxswain, and let it grow.
 *
 *     cc prog.c $(pkg-config --cflags --libs cox)
 *
 *     double omega = 1.0;
 *     cox_init();
 *     cox_param_double("omega", &omega, 0.1, 1.9);
 *     while (!converged) {
 *         cox_series("residual", relax(omega), COX_MAX);
 *         cox_step();
 *     }
 *     cox_finish();
 *
 * It works with any MPI or none. Outside Coxswain nothing is published and nothing changes, so one
 * binary runs everywhere. Call it from one thread at a time, except for the part on contexts.
 *
 * A name has 1 to 63 bytes: letters, digits, `_`, `-` and `.`, and a letter first. Strings are
 * copied. A function that returns int gives 0, or -1 with cox_last_error() set, unless it says
 * otherwise. */
#ifndef COX_H
#define COX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Starting, stepping and finishing */

/* Call it on every rank, before or after MPI_Init. Returns 1 if the program can now be watched and
 * steered, and 0 if it runs outside Coxswain or was turned away; cox_last_error() says which. */
int cox_init(void);
/* For a rank that will not call cox_step(), before it has. It is never steered or waited for, and
 * may still publish. Implies cox_init(). */
void cox_opt_out(void);
/* Leave. Ending the process does the same. */
void cox_finish(void);

/* Call it equally often on every rank, where the program can take a change. Parameters change,
 * actions run, objects move and the program pauses only in here, and in the same call on every
 * rank. Returns how many changes this rank took. With none it costs a store and a load.
 *
 * To be paused or balanced, a rank must not get here with requests pending that another rank needs
 * in order to get here too. */
int cox_step(void);
/* How often cox_step() has been called. Inside an action, that includes the present call. */
int64_t cox_step_count(void);

/* This process's number, and how many there are; 0 and 1 outside Coxswain. */
int cox_rank(void);
int cox_rank_count(void);

const char *cox_last_error(void); /* the calling thread's; never NULL */

/* Parameters
 *
 * Register the same ones on every rank. The variable holds its first value, and must last until
 * cox_finish(). Both ends of a range are allowed, and those of a double may be infinite. */

int cox_param_double(const char *name, double *value, double min, double max);
int cox_param_int(const char *name, int *value, int min, int max);
int cox_param_int64(const char *name, int64_t *value, int64_t min, int64_t max);
int cox_param_bool(const char *name, bool *value);
/* `*index` counts from 0 among `choices`, such as "jacobi|sor". */
int cox_param_choice(const char *name, int *index, const char *choices);
/* `capacity` includes the final NUL. */
int cox_param_text(const char *name, char *value, size_t capacity);

/* A sentence for users about a parameter or an action that has been registered. */
int cox_describe(const char *name, const char *help);

/* Actions
 *
 * `arguments` is NULL, or a list such as "atoms: particles(gas), force: double -5..5 = 1". Each has
 * a name, a type, perhaps a range, and perhaps a default, without which it must be given.
 *
 *     double, int      read with cox_arg_double and cox_arg_int
 *     bool             cox_arg_int
 *     text, a|b|c      cox_arg_text
 *     ints             a list, typed as 1,5-9: cox_arg_ints
 *     particles(NAME)  the same, and in the console the chosen particles of that set
 *     region(NAME)     rectangles, typed as X0,Y0,X1,Y1,..., and in the console the selection on
 *                      that field: cox_arg_region
 *
 * `run` is called inside cox_step(), on every rank or on those that the user chose. One that calls
 * a collective must not be sent to chosen ranks: start `arguments` with "all ranks;" to forbid it.
 */

typedef void cox_action_fn(void *user);
int cox_action(const char *name, const char *arguments, cox_action_fn *run, void *user);

struct cox_rect {
    double x0, y0, x1, y1; /* x0 <= x1 and y0 <= y1 */
};

/* Inside an action. An unknown name gives 0 or "", and what is pointed to lasts until the action
 * returns. The last two return the count. */
double cox_arg_double(const char *name);
int64_t cox_arg_int(const char *name);
const char *cox_arg_text(const char *name);
size_t cox_arg_ints(const char *name, const int64_t **items);
size_t cox_arg_region(const char *name, const struct cox_rect **items);

/* Inside an action or a handler, at most once: answer with up to 1 MiB, or say why it failed. */
int cox_reply(const char *text);
int cox_reply_data(const void *data, size_t size);
int cox_refuse(const char *why);
/* In their place: returns a token, or -1, and the asker waits until cox_reply_to() is given it. */
int64_t cox_reply_later(void);
int cox_reply_to(int64_t token, const void *data, size_t size);

/* Handlers, for `cox ccs`
 *
 * A handler is an action that takes plain bytes, and whose name may have up to 31 of any printable
 * ASCII. `merge` says how the replies of several ranks become one; numbers are in the host's byte
 * order, and are merged element by element. */

enum cox_merge {
    COX_MERGE_CONCAT, /* in the order of the ranks */
    COX_MERGE_SUM_INT,
    COX_MERGE_MIN_INT,
    COX_MERGE_MAX_INT,
    COX_MERGE_SUM_DOUBLE,
    COX_MERGE_MIN_DOUBLE,
    COX_MERGE_MAX_DOUBLE,
    COX_MERGE_AND, /* bit by bit */
    COX_MERGE_OR
};

typedef void cox_handler_fn(void *user, const void *data, size_t size);
int cox_ccs_handler(const char *name, cox_handler_fn *run, void *user, enum cox_merge merge);

/* Promise that an action or a handler changes nothing. Its calls are then left out of the journal,
 * which a client that asks every second would otherwise fill, and out of cox_step()'s count. */
int cox_read_only(const char *name);

/* Publishing
 *
 * None of these waits for a viewer or another rank. Those that return nothing pass over bad
 * arguments, and set cox_last_error(). What is published belongs to step cox_step_count(), and is
 * shown once the rank has come to the next. A rank that has opted out counts its calls instead. */

enum cox_reduction { COX_SUM, COX_MIN, COX_MAX, COX_MEAN, COX_EACH };

/* All the values of one step, from any rank, are reduced to one. COX_EACH keeps each rank's last.
 */
void cox_series(const char *name, double value, enum cox_reduction reduction);
/* From 0 to 1. The job's is the least among the ranks that say. */
void cox_progress(double done);
/* A line of up to 255 bytes, for `cox jobs`. The job's is that of the lowest rank that has one. */
void cox_status(const char *text);

/* Whether a field or a set of particles would be copied in this step. Ask in order to save the work
 * of preparing it, and on a rank that may have none of it to give. Ranks may get different answers.
 */
bool cox_watched(const char *name);
/* One of this rank's tiles of a 2-D field: `ny` rows of `nx` values, with `stride` values from the
 * start of one row to the next, or 0 for `nx`. It covers x0 to x1 and y0 to y1 of the world, and
 * values[0] is at the corner (x0, y0). Tiles may differ in size and resolution. */
void cox_field(const char *name, const double *values, int nx, int ny, int stride, double x0,
               double y0, double x1, double y1);
void cox_field_float(const char *name, const float *values, int nx, int ny, int stride, double x0,
                     double y0, double x1, double y1);
/* Some of this rank's particles. `values` give them colours, and may be NULL. So may `ids`, which
 * then count from 0 on each rank. `stride_bytes` is 0 for plain arrays, or else the size of the
 * struct that all four point into. */
void cox_particles(const char *name, size_t count, const int64_t *ids, const double *x,
                   const double *y, const double *values, size_t stride_bytes);
/* While the program is paused, `draw` is called inside cox_step() when a viewer wants a picture. It
 * publishes this rank's fields and particles, and must not wait for another rank. */
void cox_on_redraw(cox_action_fn *draw, void *user);

/* Up to 1 MiB for a panel or a client that listens for `tag`. The first goes from this rank alone.
 * The second is joined with the same call of every other rank that steps, in the order of the
 * ranks. Both return 0 for what is on its way, and 1 for what was dropped because it came too fast,
 * or outside Coxswain. */
int cox_publish(const char *tag, const void *data, size_t size);
int cox_publish_gathered(const char *tag, const void *data, size_t size);

/* Utilisation and queue length are measured without these, from MPI where there is one. A program
 * that spins or queues work by other means can say when it waits, and how much waits for it. */
void cox_waiting(bool waiting);
void cox_queue_length(int64_t length);

/* A panel of the program's own, for the job's page: a JavaScript module of up to 1 MiB, as
 * described in cox-panel.d.ts. Only rank 0's call counts, once, and only that rank reads the file.
 */
int cox_panel(const char *source);
int cox_panel_file(const char *path);

/* Objects that can move
 *
 * An object is a piece of the work, with an id from 0 to 2^53 that no other on any rank has. A
 * balance moves objects from busy ranks to idle ones, inside cox_step(), by three functions:
 *
 *     pack      on the old owner: describe the object with cox_pack(), and keep it for now
 *     unpack    on the new owner: make a copy from the `size` bytes that cox_unpack() gives
 *     moved     then on every rank, for each object that has moved, in one order: note its new
 *               owner, and if `from` is this rank, free it
 *
 * The first two return 0. If one returns anything else, having made nothing, the object stays where
 * it was. None of the three may wait for another rank, or add or remove objects. A rank that does
 * not call cox_objects() is given none, and outside Coxswain nothing moves. */

typedef int cox_pack_fn(void *user, int64_t id);
typedef int cox_unpack_fn(void *user, int64_t id, size_t size);
typedef void cox_moved_fn(void *user, int64_t id, int from, int to);
int cox_objects(cox_pack_fn *pack, cox_unpack_fn *unpack, cox_moved_fn *moved, void *user);

/* Inside `pack` and `unpack`, as often as needed: the object's next `size` bytes. */
int cox_pack(const void *data, size_t size);
int cox_unpack(void *data, size_t size);

/* This rank has made an object, or has done with it. One that moves needs neither call. */
int cox_object_add(int64_t id);
int cox_object_remove(int64_t id);

/* Put these around the work on an object, as often in a step as you like; a begin also ends the one
 * before. They count the calling thread's CPU time, and at most steps do nothing. */
void cox_object_begin(int64_t id);
void cox_object_end(void);
/* Add to the object's time in this step what that clock misses, such as the work of a GPU. */
void cox_object_cost(int64_t id, double seconds);

/* Balance whenever the busiest rank stays this far above the mean, as 0.2 for 20%, or with 0 only
 * when asked. One rank's call is enough, and `cox balance --auto` overrules it. */
int cox_balance_above(double threshold);

/* Contexts
 *
 * A job is a context of tasks, each a run of a program. A task can spawn more through the queue,
 * and talk to any other. A task is known by its number: 3 is what commands call 7.3.
 *
 *     const char *cell[] = {"./cell", "17", NULL};
 *     int child = cox_spawn("-n 4 --mem 1G", cell);
 *     if (child < 0 || cox_wait(child, COX_FOREVER, NULL) < 0)
 *         fprintf(stderr, "%s\n", cox_last_error());
 *
 * The functions from here on need no cox_init(). Any rank, thread or forked child may call them at
 * any time, and acts for its whole task. Each takes effect once, and outlasts a signal's handler
 * and a restart of the server. A task that is blocked in one lends its CPUs to its context.
 *
 * A timeout is in seconds: 0 does not wait, and COX_FOREVER has no end. A failure gives -1 or NULL,
 * and sets cox_last_error() and errno:
 *
 *     ENOTCONN    the program runs outside Coxswain
 *     ETIMEDOUT   the timeout has passed
 *     ESRCH       the task that was to send or receive has ended
 *     EDEADLK     the wait can never be met
 *     EDQUOT      the context has reached a limit
 *     EMSGSIZE    the bytes are too many, for a limit or for your buffer
 *
 * The library fills a struct whole. Later versions may give its `reserved` words a meaning. */

#define COX_FOREVER (-1.0)
#define COX_ANY (-1) /* task or tag */

enum cox_task_state {
    COX_TASK_HELD,
    COX_TASK_QUEUED,
    COX_TASK_STARTING,
    COX_TASK_RUNNING,
    COX_TASK_DONE, /* this and those below have ended, and only this one well */
    COX_TASK_FAILED,
    COX_TASK_CANCELLED,
    COX_TASK_TIMEOUT,
    COX_TASK_LOST
};

struct cox_task_info {
    int task;
    int parent; /* -1 for a task that was not spawned */
    enum cox_task_state state;
    int exit_code; /* -1 until it has ended; 128+N for a signal */
    int cpus;
    int hosts;
    double wall_seconds, cpu_seconds;
    int64_t peak_bytes;
    char reason[256]; /* why it waits or has failed, or "" */
    int64_t reserved[8];
};

struct cox_context_info {
    int64_t job;
    int task;   /* the caller's own number */
    int parent; /* -1 if it was not spawned */
    int depth;  /* 0 if it was not spawned */
    int size;   /* the context's tasks so far, with those that have ended */
    int64_t reserved[8];
};

int cox_get_context(struct cox_context_info *info);
int cox_get_task(int task, struct cox_task_info *info);

/* Spawning
 *
 * `options` is NULL, or those of `cox run`, such as "-n 4 -t 10m -J 'cell 17'". Quotes and `\`
 * work as in a shell, and nothing is expanded. `argv` ends with NULL. The child gets the caller's
 * present directory and environment. Returns its number at once, while it may still be queued. */
int cox_spawn(const char *options, const char *const argv[]);

/* Wait for a task to end, and return its exit code. `info` may be NULL. */
int cox_wait(int task, double timeout, struct cox_task_info *info);
/* These two wait for `count` tasks or, if `tasks` is NULL, for the caller's children that no wait
 * has reported yet. The first returns the number of one that has ended, and fails with ECHILD if
 * there is none to wait for. The second returns how many of them did not end well. */
int cox_wait_any(const int *tasks, size_t count, double timeout, struct cox_task_info *info);
int cox_wait_all(const int *tasks, size_t count, double timeout);

/* A task's results: what it has written so far, and a NUL that `*size` does not count. `size` may
 * be NULL. Give the text to free(). */
char *cox_task_stdout(int task, size_t *size);
char *cox_task_stderr(int task, size_t *size);

/* End a task, and all that were spawned below it. */
int cox_cancel(int task);

/* Allocating
 *
 * To have processors before deciding what to run on them. `options` say how many, as above. */

struct cox_room {
    int cpus, gpus; /* that are free now */
    int64_t mem_bytes;
    double wait_seconds; /* for a request with these options: 0 if it fits, and -1 if unknown */
    int64_t reserved[8];
};

int cox_available(const char *options, struct cox_room *room);
/* Returns the allocation's number. With a timeout of 0 it fails with EAGAIN unless they are free.
 */
int cox_allocate(const char *options, double timeout);
int cox_spawn_on(int allocation, const char *options, const char *const argv[]);
/* Give the processors back. The end of the task does the same. */
int cox_release(int allocation);

/* Messages
 *
 * Those from one task to another arrive in order. A tag is 0 or more. */

struct cox_message_info {
    int from, tag;
    size_t size;
    int64_t reserved[4];
};

/* Returns once the message is stored. Its receiver need not have started. */
int cox_send(int to, int tag, const void *data, size_t size);
/* Take the oldest message that matches, and return its size. One that does not fit stays where it
 * is. `from` and `tag` may be COX_ANY, and `info` NULL. */
int cox_recv(int from, int tag, void *data, size_t capacity, double timeout,
             struct cox_message_info *info);
/* The same, but leave it there. */
int cox_probe(int from, int tag, double timeout, struct cox_message_info *info);

/* Attributes
 *
 * Named bytes that the whole context shares. They outlast their writer and the job, and
 * `cox attr get --job` reads them from outside. */

int cox_attr_set(const char *name, const void *data, size_t size);
/* Returns the value's size, which is all that it does if `data` is NULL. A NUL follows the value if
 * there is room. It fails with ENOENT if the attribute is not set. */
int cox_attr_get(const char *name, void *data, size_t capacity);
/* The same, but wait until it is set. */
int cox_attr_wait(const char *name, void *data, size_t capacity, double timeout);
/* Returns 1 if it is set, and 0 if not. */
int cox_attr_test(const char *name);
/* Set it only if its value is `expected`, or with NULL only if it has none. Returns 1 if so, and 0
 * if not. */
int cox_attr_swap(const char *name, const void *expected, size_t expected_size, const void *data,
                  size_t size);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
