#include "base/account.h"

#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

static char name[64];
static char home[256];
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void look_up(void)
{
    snprintf(name, sizeof(name), "%u", getuid());
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return;
    char line[4096];
    struct passwd entry;
    for (struct passwd *found; fgetpwent_r(file, &entry, line, sizeof(line), &found) == 0;) {
        if (entry.pw_uid == getuid()) {
            snprintf(name, sizeof(name), "%s", entry.pw_name);
            snprintf(home, sizeof(home), "%s", entry.pw_dir);
            break;
        }
    }
    fclose(file);
}

const char *cox_account_name(void)
{
    pthread_once(&once, look_up);
    return name;
}

const char *cox_account_home(void)
{
    pthread_once(&once, look_up);
    return *home ? home : NULL;
}
