/* The pool of a batch job that the user has made. Its one pilot is never submitted or cancelled:
 * the server starts `cox pilot` beside itself, sees by a lock whether that still runs, and stops
 * with it.
 */
#include "server/pools/batch/core.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "base/proc.h"
#include "server/watch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    TICK_MS = 500,
    JOINING_MS = 60000,
    LAST_WORDS_MS = 1500 /* for clients to hear why their jobs have ended */
};

/* On the local disk, as a shared one may not have locks. The descriptor, or -1 if it is held. */
static int take_lock(const struct cox_batch *batch)
{
    char *path = cox_path_join(batch->pool->server->home.runtime_dir, "allocation");
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    free(path);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0) {
        close(fd);
        fd = -1;
    }
    return fd;
}

static char *path_of(const struct cox_pilot *pilot, const char *name)
{
    return cox_strdupf("%s/pilots/%s/%s/%s", pilot->pool->server->home.dir, pilot->pool->name,
                       pilot->record.name, name);
}

static int launch(struct cox_pilot *pilot, const struct cox_site_place *place,
                  struct cox_error *err)
{
    const struct cox_batch *batch = pilot->pool->state;
    json_t *ticket = cox_pilot_make_ticket(pilot, place);
    cox_json_set_bool(ticket, "inside", true);
    struct cox_buf text = {0};
    cox_json_dump(ticket, &text);
    struct cox_strv env = {0};
    cox_json_to_strv(json_object_get(pilot->pool->settings, "env"), &env);
    char *path = path_of(pilot, "ticket");
    char *log_path = path_of(pilot, "log");
    char *dir = cox_path_dir(path);
    int lock = take_lock(batch);
    bool started = cox_dir_make(dir, 0700, err) == 0 &&
                   cox_file_replace(path, text.data, text.size, 0600, false, err) == 0 &&
                   cox_proc_detach_self((char *[]){"cox", "pilot", path, NULL}, env.items, log_path,
                                        lock, err) == 0;
    if (lock >= 0)
        close(lock);
    free(dir);
    free(log_path);
    free(path);
    cox_strv_free(&env);
    cox_buf_free(&text);
    json_decref(ticket);
    return started ? 0 : -1;
}

void cox_inside_advance(struct cox_batch *batch, const struct cox_site_place *place)
{
    const struct cox_pilot *last = TAILQ_LAST(&batch->pilots, cox_pilots);
    if (!batch->launch_due || batch->winding_since_ms ||
        (last && last->record.state != COX_PILOT_ENDED))
        return;
    batch->launch_due = batch->saw_end = false;
    const json_t *allocation = json_object_get(batch->pool->settings, "allocation");
    struct cox_pilot *pilot = cox_pilot_create(
        batch,
        (struct cox_batch_size){
            .nodes = COX_MIN(COX_MAX(cox_json_int(allocation, "nodes", 1), 1), COX_MAX_HOSTS)});
    pilot->unsent = false;
    pilot->record.engine_id = cox_json_dup(allocation, "id");
    pilot->record.state = COX_PILOT_WAITING;
    cox_pilot_save(pilot);
    struct cox_error err;
    if (launch(pilot, place, &err) < 0)
        cox_backoff_note(&batch->surveys, err.message, 0, 0);
}

static void on_end(struct cox_batch *batch, struct cox_pilot *pilot)
{
    char *path = path_of(pilot, "log");
    json_t *errand = json_pack("{s:o}", "tail", cox_json_str(path));
    json_t *answer = cox_errand_run(errand, false);
    char *log = cox_json_dup(answer, "tail");
    bool joined = cox_pilot_has_note(pilot, "joined");
    cox_pilot_set_note(pilot, "failed", !joined);
    cox_pilot_end(pilot, joined ? "ended" : "could not be used", 0);
    cox_pilot_on_remains(pilot, log ? log : "", NULL);
    batch->saw_end = !batch->launch_due;
    if (batch->saw_end)
        batch->pool->stage = NULL;
    free(log);
    json_decref(answer);
    json_decref(errand);
    free(path);
}

void cox_inside_review(struct cox_batch *batch)
{
    struct cox_pool *pool = batch->pool;
    struct cox_pilot *pilot = TAILQ_LAST(&batch->pilots, cox_pilots);
    if (!pilot || (pilot->record.state == COX_PILOT_ENDED && !batch->saw_end))
        return;
    cox_timer_set(batch->review, TICK_MS);
    bool overdue = cox_monotonic_ms() - pool->started_ms > JOINING_MS;
    if (pool->stage && pilot->record.state < COX_PILOT_LEAVING &&
        (overdue || cox_pilot_nodes_present(pilot) >= pilot->record.nodes)) {
        batch->launch_due = false;
        pool->stage = NULL;
        cox_watches_wake_all(pool->server);
    }
    int lock = take_lock(batch);
    if (lock < 0)
        return;
    close(lock);
    if (pilot->record.state != COX_PILOT_ENDED)
        on_end(batch, pilot);
    else if (cox_wall_us() - pilot->record.ended_us > INT64_C(1000) * LAST_WORDS_MS &&
             !pool->removing)
        cox_server_stop(pool->server, true);
}
