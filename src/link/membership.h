/* membership.h - what a volunteer keeps of a pool that it has joined, in a file that outlasts a
 * reboot. It is a JSON object; docs/protocol/peers.md lists the fields. */
#ifndef COX_MEMBERSHIP_H
#define COX_MEMBERSHIP_H

#include "base/json.h"
#include "link/dial.h"
#include "link/join.h"

json_t *cox_membership_create(void);
bool cox_membership_is_whole(const json_t *membership); /* it has its pool, host and key */
/* A whole one; or NULL, with ENOENT if there is no file. */
json_t *cox_membership_load(const char *path, struct cox_error *err);
int cox_membership_save(const char *path, const json_t *membership, struct cox_error *err);

/* Keep where the server says that it is: its `addresses`, and perhaps its `network` mark. Returns
 * whether that changed anything. */
bool cox_membership_learn(json_t *membership, const json_t *whereabouts);

/* Dial the server at all its addresses, to prove `key`. */
struct cox_dial *cox_membership_dial(struct event_base *base, const json_t *membership,
                                     enum cox_join_purpose purpose, const char *key,
                                     cox_dial_done *done, void *arg);
/* The same for one who has only the server's `addresses`, and perhaps its `network` mark. */
struct cox_dial *cox_whereabouts_dial(struct event_base *base, const json_t *whereabouts,
                                      const char *identity, const char *key, cox_dial_done *done,
                                      void *arg);

#endif
