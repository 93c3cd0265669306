#include "model/host_env.h"

#include "base/mem.h"

#include <string.h>

const char *const cox_directory_variables[] = {"HOME", "TMPDIR",          "TMP",
                                               "TEMP", "XDG_RUNTIME_DIR", NULL};

/* These lead to sockets, terminals and tickets of the submitter's login. */
static const char *const of_the_session[] = {"HOSTNAME",
                                             "HOST",
                                             "DISPLAY",
                                             "WAYLAND_DISPLAY",
                                             "XAUTHORITY",
                                             "SSH_AUTH_SOCK",
                                             "SSH_AGENT_PID",
                                             "SSH_CLIENT",
                                             "SSH_CONNECTION",
                                             "SSH_TTY",
                                             "KRB5CCNAME",
                                             "TMUX",
                                             "TMUX_PANE",
                                             "STY",
                                             "DBUS_SESSION_BUS_ADDRESS",
                                             "XDG_SESSION_ID",
                                             "SESSION_MANAGER"};

static bool is_among(const char *entry, const char *const *names, size_t count)
{
    size_t length = strcspn(entry, "=");
    for (size_t i = 0; i < count; i++) {
        if (strncmp(entry, names[i], length) == 0 && !names[i][length])
            return true;
    }
    return false;
}

static bool is_listed(const char *entry, const struct cox_strv *names)
{
    return is_among(entry, (const char *const *)names->items, names->count);
}

void cox_env_for_host(const struct cox_spec *spec, const struct cox_host_account *host,
                      struct cox_strv *env)
{
    for (size_t i = 0; i < spec->env.count; i++) {
        const char *entry = spec->env.items[i];
        if (is_listed(entry, &spec->exported) ||
            (host->trusted && !is_listed(entry, host->lacking) &&
             !is_among(entry, of_the_session, COX_COUNT(of_the_session))))
            cox_strv_add(env, entry);
    }
    if (host->home && !cox_env_get(env, "HOME"))
        cox_env_set(env, "HOME", host->home);
    static const char *const user_variables[] = {"USER", "LOGNAME"};
    for (size_t i = 0; host->user && i < COX_COUNT(user_variables); i++) {
        if (!is_listed(user_variables[i], &spec->exported))
            cox_env_set(env, user_variables[i], host->user);
    }
}
