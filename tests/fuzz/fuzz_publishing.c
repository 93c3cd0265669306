/* What a keeper reads of publishing. The first byte says whether the rest is news as a member sends
 * it, or pokes into a rank's shared memory: each a place, and 8 bytes to put there.
 * Quick runs: 2000 */
#include "fuzz.h"

#include "keeper/publish/bulletin.h"
#include "keeper/publish/lookout.h"
#include "model/live.h"

#include <stddef.h>

enum { RANKS = 2, SECOND = 1000000000, REACH = 1024, VISIT = 255, MOST_VISITS = 6, ROUND = 1 };

struct poke {
    uint8_t area, word;
    char bytes[8];
};

#define AREA(member) offsetof(struct cox_shared, member)
static const size_t areas[] = {AREA(gate),          AREA(board),       AREA(board.subject_count),
                               AREA(board.picture), AREA(board.meter), AREA(board.subjects),
                               AREA(board.values),  AREA(board.post),  AREA(board.canvas)};

static struct cox_shared shared;

static void check_mark(void *arg, const struct cox_mark *mark)
{
    (void)arg;
    assert(mark->rank < RANKS && mark->time_ns >= 0 && strlen(mark->name) < COX_BOARD_NAME_SIZE);
}

static void on_answer(void *arg, const struct cox_question *question)
{
    (void)arg;
    (void)question;
}

static void take(struct cox_bulletin *bulletin, const char *data, size_t size)
{
    bulletin->scene.now_ns += SECOND;
    cox_bulletin_take(bulletin, (struct cox_reader){data, size, false}, on_answer, NULL);
    cox_bulletin_settle(bulletin);
    cox_activity_close(bulletin->activity);
}

static size_t begin_round(struct cox_bulletin *bulletin, struct cox_board_view *views)
{
    json_t *request = json_pack("{s:[s], s:[s]}", "fields", "u", "particles", "gas");
    cox_gallery_wish(bulletin->gallery, request);
    json_decref(request);
    return cox_gallery_begin(bulletin->gallery, ROUND, views);
}

static void visit(struct cox_bulletin *bulletin, struct cox_lookout *lookout, bool is_last,
                  struct cox_buf *news)
{
    struct cox_board_view views[COX_BOARD_VIEWS];
    uint32_t sent[RANKS] = {0};
    int64_t now_ns = bulletin->scene.now_ns;
    size_t start = news->size;
    cox_lookout_visit(lookout, is_last, now_ns, news);
    cox_lookout_count_sent(lookout, sent, RANKS);
    cox_lookout_sample(lookout, now_ns, now_ns / 2, news);
    take(bulletin, news->data + start, news->size - start);
    start = news->size;
    cox_lookout_ask(lookout, &(struct cox_question){COX_ASK_PICTURES, .round = ROUND}, views,
                    begin_round(bulletin, views), now_ns);
    cox_lookout_fetch(lookout, now_ns, news);
    take(bulletin, news->data + start, news->size - start);
    cox_gallery_end(bulletin->gallery, 0);
}

static void poke(struct cox_bulletin *bulletin, const char *data, size_t size, struct cox_buf *news)
{
    for (size_t i = 0; i < COX_COUNT(areas); i++)
        memset((char *)&shared + areas[i], 0, REACH + 8);
    struct cox_lookout *lookout = cox_lookout_create(&shared, 1, 0, 0);
    struct cox_reader reader = {data, size, false};
    size_t visits = 0;
    for (struct poke one; cox_news_read(&reader, &one, sizeof(one));) {
        if (one.area == VISIT && visits++ < MOST_VISITS)
            visit(bulletin, lookout, false, news);
        memcpy((char *)&shared + areas[one.area % COX_COUNT(areas)] + 4 * (size_t)one.word,
               one.bytes, 8);
    }
    visit(bulletin, lookout, true, news);
    cox_lookout_destroy(lookout);
}

static struct cox_bulletin *make_bulletin(void)
{
    return cox_bulletin_create(
        &(struct cox_scene){1, RANKS, .serial = 1, .now_ns = SECOND, .mark = check_mark});
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_bulletin *bulletin = make_bulletin();
    struct cox_board_view views[COX_BOARD_VIEWS];
    struct cox_buf text = {0};
    if (size && *data % 2) {
        poke(bulletin, data + 1, size - 1, &text);
    } else if (size) { /* twice, so that its names are known when the round begins */
        take(bulletin, data + 1, size - 1);
        begin_round(bulletin, views);
        take(bulletin, data + 1, size - 1);
        cox_gallery_end(bulletin->gallery, 0);
    }
    for (uint32_t rank = 0; rank < RANKS; rank++)
        cox_bulletin_lose(bulletin, rank);
    cox_bulletin_settle(bulletin);
    json_t *update = cox_live_blank("ended");
    cox_bulletin_describe(bulletin, NULL, 0, update);
    cox_buf_truncate(&text, 0);
    cox_json_dump(update, &text);
    json_t *again = cox_json_parse(text.data, text.size, &(struct cox_error){0});
    assert(cox_json_int(again, "ranks", 0) == RANKS);
    json_decref(again);
    json_decref(update);
    cox_buf_free(&text);
    cox_bulletin_destroy(bulletin);
}

static void fill_board(struct cox_board *board)
{
    static const struct cox_news_subject subjects[] = {{0, COX_SUBJECT_MEAN, "mean"},
                                                       {1, COX_SUBJECT_FIELD, "u"},
                                                       {2, COX_SUBJECT_PARTICLES, "gas"},
                                                       {3, COX_SUBJECT_TAG, "tag"},
                                                       {4, COX_SUBJECT_EACH, "each"}};
    for (size_t i = 0; i < COX_COUNT(subjects); i++) {
        memcpy(board->subjects[i].name, subjects[i].name, sizeof(subjects[i].name));
        board->subjects[board->subject_count++].kind = subjects[i].kind;
    }
    for (uint16_t i = 0; i < 4; i++)
        board->values[board->values_written++] =
            (struct cox_board_value){i, 1.5, 1, 1, i % 2 * 4, (uint8_t)i, i == 2};
    struct cox_board_message messages[] = {{1, 0, 3, 0}, {1, 1, 3, 2}};
    memcpy(board->post, messages, sizeof(messages));
    board->post_written = sizeof(messages) + 2;
    struct {
        struct cox_board_drawing tile;
        float values[2];
        struct cox_board_drawing swarm;
        struct cox_board_particle particle;
    } canvas = {{1, 0, 0, {0, 0, 1, 1}, {0, 0, 1, 1}, 2, 1, 2, 1},
                {1, 2},
                {2, 1, 0, {0, 0, 1, 1}, {0}, 1, 1, 1, 0},
                {7, 1, 1, 1, 0}};
    memcpy(board->canvas, &canvas, sizeof(canvas));
    board->picture.size = sizeof(canvas);
    board->picture.request = ROUND;
    board->picture.edition = board->status_edition = 2;
    board->picture.closed = board->has_progress = board->meter.running = true;
}

void fuzz_sow(void)
{
    struct cox_buf pokes = {0};
    struct cox_buf news = {0};
    shared.gate.step = 5;
    fill_board(&shared.board);
    cox_buf_add_char(&pokes, 1);
    for (size_t area = 0; area < COX_COUNT(areas); area++) {
        for (size_t at = 0; at < REACH; at += 8) {
            struct poke one = {(uint8_t)area, (uint8_t)(at / 4), {0}};
            memcpy(one.bytes, (char *)&shared + areas[area] + at, 8);
            if (memcmp(one.bytes, (char[8]){0}, 8) != 0)
                cox_buf_add(&pokes, &one, sizeof(one));
        }
    }
    struct cox_bulletin *bulletin = make_bulletin();
    cox_buf_add_char(&news, 0);
    poke(bulletin, pokes.data + 1, pokes.size - 1, &news);
    json_t *update = cox_live_blank("ended");
    cox_bulletin_describe(bulletin, NULL, 0, update);
    assert(json_object_get(update, "fields") && json_object_get(update, "particles") &&
           json_object_get(update, "messages") && json_object_get(update, "series"));
    json_decref(update);
    cox_bulletin_destroy(bulletin);
    fuzz_seed(&pokes);
    fuzz_seed(&news);
    cox_buf_free(&pokes);
    cox_buf_free(&news);
}
