/* core.h - the state of sampling, shared by this directory's files.
 *
 * sampling.c keeps the time and the backlog. shares.c, probes.c and pcp.c are sources of readings
 * beside gauges.c, and folding.c answers rounds. */
#ifndef COX_SAMPLE_CORE_H
#define COX_SAMPLE_CORE_H

#include "agent/core.h"
#include "agent/sample/gauges.h"

struct cox_sampling {
    struct cox_agent *agent;
    int64_t interval_ms; /* 0 until there is a plan */
    uint32_t wanted;     /* a bit for each metric */
    struct cox_timer *timer;
    int64_t looked_ms;  /* on cox_boot_ms, as all times here are */
    int64_t spacing_ms; /* the interval then */

    struct cox_buf readings; /* of the sample that is being made */
    struct cox_buf backlog;  /* samples, oldest first */
    size_t sent_bytes;       /* of those, on this link */
    bool folds;              /* as the plan says */
    bool planned;            /* by this link's server */
    json_t *troubles;        /* a sentence for each source that has one */

    struct cox_gauges *gauges;
    struct cox_map accounts; /* of keepers, by pid */
    struct cox_probe **probes;
    size_t probe_count;
    struct cox_pcp *pcp;
    struct cox_folding *folding;
};

/* sampling.c */
/* Add readings, and then make them a sample of the last `span_ms`. */
void cox_sampling_add(struct cox_sampling *sampling, const struct cox_reading *reading);
struct cox_reading_sink cox_sampling_sink(struct cox_sampling *sampling); /* which does the same */
void cox_sampling_finish(struct cox_sampling *sampling, int64_t span_ms);
void cox_sampling_look(struct cox_sampling *sampling); /* unless that was done a moment ago */
void cox_sampling_set_trouble(struct cox_sampling *sampling, const char *source, const char *text);

/* shares.c */
/* Add each job's readings. Returns how many CPUs they all kept busy. */
double cox_shares_look(struct cox_sampling *sampling, int64_t span_ms);
void cox_shares_forget(struct cox_sampling *sampling);

/* probes.c and pcp.c. A NULL plan stops them. */
void cox_probes_plan(struct cox_sampling *sampling, const json_t *plans);
void cox_probes_reaped(struct cox_sampling *sampling, pid_t pid, int status);
void cox_pcp_plan(struct cox_sampling *sampling, const json_t *plan);
void cox_pcp_reaped(struct cox_sampling *sampling, pid_t pid, int status);

/* folding.c */
void cox_folding_on_round(struct cox_sampling *sampling, const struct cox_frame *frame);
/* Whether rounds are coming, and set the time of samples. */
bool cox_folding_is_active(const struct cox_sampling *sampling);
/* True if rounds will carry the reading, so that no sample need. */
bool cox_folding_keep(struct cox_sampling *sampling, const struct cox_reading *reading);
void cox_folding_set_span(struct cox_sampling *sampling, int64_t span_ms); /* of those just kept */
void cox_folding_tend(struct cox_sampling *sampling);
void cox_folding_stop(struct cox_sampling *sampling);

#endif
