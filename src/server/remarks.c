#include "server/remarks.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_REMARKS = 16, LONGEST_REMARK_BYTES = 2000 };

/* Those from before this server started are taken to have been recorded by the last. A steer that
 * was made in between is in the journal only. */
void cox_run_take_remarks(struct cox_run *run, const json_t *progress)
{
    const json_t *remarks = json_object_get(progress, "notices");
    for (size_t i = 0; i < COX_MIN(json_array_size(remarks), MOST_REMARKS); i++) {
        const json_t *remark = json_array_get(remarks, i);
        int64_t number = cox_json_int(remark, "number", 0);
        bool is_old =
            run->restored && cox_json_int(remark, "time_us", 0) < run->job->server->started_us;
        char *text = number > run->last_remark && !is_old ? cox_json_dup(remark, "text") : NULL;
        run->last_remark = COX_MAX(run->last_remark, number);
        if (text) {
            text[strnlen(text, LONGEST_REMARK_BYTES)] = '\0';
            cox_job_event(run->job, "action", run->record.task, text);
        }
        free(text);
    }
}
