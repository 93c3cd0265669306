/* journal.h - a book in a file: its entries in order, rewritten when most of them are stale. */
#ifndef COX_VIA_JOURNAL_H
#define COX_VIA_JOURNAL_H

#include "agent/via/book.h"

struct cox_journal {
    char *path;
    struct cox_book book;
    struct cox_buf unsaved;
    size_t size_bytes, rewritten_bytes; /* the first is 0 while the file cannot be appended to */
};

/* Go on with the book in the file if that has the `key` of `facts`, or else begin one with those.
 * A torn last entry is dropped. `boot` is this machine's boot id. */
void cox_journal_take_up(struct cox_journal *journal, const char *path, const json_t *facts,
                         const char *boot);
/* Store it for good, so that it can be trusted on any machine. */
void cox_journal_seal(struct cox_journal *journal);
void cox_journal_close(struct cox_journal *journal);

/* Enter one frame, or all in a buffer, in the book. They are stored by the next save. */
void cox_journal_enter(struct cox_journal *journal, const struct cox_frame *entry);
void cox_journal_enter_all(struct cox_journal *journal, const struct cox_buf *entries);
void cox_journal_note(struct cox_journal *journal, json_t *facts); /* takes */

/* Store what has been entered. `ahead`, unless NULL, has more entries, which are entered only if
 * they have been stored. With `durable`, all of it survives a crash of the machine. */
int cox_journal_save(struct cox_journal *journal, const struct cox_buf *ahead, bool durable,
                     struct cox_error *err);

#endif
