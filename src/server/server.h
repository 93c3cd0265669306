/* server.h - the process that keeps a user's jobs and serves the API. */
#ifndef COX_SERVER_H
#define COX_SERVER_H

/* `cox server --detached CONFIG`, as cox_home_start_server runs it. It says on descriptor 3
 * whether it could start. */
int cox_server_main(const char *config_path);

#endif
