/* cell.h - confining processes that have our own uid. docs/security.md says what holds.
 *
 * Landlock keeps a process to its files and away from others' memory. A seccomp filter refuses what
 * Landlock does not cover, and hands the calls that depend on their target to the *porter*, a
 * thread of ours, which makes them itself if they stay inside. The result is the same at every ABI.
 */
#ifndef COX_CELL_H
#define COX_CELL_H

#include "base/json.h"
#include "base/secret.h"

/* Lowers the ABI that is used, for tests; 0 is a kernel without Landlock. */
#define COX_LANDLOCK_VARIABLE "COX_LANDLOCK_ABI"

/* The Landlock ABI to use here, or -1 with the reason why this host cannot confine. */
int cox_cell_abi(struct cox_error *err);

/* Paths that do not exist are passed over, but for the writable ones. */
struct cox_cell_plan {
    int abi;
    struct cox_strv readable; /* files and trees to read and run, besides the system's */
    struct cox_strv hidden;   /* left out of any readable tree that they lie in */
    struct cox_strv writable; /* directories */
    char *temp_dir;           /* among the writable: takes the nameless files of /tmp */
    char *memory_dir;         /* among the writable: stands for /dev/shm */
    char *door;               /* the one socket outside that may be dialled, or NULL */
    bool network, gpus;
    char key[COX_HASH_SIZE]; /* cells with the same one reach each other's ports on a machine */
};

json_t *cox_cell_plan_to_json(const struct cox_cell_plan *plan);
/* False if it is not a whole plan. Either way the caller frees it. */
bool cox_cell_plan_from_json(const json_t *json, struct cox_cell_plan *plan);
void cox_cell_plan_free(struct cox_cell_plan *plan);

struct cox_cell;

/* The caller is a subreaper, and all its descendants are to be in the cell. `plan` is borrowed for
 * the cell's life. */
struct cox_cell *cox_cell_create(const struct cox_cell_plan *plan, struct cox_error *err);
void cox_cell_destroy(struct cox_cell *cell); /* once it is empty; accepts NULL */

/* For a child, just before exec; safe after vfork. Only descriptors 0 to 3 can survive the exec.
 * -1 sets errno, and the child must then not go on. */
int cox_cell_enter(const struct cox_cell *cell);

/* Around a vfork, so that nobody inside can stop the child while we wait for it. Accepts NULL. */
void cox_cell_hold(struct cox_cell *cell, bool held);

/* Whether `path`, which holds no link, is in a place that the cell can write. */
bool cox_cell_owns(const struct cox_cell *cell, const char *path);

#endif
