/* listen.h - how the server is reached, as the API tells it. */
#ifndef COX_API_LISTEN_H
#define COX_API_LISTEN_H

#include "server/core.h"

/* Set `url` and the certificate's fields, and append to `problems` unless that is NULL. */
void cox_listen_describe(const struct cox_server *server, json_t *view, json_t *problems);

#endif
