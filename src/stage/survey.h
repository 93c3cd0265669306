/* survey.h - finding out which of a task's places another host really shares with us. */
#ifndef COX_STAGE_SURVEY_H
#define COX_STAGE_SURVEY_H

#include "model/task.h"
#include "stage/talk.h"

struct cox_survey {
    enum cox_manner manner;
    bool shares_workdir, has_input; /* the file of -i, if the task has one */
    struct cox_strv lacking;        /* names of variables whose directories are no use there */
};

/* Ask the host about the places of one task, which stands for all of its job. */
int cox_survey_host(struct cox_talk *talk, const struct cox_task *task, struct cox_survey *survey,
                    struct cox_error *err);

/* The host's answers to the survey's two questions. */
json_t *cox_survey_answer_look(const json_t *question);
json_t *cox_survey_answer_proof(const json_t *question);

#endif
