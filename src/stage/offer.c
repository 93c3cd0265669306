/* The host asks for all the small files that it lacks at once. It asks for each large one apart and
 * under a lock, so that jobs which start together and share an input have it sent once. */
#include "stage/offer.h"

#include "base/mem.h"
#include "base/root.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FILES_AT_ONCE = 20000, GROWTH = 256, LARGE_BYTES = 1 << 20 };

struct cox_offered {
    char hash[COX_HASH_SIZE];
    int64_t size_bytes;
    char *source, *data;
    bool sent;
};

void cox_offer_add(struct cox_offer_list *offer, const char *hash, int64_t size_bytes,
                   const char *source, const void *data)
{
    if (!offer->hashes)
        offer->hashes = json_object();
    if (json_object_get(offer->hashes, hash))
        return;
    cox_json_set_bool(offer->hashes, hash, true);
    if (offer->count % GROWTH == 0)
        offer->files = cox_realloc(offer->files, offer->count + GROWTH, sizeof(*offer->files));
    struct cox_offered *file = &offer->files[offer->count++];
    *file = (struct cox_offered){.size_bytes = size_bytes,
                                 .source = cox_strdup(source),
                                 .data = source ? NULL : cox_memdup(data, (size_t)size_bytes)};
    snprintf(file->hash, sizeof(file->hash), "%s", hash);
}

void cox_offer_free(struct cox_offer_list *offer)
{
    for (size_t i = 0; i < offer->count; i++) {
        free(offer->files[i].source);
        free(offer->files[i].data);
    }
    free(offer->files);
    json_decref(offer->hashes);
}

static int send_contents(const struct cox_offered *file, struct cox_talk *talk,
                         struct cox_error *err)
{
    if (!file->source) {
        cox_talk_send(talk, file->data, (size_t)file->size_bytes);
        return 0;
    }
    struct stat status;
    int fd = cox_open_regular(AT_FDCWD, file->source, file->source, &status, err);
    if (fd < 0)
        return -1;
    int result = cox_talk_send_file(talk, fd, 0, file->size_bytes) < 0
                     ? cox_fail_errno(err, "cannot read '%s'", file->source)
                     : 0;
    close(fd);
    return result;
}

static int send_wanted(struct cox_offer_list *offer, const json_t *wanted, struct cox_talk *talk,
                       struct cox_error *err)
{
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        size_t index = (size_t)json_integer_value(json_array_get(wanted, i));
        if (index >= offer->count || offer->files[index].sent)
            return cox_talk_fail(talk, err);
        struct cox_offered *file = &offer->files[index];
        file->sent = true;
        if (send_contents(file, talk, err) < 0)
            return -1;
        cox_talk_say(talk, json_pack("{s:o}", "name",
                                     cox_json_str(file->source ? file->source : "a manifest")));
    }
    return 0;
}

static int offer_from(struct cox_offer_list *offer, size_t first, struct cox_talk *talk,
                      struct cox_error *err)
{
    json_t *files = json_array();
    for (size_t i = first; i < COX_MIN(offer->count, first + FILES_AT_ONCE); i++)
        json_array_append_new(files, json_pack("{s:I, s:s, s:I}", "index", (json_int_t)i, "hash",
                                               offer->files[i].hash, "size",
                                               (json_int_t)offer->files[i].size_bytes));
    cox_talk_say(talk, json_pack("{s:s, s:o}", "ask", "offer", "files", files));
    for (;;) {
        json_t *answer = cox_talk_hear_note(talk, err);
        const json_t *wanted = json_object_get(answer, "want");
        bool over = !json_array_size(wanted);
        int result = answer ? send_wanted(offer, wanted, talk, err) : -1;
        json_decref(answer);
        if (result < 0 || over)
            return result;
    }
}

int cox_offer_make(struct cox_offer_list *offer, struct cox_talk *talk, struct cox_error *err)
{
    for (size_t first = 0; first < offer->count; first += FILES_AT_ONCE) {
        if (offer_from(offer, first, talk, err) < 0)
            return -1;
    }
    return 0;
}

/* Ask for `files`, which are of the offer, and store them. */
static int fetch(const struct cox_cache *cache, const json_t *files, struct cox_talk *talk,
                 struct cox_error *err)
{
    json_t *wanted = json_array();
    for (size_t i = 0; i < json_array_size(files); i++)
        json_array_append(wanted, json_object_get(json_array_get(files, i), "index"));
    cox_talk_say(talk, json_pack("{s:o}", "want", wanted));
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *hash = cox_json_word(json_array_get(files, i), "hash");
        int result = cox_cache_receive(cache, hash, talk, err);
        if (result < 0 && err->code != EBUSY)
            return -1;
        json_t *end = cox_talk_hear_note(talk, err);
        char *name = cox_json_dup(end, "name");
        if (result < 0 && name)
            cox_fail(err, EBUSY, "'%s' changed while it was being copied", name);
        result = end ? result : -1;
        free(name);
        json_decref(end);
        if (result < 0)
            return -1;
    }
    return 0;
}

static int fetch_large(const struct cox_cache *cache, json_t *file, struct cox_talk *talk,
                       struct cox_error *err)
{
    const char *hash = cox_json_word(file, "hash");
    json_t *one = json_pack("[O]", file);
    cox_cache_reserve(cache, hash);
    int result = cox_cache_has(cache, hash, cox_json_int(file, "size", 0))
                     ? 0
                     : fetch(cache, one, talk, err);
    cox_cache_release(cache, hash);
    json_decref(one);
    return result;
}

int cox_offer_take(const struct cox_cache *cache, struct cox_cache_trim trim,
                   const json_t *question, struct cox_talk *talk, struct cox_error *err)
{
    const json_t *files = json_object_get(question, "files");
    json_t *small = json_array();
    json_t *large = json_array();
    int result = 0;
    for (size_t i = 0; i < json_array_size(files) && result == 0; i++) {
        json_t *file = json_array_get(files, i);
        int64_t size_bytes = cox_json_int(file, "size", 0);
        if (!cox_is_hash(cox_json_word(file, "hash"))) {
            result = cox_talk_fail(talk, err);
        } else if (!cox_cache_has(cache, cox_json_word(file, "hash"), size_bytes)) {
            json_array_append(size_bytes < LARGE_BYTES ? small : large, file);
            trim.coming_bytes += size_bytes;
        }
    }
    if (trim.coming_bytes)
        cox_cache_trim(cache, &trim);
    if (result == 0 && json_array_size(small))
        result = fetch(cache, small, talk, err);
    for (size_t i = 0; i < json_array_size(large) && result == 0; i++)
        result = fetch_large(cache, json_array_get(large, i), talk, err);
    if (result == 0)
        cox_talk_say(talk, json_object());
    json_decref(small);
    json_decref(large);
    return result;
}
