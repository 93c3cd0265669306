/* cache.h - a host's store of programs, inputs and manifests, each named by its hash.
 *
 * It is SCRATCH_DIR/inputs. Several processes use it at once. */
#ifndef COX_STAGE_CACHE_H
#define COX_STAGE_CACHE_H

#include "stage/manifest.h"
#include "stage/talk.h"

struct cox_cache {
    const char *scratch_dir; /* borrowed */
    char *path;
    int dir, lock_fd;
    bool shared;
};

/* Make it one that several hosts use. Its files are then synced, and no reboot empties it. */
int cox_cache_share(const char *scratch_dir, struct cox_error *err);

int cox_cache_open(struct cox_cache *cache, const char *scratch_dir, struct cox_error *err);
void cox_cache_close(struct cox_cache *cache); /* also after a failed open */

/* Whether it has the file, which then counts as just used. */
bool cox_cache_has(const struct cox_cache *cache, const char *hash, int64_t size_bytes);
/* Wait until no other process fetches this file, and keep them from it until the release. */
void cox_cache_reserve(const struct cox_cache *cache, const char *hash);
void cox_cache_release(const struct cox_cache *cache, const char *hash);
/* Store the data that comes next. If it has another hash, the error is EBUSY. */
int cox_cache_receive(const struct cox_cache *cache, const char *hash, struct cox_talk *talk,
                      struct cox_error *err);
/* Make a file runnable as HASH.d/NAME. */
int cox_cache_name(const struct cox_cache *cache, const char *hash, const char *name,
                   struct cox_error *err);

/* Remove the files that were used longest ago, until `coming_bytes` more fit within `limit_bytes`
 * and on the disk. Spared are the `pinned` manifests with what they list, and whatever was used in
 * the last `spare_s` seconds. A `limit_bytes` of 0 is a quarter of the disk, up to 20 GiB. */
struct cox_cache_trim {
    int64_t coming_bytes, limit_bytes, spare_s;
    const struct cox_strv *pinned;
};
void cox_cache_trim(const struct cox_cache *cache, const struct cox_cache_trim *trim);

/* Go through a manifest that the cache holds. */
int cox_cache_visit(const char *scratch_dir, const char *manifest, cox_manifest_visitor *visit,
                    void *arg, struct cox_error *err);

#endif
