/* Three questions in turn: which PBS this is, how long its queue lets a job run, and how large its
 * nodes are. Only the second must be answered. */
#include "pool/batch/pbs.h"

#include "base/map.h"
#include "base/mem.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { DIALECT, QUEUE, NODES };

/* Whole, the answer of a large cluster would be too long. */
static const char list_nodes[] = "pbsnodes -a | grep -E '^[^[:space:]]|^ "
                                 "*(np|gpus|resources_available.(host|ncpus|mem|ngpus)) ='";

void cox_pbs_survey(const struct cox_engine_setup *setup, struct cox_errand *errand)
{
    int64_t question = cox_json_int(setup->facts, "question", DIALECT);
    cox_pbs_prepare(errand);
    if (question == DIALECT)
        cox_errand_add_words(errand, "qstat", "--version", NULL);
    else if (question == QUEUE && cox_pbs_is(setup->facts, "wrapper"))
        cox_errand_add_words(errand, "qstat", "-Q", NULL);
    else if (question == QUEUE)
        cox_errand_add_words(errand, "qstat", "-Q", "-f", cox_pbs_queue(setup->options), NULL);
    else
        cox_errand_add_words(errand, "sh", "-c", list_nodes, NULL);
}

static const char *dialect_of(const struct cox_answer *answer)
{
    if (strstr(answer->out, "pbs_version") || strstr(answer->err, "pbs_version"))
        return "pro";
    bool versioned = strcasestr(answer->out, "version: ") || strcasestr(answer->err, "version: ");
    return !answer->status && versioned ? "torque" : "wrapper";
}

/* Of the most generous queue, or 0 if any has no limit. */
static int64_t longest_walltime_ms(const char *text)
{
    int64_t longest_ms = 0;
    for (struct cox_pbs_record queue = {0}; cox_pbs_next_record(&text, &queue);) {
        int64_t limit_ms = cox_pbs_duration_ms(&queue, "resources_max.walltime");
        if (cox_starts_with(queue.title, "Queue: "))
            longest_ms = COX_MAX(longest_ms, limit_ms ? limit_ms : INT64_MAX);
    }
    return longest_ms == INT64_MAX ? 0 : longest_ms;
}

/* PBS Pro may list one host as several vnodes. */
static void measure_nodes(const char *text, struct cox_batch_size *most)
{
    struct cox_map hosts = {0};
    for (struct cox_pbs_record node = {0}; cox_pbs_next_record(&text, &node);) {
        const char *name = cox_pbs_text(&node, "resources_available.host");
        int64_t key = (int64_t)cox_text_hash(*name ? name : node.title);
        struct cox_resources *host = cox_map_get(&hosts, key);
        if (!host)
            cox_map_put(&hosts, key, host = cox_alloc(1, sizeof(*host)));
        host->cpus +=
            cox_pbs_count(&node, "np") + cox_pbs_count(&node, "resources_available.ncpus");
        host->gpus +=
            cox_pbs_count(&node, "gpus") + cox_pbs_count(&node, "resources_available.ngpus");
        host->mem_bytes += cox_pbs_bytes(&node, "resources_available.mem");
    }
    size_t cursor = 0;
    for (struct cox_resources *host; (host = cox_map_next(&hosts, &cursor));) {
        most->nodes += host->cpus > 0;
        most->each.cpus = COX_MAX(most->each.cpus, host->cpus);
        most->each.mem_bytes = COX_MAX(most->each.mem_bytes, host->mem_bytes);
        most->each.gpus = COX_MAX(most->each.gpus, host->gpus);
        free(host);
    }
    cox_map_free(&hosts);
}

int cox_pbs_read_survey(const struct cox_engine_setup *setup, const struct cox_answer *answer,
                        json_t *facts, struct cox_batch_size *most, struct cox_error *err)
{
    int64_t question = cox_json_int(setup->facts, "question", DIALECT);
    if (question == QUEUE && answer->status)
        return cox_answer_complaint(answer, "qstat", err);
    if (question == DIALECT) {
        cox_json_set_str(facts, "dialect", dialect_of(answer));
    } else if (question == QUEUE) {
        cox_json_set_int(facts, "walltime_ms", longest_walltime_ms(answer->out));
    } else {
        *most = (struct cox_batch_size){.time_ms = cox_json_int(setup->facts, "walltime_ms", 0)};
        measure_nodes(answer->out, most);
        json_object_del(facts, "question");
        return 0;
    }
    cox_json_set_int(facts, "question", question + 1);
    return 1;
}
