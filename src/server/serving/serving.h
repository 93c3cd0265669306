/* serving.h - the server's TCP port: its address, its certificate and the URL that others use.
 *
 * A port that has a certificate takes HTTPS from anywhere, and plain HTTP from loopback too. One
 * that has none is on loopback. What was asked for is stored, and holds for later servers. */
#ifndef COX_SERVING_H
#define COX_SERVING_H

#include "server/core.h"
#include "server/http.h"
#include "server/serving/setup.h"

struct cox_serving;

struct cox_serving *cox_serving_create(struct cox_server *server,
                                       struct cox_http *http); /* reads */
void cox_serving_destroy(struct cox_serving *serving);

/* Blocks. Listen as cox.ini or the last server has it; a failure is one of the server's problems.
 */
void cox_serving_resume(struct cox_serving *serving);
/* Go on listening, or else start: where cox.ini says, or on a free loopback port. */
int cox_serving_ensure(struct cox_serving *serving, struct cox_error *err);
int cox_serving_move(struct cox_serving *serving, const char *address,
                     struct cox_error *err); /* blocks */
/* Takes `setup`, which is prepared. After a failure all is as it was. */
int cox_serving_open(struct cox_serving *serving, struct cox_setup *setup, struct cox_error *err);
void cox_serving_close(struct cox_serving *serving); /* for later servers too */

/* All of these are NULL while it does not listen. */
const struct cox_setup *cox_serving_setup(const struct cox_serving *serving);
const char *cox_serving_address(const struct cox_serving *serving);
const char *cox_serving_url(const struct cox_serving *serving);
const char *
cox_serving_local_url(const struct cox_serving *serving); /* plain; NULL if not on loopback */
const char *
cox_serving_chosen_address(const struct cox_serving *serving); /* NULL if it is our own choice */

#endif
