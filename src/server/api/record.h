/* record.h - what ran where, and the attributes that it left, as files for an archive. */
#ifndef COX_RECORD_H
#define COX_RECORD_H

#include "server/timelines/roster.h"

/* Written a page at a time: fill one on the loop, write it on a thread. Starts zeroed. */
struct cox_record {
    char *dir;
    char *draft_path;
    struct cox_buf job_json, attributes, page;
    int64_t after;
    bool tasks_listed, complete;
    struct cox_roster roster;
    struct cox_strv outputs; /* the files of -o and -e */
    size_t output_bytes;
    int result;
    struct cox_error err;
};

void cox_record_fill(struct cox_record *record, struct cox_job *job); /* reads */
void cox_record_write(struct cox_record *record);                     /* blocks; sets `result` */
void cox_record_free(struct cox_record *record);

#endif
