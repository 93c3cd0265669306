/* timelines.h - what the targets for timelines share. Every file is in memory. */
#ifndef COX_TESTS_FUZZ_TIMELINES_H
#define COX_TESTS_FUZZ_TIMELINES_H

#include "fuzz.h"
#include "timeline/format/formats.h"
#include "timeline/timeline.h"

int fuzz_file(const char *data, size_t size);
void fuzz_read_file(int fd, struct cox_buf *out);
void fuzz_seed_sample(const char *name); /* of tests/samples/; run from the checkout's top */

/* Gives a timeline to a sink, the same one at each call. False if it was refused. */
typedef bool fuzz_play(const void *arg, struct cox_slice_sink sink);

/* What is not refused must obey slice.h, and come back from a store unchanged. With `as_paje`, it
 * must also come back from a Pajé export. */
void fuzz_check_timeline(fuzz_play *play, const void *arg, bool as_paje);
/* The same for a file in that format. */
void fuzz_check_import(const char *format, const char *data, size_t size, bool as_paje);
/* Put the answer to a query through a summary, a dump and each export. Damage may be reported. */
void fuzz_use_timeline(struct cox_timeline *timeline, const struct cox_query *query);

/* A timeline in which each few bytes of `data`, a cox_buf, are one call of a recorder. */
fuzz_play fuzz_play_script;
void fuzz_write_script(struct cox_buf *script, unsigned calls);

#endif
