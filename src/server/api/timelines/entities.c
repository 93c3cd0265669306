/* What is at a point. The thread describes each finding, and the loop adds its actions. */
#include "server/api/timelines/offers.h"

#include "base/mem.h"
#include "timeline/decimal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_LIMIT = 20, MOST_CONTAINERS = 16 };

struct finding {
    struct cox_subject subject;
    json_t *view; /* borrowed from the answer */
    json_t *reference;
};

struct search {
    struct cox_inquiry inquiry;
    int64_t limit;
    json_t *answer;
    struct finding *findings;
    size_t count;
};

static json_t *view_entity(const struct cox_catalog *catalog, const struct cox_found *found)
{
    const struct cox_entity *entity = &found->entity;
    enum cox_type_kind kind = catalog->types[found->type].kind;
    json_t *view = json_pack("{s:s}", "kind", cox_type_kind_name(kind));
    cox_json_set_int(view, "container", found->container);
    cox_json_set_int(view, "type", found->type);
    cox_json_set_real(view, "start", entity->start);
    cox_json_set_real(view, "end", entity->end);
    cox_json_set_bool(view, "open", entity->flags & COX_OPEN);
    cox_json_set_int(view, "count", entity->count);
    if (kind == COX_VARIABLE_TYPE)
        cox_json_set_real(view, "number", entity->number);
    else
        cox_json_set_str(view, "value", cox_entity_value_name(catalog, entity));
    if (kind == COX_STATE_TYPE)
        cox_json_set_int(view, "depth", entity->depth);
    if (kind == COX_LINK_TYPE) {
        cox_json_set_int(view, "from", entity->from);
        cox_json_set_int(view, "to", entity->to);
        cox_json_set_str(view, "key", cox_details_key(entity->details));
    }
    return view;
}

static void add_finding(struct search *search, const struct cox_catalog *catalog,
                        uint32_t container, const struct cox_found *found)
{
    struct finding *finding = &search->findings[search->count++];
    finding->subject = cox_subject_make(catalog, search->inquiry.source, container, found);
    finding->view =
        found ? view_entity(catalog, found) : json_pack("{s:I}", "id", (json_int_t)container);
    json_array_append_new(json_object_get(search->answer, found ? "entities" : "containers"),
                          finding->view);
    json_t *fields = json_array();
    char *const *pairs = finding->subject.fields.items;
    for (size_t i = 0; i < finding->subject.fields.count; i += 2)
        json_array_append_new(fields, json_pack("{s:o,s:o}", "name", cox_json_str(pairs[i]), "text",
                                                cox_json_str(pairs[i + 1])));
    json_object_set_new(finding->view, "fields", fields);

    char check[COX_HASH_SIZE];
    cox_subject_hash(&finding->subject, check);
    finding->reference = json_pack("{s:I,s:s}", "container", (json_int_t)container, "check", check);
    if (found) {
        cox_json_set_int(finding->reference, "type", found->type);
        cox_json_set_real(finding->reference, "start", found->entity.start);
    }
}

static int read_nearby(const struct cox_inquiry *inquiry, struct cox_timeline *timeline,
                       struct cox_nearby *nearby, struct cox_error *err)
{
    const char *within = cox_param(inquiry->exchange, "within");
    if (within && !(cox_decimal_parse(within, strlen(within), &nearby->within) &&
                    nearby->within >= 0 && isfinite(nearby->within)))
        return cox_fail(err, EINVAL, "'within' must be a number from 0 up, not '%s'", within);
    if (cox_inquiry_time(inquiry, "at", timeline->catalog, &nearby->at, err) < 0)
        return -1;
    if (!isfinite(nearby->at))
        return 0;
    struct cox_query query = cox_nearby_query(nearby);
    return cox_timeline_read(timeline, &query, cox_nearby_sink(nearby), err);
}

static int find(struct cox_inquiry *inquiry, struct cox_volume *volume, struct cox_error *err)
{
    struct search *search = (struct search *)inquiry;
    struct cox_timeline *timeline = cox_volume_timeline(volume);
    const struct cox_catalog *catalog = timeline->catalog;
    struct cox_lines lines;
    struct cox_nearby nearby = {.lines = &lines, .at = NAN, .limit = (size_t)search->limit};
    int result = cox_inquiry_lines(inquiry, catalog, &lines, err);
    if (result == 0)
        result = read_nearby(inquiry, timeline, &nearby, err);
    if (result == 0) {
        search->answer =
            json_pack("{s:I,s:I,s:[],s:[]}", "revision", (json_int_t)cox_volume_revision(volume),
                      "more", (json_int_t)nearby.more, "entities", "containers");
        size_t most = nearby.count + MOST_CONTAINERS;
        search->findings = cox_alloc(most, sizeof(*search->findings));
        for (size_t i = 0; i < nearby.count; i++)
            add_finding(search, catalog, cox_found_container(catalog, &nearby.found[i]),
                        &nearby.found[i]);
        for (uint32_t id = 0; lines.roles && id < lines.container_count; id++) {
            if (lines.roles[id] && search->count < most)
                add_finding(search, catalog, id, NULL);
        }
    }
    cox_nearby_free(&nearby);
    cox_lines_free(&lines);
    return result;
}

static void release(struct cox_inquiry *inquiry)
{
    struct search *search = (struct search *)inquiry;
    for (size_t i = 0; i < search->count; i++) {
        cox_subject_free(&search->findings[i].subject);
        json_decref(search->findings[i].reference);
    }
    free(search->findings);
    json_decref(search->answer);
}

void cox_get_entities(struct cox_exchange *exchange)
{
    struct search *search = exchange->state;
    if (!search) {
        if (!(search = cox_inquiry_begin(exchange, sizeof(*search), find)))
            return;
        search->inquiry.release = release;
        search->limit = USUAL_LIMIT;
        if (!cox_param_int(exchange, "limit", 1, COX_MOST_NEARBY, &search->limit))
            return;
    }
    if (!cox_inquiry_is_answered(&search->inquiry))
        return;
    for (size_t i = 0; i < search->count; i++) {
        const struct finding *finding = &search->findings[i];
        json_object_set_new(
            finding->view, "actions",
            cox_offers_view(&search->inquiry, &finding->subject, finding->reference));
    }
    struct cox_buf *text = &search->inquiry.reply;
    cox_dump_exactly(json_incref(search->answer), text);
    cox_buf_add_char(text, '\n');
    cox_inquiry_send(&search->inquiry, "application/json");
}
