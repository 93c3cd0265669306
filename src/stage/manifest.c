#include "stage/manifest.h"

#include "base/mem.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { VERSION = 1 };

bool cox_is_hash(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == COX_HASH_SIZE - 1 &&
           !text[COX_HASH_SIZE - 1];
}

void cox_manifest_add(struct cox_buf *manifest, const struct cox_manifest_entry *entry)
{
    if (!manifest->size)
        cox_put_u32(manifest, VERSION);
    cox_put_u32(manifest, entry->mode);
    cox_put_i64(manifest, entry->modified.tv_sec);
    cox_put_u32(manifest, (uint32_t)entry->modified.tv_nsec);
    cox_put_bytes(manifest, entry->name, strlen(entry->name));
    cox_put_bytes(manifest, entry->content, strlen(entry->content));
}

static char *get_text(struct cox_reader *reader)
{
    size_t size = 0;
    const char *bytes = cox_get_bytes(reader, &size);
    return cox_memdup(bytes, size);
}

int cox_manifest_visit(const struct cox_buf *manifest, cox_manifest_visitor *visit, void *arg,
                       struct cox_error *err)
{
    struct cox_reader reader = {.data = manifest->data, .size = manifest->size};
    bool sound = cox_get_u32(&reader) == VERSION;
    int result = 0;
    while (sound && reader.size && result == 0) {
        struct cox_manifest_entry entry = {.mode = cox_get_u32(&reader)};
        entry.modified.tv_sec = cox_get_i64(&reader);
        entry.modified.tv_nsec = cox_get_u32(&reader);
        entry.name = get_text(&reader);
        entry.content = get_text(&reader);
        sound = !reader.failed && (!S_ISREG(entry.mode) || cox_is_hash(entry.content));
        result = sound ? visit(arg, &entry, err) : 0;
        free(entry.name);
        free(entry.content);
    }
    return sound ? result : cox_fail(err, EBADMSG, "the list of the task's inputs is damaged");
}
