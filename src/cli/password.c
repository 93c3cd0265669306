#include "cli/password.h"

#include "base/buf.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/print.h"
#include "cli/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

enum { MOST_BYTES = 4096 };

/* Raw mode is undone on every exit. Lines are then still to be edited, and Ctrl-C to work. */
static bool hide_typing(void)
{
    struct termios usual;
    if (tcgetattr(STDIN_FILENO, &usual) < 0 || !cox_terminal_raw())
        return false;
    usual.c_lflag &= ~(tcflag_t)ECHO;
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    return true;
}

char *cox_password_read(const char *prompt, struct cox_error *err)
{
    bool typed = hide_typing();
    if (typed)
        cox_print_text(stderr, COX_PLAIN_TEXT, prompt);
    struct cox_buf line = {0};
    char byte = 0;
    while (line.size < MOST_BYTES && read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
        cox_buf_add_char(&line, byte);
    if (typed) {
        cox_terminal_restore();
        fputc('\n', stderr);
    }
    if (line.size && line.data[line.size - 1] == '\r')
        cox_buf_truncate(&line, line.size - 1);
    if (line.size && line.size < MOST_BYTES && strlen(line.data) == line.size)
        return cox_buf_take(&line);
    cox_fail(err, EINVAL, "%s",
             line.size ? "standard input does not hold a line of text" : "no password was given");
    cox_buf_free(&line);
    return NULL;
}

char *cox_password_choose(const char *user, struct cox_error *err)
{
    char *prompt = cox_strdupf("New password for %s: ", user);
    char *password = cox_password_read(prompt, err);
    free(prompt);
    if (!password || !isatty(STDIN_FILENO))
        return password;
    char *again = cox_password_read("The same again: ", err);
    if (!cox_streq(password, again)) {
        cox_fail(err, EINVAL, "the two passwords differ");
        cox_str_replace(&password, NULL);
    }
    free(again);
    return password;
}
