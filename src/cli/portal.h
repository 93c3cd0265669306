/* portal.h - the server elsewhere that `cox login` has pointed this home's commands at. */
#ifndef COX_CLI_PORTAL_H
#define COX_CLI_PORTAL_H

#include "base/json.h"
#include "base/site_url.h"
#include "link/secure.h"

#include <stdint.h>

struct cox_portal {
    struct cox_site_url url;
    char fingerprint[COX_FINGERPRINT_SIZE]; /* if empty, an authority must vouch for the server */
    char *ca_file;                          /* NULL for those that this machine trusts */
    char *token, *name;
    bool own_token; /* `cox login` had it made, and so `cox logout` has it ended */
};

char *cox_portal_path(void); /* of its file, in a new string; NULL if there is no home */
bool cox_portal_exists(void);
/* 1, or 0 if there is no login, or -1. Free it in any case. */
int cox_portal_load(struct cox_portal *portal, struct cox_error *err);
int cox_portal_save(const struct cox_portal *portal, struct cox_error *err);
void cox_portal_free(struct cox_portal *portal);

/* Fail if there is a login, saying that `what` makes sense only on the server's machine. */
int cox_portal_forbid(const char *what, struct cox_error *err);

/* One connection. `secure` is NULL for plain HTTP. */
struct cox_portal_line {
    int fd;
    struct cox_secure *secure;
    struct cox_buf received;
};

/* Reach it, whoever it may be. */
int cox_portal_dial(const struct cox_portal *portal, struct cox_portal_line *line,
                    struct cox_error *err);
/* Reach it and make sure of it. The code is EKEYREJECTED if it is not the one that is known. */
int cox_portal_connect(const struct cox_portal *portal, struct cox_portal_line *line,
                       struct cox_error *err);
void cox_portal_hang_up(struct cox_portal_line *line); /* accepts an `fd` of -1 */
int cox_portal_refuse_change(const struct cox_portal *portal, const char *shown,
                             struct cox_error *err);

#endif
