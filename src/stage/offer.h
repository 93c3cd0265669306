/* offer.h - getting files into another host's cache, each only if it is not there yet. */
#ifndef COX_STAGE_OFFER_H
#define COX_STAGE_OFFER_H

#include "stage/cache.h"

/* A zeroed struct is an empty offer. */
struct cox_offer_list {
    struct cox_offered *files;
    size_t count;
    json_t *hashes; /* those that it has */
};

/* The contents are those of the file `source`, or if that is NULL, at `data`. */
void cox_offer_add(struct cox_offer_list *offer, const char *hash, int64_t size_bytes,
                   const char *source, const void *data);
int cox_offer_make(struct cox_offer_list *offer, struct cox_talk *talk, struct cox_error *err);
void cox_offer_free(struct cox_offer_list *offer);

/* The host's side, from the question until its last answer. `trim` makes room. */
int cox_offer_take(const struct cox_cache *cache, struct cox_cache_trim trim,
                   const json_t *question, struct cox_talk *talk, struct cox_error *err);

#endif
