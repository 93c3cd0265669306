/* errand: a relay runs its batch engine's commands for the server. */
#include "pool/batch/errand.h"
#include "agent/service/request.h"
#include "stage/files.h"

#include <fcntl.h>
#include <stdlib.h>

/* A submit goes on when its link is cut, and the query that looks for it must come after. So each
 * errand holds a lock for as long as its process lives. */
int cox_serve_errand(struct cox_service_request *request, struct cox_error *err)
{
    char *path = cox_json_dup(request->json, "lock");
    int fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;
    free(path);
    if (fd >= 0)
        cox_stage_lock(fd, 0, F_WRLCK);
    return cox_service_reply(request,
                             cox_errand_run(json_object_get(request->json, "errand"), true), err);
}
