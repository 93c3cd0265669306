/* A *line* is one connection. It belongs to nobody until JOIN has crossed it, and then carries a
 * part's session until it closes or a newer line replaces it. Each message begins with the part at
 * its far end: a member names the receiver, and the lead the sender. */
#include "keeper/crew.h"

#include "base/clock.h"
#include "base/mem.h"
#include "base/sock.h"
#include "base/timer.h"
#include "keeper/session.h"
#include "link/peer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

enum {
    FIRST_REDIAL_MS = 4,
    SLOWEST_REDIAL_MS = 1000,
    GREETING_MS = 60000,
    CUT_OFF_PATIENCE_MS = 1500,
    LAST_WORDS_MS = 5000, /* for a part's output and result, once its processes are dead */
    FAREWELL_MS = 1000,
    MOST_FORWARDED_BYTES = 256 << 20
};

struct line {
    LIST_ENTRY(line) link;
    struct cox_crew *crew;
    struct cox_conn *conn;
    struct cox_timer *deadline;
    struct mate *mate; /* NULL until JOIN */
};

struct mate {
    struct cox_session *session; /* only between the lead and a member */
    struct line *line;
    enum cox_crew_contact contact;
    int64_t dial; /* the number of the member's latest */
};

struct cox_crew {
    const struct cox_site *site;
    struct cox_gang gang;
    struct mate *mates; /* one for each part */
    size_t connected;
    LIST_HEAD(, line) lines;
    struct cox_map listeners;
    struct cox_buf envelope;
    void (*changed)(void *arg);
    void *changed_arg;
    void (*left)(void *arg);
    void *left_arg;
    struct cox_timer *redial, *give_up, *farewell;
    int64_t redial_ms;
    int64_t probed_at;     /* what the lead had acknowledged then, or -1 */
    int64_t give_up_at_ms; /* 0 unless it is in a hurry */
    bool forwarded;        /* members have dealings with one another */
};

static bool leads(const struct cox_crew *crew)
{
    return crew->gang.own == 0;
}

static void set_contact(struct cox_crew *crew, struct mate *mate, enum cox_crew_contact contact)
{
    crew->connected -= mate->contact == COX_CREW_CONNECTED;
    crew->connected += contact == COX_CREW_CONNECTED;
    mate->contact = contact;
    if (crew->changed)
        crew->changed(crew->changed_arg);
    if (crew->left && (leads(crew) ? !crew->connected : crew->mates[0].contact == COX_CREW_GONE))
        cox_timer_set(crew->farewell, 0);
}

static void close_line(struct line *line)
{
    if (line->mate) {
        cox_session_detach(line->mate->session);
        line->mate->line = NULL;
    }
    LIST_REMOVE(line, link);
    cox_conn_destroy(line->conn);
    cox_timer_destroy(line->deadline);
    free(line);
}

static void post(struct cox_crew *crew, struct mate *via, size_t far_part,
                 const struct cox_frame *frame)
{
    if (via->contact == COX_CREW_GONE)
        return;
    struct cox_buf *envelope = &crew->envelope;
    cox_buf_truncate(envelope, 0);
    cox_put_u32(envelope, (uint32_t)far_part);
    cox_buf_add(envelope, frame->data, frame->size);
    cox_session_send(via->session,
                     &(struct cox_frame){frame->type, frame->id, envelope->data, envelope->size});
}

/* For the lead: GONE comes as if from the part that it is about. */
static void announce_gone(struct cox_crew *crew, size_t to, size_t part, const char *why)
{
    post(crew, &crew->mates[to], part, &(struct cox_frame){COX_GANG_GONE, 0, why, strlen(why)});
}

static void mark_gone(struct cox_crew *crew, size_t part, const char *why)
{
    struct mate *mate = &crew->mates[part];
    if (mate->contact == COX_CREW_GONE || part == crew->gang.own)
        return;
    if (mate->line)
        close_line(mate->line);
    set_contact(crew, mate, COX_CREW_GONE);
    size_t cursor = 0;
    for (struct cox_crew_listener *listener; (listener = cox_map_next(&crew->listeners, &cursor));)
        listener->gone(listener->arg, part, why);
}

static void drop(struct cox_crew *crew, size_t part, const char *why)
{
    if (crew->mates[part].contact == COX_CREW_GONE)
        return;
    mark_gone(crew, part, why);
    for (size_t other = 1; other < crew->gang.count && (crew->forwarded || !part); other++) {
        if (leads(crew))
            announce_gone(crew, other, part, why);
        else
            mark_gone(crew, other, why);
    }
}

static void redial_later(struct cox_crew *crew)
{
    cox_timer_set(crew->redial, crew->redial_ms);
    crew->redial_ms = COX_MIN(crew->redial_ms * 3 / 2, SLOWEST_REDIAL_MS);
}

static void on_line_closed(void *arg)
{
    struct line *line = arg;
    struct cox_crew *crew = line->crew;
    struct mate *mate = line->mate;
    close_line(line);
    if (mate)
        set_contact(crew, mate, COX_CREW_CUT_OFF);
    if (!leads(crew))
        redial_later(crew);
}

static void send_join(struct line *line, const struct mate *mate)
{
    const struct cox_gang *gang = &line->crew->gang;
    json_t *join = json_pack("{s:i}", "version", COX_GANG_VERSION);
    cox_json_set_str(join, "key", gang->key);
    cox_json_set_int(join, "part", (int64_t)gang->own);
    cox_json_set_int(join, "dial", mate->dial);
    cox_json_set_int(join, "received", cox_session_received(mate->session));
    cox_conn_send_json(line->conn, COX_GANG_JOIN, 0, join);
}

/* Who says so, or NULL if that is nobody whom we expect. */
static struct mate *recognise(struct cox_crew *crew, const json_t *join)
{
    int64_t part = cox_json_int(join, "part", -1);
    if (!cox_key_equal(cox_json_word(join, "key"), crew->gang.key) || part < 0 ||
        (size_t)part >= crew->gang.count)
        return NULL;
    struct mate *mate = &crew->mates[part];
    /* A dial that was held up on the way must not displace the one made in its stead. */
    bool is_stale = leads(crew) && cox_json_int(join, "dial", 0) <= mate->dial;
    return mate->session && mate->contact != COX_CREW_GONE && !is_stale ? mate : NULL;
}

static void on_join(struct line *line, const json_t *join)
{
    struct cox_crew *crew = line->crew;
    struct mate *mate = recognise(crew, join);
    if (!mate) {
        on_line_closed(line);
        return;
    }
    if (mate->line)
        close_line(mate->line);
    if (leads(crew)) {
        mate->dial = cox_json_int(join, "dial", 0);
        send_join(line, mate);
    }
    line->mate = mate;
    mate->line = line;
    cox_timer_stop(line->deadline);
    cox_conn_trust(line->conn);
    crew->redial_ms = FIRST_REDIAL_MS;
    size_t part = (size_t)(mate - crew->mates);
    if (cox_json_int(join, "version", 0) != COX_GANG_VERSION)
        drop(crew, part, "runs a version of cox that cannot share a task with this one");
    else if (!cox_session_attach(mate->session, line->conn, cox_json_int(join, "received", -1)))
        drop(crew, part, "has lost count of the task's messages");
    else
        set_contact(crew, mate, COX_CREW_CONNECTED);
}

static void deliver(struct cox_crew *crew, size_t from, const struct cox_frame *frame)
{
    const struct cox_crew_listener *listener = cox_map_get(&crew->listeners, frame->id);
    if (frame->type == COX_GANG_GONE) {
        char *why = cox_memdup(frame->data, COX_MIN(frame->size, 200));
        drop(crew, from, why);
        free(why);
    } else if (listener) {
        listener->message(listener->arg, from, frame);
    }
}

static void forward(struct cox_crew *crew, size_t from, size_t to, const struct cox_frame *frame)
{
    struct mate *receiver = &crew->mates[to];
    crew->forwarded = true;
    if (receiver->contact == COX_CREW_GONE)
        announce_gone(crew, from, to, "has left the task");
    else if (cox_session_unacknowledged(receiver->session) > MOST_FORWARDED_BYTES)
        drop(crew, from, "sent far more than another host could take");
    else
        post(crew, receiver, from, frame);
}

static void on_message(struct cox_crew *crew, struct mate *mate, const struct cox_frame *frame)
{
    int verdict = cox_session_receive(mate->session, frame);
    if (!verdict)
        return;
    size_t near_part = (size_t)(mate - crew->mates);
    struct cox_reader reader = cox_frame_reader(frame);
    size_t far_part = cox_get_u32(&reader);
    struct cox_frame inner = {frame->type, frame->id, reader.data, reader.size};
    if (verdict < 0 || reader.failed || far_part >= crew->gang.count)
        drop(crew, near_part, "sent a message that makes no sense");
    else if (!leads(crew))
        deliver(crew, far_part, &inner);
    else if (far_part)
        forward(crew, near_part, far_part, &inner);
    else
        deliver(crew, near_part, &inner);
}

static void on_frame(void *arg, const struct cox_frame *frame)
{
    struct line *line = arg;
    if (line->mate) {
        on_message(line->crew, line->mate, frame);
        return;
    }
    json_t *join = frame->type == COX_GANG_JOIN ? cox_frame_json(frame) : NULL;
    on_join(line, join);
    json_decref(join);
}

static struct line *open_line(struct cox_crew *crew, int fd)
{
    static const struct cox_conn_ops ops = {.frame = on_frame, .closed = on_line_closed};
    struct line *line = cox_alloc(1, sizeof(*line));
    line->crew = crew;
    line->conn = cox_conn_create(crew->site->base, fd, &ops, line);
    line->deadline = cox_timer_create(crew->site->base, on_line_closed, line);
    cox_timer_set(line->deadline, GREETING_MS);
    LIST_INSERT_HEAD(&crew->lines, line, link);
    return line;
}

static void dial(void *arg)
{
    struct cox_crew *crew = arg;
    struct cox_error ignored;
    if (crew->mates[0].contact == COX_CREW_GONE)
        return;
    int fd = cox_unix_connect(crew->site->dial_path, &ignored);
    if (fd < 0) {
        redial_later(crew);
        return;
    }
    struct line *line = open_line(crew, fd);
    json_t *request = json_object();
    cox_json_set_str(request, "key", crew->site->agent_key);
    cox_json_set_str(request, "host", crew->gang.parts[0].host);
    cox_json_set_int(request, "run", crew->gang.parts[0].run);
    cox_conn_send_json(line->conn, COX_MSG_DIAL, 0, request);
    crew->mates[0].dial++;
    send_join(line, &crew->mates[0]);
}

static void on_give_up(void *arg)
{
    struct cox_crew *crew = arg;
    bool overdue = cox_monotonic_ms() >= crew->give_up_at_ms;
    for (size_t part = 0; part < crew->gang.count; part++) {
        const struct mate *mate = &crew->mates[part];
        if (mate->session && (overdue || mate->contact != COX_CREW_CONNECTED))
            drop(crew, part, "did not answer");
    }
    if (!overdue)
        cox_timer_set(crew->give_up, CUT_OFF_PATIENCE_MS);
}

static void on_farewell(void *arg)
{
    struct cox_crew *crew = arg;
    void (*left)(void *arg) = crew->left;
    crew->left = NULL;
    left(crew->left_arg);
}

struct cox_crew *cox_crew_create(const struct cox_site *site, struct cox_gang *gang)
{
    struct cox_crew *crew = cox_alloc(1, sizeof(*crew));
    *crew = (struct cox_crew){
        .site = site, .gang = *gang, .redial_ms = FIRST_REDIAL_MS, .probed_at = -1};
    *gang = (struct cox_gang){0};
    crew->mates = cox_alloc(crew->gang.count, sizeof(*crew->mates));
    for (size_t part = 0; part < crew->gang.count; part++) {
        if (leads(crew) != (part == 0))
            crew->mates[part].session = cox_session_create(site->base);
    }
    crew->redial = cox_timer_create(site->base, dial, crew);
    crew->give_up = cox_timer_create(site->base, on_give_up, crew);
    crew->farewell = cox_timer_create(site->base, on_farewell, crew);
    if (!leads(crew))
        cox_timer_set(crew->redial, 0);
    return crew;
}

void cox_crew_destroy(struct cox_crew *crew)
{
    if (!crew)
        return;
    for (struct line *line = LIST_FIRST(&crew->lines), *next; line; line = next) {
        next = LIST_NEXT(line, link);
        close_line(line);
    }
    for (size_t part = 0; part < crew->gang.count; part++)
        cox_session_destroy(crew->mates[part].session);
    cox_timer_destroy(crew->redial);
    cox_timer_destroy(crew->give_up);
    cox_timer_destroy(crew->farewell);
    cox_map_free(&crew->listeners);
    cox_buf_free(&crew->envelope);
    cox_gang_free(&crew->gang);
    free(crew->mates);
    free(crew);
}

const struct cox_site *cox_crew_site(const struct cox_crew *crew)
{
    return crew->site;
}

const struct cox_gang *cox_crew_gang(const struct cox_crew *crew)
{
    return &crew->gang;
}

void cox_crew_admit(struct cox_crew *crew, int fd)
{
    struct line *line = open_line(crew, fd);
    if (!leads(crew))
        close_line(line);
}

bool cox_crew_listen(struct cox_crew *crew, int64_t id, struct cox_crew_listener *listener)
{
    if (!listener)
        cox_map_remove(&crew->listeners, id);
    else if (cox_map_get(&crew->listeners, id))
        return false;
    else
        cox_map_put(&crew->listeners, id, listener);
    return true;
}

void cox_crew_send(struct cox_crew *crew, size_t to, const struct cox_frame *frame)
{
    if (leads(crew))
        post(crew, &crew->mates[to], 0, frame);
    else if (crew->mates[to].contact != COX_CREW_GONE)
        post(crew, &crew->mates[0], to, frame);
}

void cox_crew_send_json(struct cox_crew *crew, size_t to, uint32_t type, int64_t id, json_t *json)
{
    struct cox_buf text = {0};
    cox_json_dump(json, &text);
    json_decref(json);
    cox_crew_send(crew, to, &(struct cox_frame){type, id, text.data, text.size});
    cox_buf_free(&text);
}

enum cox_crew_contact cox_crew_contact(const struct cox_crew *crew, size_t part)
{
    bool known = leads(crew) || crew->mates[part].contact == COX_CREW_GONE;
    return crew->mates[known ? part : 0].contact;
}

size_t cox_crew_unacknowledged(const struct cox_crew *crew, size_t part)
{
    return cox_session_unacknowledged(crew->mates[part].session);
}

bool cox_crew_probe(struct cox_crew *crew)
{
    int64_t before = crew->probed_at;
    crew->probed_at = cox_session_acknowledged(crew->mates[0].session);
    cox_crew_send(crew, 0, &(struct cox_frame){.type = COX_GANG_PROBE});
    return crew->probed_at > before;
}

void cox_crew_watch(struct cox_crew *crew, void (*changed)(void *arg), void *arg)
{
    crew->changed = changed;
    crew->changed_arg = arg;
}

void cox_crew_hurry(struct cox_crew *crew, int64_t grace_ms)
{
    if (crew->give_up_at_ms)
        return;
    crew->give_up_at_ms = cox_monotonic_ms() + grace_ms + LAST_WORDS_MS;
    cox_timer_set(crew->give_up, CUT_OFF_PATIENCE_MS);
}

/* A member hangs up on hearing that the lead has gone, so the lead knows who has. The server
 * cancels those that it misses. */
void cox_crew_leave(struct cox_crew *crew, void (*left)(void *arg), void *arg)
{
    crew->left = left;
    crew->left_arg = arg;
    if (leads(crew)) {
        for (size_t part = 1; part < crew->gang.count; part++)
            announce_gone(crew, part, 0, "");
        cox_timer_set(crew->farewell, crew->connected ? FAREWELL_MS : 0);
    } else if (crew->mates[0].contact == COX_CREW_GONE) {
        cox_timer_set(crew->farewell, 0);
    }
}
