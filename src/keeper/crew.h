/* crew.h - the keepers of one task, in touch with one another.
 *
 * Each member has a session with the lead, and dials again whenever its connection closes. What one
 * member says to another goes through the lead. Between two parts, messages arrive once and in
 * order until one of them is *gone*, which is for good. */
#ifndef COX_CREW_H
#define COX_CREW_H

#include "keeper/site.h"
#include "link/gang.h"
#include "link/gang_message.h"

struct cox_crew;

/* These must not destroy the crew, and `gone` must not start or stop a listener. `why` follows the
 * host's name in a sentence, and is empty for a lead that has ended the task. */
struct cox_crew_listener {
    void (*message)(void *arg, size_t from, const struct cox_frame *frame);
    void (*gone)(void *arg, size_t part, const char *why);
    void *arg;
};

/* Takes what `gang` holds. */
struct cox_crew *cox_crew_create(const struct cox_site *site, struct cox_gang *gang);
void cox_crew_destroy(struct cox_crew *crew); /* accepts NULL */
const struct cox_site *cox_crew_site(const struct cox_crew *crew);
const struct cox_gang *cox_crew_gang(const struct cox_crew *crew);

/* Takes a connection that says it is from a member. */
void cox_crew_admit(struct cox_crew *crew, int fd);

/* Hear the messages with this id, or with NULL no longer. `listener` is borrowed. False if the id
 * has a listener already. */
bool cox_crew_listen(struct cox_crew *crew, int64_t id, struct cox_crew_listener *listener);

/* A message to a part that is gone is dropped. The second takes `json`. */
void cox_crew_send(struct cox_crew *crew, size_t to, const struct cox_frame *frame);
void cox_crew_send_json(struct cox_crew *crew, size_t to, uint32_t type, int64_t id, json_t *json);

enum cox_crew_contact {
    COX_CREW_AWAITED, /* it has not joined yet */
    COX_CREW_CONNECTED,
    COX_CREW_CUT_OFF,
    COX_CREW_GONE
};

/* To a member, every part is as the lead is, unless it is gone. */
enum cox_crew_contact cox_crew_contact(const struct cox_crew *crew, size_t part);
/* For the lead: how many bytes it keeps for a member until that has acknowledged them. */
size_t cox_crew_unacknowledged(const struct cox_crew *crew, size_t part);
/* For a member, which may take long to notice a cut otherwise: false if the lead has acknowledged
 * nothing since the last probe. */
bool cox_crew_probe(struct cox_crew *crew);
/* Call `changed` whenever one of those has. */
void cox_crew_watch(struct cox_crew *crew, void (*changed)(void *arg), void *arg);

/* The task is to end within `grace_ms`. Give up on parts that cannot be reached soon, and on all
 * of them a little after that. */
void cox_crew_hurry(struct cox_crew *crew, int64_t grace_ms);
/* The lead tells its members that it has gone, and a member waits to hear so. Then `left` is called
 * from the loop, and may destroy the crew. */
void cox_crew_leave(struct cox_crew *crew, void (*left)(void *arg), void *arg);

#endif
