/* gang.h - the hosts of one task, as the `gang` of a run's terms gives them.
 *
 * A task on several hosts has a *part* on each, and each part is a run of its own to its agent.
 * Part 0 leads. Ranks are numbered in blocks, in the order of the parts. */
#ifndef COX_LINK_GANG_H
#define COX_LINK_GANG_H

#include "base/json.h"
#include "base/secret.h"

struct cox_gang_part {
    char *host;
    int64_t run;
    uint32_t first_rank; /* not sent: it follows from the counts */
    uint32_t ranks;
    uint32_t cpus; /* slots that it takes */
};

struct cox_gang {
    char key[COX_KEY_SIZE]; /* by which the keepers of this attempt know one another */
    size_t own;             /* the part that the order is for */
    struct cox_gang_part *parts;
    size_t count; /* 0 for a task on one host */
};

json_t *cox_gang_to_json(const struct cox_gang *gang);
/* NULL gives a gang of no parts. False if it is malformed, with nothing to free. */
bool cox_gang_from_json(const json_t *json, struct cox_gang *gang);
void cox_gang_free(struct cox_gang *gang);

#endif
