/* answers.h - the latest stored answer in each slot of a run, which a repeated ask is given. */
#ifndef COX_STORE_ANSWERS_H
#define COX_STORE_ANSWERS_H

#include "link/ask.h"
#include "store/store.h"

/* Of the note, `run`, `slot`, `number` and `content` are kept. */
void cox_store_put_answer(struct cox_store *store, const struct cox_ask_note *answer,
                          const char *op);
void cox_store_remove_answer(struct cox_store *store, int64_t run, uint32_t slot);
void cox_store_remove_answers(struct cox_store *store, int64_t run);
void cox_store_scan_answers(struct cox_store *store,
                            void (*visit)(void *arg, const struct cox_ask_note *answer,
                                          const char *op),
                            void *arg);

#endif
