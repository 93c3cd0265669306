/* pilot.h - `cox pilot`, the program of a batch job that a pool has submitted.
 *
 *   cox pilot TICKET                  on the job's first node: start one of the next on every node
 *   cox pilot --each TICKET OPTIONS   keep an agent on this node, and leave nothing behind
 *   cox pilot --errand                where the engine's commands are: see pool/batch/errand.h */
#ifndef COX_AGENT_PILOT_H
#define COX_AGENT_PILOT_H

/* `words` follow "pilot", and end with NULL. Returns the exit code. */
int cox_pilot_main(char **words);

#endif
