/* asks.h - what the run's processes have asked of their context.
 *
 * Each ask is kept until the server has answered it for good, and repeated to each new agent and
 * server. docs/protocol/asks.md has the rules. */
#ifndef COX_KEEPER_ASKS_H
#define COX_KEEPER_ASKS_H

#include "keeper/report.h"
#include "link/ask.h"

struct cox_keeper_asks;
struct cox_inquirer;

/* They are of whichever run `report` is about. */
struct cox_keeper_asks *cox_keeper_asks_create(struct cox_report *report);
void cox_keeper_asks_destroy(struct cox_keeper_asks *asks); /* after its askers; accepts NULL */
/* Ask through `agent`, which is borrowed and may be NULL, starting with all that is open. */
void cox_keeper_asks_attach(struct cox_keeper_asks *asks, struct cox_conn *agent);
void cox_keeper_asks_on_order(struct cox_keeper_asks *asks, const struct cox_frame *frame);
void cox_keeper_asks_end_run(struct cox_keeper_asks *asks); /* withdraw and forget them all */

/* A process that has sent the frame ASKER on `conn`, which is borrowed. NULL unless it has shown
 * `key`, the run's. */
struct cox_inquirer *cox_inquirer_create(struct cox_keeper_asks *asks, struct cox_conn *conn,
                                         const struct cox_frame *greeting, const char *key);
void cox_inquirer_destroy(struct cox_inquirer *asker); /* it has gone; accepts NULL */
/* ASK, WITHDRAW or RECEIPT, which came by `conn`. With no `asker` an ASK is refused. */
void cox_inquirer_on_frame(struct cox_inquirer *asker, struct cox_conn *conn,
                           const struct cox_frame *frame);

/* An ask of the keeper's own. Takes `request`. `hear` is called once, from the loop, unless the run
 * ends first; it borrows the answer, which may be an error, and may destroy the asker. The caller
 * must do that in the end, and so withdraws an ask that is still open. */
typedef void cox_answer_hearer(void *arg, const json_t *answer, struct cox_ask_bytes body);
struct cox_inquirer *cox_keeper_ask(struct cox_keeper_asks *asks, json_t *request,
                                    struct cox_ask_bytes body, cox_answer_hearer *hear, void *arg,
                                    struct cox_error *err);

#endif
