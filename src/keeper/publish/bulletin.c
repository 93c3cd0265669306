#include "keeper/publish/bulletin.h"

#include "base/mem.h"
#include "keeper/publish/series.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PROBLEMS = 16 };

static bool is_series(enum cox_subject_kind kind)
{
    return kind <= COX_SUBJECT_EACH;
}

const struct cox_subject *cox_scene_subject(const struct cox_scene *scene, const char *name,
                                            enum cox_subject_kind kind)
{
    for (size_t i = 0; i < scene->subject_count; i++) {
        const struct cox_subject *subject = &scene->subjects[i];
        if ((subject->kind == kind || (is_series(subject->kind) && is_series(kind))) &&
            strcmp(subject->name, name) == 0)
            return subject;
    }
    return NULL;
}

const struct cox_subject *cox_scene_subject_of(const struct cox_scene *scene, uint32_t rank,
                                               uint32_t index)
{
    const uint16_t *indexes = scene->indexes[rank];
    return indexes && index < COX_BOARD_SUBJECTS && indexes[index]
               ? &scene->subjects[indexes[index] - 1]
               : NULL;
}

struct cox_bulletin *cox_bulletin_create(const struct cox_scene *plan)
{
    struct cox_bulletin *bulletin = cox_alloc(1, sizeof(*bulletin));
    struct cox_scene *scene = &bulletin->scene;
    *scene = *plan;
    scene->standings = cox_alloc(scene->ranks, sizeof(*scene->standings));
    scene->indexes = (uint16_t **)cox_alloc(scene->ranks, sizeof(*scene->indexes));
    for (uint32_t rank = 0; rank < scene->ranks; rank++)
        scene->standings[rank].progress = -1;
    bulletin->activity = cox_activity_create(scene);
    bulletin->gallery = cox_gallery_create(scene);
    bulletin->mailbag = cox_mailbag_create(scene);
    bulletin->progress = -1;
    bulletin->problems = json_array();
    return bulletin;
}

void cox_bulletin_destroy(struct cox_bulletin *bulletin)
{
    if (!bulletin)
        return;
    struct cox_scene *scene = &bulletin->scene;
    cox_activity_destroy(bulletin->activity);
    cox_gallery_destroy(bulletin->gallery);
    cox_mailbag_destroy(bulletin->mailbag);
    for (size_t i = 0; i < scene->subject_count; i++)
        cox_reducer_destroy(scene->subjects[i].series);
    for (uint32_t rank = 0; rank < scene->ranks; rank++)
        free(scene->indexes[rank]);
    free((void *)scene->indexes);
    free(scene->standings);
    json_decref(bulletin->problems);
    free(bulletin);
}

/* Takes `sentence`. */
static void add_problem(struct cox_bulletin *bulletin, json_t *sentence)
{
    size_t count = json_array_size(bulletin->problems);
    bool is_new = count < MOST_PROBLEMS;
    for (size_t i = 0; i < count; i++)
        is_new &= !json_equal(json_array_get(bulletin->problems, i), sentence);
    if (is_new)
        json_array_append(bulletin->problems, sentence);
    bulletin->scene.serial += is_new;
    json_decref(sentence);
}

static bool is_name(const char name[COX_BOARD_NAME_SIZE])
{
    size_t size = 0;
    while (size < COX_BOARD_NAME_SIZE - 1 && name[size] &&
           (isalnum((unsigned char)name[size]) || strchr("_-.", name[size])))
        size++;
    return size && !name[size];
}

static const struct cox_subject *add_subject(struct cox_bulletin *bulletin,
                                             const struct cox_news_subject *news)
{
    struct cox_scene *scene = &bulletin->scene;
    if (scene->subject_count == COX_BOARD_SUBJECTS) {
        add_problem(bulletin, json_sprintf("the ranks publish under more than %d names, and the "
                                           "others are not shown",
                                           COX_BOARD_SUBJECTS));
        return NULL;
    }
    struct cox_subject *subject = &scene->subjects[scene->subject_count++];
    memcpy(subject->name, news->name, sizeof(subject->name));
    subject->kind = (enum cox_subject_kind)news->kind;
    if (is_series(subject->kind))
        subject->series = cox_reducer_create(scene, subject->name, subject->kind);
    scene->serial++;
    return subject;
}

static void take_subject(struct cox_bulletin *bulletin, uint32_t rank, struct cox_reader payload)
{
    struct cox_scene *scene = &bulletin->scene;
    struct cox_news_subject news;
    if (!cox_news_read(&payload, &news, sizeof(news)) || news.index >= COX_BOARD_SUBJECTS ||
        !news.kind || news.kind >= COX_SUBJECT_ASKED || !is_name(news.name))
        return;
    const struct cox_subject *subject = cox_scene_subject(scene, news.name, news.kind);
    if (!subject && !(subject = add_subject(bulletin, &news)))
        return;
    if (subject->kind != news.kind) {
        add_problem(bulletin, json_sprintf("the ranks reduce '%s' in different ways, so some of "
                                           "them are left out of it",
                                           news.name));
        return;
    }
    if (!scene->indexes[rank])
        scene->indexes[rank] = cox_alloc(COX_BOARD_SUBJECTS, sizeof(**scene->indexes));
    scene->indexes[rank][news.index] = (uint16_t)(subject - scene->subjects + 1);
}

static void take_values(const struct cox_scene *scene, uint32_t rank, struct cox_reader payload)
{
    for (struct cox_board_value value; cox_news_read(&payload, &value, sizeof(value));) {
        const struct cox_subject *subject = cox_scene_subject_of(scene, rank, value.subject);
        if (subject && subject->series)
            cox_reducer_take(subject->series, rank, value);
    }
}

static void take_standing(struct cox_scene *scene, uint32_t rank, struct cox_reader payload)
{
    struct cox_news_standing news;
    struct cox_news_standing *standing = &scene->standings[rank];
    if (!cox_news_read(&payload, &news, sizeof(news)) || news.presence > COX_BROKEN_OFF)
        return;
    scene->opted_out += news.opted_out && !standing->opted_out;
    scene->has_stepped |= news.step > 0;
    *standing = (struct cox_news_standing){cox_scene_step(news.step),
                                           news.progress >= 0 ? COX_MIN(news.progress, 1) : -1,
                                           news.presence, news.opted_out || standing->opted_out};
    scene->serial++;
}

static void take_status(struct cox_bulletin *bulletin, uint32_t rank, struct cox_reader text)
{
    if (bulletin->status[0] && rank > bulletin->status_rank)
        return;
    size_t size = COX_MIN(text.size, sizeof(bulletin->status) - 1);
    for (size_t i = 0; i < size; i++)
        bulletin->status[i] = iscntrl((unsigned char)text.data[i]) ? (char)' ' : text.data[i];
    bulletin->status[size] = '\0';
    bulletin->status_rank = rank;
    bulletin->scene.serial++;
}

static void take_message(struct cox_bulletin *bulletin, uint32_t rank, struct cox_reader payload)
{
    struct cox_board_message head;
    if (!cox_news_read(&payload, &head, sizeof(head)) || head.size > payload.size ||
        head.size > COX_MOST_MESSAGE_BYTES)
        return;
    const struct cox_subject *subject = cox_scene_subject_of(&bulletin->scene, rank, head.subject);
    if (!subject || subject->kind != COX_SUBJECT_TAG)
        return;
    head.subject = (uint32_t)(subject - bulletin->scene.subjects);
    head.step = cox_scene_step(head.step);
    cox_mailbag_take(bulletin->mailbag, subject->name, rank, head, payload.data);
}

static void take_item(struct cox_bulletin *bulletin, struct cox_news_item item,
                      struct cox_reader payload)
{
    struct cox_news_sample sample;
    switch (item.kind) {
    case COX_NEWS_SUBJECT:
        take_subject(bulletin, item.rank, payload);
        break;
    case COX_NEWS_VALUES:
        take_values(&bulletin->scene, item.rank, payload);
        break;
    case COX_NEWS_STANDING:
        take_standing(&bulletin->scene, item.rank, payload);
        break;
    case COX_NEWS_STATUS:
        take_status(bulletin, item.rank, payload);
        break;
    case COX_NEWS_MESSAGE:
        take_message(bulletin, item.rank, payload);
        break;
    case COX_NEWS_SENT:
        for (uint32_t pair[2]; cox_news_read(&payload, pair, sizeof(pair));)
            cox_activity_sent(bulletin->activity, pair[0], pair[1]);
        break;
    case COX_NEWS_SAMPLE:
        if (cox_news_read(&payload, &sample, sizeof(sample)))
            cox_activity_sample(bulletin->activity, item.rank, &sample);
        break;
    case COX_NEWS_PICTURE:
        cox_gallery_take(bulletin->gallery, item.rank, payload.data, payload.size);
        break;
    default:
        break;
    }
}

void cox_bulletin_take(struct cox_bulletin *bulletin, struct cox_reader items,
                       void (*answered)(void *arg, const struct cox_question *question), void *arg)
{
    struct cox_news_item item;
    struct cox_question question;
    while (cox_news_read(&items, &item, sizeof(item)) && item.size <= items.size) {
        struct cox_reader payload = {items.data, item.size, false};
        items.data += item.size;
        items.size -= item.size;
        if (item.kind == COX_NEWS_ANSWER && cox_news_read(&payload, &question, sizeof(question)))
            answered(arg, &question);
        else if (item.rank < bulletin->scene.ranks)
            take_item(bulletin, item, payload);
    }
}

void cox_bulletin_lose(struct cox_bulletin *bulletin, uint32_t rank)
{
    struct cox_news_standing *standing = &bulletin->scene.standings[rank];
    if (standing->presence != COX_FINISHED)
        standing->presence = COX_BROKEN_OFF;
}

static void survey(struct cox_bulletin *bulletin)
{
    struct cox_scene *scene = &bulletin->scene;
    int64_t lowest = INT64_MAX;
    double progress = INFINITY;
    for (uint32_t rank = 0; rank < scene->ranks; rank++) {
        const struct cox_news_standing *standing = &scene->standings[rank];
        bulletin->step = COX_MAX(bulletin->step, standing->step);
        lowest = standing->opted_out ? lowest : COX_MIN(lowest, standing->step);
        progress = standing->progress < 0 ? progress : COX_MIN(progress, standing->progress);
    }
    bulletin->lowest_step = COX_MIN(lowest, bulletin->step);
    if (progress > 1 || progress == bulletin->progress)
        return;
    bulletin->progress = progress;
    cox_scene_mark(
        scene, (struct cox_mark){"progress", "%", -1, -1, scene->now_ns, .value = 100 * progress});
}

void cox_bulletin_settle(struct cox_bulletin *bulletin)
{
    struct cox_scene *scene = &bulletin->scene;
    survey(bulletin);
    for (size_t i = 0; i < scene->subject_count; i++) {
        if (scene->subjects[i].series)
            cox_reducer_settle(scene->subjects[i].series);
    }
    for (uint32_t rank = 0;
         scene->line_count && !cox_scene_is_opening(scene) && rank < scene->ranks; rank++) {
        if (scene->standings[rank].presence == COX_UNHEARD) {
            add_problem(
                bulletin,
                json_string(
                    "series lack the ranks that had not called cox_init 10 s after the first"));
            break;
        }
    }
    if (scene->line_count == COX_MOST_LINES)
        add_problem(bulletin, json_sprintf("series have %d lines in all, and no more are shown",
                                           COX_MOST_LINES));
    if (!cox_mailbag_settle(bulletin->mailbag))
        add_problem(bulletin, json_string("a gathered message of over 4 MiB has been dropped"));
}

static void list_names(const struct cox_scene *scene, json_t *names)
{
    for (size_t i = 0; i < scene->subject_count; i++) {
        enum cox_subject_kind kind = scene->subjects[i].kind;
        const char *list = is_series(kind)                 ? "series"
                           : kind == COX_SUBJECT_FIELD     ? "fields"
                           : kind == COX_SUBJECT_PARTICLES ? "particles"
                                                           : "tags";
        json_array_append_new(json_object_get(names, list), json_string(scene->subjects[i].name));
    }
}

static void set_unless_empty(json_t *update, const char *field, json_t *list)
{
    if (json_array_size(list))
        json_object_set(update, field, list);
    json_decref(list);
}

void cox_bulletin_describe(const struct cox_bulletin *bulletin, const json_t *request,
                           int64_t after, json_t *update)
{
    const struct cox_scene *scene = &bulletin->scene;
    cox_json_set_int(update, "launch", scene->launch);
    cox_json_set_int(update, "ranks", scene->ranks);
    cox_json_set_int(update, "step", bulletin->step);
    cox_json_set_int(update, "lowest_step", bulletin->lowest_step);
    cox_json_set_real(update, "progress", bulletin->progress < 0 ? NAN : bulletin->progress);
    cox_json_set_str(update, "status", bulletin->status[0] ? bulletin->status : NULL);
    json_object_set(update, "problems", bulletin->problems);
    list_names(scene, json_object_get(update, "names"));
    if (!request || cox_json_bool(request, "history")) {
        json_t *lines = json_array();
        for (size_t i = 0; i < scene->subject_count; i++) {
            if (scene->subjects[i].series)
                cox_reducer_describe(scene->subjects[i].series, after, lines);
        }
        set_unless_empty(update, "series", lines);
        json_t *load = cox_activity_describe(bulletin->activity, after);
        if (load)
            json_object_set_new(update, "load", load);
    }
    cox_gallery_describe(bulletin->gallery, request, after, update);
    set_unless_empty(update, "messages", cox_mailbag_describe(bulletin->mailbag, request, after));
}
