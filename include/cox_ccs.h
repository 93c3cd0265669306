/* cox_ccs.h - a client of the CCS protocol, which `cox ccs` and Charm++ programs serve.
 *
 *     cc client.c $(pkg-config --cflags --libs cox-ccs)
 *
 *     void *reply;
 *     size_t size;
 *     struct cox_ccs *server = cox_ccs_connect("localhost", port, 5000);
 *     if (server && cox_ccs_send(server, "energy", COX_CCS_ALL, NULL, 0) == 0 &&
 *         cox_ccs_receive(server, &reply, &size, 5000) == 0)
 *         ...
 *
 * A failure is -1 or NULL with errno set, and ETIMEDOUT once the time is up. A negative timeout is
 * none. No call raises SIGPIPE. */
#ifndef COX_CCS_H
#define COX_CCS_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct cox_ccs;

/* Ask the server for its processors. `timeout_ms` also bounds each later send. A host that is not
 * known is EHOSTUNREACH, and a server that will not tell us, as for another user, is EACCES. */
struct cox_ccs *cox_ccs_connect(const char *host, int port, int timeout_ms);
void cox_ccs_close(struct cox_ccs *server); /* accepts NULL */

/* Under Coxswain a processor is a rank, and a node is a host. */
int cox_ccs_pe_count(const struct cox_ccs *server);
int cox_ccs_node_count(const struct cox_ccs *server);
int cox_ccs_node_size(const struct cox_ccs *server, int node);

enum { COX_CCS_ALL = -1 };

/* Send a request to one processor or to all, or to `count` of them. Any unread reply is dropped. A
 * name of over 31 bytes or a processor that does not exist is EINVAL. */
int cox_ccs_send(struct cox_ccs *server, const char *handler, int pe, const void *data,
                 size_t size);
int cox_ccs_multicast(struct cox_ccs *server, const char *handler, const int *pes, int count,
                      const void *data, size_t size);

/* Wait for the reply, which the caller frees; a NUL follows it. It is empty if the handler is
 * unknown or says nothing. After ETIMEDOUT, call again to go on waiting. */
int cox_ccs_receive(struct cox_ccs *server, void **data, size_t *size, int timeout_ms);

#ifdef __cplusplus
}
#endif

#endif
