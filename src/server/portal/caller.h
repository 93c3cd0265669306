/* caller.h - who is asking, and the rights that one may have on a job. */
#ifndef COX_PORTAL_CALLER_H
#define COX_PORTAL_CALLER_H

#include <stdbool.h>
#include <stdint.h>

enum { COX_USER_NAME_SIZE = 65, COX_OWNER_ID = 0, COX_NOBODY = -1 };

/* Each may do all that those before it may. A guest holds a link to one job. */
enum cox_role { COX_STRANGER, COX_GUEST, COX_MEMBER, COX_DEVELOPER, COX_OWNER };

/* None implies another. The values are stored. */
enum {
    COX_RIGHT_VIEW = 1,
    COX_RIGHT_FILES = 2,
    COX_RIGHT_STEER = 4,
    COX_RIGHT_CONTROL = 8,
    COX_ALL_RIGHTS = 15
};

enum cox_proof { COX_BY_NOTHING, COX_BY_HOME_TOKEN, COX_BY_LOGIN, COX_BY_API_TOKEN, COX_BY_LINK };

struct cox_caller {
    enum cox_role role;
    int64_t user;                  /* COX_NOBODY for a stranger or a guest */
    char name[COX_USER_NAME_SIZE]; /* for a guest, as in "link 3" */
    enum cox_proof proof;
    int64_t credential; /* the id of the login, the API token or the link */
};

/* Whether the caller may run any command, and so need be kept from nothing that a job could read.
 */
static inline bool cox_caller_is_trusted(const struct cox_caller *caller)
{
    return caller->role >= COX_DEVELOPER;
}

#endif
