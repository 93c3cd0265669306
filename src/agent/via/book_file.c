#include "agent/via/book_file.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "link/via.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { BOOK_VERSION = 1, MAX_FILE_BYTES = 1 << 30, SLACK_BYTES = 256 << 10 };

static void take_new_instance(struct cox_book_file *file)
{
    char instance[COX_KEY_SIZE];
    cox_key_generate(instance);
    cox_book_file_note(file,
                       json_pack("{s:i, s:s}", "version", BOOK_VERSION, "instance", instance));
}

/* A machine that has crashed may have lost the last entries, so any run may be with the node. */
static void allow_for_crash(struct cox_book_file *file)
{
    json_t *ids = cox_book_run_ids(&file->book);
    struct cox_buf entries = {0};
    cox_book_reconcile(&file->book, ids, true, "", 0, &entries);
    cox_book_file_enter_all(file, &entries);
    take_new_instance(file);
    cox_buf_free(&entries);
    json_decref(ids);
}

void cox_book_file_take_up(struct cox_book_file *file, const char *path, const json_t *facts,
                           const char *boot)
{
    *file = (struct cox_book_file){.path = cox_strdup(path)};
    struct cox_book *book = &file->book;
    cox_book_init(book);
    struct cox_buf text = {0};
    if (cox_file_read(path, MAX_FILE_BYTES, &text, &(struct cox_error){0}) == 0)
        cox_book_replay(book, text.data, text.size);
    cox_buf_free(&text);
    const char *earlier = cox_json_word(book->facts, "boot");
    if (cox_json_int(book->facts, "version", 0) != BOOK_VERSION ||
        !cox_key_equal(cox_json_word(facts, "key"), cox_json_word(book->facts, "key"))) {
        cox_book_free(book);
        cox_book_init(book);
        take_new_instance(file);
        json_object_update(book->facts, (json_t *)facts);
    } else if (earlier && !cox_streq(boot, earlier) && json_object_get(book->facts, "hello") &&
               !cox_json_bool(book->facts, "departed")) {
        allow_for_crash(file);
    }
    cox_json_set_str(book->facts, "boot", boot);
}

void cox_book_file_seal(struct cox_book_file *file)
{
    cox_book_file_note(file, json_pack("{s:n}", "boot"));
    cox_book_file_save(file, NULL, true, &(struct cox_error){0});
}

void cox_book_file_close(struct cox_book_file *file)
{
    cox_book_free(&file->book);
    cox_buf_free(&file->unsaved);
    free(file->path);
}

void cox_book_file_enter(struct cox_book_file *file, const struct cox_frame *entry)
{
    if (cox_book_enter(&file->book, entry) && file->size_bytes)
        cox_book_encode(entry, &file->unsaved);
}

void cox_book_file_enter_all(struct cox_book_file *file, const struct cox_buf *entries)
{
    cox_book_replay(&file->book, entries->data, entries->size);
    if (entries->size && file->size_bytes)
        cox_buf_add(&file->unsaved, entries->data, entries->size);
}

void cox_book_file_note(struct cox_book_file *file, json_t *facts)
{
    struct cox_buf text = {0};
    cox_json_dump(facts, &text);
    cox_book_file_enter(file, &(struct cox_frame){COX_MSG_FACTS, 0, text.data, text.size});
    cox_buf_free(&text);
    json_decref(facts);
}

/* Opened each time: a relay may have many, and NFS reports a full disk only when it is closed. */
static int append(const char *path, const struct cox_buf *text, bool durable, struct cox_error *err)
{
    int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    bool written = fd >= 0 && cox_write_all(fd, text->data, text->size) == 0 &&
                   (!durable || fdatasync(fd) == 0);
    if (fd >= 0 && close(fd) < 0)
        written = false;
    return written ? 0 : cox_fail_errno(err, "cannot write '%s'", path);
}

int cox_book_file_save(struct cox_book_file *file, const struct cox_buf *ahead, bool durable,
                       struct cox_error *err)
{
    struct cox_buf *text = &file->unsaved;
    bool rewriting =
        !file->size_bytes || file->size_bytes > 2 * file->rewritten_bytes + SLACK_BYTES;
    if (rewriting) {
        cox_buf_truncate(text, 0);
        cox_book_dump(&file->book, text);
        file->rewritten_bytes = text->size;
    }
    if (ahead && ahead->size)
        cox_buf_add(text, ahead->data, ahead->size);
    int result = 0;
    if (rewriting)
        result = cox_file_replace(file->path, text->data, text->size, 0600, true, err);
    else if (text->size || durable)
        result = append(file->path, text, durable, err);
    file->size_bytes = result < 0 ? 0 : text->size + (rewriting ? 0 : file->size_bytes);
    cox_buf_free(text);
    if (result == 0 && ahead)
        cox_book_replay(&file->book, ahead->data, ahead->size);
    return result;
}
