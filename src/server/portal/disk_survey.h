/* disk_survey.h - measuring, on a thread, what some users' jobs keep in the server's home. */
#ifndef COX_PORTAL_DISK_SURVEY_H
#define COX_PORTAL_DISK_SURVEY_H

#include "server/core.h"

struct cox_disk_survey;

/* Reads. Include a user. `*slot` is made if it is NULL. */
void cox_disk_survey_add(struct cox_disk_survey **slot, struct cox_server *server, int64_t user);
/* Both are called on the loop with the server: the first for each user, and then the second, after
 * which the survey is gone. */
void cox_disk_survey_start(struct cox_disk_survey *survey,
                           void (*measured)(void *server, int64_t user, int64_t bytes),
                           void (*done)(void *server));

#endif
