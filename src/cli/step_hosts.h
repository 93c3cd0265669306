/* step_hosts.h - what a step's options say about hosts. The keeper matches it to the job's. */
#ifndef COX_STEP_HOSTS_H
#define COX_STEP_HOSTS_H

#include "base/json.h"

/* A zeroed struct says nothing. */
struct cox_step_hosts {
    uint32_t least, most, first;
    struct cox_strv names, excluded;
    uint32_t *ranks;      /* for each name; 0 where none are given */
    size_t earlier_names; /* how many came with the programs before this one */
    bool advice;          /* names that are not the job's are no error */
    bool spread, cyclic;
};

uint32_t cox_job_host_count(void); /* of the job that we run in */

/* "2" or "2-4". `option` is its name as typed. */
int cox_step_hosts_set_count(struct cox_step_hosts *hosts, const char *option, const char *value,
                             struct cox_error *err);
int cox_step_hosts_set_first(struct cox_step_hosts *hosts, const char *value,
                             struct cox_error *err);
/* node[1-2]:4,node5 */
int cox_step_hosts_add_list(struct cox_step_hosts *hosts, const char *list, struct cox_error *err);
/* Lines of NAME, NAME:RANKS as for MPICH, or NAME slots=RANKS as for Open MPI. */
int cox_step_hosts_add_file(struct cox_step_hosts *hosts, const char *path, struct cox_error *err);
/* In `-host a -n 1 x : -host b -n 3 y`, each host gets its program's ranks. */
void cox_step_hosts_end_program(struct cox_step_hosts *hosts, uint32_t ranks);

void cox_step_hosts_to_json(const struct cox_step_hosts *hosts, json_t *request);
void cox_step_hosts_free(struct cox_step_hosts *hosts);

#endif
