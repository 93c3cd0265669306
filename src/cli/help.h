/* help.h - help, manual pages and shell completions, all made from the table of commands. */
#ifndef COX_HELP_H
#define COX_HELP_H

#include "cli/command.h"

extern const char cox_tagline[];

/* Each prints on standard output. */
void cox_help_print(const struct cox_command *command);
void cox_help_paragraph(const char *text); /* wrapped to the terminal, but not escaped */
/* The command's manual page, or with NULL the page cox(1), which describes them all. */
void cox_manual_print(const struct cox_command *command);
/* False if `shell` is not bash, zsh or fish. */
bool cox_completions_print(const char *shell);

#endif
