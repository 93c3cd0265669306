/* Memberships are files in the home, each named by its pool's id and this machine's name, since a
 * room of machines may share one home. */
#include "cli/join.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_NAME_BYTES = 63 };

char *cox_machine_name(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, HOST_NAME_MAX);
    size_t length = 0;
    while (length < MAX_NAME_BYTES && (isalnum((unsigned char)name[length]) ||
                                       (length && (name[length] == '-' || name[length] == '_'))))
        length++;
    return length ? cox_memdup(name, length) : cox_strdup("volunteer");
}

char *cox_members_dir(struct cox_error *err)
{
    struct cox_home home;
    if (cox_home_open(&home, err) < 0)
        return NULL;
    char *dir = cox_path_join(home.dir, "joined");
    cox_home_free(&home);
    return dir;
}

char *cox_member_path(const char *dir, const char *pool_id)
{
    char *machine = cox_machine_name();
    char *path = cox_strdupf("%s/%.*s-%s.json", dir, COX_POOL_ID_SIZE - 1, pool_id, machine);
    free(machine);
    return path;
}

void cox_member_free(struct cox_member *member)
{
    free(member->path);
    json_decref(member->membership);
    *member = (struct cox_member){0};
}

static void add_member(struct cox_members *members, const char *dir, const char *file,
                       const char *pool)
{
    struct cox_member member = {.path = cox_member_path(dir, file)};
    struct cox_error err;
    if (cox_streq(cox_path_base(member.path), file) &&
        !(member.membership = cox_membership_load(member.path, &err)))
        cox_print_error(&err);
    if (member.membership && (!pool || cox_streq(cox_json_word(member.membership, "pool"), pool))) {
        members->items = cox_realloc(members->items, members->count + 1, sizeof(member));
        members->items[members->count++] = member;
    } else {
        cox_member_free(&member);
    }
}

int cox_members_load(const char *pool, struct cox_members *members, struct cox_error *err)
{
    *members = (struct cox_members){0};
    char *dir = cox_members_dir(err);
    if (!dir)
        return -1;
    struct dirent **entries = NULL;
    int count = scandir(dir, &entries, NULL, alphasort);
    int result = count < 0 && errno != ENOENT ? cox_fail_errno(err, "cannot read '%s'", dir) : 0;
    for (int i = 0; i < count; i++) {
        add_member(members, dir, entries[i]->d_name, pool);
        free(entries[i]);
    }
    free((void *)entries);
    free(dir);
    return result;
}

void cox_members_free(struct cox_members *members)
{
    for (size_t i = 0; i < members->count; i++)
        cox_member_free(&members->items[i]);
    free(members->items);
}
