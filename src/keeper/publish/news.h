/* news.h - what each keeper tells the lead of its ranks' boards, and what the lead asks.
 *
 * docs/protocol/live.md explains it. The numbers and layouts are sent between hosts. */
#ifndef COX_PUBLISH_NEWS_H
#define COX_PUBLISH_NEWS_H

#include "keeper/steer/board.h"
#include "link/wire.h"

#include <string.h>

enum {
    COX_STEER_NEWS = 221,       /* u32 launch, and items */
    COX_STEER_NEWS_TAKEN = 222, /* i64 bytes */
    COX_STEER_QUESTION = 223    /* a question, and its views */
};

/* With what follows the item's head. Unknown kinds are passed over. */
enum cox_news_kind {
    COX_NEWS_SUBJECT = 1,  /* cox_news_subject */
    COX_NEWS_VALUES = 2,   /* values with ages for times. A count of 0 tells of dropped ones */
    COX_NEWS_STANDING = 3, /* cox_news_standing: all values from before its step have been sent */
    COX_NEWS_STATUS = 4,   /* text */
    COX_NEWS_MESSAGE = 5,  /* as in the post */
    COX_NEWS_SENT = 6,     /* pairs of u32: a rank, and how many more messages it has been sent */
    COX_NEWS_SAMPLE = 7,   /* cox_news_sample */
    COX_NEWS_PICTURE = 8,  /* cox_news_picture, and the canvas */
    COX_NEWS_ANSWER = 9    /* the question, of which all that was asked has come before */
};

struct cox_news_item {
    uint32_t kind, rank, size;
};

struct cox_news_subject {
    uint32_t index, kind;
    char name[COX_BOARD_NAME_SIZE];
};

enum cox_presence { COX_UNHEARD, COX_STEPPING, COX_PASSIVE, COX_FINISHED, COX_BROKEN_OFF };

struct cox_news_standing {
    int64_t step;
    double progress; /* negative if it has not said */
    uint32_t presence, opted_out;
};

/* The better first. */
enum cox_measure { COX_BY_PROGRAM, COX_BY_MPI, COX_BY_OBJECTS, COX_BY_CPU, COX_UNMEASURED };

struct cox_news_sample {
    uint32_t measure, queue_measure;
    float utilisation;
    uint32_t count; /* its queue by the program's word; by MPI, the receives that it has posted */
};

struct cox_news_picture {
    int64_t step;
    uint32_t round;
    uint16_t is_stale; /* it was not drawn for the round's views */
    uint16_t is_partial;
};

enum cox_question_kind {
    COX_ASK_SENT = 1,
    COX_ASK_SAMPLES = 2,
    COX_ASK_STEP = 3, /* the answer has the highest */
    COX_ASK_PICTURES = 4,
    COX_ASK_HASTE = 5, /* take pictures of any step, and pass over ranks that give none */
    COX_ASK_REST = 6   /* answer now with what there is */
};

struct cox_question {
    uint32_t kind, launch, round, unused;
    int64_t step;
};

/* Append an item of two pieces, either of which may be empty. */
static inline void cox_news_add(struct cox_buf *news, struct cox_news_item item, const void *head,
                                const void *body, size_t body_size)
{
    size_t head_size = item.size;
    item.size += (uint32_t)body_size;
    cox_buf_add(news, &item, sizeof(item));
    if (head_size)
        cox_buf_add(news, head, head_size);
    if (body_size)
        cox_buf_add(news, body, body_size);
}

/* False, with nothing read, if there are too few bytes. */
static inline bool cox_news_read(struct cox_reader *reader, void *out, size_t size)
{
    if (reader->size < size)
        return false;
    memcpy(out, reader->data, size);
    reader->data += size;
    reader->size -= size;
    return true;
}

#endif
