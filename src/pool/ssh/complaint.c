#include "pool/ssh/complaint.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REASON_BYTES = 400 };

enum remedy { NO_REMEDY, LOG_IN, ACCEPT_KEY, CHECK_KEY, TRY_BY_HAND };

/* The first that any line holds is the cause: a jump host's failure is followed by lines about the
 * closed connection, which say less. */
static const struct sign {
    const char *words;
    int code;
    enum remedy remedy;
} signs[] = {
    {"has changed and you have requested strict checking", EACCES, CHECK_KEY},
    {"Host key verification failed", EACCES, ACCEPT_KEY},
    {"Permission denied (", EACCES, LOG_IN},
    {"Too many authentication failures", EACCES, LOG_IN},
    {"Bad configuration option", EHOSTUNREACH, NO_REMEDY},
    {"Bad owner or permissions", EHOSTUNREACH, NO_REMEDY},
    {"ssh: ", EHOSTUNREACH, TRY_BY_HAND},
    {"open failed: ", EHOSTUNREACH, TRY_BY_HAND},
    {"Unable to negotiate", EHOSTUNREACH, TRY_BY_HAND},
};

static bool tells_only_of_a_hangup(const char *line)
{
    return strstr(line, "_exchange_identification: ") || cox_starts_with(line, "banner exchange") ||
           cox_starts_with(line, "Connection closed by ") ||
           cox_starts_with(line, "Connection reset by ");
}

/* The last line that holds `words`, or for NULL that tells of more than a hangup; or NULL. */
static char *last_line(const char *text, const char *words)
{
    char *found = NULL;
    while (*(text += strspn(text, "\r\n\t "))) {
        size_t length = strcspn(text, "\r\n");
        char *line = cox_memdup(text, COX_MIN(length, (size_t)MAX_REASON_BYTES));
        if (words ? strstr(line, words) != NULL : !tells_only_of_a_hangup(line))
            cox_str_replace(&found, line);
        free(line);
        text += length;
    }
    return found;
}

static int advise(enum remedy remedy, const char *login, const char *sharing, struct cox_error *err)
{
    switch (remedy) {
    case LOG_IN:
        return cox_error_hint(
            err, "use a key, or for a password or second factor log in once with `%s`", sharing);
    case ACCEPT_KEY:
        return cox_error_hint(err, "check and accept the host's key once, with `%s`", login);
    case CHECK_KEY:
        return cox_error_hint(err, "find out why it has changed; `%s` tells more", login);
    case TRY_BY_HAND:
        return cox_error_hint(err, "cox needs `%s true` to work", login);
    default:
        return -1;
    }
}

int cox_ssh_explain(const char *text, const char *login, const char *sharing, struct cox_error *err)
{
    struct sign cause = {.code = EHOSTUNREACH, .remedy = TRY_BY_HAND};
    char *line = NULL;
    for (size_t i = 0; i < COX_COUNT(signs) && !line; i++) {
        if ((line = last_line(text, signs[i].words)))
            cause = signs[i];
    }
    if (!line)
        line = last_line(text, NULL);
    if (!line && ((line = last_line(text, "_identification: ")) || (line = last_line(text, ""))))
        cause.code = EAGAIN;
    if (!line)
        cox_fail(err, cause.code, "ssh ended without saying why");
    else
        cox_fail(err, cause.code, "%s%s", cox_starts_with(line, "ssh: ") ? "" : "ssh: ", line);
    free(line);
    return advise(cause.remedy, login, sharing, err);
}
