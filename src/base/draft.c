#include "base/draft.h"

#include "base/fs.h"
#include "base/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void choose_temporary(struct cox_draft *draft)
{
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    snprintf(draft->temporary, sizeof(draft->temporary), ".%.16s" COX_DRAFT_SUFFIX, key);
}

static int fail_to_write(const struct cox_draft *draft, struct cox_error *err)
{
    cox_fail_errno(err, "cannot write '%s'", draft->shown);
    if (err->code == ENOSPC || err->code == EDQUOT)
        cox_error_hint(err, "free some space on that file system; nothing was replaced");
    return -1;
}

int cox_draft_open(struct cox_draft *draft, int dir, const char *name, const char *shown,
                   struct cox_error *err)
{
    *draft = (struct cox_draft){.dir = dir, .name = name, .shown = shown};
    draft->fd = openat(dir, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (draft->fd < 0) {
        choose_temporary(draft);
        draft->fd = openat(dir, draft->temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    }
    return draft->fd < 0 ? fail_to_write(draft, err) : 0;
}

int cox_draft_write(struct cox_draft *draft, const void *data, size_t size, struct cox_error *err)
{
    return cox_write_all(draft->fd, data, size) < 0 ? fail_to_write(draft, err) : 0;
}

static int take_name(struct cox_draft *draft)
{
    if (!draft->temporary[0]) {
        char self[40];
        snprintf(self, sizeof(self), "/proc/self/fd/%d", draft->fd);
        if (linkat(AT_FDCWD, self, draft->dir, draft->name, AT_SYMLINK_FOLLOW) == 0)
            return 0;
        choose_temporary(draft); /* only a rename can replace */
        if (linkat(AT_FDCWD, self, draft->dir, draft->temporary, AT_SYMLINK_FOLLOW) < 0)
            return -1;
    }
    if (renameat(draft->dir, draft->temporary, draft->dir, draft->name) < 0)
        return -1;
    draft->temporary[0] = '\0';
    return 0;
}

int cox_draft_commit(struct cox_draft *draft, mode_t mode, const struct timespec *modified,
                     bool durable, struct cox_error *err)
{
    /* Some file systems have neither modes nor times, and that is no reason to refuse the data. */
    fchmod(draft->fd, mode);
    if (modified)
        futimens(draft->fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, *modified});
    /* NFS, where drafts have names, tells of a full disk only when the data is flushed. */
    if (((durable || draft->temporary[0]) && fsync(draft->fd) < 0) || take_name(draft) < 0)
        return fail_to_write(draft, err);
    if (durable)
        cox_dir_sync(draft->dir);
    return 0;
}

void cox_draft_close(struct cox_draft *draft)
{
    if (draft->fd >= 0)
        close(draft->fd);
    if (draft->temporary[0])
        unlinkat(draft->dir, draft->temporary, 0);
    *draft = (struct cox_draft){.fd = -1};
}

int cox_link_replace(int dir, const char *name, const char *target, const char *shown,
                     struct cox_error *err)
{
    struct cox_draft draft = {.fd = -1, .dir = dir, .name = name, .shown = shown};
    choose_temporary(&draft);
    int result = 0;
    if (symlinkat(target, dir, draft.temporary) < 0 || take_name(&draft) < 0)
        result = fail_to_write(&draft, err);
    cox_draft_close(&draft);
    return result;
}

void cox_dir_sync(int dir)
{
    int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}
