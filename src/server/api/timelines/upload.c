/* A trace from the browser's own computer, which is kept in the cache as any import is. */
#include "server/api/timelines/inquiry.h"

#include "base/draft.h"
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "timeline/view/cache.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_BYTES = 1 << 30, BATCH_BYTES = 1 << 20, MOST_NAME_BYTES = 200 };

struct upload {
    char *cache_path, *path;
    int dir;
    struct cox_draft draft;
    int64_t bytes;
    struct cox_buf arriving, leaving; /* the loop's, and the thread's */
    bool ended, last;                 /* likewise */
    int result;
    struct cox_error err;
};

static void free_upload(void *state)
{
    struct upload *upload = state;
    if (upload->dir >= 0) {
        cox_draft_close(&upload->draft);
        close(upload->dir);
    }
    cox_buf_free(&upload->arriving);
    cox_buf_free(&upload->leaving);
    free(upload->cache_path);
    free(upload->path);
}

static int write_batch(struct upload *upload, struct cox_error *err)
{
    struct cox_draft *draft = &upload->draft;
    if (upload->dir < 0 &&
        ((upload->dir = cox_view_cache_open(upload->cache_path, err)) < 0 ||
         cox_draft_open(draft, upload->dir, cox_path_base(upload->path), upload->path, err) < 0))
        return -1;
    if (cox_draft_write(draft, upload->leaving.data, upload->leaving.size, err) < 0)
        return -1;
    if (!upload->last)
        return 0;
    int result = cox_draft_commit(draft, 0600, NULL, false, err);
    cox_view_cache_prune(upload->cache_path, COX_MOST_CACHED_BYTES, COX_MOST_CACHED_FILES);
    return result;
}

static void on_thread(void *state)
{
    struct upload *upload = state;
    upload->result = write_batch(upload, &upload->err);
}

static bool fits(struct cox_exchange *exchange, int64_t bytes)
{
    if (bytes > MOST_BYTES)
        cox_reply_failure(exchange, E2BIG,
                          "an upload can have 1 GiB; compress it, or name a file of the server's");
    return bytes <= MOST_BYTES;
}

static void on_body(struct cox_exchange *exchange, const char *data, size_t size)
{
    struct upload *upload = exchange->state;
    if (!fits(exchange, upload->bytes += (int64_t)size))
        return;
    cox_buf_add(&upload->arriving, data, size);
    upload->ended = !size;
    if (upload->ended || upload->arriving.size >= BATCH_BYTES) {
        cox_request_want_body(exchange->request, false);
        cox_exchange_again(exchange);
    }
}

static void begin(struct cox_exchange *exchange)
{
    const char *name = cox_param(exchange, "name");
    if (!name || strchr(name, '/') || strlen(name) > MOST_NAME_BYTES ||
        cox_ends_with(name, COX_CACHE_NOTES)) {
        cox_reply_failure(exchange, EINVAL,
                          "'name' must be a trace's, with no / and up to %d bytes",
                          MOST_NAME_BYTES);
        return;
    }
    if (!fits(exchange, cox_request_body_bytes(exchange->request)))
        return;
    struct upload *upload = cox_exchange_keep(exchange, sizeof(*upload), free_upload);
    upload->dir = -1;
    upload->cache_path = cox_view_cache_path(exchange->server->home.dir);
    upload->path = cox_view_cache_new_path(upload->cache_path, name);
    exchange->on_body = on_body;
    cox_request_want_body(exchange->request, true);
}

void cox_put_trace(struct cox_exchange *exchange)
{
    struct upload *upload = exchange->state;
    if (!upload) {
        begin(exchange);
    } else if (upload->result < 0) {
        cox_reply_error(exchange, &upload->err);
    } else if (upload->last) {
        cox_reply_json(exchange, json_pack("{s:o}", "source", cox_json_str(upload->path)));
    } else if (upload->ended || upload->arriving.size >= BATCH_BYTES) {
        cox_buf_free(&upload->leaving);
        upload->leaving = upload->arriving;
        upload->arriving = (struct cox_buf){0};
        upload->last = upload->ended;
        cox_exchange_chore(exchange, on_thread);
        cox_request_want_body(exchange->request, !upload->ended);
    }
}
