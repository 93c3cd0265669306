/* tenant.h - an agent inside a pilot. It dials the server by TLS, keeps to its grant, and can be
 * given notice at any moment. */
#ifndef COX_PILOT_TENANT_H
#define COX_PILOT_TENANT_H

#include "agent/core.h"

struct cox_tenant *cox_tenant_create(struct cox_agent *agent); /* NULL for any other agent */

/* All of these accept NULL. */

/* The agent is leaving, for good. After its link has been closed, and before its runs are freed. */
void cox_tenant_destroy(struct cox_tenant *tenant);
void cox_tenant_dial(struct cox_tenant *tenant); /* unless it is too soon, or a try is under way */
void cox_tenant_welcomed(struct cox_tenant *tenant, const json_t *welcome);
/* The engine is ending the job. Runs are ended, and the server hears no more of them: it asks the
 * engine, which alone knows why. */
void cox_tenant_give_notice(struct cox_tenant *tenant);

/* Whether a task that needs `least_ms` may start now. */
bool cox_tenant_admits(const struct cox_tenant *tenant, int64_t least_ms);
/* Whether ranks may be bound: not if the engine has left us CPUs that are other jobs'. */
bool cox_tenant_owns_cpus(const struct cox_tenant *tenant);
/* A run has ended. True if its result is to be withheld, since the engine may be its cause; it is
 * released in a moment unless notice comes. */
bool cox_tenant_withholds(struct cox_tenant *tenant, const struct cox_agent_run *run);

/* For the warden: the exit code that an agent of `agent_dir` has left for good with, or -1. */
int cox_tenant_verdict(const char *agent_dir);

#endif
