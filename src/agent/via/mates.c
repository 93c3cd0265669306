/* When one part of a task is lost, the other hosts' ranks wait for it without end. A server cancels
 * them; with none, the relay does, or the pilot would be held until its time ran out. */
#include "agent/via/parts.h"

#include "base/mem.h"
#include "link/gang.h"

#include <stdlib.h>
#include <string.h>

static void end_mates(const struct cox_proxy *proxy, const struct cox_book_run *run,
                      const char *why)
{
    struct cox_run_order order;
    struct cox_gang gang = {0};
    if (!cox_book_run_order(run, &order))
        return;
    cox_gang_from_json(json_object_get(order.terms, "gang"), &gang);
    char *reason = cox_strdupf("%s (on %s)", why, proxy->name);
    for (size_t i = 0; i < gang.count; i++) {
        const struct cox_proxy *other = cox_depot_find(proxy->depot, gang.parts[i].host);
        struct cox_book_run *mate =
            other ? cox_map_get(&other->file.book.runs, gang.parts[i].run) : NULL;
        if (mate && mate->handed && !mate->result.size && other->hello) {
            mate->doomed = true;
            cox_conn_send(other->node, COX_MSG_CANCEL, mate->id, reason, strlen(reason));
        }
    }
    free(reason);
    cox_gang_free(&gang);
    cox_run_order_free(&order);
}

void cox_mates_review(struct cox_proxy *proxy)
{
    size_t cursor = 0;
    for (const struct cox_book_run *run; (run = cox_map_next(&proxy->file.book.runs, &cursor));) {
        struct cox_frame frame = {.data = run->result.data, .size = run->result.size};
        struct cox_result result;
        if (frame.size && !run->doomed && cox_result_decode(&frame, &result) &&
            result.state == COX_LOST)
            end_mates(proxy, run, result.reason);
    }
}

void cox_mates_abandon(struct cox_proxy *proxy, const char *why)
{
    size_t cursor = 0;
    for (const struct cox_book_run *run; (run = cox_map_next(&proxy->file.book.runs, &cursor));)
        end_mates(proxy, run, why);
}

/* Nobody has cancelled the task, and it may be due a retry. */
struct cox_frame cox_mates_reword(const struct cox_proxy *proxy, const struct cox_frame *report,
                                  struct cox_buf *storage)
{
    const struct cox_book_run *run = cox_map_get(&proxy->file.book.runs, report->id);
    struct cox_result result;
    if (report->type != COX_MSG_ENDED || !run || !run->doomed ||
        !cox_result_decode(report, &result) || result.state != COX_CANCELLED)
        return *report;
    result.state = COX_LOST;
    result.exit_code = COX_EXIT_REFUSED;
    cox_result_encode(&result, storage);
    return (struct cox_frame){report->type, report->id, storage->data, storage->size};
}
