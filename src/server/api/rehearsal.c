/* Each host is prepared for the first task, with only the programs and their libraries. All go by
 * one made-up name, so that equal answers are equal text and can be folded. Volunteers are left
 * out, since they are sent nothing but their own tasks. */
#include "server/api/rehearsal.h"

#include "base/clock.h"
#include "base/hostlist.h"
#include "base/mem.h"
#include "model/warning.h"
#include "server/candidates.h"
#include "server/cargo.h"
#include "server/local.h"
#include "server/splice.h"
#include "stage/consignment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { AT_ONCE = 16, MOST_HOSTS = 256, TIMEOUT_MS = 30000 };

static const char any_host[] = "{hosts}";

struct visit {
    struct cox_rehearsal *rehearsal;
    char *host;
    struct cox_splice *splice;
    char *finding; /* NULL while it is due, and empty if there is nothing to say */
    int failure;
};

struct cox_rehearsal {
    struct cox_exchange *exchange;
    json_t *request;
    char *scratch_note; /* or NULL */
    struct visit visits[MOST_HOSTS];
    size_t count, started, going;
    bool has_other_hosts;
};

void cox_rehearsal_destroy(struct cox_rehearsal *rehearsal)
{
    if (!rehearsal)
        return;
    for (size_t i = 0; i < rehearsal->count; i++) {
        cox_splice_abandon(rehearsal->visits[i].splice);
        free(rehearsal->visits[i].host);
        free(rehearsal->visits[i].finding);
    }
    json_decref(rehearsal->request);
    free(rehearsal->scratch_note);
    free(rehearsal);
}

static json_t *make_request(const struct cox_server *server,
                            const struct cox_submission *submission)
{
    const struct cox_spec *spec = submission->spec;
    struct cox_strv values = {.items = cox_alloc(spec->columns.count, sizeof(char *)),
                              .count = spec->columns.count};
    cox_submission_row(submission->rows.data, &values);
    char *job_dir = cox_strdupf("%s/jobs/0", server->home.dir);
    struct cox_task task = {.spec = spec,
                            .number = cox_array_number(&spec->array, 0),
                            .attempt = 1,
                            .values = &values,
                            .host = any_host,
                            .job_dir = job_dir};
    json_t *request = cox_consignment_create("supply", &task, server->home.dir, true);
    cox_consignment_add(request, &task);
    json_object_set_new(request, "env", cox_json_strv(&spec->env));
    cox_json_set_bool(request, "dry_run", true);
    free(job_dir);
    free(values.items);
    return request;
}

static struct cox_rehearsal *create(struct cox_exchange *exchange,
                                    const struct cox_submission *submission)
{
    const struct cox_spec *spec = submission->spec;
    struct cox_rehearsal *rehearsal = cox_alloc(1, sizeof(*rehearsal));
    rehearsal->exchange = exchange;
    rehearsal->request = make_request(exchange->server, submission);
    if (!spec->scratch)
        rehearsal->scratch_note =
            cox_strdupf("on %s it would run in a scratch directory, with copies of the program and "
                        "the --in files, since '%s' is not shared",
                        any_host, spec->workdir);
    struct cox_candidates found;
    cox_candidates_find(&found, exchange->server, spec, spec->pools);
    for (size_t i = 0; i < found.count; i++) {
        const struct cox_host *host = found.offers[i]->host;
        if (host->conn && host->pool != exchange->server->local && host->pool->kind->trusted &&
            rehearsal->count < MOST_HOSTS)
            rehearsal->visits[rehearsal->count++] =
                (struct visit){.rehearsal = rehearsal, .host = cox_strdup(host->record.name)};
        else
            rehearsal->has_other_hosts = true;
    }
    cox_candidates_free(&found);
    return rehearsal;
}

static void on_answer(void *arg, json_t *const heads[2], int failed, const struct cox_error *err)
{
    (void)failed;
    struct visit *visit = arg;
    struct cox_rehearsal *rehearsal = visit->rehearsal;
    const json_t *answer = json_object_get(heads[0], "json");
    struct cox_error refusal;
    if (err) {
        visit->finding = cox_strdupf("%s could not be checked: %s", any_host, err->message);
    } else if (cox_json_to_error(json_array_get(json_object_get(answer, "runs"), 0), &refusal) <
               0) {
        visit->finding = cox_strdup(refusal.message);
        visit->failure = refusal.code;
    } else {
        bool staged = cox_json_int(answer, "manner", 0) == COX_STAGED && rehearsal->scratch_note;
        visit->finding = cox_strdup(staged ? rehearsal->scratch_note : "");
    }
    visit->splice = NULL;
    rehearsal->going--;
    cox_exchange_again(rehearsal->exchange);
}

static void start_visits(struct cox_rehearsal *rehearsal)
{
    struct cox_server *server = rehearsal->exchange->server;
    struct cox_host *local = cox_local_host(server->local);
    while (rehearsal->going < AT_ONCE && rehearsal->started < rehearsal->count) {
        struct visit *visit = &rehearsal->visits[rehearsal->started++];
        struct cox_host *host = cox_host_find(server, visit->host);
        if (!host || !host->conn || !local->conn)
            continue;
        json_t *theirs = cox_cargo_stock_request(host, false);
        cox_json_set_str(theirs, "host", any_host);
        visit->splice =
            cox_splice_start((struct cox_splice_end){local, json_incref(rehearsal->request)},
                             (struct cox_splice_end){host, theirs}, on_answer, visit);
        rehearsal->going++;
    }
}

/* The finding of one visit, for all the hosts that share it, which are then marked as told. */
static char *fold(struct cox_rehearsal *rehearsal, size_t first)
{
    char *finding = cox_strdup(rehearsal->visits[first].finding);
    struct cox_strv hosts = {0};
    for (struct visit *visit = &rehearsal->visits[first];
         visit < rehearsal->visits + rehearsal->count; visit++) {
        if (strcmp(visit->finding, finding) == 0) {
            cox_strv_add(&hosts, visit->host);
            visit->finding[0] = '\0';
        }
    }
    struct cox_buf text = {0};
    const char *mark = strstr(finding, any_host);
    cox_buf_add(&text, finding, mark ? (size_t)(mark - finding) : strlen(finding));
    if (mark) {
        cox_hostlist_fold(&hosts, &text);
        cox_buf_add_str(&text, mark + strlen(any_host));
    }
    cox_strv_free(&hosts);
    free(finding);
    return cox_buf_take(&text);
}

static int conclude(struct cox_rehearsal *rehearsal, struct cox_strv *warnings,
                    struct cox_error *err)
{
    bool hopeless = rehearsal->count && !rehearsal->has_other_hosts;
    for (struct visit *visit = rehearsal->visits; visit < rehearsal->visits + rehearsal->count;
         visit++) {
        hopeless &= visit->failure != 0;
        if (!visit->finding)
            visit->finding = cox_strdupf("%s could not be checked in time", any_host);
    }
    struct cox_buf all = {0};
    for (size_t i = 0; i < rehearsal->count; i++) {
        char *text = rehearsal->visits[i].finding[0] ? fold(rehearsal, i) : NULL;
        if (text && hopeless)
            cox_buf_addf(&all, "%s%s", all.size ? "; " : "", text);
        else if (text)
            cox_warn(warnings, "%s", text);
        free(text);
    }
    int result = hopeless ? cox_fail(err, rehearsal->visits->failure == ENOEXEC ? ENOEXEC : EINVAL,
                                     "%s", all.data)
                          : 1;
    cox_buf_free(&all);
    return result;
}

int cox_rehearse(struct cox_rehearsal **rehearsal, struct cox_exchange *exchange,
                 struct cox_submission *submission, struct cox_error *err)
{
    if (!*rehearsal)
        *rehearsal = create(exchange, submission);
    int64_t left_ms = exchange->started_ms + TIMEOUT_MS - cox_monotonic_ms();
    if (left_ms > 0)
        start_visits(*rehearsal);
    if (left_ms <= 0 || !(*rehearsal)->going)
        return conclude(*rehearsal, &submission->warnings, err);
    cox_exchange_delay(exchange, left_ms);
    return 0;
}
