/* messages.h - stored messages, from their sending until they are received. */
#ifndef COX_STORE_MESSAGES_H
#define COX_STORE_MESSAGES_H

#include "base/buf.h"
#include "model/mailbox.h"
#include "store/store.h"

void cox_store_add_message(struct cox_store *store, int64_t context,
                           const struct cox_letter *letter);
void cox_store_remove_message(struct cox_store *store, int64_t id);
/* Oldest first, and with no bodies. */
void cox_store_scan_messages(struct cox_store *store, int64_t context,
                             void (*visit)(void *arg, const struct cox_letter *letter), void *arg);
void cox_store_load_message_body(struct cox_store *store, int64_t id, struct cox_buf *body);
int64_t cox_store_last_message(struct cox_store *store); /* the highest id, or 0 */

#endif
