/* client.h - the CLI's blocking HTTP connection to the server. */
#ifndef COX_CLIENT_H
#define COX_CLIENT_H

#include "base/json.h"
#include "link/home.h"

#include <sys/types.h>

struct cox_client;
struct cox_portal;

/* It connects at the first request and whenever the connection has been lost, starting the server
 * if none runs. After `cox login` it goes to that server, and starts none. A lost connection is the
 * error ECONNRESET. */
struct cox_client *cox_client_create(struct cox_error *err);
/* To `portal`, which is borrowed, or with NULL to this home's own server, whatever the login. */
struct cox_client *cox_client_create_for(const struct cox_portal *portal, struct cox_error *err);
const struct cox_portal *cox_client_portal(const struct cox_client *client); /* NULL if local */
void cox_client_destroy(struct cox_client *client);                          /* accepts NULL */
const struct cox_home *cox_client_home(const struct cox_client *client);

/* Never start a server: where none runs, the error is ECONNREFUSED. */
void cox_client_set_passive(struct cox_client *client, bool passive);
/* Past this time on cox_monotonic_ms, waiting for a reply fails with ETIMEDOUT. 0 is never. */
void cox_client_set_deadline(struct cox_client *client, int64_t deadline_ms);
/* Whether a request that failed with `err` should be made again, after the pause that this takes:
 * true for a lost connection, unless the server keeps dying as soon as it is asked. */
bool cox_client_should_repeat(struct cox_client *client, const struct cox_error *err);

/* One whole exchange. `path` follows /api/v1 and is already encoded; `body` may be NULL. Returns
 * the reply, or NULL with the server's error. A GET is repeated if the server dies under it. */
json_t *cox_client_call(struct cox_client *client, const char *method, const char *path,
                        const json_t *body, struct cox_error *err);
/* Likewise for a request of any method that is safe to repeat. */
json_t *cox_client_insist(struct cox_client *client, const char *method, const char *path,
                          const json_t *body, struct cox_error *err);

/* The same in steps, for streams. Sending and receiving may overlap. */
enum { COX_BODY_CHUNKED = -1 };
int cox_client_begin(struct cox_client *client, const char *method, const char *path,
                     int64_t body_bytes, struct cox_error *err);
/* A size of 0 ends a chunked body. If the server has refused early, that is the error. */
int cox_client_send(struct cox_client *client, const void *data, size_t size,
                    struct cox_error *err);
/* Wait for the reply's head. A status of 400 or more is read whole and becomes the error. */
int cox_client_await(struct cox_client *client, struct cox_error *err);
const char *cox_client_header(const struct cox_client *client, const char *name); /* or NULL */
/* Some of the body: the count, 0 at its proper end, or -1. */
ssize_t cox_client_read(struct cox_client *client, void *data, size_t size, struct cox_error *err);
/* The rest of the body as JSON. */
json_t *cox_client_read_json(struct cox_client *client, struct cox_error *err);
/* For poll(), which is needed only while nothing is buffered. */
int cox_client_fd(const struct cox_client *client);
bool cox_client_buffered(const struct cox_client *client);
/* Take in what poll() announced. It may hold no body, so ask cox_client_buffered before reading. */
int cox_client_receive(struct cox_client *client, struct cox_error *err);
void cox_client_disconnect(struct cox_client *client); /* abandon the exchange */

#endif
