#include "server/notices.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_NOTICES = 16, LONGEST_NOTICE_BYTES = 2000 };

/* Those from before this server started are taken to have been recorded by the last. A steer that
 * was made in between is in the journal only. */
void cox_run_take_notices(struct cox_run *run, const json_t *progress)
{
    const json_t *notices = json_object_get(progress, "notices");
    for (size_t i = 0; i < COX_MIN(json_array_size(notices), MOST_NOTICES); i++) {
        const json_t *notice = json_array_get(notices, i);
        int64_t number = cox_json_int(notice, "number", 0);
        bool is_old =
            run->restored && cox_json_int(notice, "time_us", 0) < run->job->server->started_us;
        char *text = number > run->last_notice && !is_old ? cox_json_dup(notice, "text") : NULL;
        run->last_notice = COX_MAX(run->last_notice, number);
        if (text) {
            text[strnlen(text, LONGEST_NOTICE_BYTES)] = '\0';
            cox_job_event(run->job, "action", run->record.task, text);
        }
        free(text);
    }
}
