/* password.h - getting a password from the user. */
#ifndef COX_CLI_PASSWORD_H
#define COX_CLI_PASSWORD_H

#include "base/error.h"

/* The next line of standard input, without its end, as a new string. On a terminal `prompt` is
 * shown, and what is typed is not. */
char *cox_password_read(const char *prompt, struct cox_error *err);
/* The same for one that is being chosen, which on a terminal must be typed twice. */
char *cox_password_choose(const char *user, struct cox_error *err);

#endif
