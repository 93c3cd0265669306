/* landing.h - putting in place the files that another host sends. Nothing that it says is trusted.
 */
#ifndef COX_STAGE_LANDING_H
#define COX_STAGE_LANDING_H

#include "base/root.h"
#include "stage/consignment.h"

struct cox_landing {
    const struct cox_consignment *consignment;
    const struct cox_task *task;
    struct cox_talk *talk;
    struct cox_strv globs;
    struct cox_root workdir, aside; /* each opened when it is first needed */
    struct cox_error remark;        /* the first, if it has a message */
};

void cox_landing_open(struct cox_landing *landing, const struct cox_consignment *consignment,
                      const struct cox_task *task, struct cox_talk *talk);
void cox_landing_close(struct cox_landing *landing);

/* Place the result that `note` announces, or the task's archive, from the data that comes next.
 * After a failure some of that may be left unread. */
int cox_landing_result(struct cox_landing *landing, const json_t *note, struct cox_error *err);
int cox_landing_archive(struct cox_landing *landing, int64_t size_bytes, struct cox_error *err);

/* It is relative, and each of its parts is a name: none is empty, "." or "..". */
bool cox_path_is_plain(const char *path);
/* Whether a link to `target`, `depth` directories below the top of a tree, stays in the tree
 * wherever the other links that pass this test lead. */
bool cox_link_stays_inside(const char *target, size_t depth);

#endif
