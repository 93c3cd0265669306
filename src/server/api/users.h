/* users.h - the routes of users, their credentials and the audit log, by the file that has them. */
#ifndef COX_API_USERS_H
#define COX_API_USERS_H

#include "server/api/handlers.h"
#include "server/portal/credentials.h"

/* login.c */
cox_handler cox_post_login, cox_post_logout, cox_get_me, cox_post_password,
    cox_post_invitation_check, cox_post_invitation_accept;
cox_handler cox_get_tokens, cox_post_token, cox_delete_token; /* tokens.c */
cox_handler cox_get_audit;                                    /* audit.c */

/* user_view.c. `view` gains the user's `quota` and `use`, as of the last tally. */
void cox_view_add_quota(json_t *view, const struct cox_server *server, const struct cox_user *user);
json_t *cox_view_user(const struct cox_server *server, const struct cox_user *user);
json_t *cox_view_credential(const struct cox_exchange *exchange,
                            const struct cox_credential *credential);

/* user_form.c. Each that gives NULL or false has answered the request. */

/* An error that belongs to one field of the body. */
void cox_refuse_field(struct cox_exchange *exchange, const char *field,
                      const struct cox_error *err);
/* `*text` is borrowed, and NULL if the field is absent or null. */
bool cox_form_text(struct cox_exchange *exchange, const char *field, const char **text);
/* The field `expires`. `*duration_ms` stays as it is if that is absent. */
bool cox_form_lifetime(struct cox_exchange *exchange, int64_t *duration_ms);
/* The field `password`, which the user of that name is about to be given. */
const char *cox_form_new_password(struct cox_exchange *exchange, const char *name);
/* With `name` NULL, the caller. Only the owner may name another. */
struct cox_user *cox_form_user(struct cox_exchange *exchange, const char *name);
/* Make a credential that notes where the request came from. A `duration_ms` of 0 is for ever. */
struct cox_credential *cox_form_issue(struct cox_exchange *exchange, struct cox_user *user,
                                      enum cox_credential_kind kind, const char *name,
                                      int64_t duration_ms, char secret[COX_KEY_SIZE]);

#endif
