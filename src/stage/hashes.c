/* The table has a fixed number of slots, and a file's identity chooses one. The slot stays locked
 * while the file is read, so those who need the same hash wait for it. */
#include "stage/hashes.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/fs.h"
#include "stage/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLOTS = 16384, SMALL_BYTES = 16 << 10, FINE_TICK_US = 50000, COARSE_TICK_US = 2000000 };

struct slot {
    char hash[COX_HASH_SIZE];
    char proof[COX_HASH_SIZE]; /* of the file's state and `hash` together, so a torn slot fails */
};

int cox_hashes_open(const char *dir)
{
    char *path = cox_path_join(dir, "hashes-1");
    cox_dir_make(dir, 0700, &(struct cox_error){0});
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    return fd;
}

static void prove(const struct stat *status, const char *hash, char proof[COX_HASH_SIZE])
{
    struct cox_buf facts = {0};
    cox_buf_addf(&facts, "%lu %lu %ld %ld.%ld %ld.%ld %.64s", status->st_dev, status->st_ino,
                 status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                 status->st_ctim.tv_sec, status->st_ctim.tv_nsec, hash);
    cox_hash(facts.data, facts.size, proof);
    cox_buf_free(&facts);
}

/* A write within the same tick of the file system's clock would leave no trace. */
static bool has_settled(const struct stat *status)
{
    int64_t age_us = cox_wall_us() - status->st_ctime * 1000000 - status->st_ctim.tv_nsec / 1000;
    return age_us > (status->st_ctim.tv_nsec ? FINE_TICK_US : COARSE_TICK_US);
}

static bool hash_by_table(int table, int fd, const struct stat *status, char hash[COX_HASH_SIZE])
{
    struct slot slot = {0};
    char proof[COX_HASH_SIZE];
    off_t at = (off_t)((status->st_ino + status->st_dev * 7919) % SLOTS * sizeof(slot));
    cox_stage_lock(table, at, F_WRLCK);
    bool known = pread(table, &slot, sizeof(slot), at) == sizeof(slot);
    prove(status, slot.hash, proof);
    known = known && memcmp(proof, slot.proof, sizeof(proof)) == 0;
    bool settled = has_settled(status);
    if (!known && (known = cox_digest_prefix(fd, status->st_size, slot.hash)) && settled) {
        prove(status, slot.hash, slot.proof);
        pwrite(table, &slot, sizeof(slot), at);
    }
    cox_stage_lock(table, at, F_UNLCK);
    memcpy(hash, slot.hash, COX_HASH_SIZE);
    return known;
}

int cox_hashes_get(int table, const char *path, char hash[COX_HASH_SIZE], struct stat *status,
                   struct cox_error *err)
{
    int fd = cox_open_regular(AT_FDCWD, path, path, status, err);
    if (fd < 0)
        return -1;
    bool done = table < 0 || status->st_size < SMALL_BYTES
                    ? cox_digest_prefix(fd, status->st_size, hash)
                    : hash_by_table(table, fd, status, hash);
    close(fd);
    return done ? 0 : cox_fail(err, EIO, "cannot read all of '%s'", path);
}
