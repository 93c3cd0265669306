/* book_file.h - a book in a file: its entries in order, rewritten when most of them are stale. */
#ifndef COX_VIA_BOOK_FILE_H
#define COX_VIA_BOOK_FILE_H

#include "agent/via/book.h"

struct cox_book_file {
    char *path;
    struct cox_book book;
    struct cox_buf unsaved;
    size_t size_bytes, rewritten_bytes; /* the first is 0 while the file cannot be appended to */
};

/* Go on with the book in the file if that has the `key` of `facts`, or else begin one with those.
 * A torn last entry is dropped. `boot` is this machine's boot id. */
void cox_book_file_take_up(struct cox_book_file *file, const char *path, const json_t *facts,
                           const char *boot);
/* Store it for good, so that it can be trusted on any machine. */
void cox_book_file_seal(struct cox_book_file *file);
void cox_book_file_close(struct cox_book_file *file);

/* Enter one frame, or all in a buffer, in the book. They are stored by the next save. */
void cox_book_file_enter(struct cox_book_file *file, const struct cox_frame *entry);
void cox_book_file_enter_all(struct cox_book_file *file, const struct cox_buf *entries);
void cox_book_file_note(struct cox_book_file *file, json_t *facts); /* takes */

/* Store what has been entered. `ahead`, unless NULL, has more entries, which are entered only if
 * they have been stored. With `durable`, all of it survives a crash of the machine. */
int cox_book_file_save(struct cox_book_file *file, const struct cox_buf *ahead, bool durable,
                       struct cox_error *err);

#endif
