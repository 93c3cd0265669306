/* parts.h - the state of a relay, shared by its own files.
 *
 * depot.c talks to the server and looks after the directory, and quay.c has the port. For each
 * host, proxy.c speaks to its node and upstream.c to the server. routes.c joins hosts to one
 * another, mates.c ends what is left of a broken task, ferry.c moves files, and lookout.c asks the
 * engine. */
#ifndef COX_VIA_PARTS_H
#define COX_VIA_PARTS_H

#include "agent/core.h"
#include "agent/via/book_file.h"
#include "link/tls.h"

struct cox_depot {
    struct cox_agent *agent;
    char *dir; /* NULL until a SETUP has succeeded */
    char *scratch_dir;
    int lock_fd;
    json_t *roster; /* the latest, or NULL */
    bool attended;  /* by a server that has sent its roster */
    int64_t heard_ms, beat_ms;
    struct cox_timer *tick;
    struct cox_quay *quay;
    struct cox_lookout *lookout;
    TAILQ_HEAD(, cox_proxy) proxies;
    struct cox_map by_stream; /* proxies, by the stream of their link to the server */
    int64_t last_stream;
};

/* The streams that a relay opens to its nodes are numbered above any of the server's. */
#define COX_FIRST_RELAY_STREAM (INT64_C(1) << 62)

enum cox_standing { COX_PROMISED, COX_JOINED, COX_DEPARTED };

struct cox_proxy {
    struct cox_depot *depot;
    struct cox_book_file file;
    char *name;
    char *trouble;              /* why the book cannot be stored, or NULL */
    int64_t busy_ms, seen_ms;   /* when it last had a run going, and its node */
    struct cox_timer *settle;   /* stores the book, and feeds the node */
    struct cox_timer *relink;   /* offers the server a link again */
    struct cox_timer *farewell; /* once its pilot has ended, while its node still speaks */

    struct cox_tls *tls; /* these two while its node is connected */
    struct cox_conn *node;
    json_t *hello; /* on this connection, or NULL */
    bool told_to_quit;
    struct cox_map carried;        /* see routes.c */
    struct cox_crossing *crossing; /* these three: see ferry.c */
    int ferry_failures;
    json_t *spare_copies;

    struct cox_conn *server; /* these while the server has a link */
    struct cox_pipe *pipe;
    int64_t stream;
    struct cox_buf decisions;  /* entries that the server has yet to hear */
    struct cox_agent stand_in; /* only so much of one as serves streams */
    TAILQ_ENTRY(cox_proxy) link;
};

/* depot.c */
struct cox_proxy *cox_depot_find(const struct cox_depot *depot, const char *name); /* or NULL */

/* proxy.c. `entry` is a host of the roster. */
struct cox_proxy *cox_proxy_create(struct cox_depot *depot, const char *name, const json_t *entry);
void cox_proxy_destroy(struct cox_proxy *proxy, bool with_file);
enum cox_standing cox_proxy_standing(const struct cox_proxy *proxy);
json_t *cox_proxy_describe(const struct cox_proxy *proxy);
void cox_proxy_admit(struct cox_proxy *proxy, struct cox_tls *tls); /* takes its node's link */
void cox_proxy_end(struct cox_proxy *proxy, json_t *reason);        /* its pilot has ended */
void cox_proxy_server_changed(struct cox_proxy *proxy);             /* one has come or gone */
void cox_proxy_give_back(struct cox_proxy *proxy, int64_t job);     /* its held runs; 0 for all */
void cox_proxy_beat(struct cox_proxy *proxy);
void cox_proxy_drop_node(struct cox_proxy *proxy);
void cox_proxy_enter(struct cox_proxy *proxy,
                     const struct cox_frame *entry); /* and store it soon */
/* The same for entries of our own, which it frees. The server hears them once they are stored. */
void cox_proxy_decide(struct cox_proxy *proxy, struct cox_buf *entries);
bool cox_proxy_save(struct cox_proxy *proxy, const struct cox_buf *ahead, bool durable);

/* upstream.c. What is sent while the server has no link is dropped. */
void cox_upstream_offer(void *arg); /* the proxy offers a link, if there should be one */
void cox_upstream_close(struct cox_proxy *proxy);
void cox_upstream_pass_on(struct cox_proxy *proxy, const struct cox_frame *frame);
void cox_upstream_send_all(struct cox_proxy *proxy, struct cox_buf *frames); /* frees them */
void cox_upstream_beat(struct cox_proxy *proxy, json_t *beat);               /* takes */

/* mates.c */
void cox_mates_review(struct cox_proxy *proxy);
void cox_mates_abandon(struct cox_proxy *proxy, const char *why); /* its node will never come */
/* A report as the server is to hear it, which may point into `storage`. */
struct cox_frame cox_mates_reword(const struct cox_proxy *proxy, const struct cox_frame *report,
                                  struct cox_buf *storage);

/* routes.c. True if a frame from the proxy's node has been dealt with. */
bool cox_routes_on_frame(struct cox_proxy *proxy, const struct cox_frame *frame);
void cox_routes_close(struct cox_proxy *proxy);

/* ferry.c. They do nothing where the nodes share the relay's disk. */
void cox_ferry_review(struct cox_proxy *proxy); /* start what is due, unless something is going */
bool cox_ferry_holds_back(const struct cox_proxy *proxy); /* the node lacks inputs as yet */
bool cox_ferry_on_frame(struct cox_proxy *proxy, const struct cox_frame *frame); /* as for routes */
void cox_ferry_note_stored(struct cox_proxy *proxy, int64_t id); /* before the book hears of it */
void cox_ferry_close(struct cox_proxy *proxy);

/* quay.c. Listen as `setup` says, on the port of last time if that is free. Returns `addresses`,
 * and perhaps `network`. */
json_t *cox_quay_open(struct cox_depot *depot, const json_t *setup, struct cox_error *err);
void cox_quay_close(struct cox_depot *depot);

/* lookout.c. Whether the engine may still start a pilot, by its latest answer. It is asked again
 * now and then. */
bool cox_lookout_expects(struct cox_depot *depot);
void cox_lookout_stop(struct cox_depot *depot);

#endif
