/* A line of under 64 bytes with no quote or comment, as nearly all are, is cut by bit masks. */
#include "timeline/format/paje_lines.h"

#include "base/buf.h"
#include "base/mem.h"
#include "timeline/decimal.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BLOCK_BYTES = 128 << 10, MASK_BYTES = 64, BLOCKS = 16 };

struct slot {
    struct cox_paje_block block;
    struct cox_buf text;
    size_t word_count, word_capacity, line_capacity;
    int result;
};

struct cox_paje_lines {
    struct cox_source *source;
    struct cox_buf rest; /* of a line that the last block ended in */
    uint64_t line_count;
    char quote; /* 0 until the first record has shown which */
    struct cox_error err;

    struct slot slots[BLOCKS];
    bool threaded, stopping;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t filled, given, freed;
};

#ifdef __SSE2__
/* Returns the line's end, or NULL to leave it to the other way. */
static inline const char *cut_plain_line(struct slot *slot, const char *line)
{
    uint64_t blanks = 0;
    uint64_t ends = 0;
    uint64_t marks = 0;
    for (int at = 0; at < MASK_BYTES && !ends; at += 32) {
        for (int part = at; part < at + 32; part += 16) {
            __m128i bytes = _mm_loadu_si128((const __m128i *)(const void *)(line + part));
            __m128i blank = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(' ')), bytes);
            __m128i low = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8('\'')), bytes);
            __m128i end = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\n'));
            blanks |= (uint64_t)_mm_movemask_epi8(blank) << part;
            marks |= (uint64_t)_mm_movemask_epi8(low) << part;
            ends |= (uint64_t)_mm_movemask_epi8(end) << part;
        }
    }
    uint64_t within = (ends & (0 - ends)) - 1;
    if (!ends || marks & ~blanks & within)
        return NULL;
    uint64_t filled = ~blanks & within;
    uint32_t offset = (uint32_t)(line - slot->block.text);
    struct cox_paje_word *word = slot->block.words + slot->word_count;
    for (uint64_t starts = filled & ~(filled << 1), stops = ~filled & filled << 1; starts;
         starts &= starts - 1, stops &= stops - 1) {
        uint32_t start = (uint32_t)__builtin_ctzll(starts);
        *word++ = (struct cox_paje_word){offset + start, (uint32_t)__builtin_ctzll(stops) - start};
    }
    slot->word_count = (size_t)(word - slot->block.words);
    return line + __builtin_ctzll(ends);
}
#else
static inline const char *cut_plain_line(struct slot *slot, const char *line)
{
    (void)slot;
    (void)line;
    return NULL;
}
#endif

static bool is_blank(char byte)
{
    return (unsigned char)byte <= ' ';
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && is_blank(*at))
        at++;
    return at;
}

static void add_word(struct slot *slot, const char *start, const char *end)
{
    uint32_t size = (uint32_t)strnlen(start, (size_t)(end - start));
    slot->block.words[slot->word_count++] =
        (struct cox_paje_word){(uint32_t)(start - slot->block.text), size};
}

static enum cox_paje_line_kind cut_any_line(struct cox_paje_lines *lines, struct slot *slot,
                                            const char *at, const char *end)
{
    at = skip_blanks(at, end);
    if (*at == '#') {
        add_word(slot, at, end);
        return COX_PAJE_COMMENT_LINE;
    }
    bool header = *at == '%';
    /* Early GTG quoted with ', and its first record then names the root as '0'. */
    if (!lines->quote && !header && at < end)
        lines->quote = memmem(at, (size_t)(end - at), " '0'", 4) ? '\'' : '"';
    char quote = (char)(lines->quote ? lines->quote : '"');
    at += header;
    for (int count = 0; (at = skip_blanks(at, end)) < end && *at != '#'; count++) {
        if (count == COX_PAJE_MOST_WORDS)
            return COX_PAJE_TOO_MANY_WORDS;
        const char *start = at;
        if (*at == quote || *at == '"') {
            if (!(at = memchr(start + 1, *start, (size_t)(end - start - 1))))
                return COX_PAJE_OPEN_QUOTE;
            add_word(slot, start + 1, at++);
            continue;
        }
        while (at < end && !is_blank(*at) && *at != '#')
            at++;
        add_word(slot, start, at);
    }
    return header ? COX_PAJE_HEADER_LINE : COX_PAJE_RECORD_LINE;
}

static void make_room(struct slot *slot)
{
    struct cox_paje_block *block = &slot->block;
    if (slot->word_count + COX_PAJE_MOST_WORDS > slot->word_capacity) {
        slot->word_capacity = slot->word_capacity * 2 + COX_PAJE_MOST_WORDS;
        block->words = cox_realloc(block->words, slot->word_capacity, sizeof(*block->words));
    }
    if (block->line_count == slot->line_capacity) {
        slot->line_capacity = slot->line_capacity * 2 + 16;
        block->lines = cox_realloc(block->lines, slot->line_capacity, sizeof(*block->lines));
    }
}

/* The text ends in a newline, and MASK_BYTES after it can be read. */
static void cut(struct cox_paje_lines *lines, struct slot *slot, const char *stop)
{
    struct cox_paje_block *block = &slot->block;
    uint32_t number = 0;
    for (const char *at = block->text; at < stop; at++) {
        make_room(slot);
        size_t first = slot->word_count;
        enum cox_paje_line_kind kind = COX_PAJE_RECORD_LINE;
        const char *end = lines->quote ? cut_plain_line(slot, at) : NULL;
        if (!end) {
            end = memchr(at, '\n', (size_t)(stop - at));
            kind = cut_any_line(lines, slot, at, end);
        }
        at = end;
        number++;
        size_t count = slot->word_count - first;
        if (!count && kind <= COX_PAJE_HEADER_LINE)
            continue;
        struct cox_paje_line *line = &block->lines[block->line_count++];
        *line = (struct cox_paje_line){NAN, number, (uint16_t)count, (uint16_t)kind};
        const struct cox_paje_word *second = &block->words[first + 1];
        if (count > 1 && block->text[second->offset] <= '9' &&
            !cox_decimal_parse(block->text + second->offset, second->size, &line->second))
            line->second = NAN;
    }
    lines->line_count += number;
}

static int fill(struct cox_paje_lines *lines, struct slot *slot)
{
    struct cox_buf *text = &slot->text;
    cox_buf_truncate(text, 0);
    cox_buf_add(text, cox_buf_str(&lines->rest), lines->rest.size);
    const char *last = NULL;
    ssize_t count = 1;
    while (!last && count) {
        char *room = cox_buf_reserve(text, BLOCK_BYTES + MASK_BYTES);
        if ((count = cox_source_read(lines->source, room, BLOCK_BYTES, &lines->err)) < 0)
            return -1;
        const char *first = memchr(room, '\n', (size_t)count);
        if ((first ? first : room + count) - text->data > COX_MOST_LINE_BYTES)
            return cox_fail(
                &lines->err, E2BIG, "%s:%llu: the line is over 1 MiB long, which is the limit",
                cox_source_name(lines->source), (unsigned long long)lines->line_count + 1);
        cox_buf_commit(text, (size_t)count);
        last = memrchr(room, '\n', (size_t)count);
    }
    if (!text->size)
        return 0;
    memset(text->data + text->size, '\n', MASK_BYTES);
    size_t whole = last ? (size_t)(last - text->data) + 1 : text->size;
    cox_buf_truncate(&lines->rest, 0);
    cox_buf_add(&lines->rest, text->data + whole, text->size - whole);
    slot->block.text = text->data;
    slot->block.lines_before = lines->line_count;
    slot->block.unfinished = !last;
    slot->block.line_count = slot->word_count = 0;
    cut(lines, slot, text->data + whole + !last);
    return 1;
}

/* Once it is ahead it sleeps until half of the blocks are free, so that it is woken seldom. */
static void *run_ahead(void *arg)
{
    struct cox_paje_lines *lines = arg;
    for (bool more = true; more;) {
        struct slot *slot = &lines->slots[lines->filled % BLOCKS];
        slot->result = fill(lines, slot);
        more = slot->result > 0;
        pthread_mutex_lock(&lines->lock);
        lines->filled++;
        pthread_cond_signal(&lines->changed);
        while (more && lines->filled - lines->freed == BLOCKS && !lines->stopping)
            pthread_cond_wait(&lines->changed, &lines->lock);
        more &= !lines->stopping;
        pthread_mutex_unlock(&lines->lock);
    }
    return NULL;
}

struct cox_paje_lines *cox_paje_lines_create(struct cox_source *source)
{
    struct cox_paje_lines *lines = cox_alloc(1, sizeof(*lines));
    lines->source = source;
    pthread_mutex_init(&lines->lock, NULL);
    pthread_cond_init(&lines->changed, NULL);
    /* A thread that waited on a pipe could not be stopped, and the pipe's writer has a core. */
    lines->threaded =
        cox_source_is_file(source) && pthread_create(&lines->thread, NULL, run_ahead, lines) == 0;
    return lines;
}

void cox_paje_lines_destroy(struct cox_paje_lines *lines)
{
    if (!lines)
        return;
    pthread_mutex_lock(&lines->lock);
    lines->stopping = true;
    pthread_cond_signal(&lines->changed);
    pthread_mutex_unlock(&lines->lock);
    if (lines->threaded)
        pthread_join(lines->thread, NULL);
    for (struct slot *slot = lines->slots; slot < lines->slots + BLOCKS; slot++) {
        cox_buf_free(&slot->text);
        free(slot->block.words);
        free(slot->block.lines);
    }
    cox_buf_free(&lines->rest);
    pthread_mutex_destroy(&lines->lock);
    pthread_cond_destroy(&lines->changed);
    free(lines);
}

int cox_paje_lines_next(struct cox_paje_lines *lines, const struct cox_paje_block **block,
                        struct cox_error *err)
{
    struct slot *slot = lines->slots;
    if (lines->threaded) {
        pthread_mutex_lock(&lines->lock);
        lines->freed = lines->given;
        if (lines->filled - lines->freed <= BLOCKS / 2)
            pthread_cond_signal(&lines->changed);
        while (lines->given == lines->filled)
            pthread_cond_wait(&lines->changed, &lines->lock);
        slot += lines->given++ % BLOCKS;
        pthread_mutex_unlock(&lines->lock);
    } else {
        slot->result = fill(lines, slot);
    }
    *block = &slot->block;
    if (slot->result < 0)
        *err = lines->err;
    return slot->result;
}
