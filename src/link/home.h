/* home.h - where a user's state and sockets are, so that clients and the server find each other. */
#ifndef COX_HOME_H
#define COX_HOME_H

#include "base/error.h"

struct cox_home {
    char *dir;         /* $COX_HOME, or $XDG_STATE_HOME/cox; absolute, with links resolved */
    char *config_path; /* cox.ini in $COX_HOME if that is set, else in $XDG_CONFIG_HOME/cox */
    char *token_path;  /* the owner's API token, written by the first server */
    char *log_path;    /* the server's */
    char *runtime_dir; /* short, local and private, whatever `dir` is */
    char *api_socket;
    char *link_socket;
    char *agent_dir; /* the local agent's */
};

char *cox_home_state_dir(void); /* as the environment names it, in a new string; or NULL */
/* Find the home from the environment, and make its directory and the runtime directory. */
int cox_home_open(struct cox_home *home, struct cox_error *err);
void cox_home_free(struct cox_home *home);

/* Make the private directory in which all of this user's runtime directories on this host lie. The
 * caller frees its path. */
char *cox_runtime_user_dir(struct cox_error *err);

/* Start the server unless it runs, and wait until it listens. If it cannot start, the error is
 * the server's own. Any number of clients may do this at once. */
int cox_home_start_server(const struct cox_home *home, struct cox_error *err);

/* Start the agent of `agent_dir`, detached. If one runs already, the new one leaves at once. */
int cox_agent_spawn(const char *agent_dir, struct cox_error *err);

#endif
