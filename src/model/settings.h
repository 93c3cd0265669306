/* settings.h - what each option means. Options are applied one after another, and the later wins.
 *
 * Most go straight into the spec. The rest depend on one another, and wait here until all are in.
 */
#ifndef COX_SETTINGS_H
#define COX_SETTINGS_H

#include "model/notice.h"
#include "model/spec.h"

enum { COX_MAX_CPUS = 1000000, COX_MAX_GPUS = 10000, COX_MAX_RETRIES = 1000 };

enum cox_start { COX_START_DEFAULT, COX_START_ONCE, COX_START_EACH_RANK };

/* What an amount of memory or of GPUs was given for. */
enum cox_per { COX_PER_UNSAID, COX_PER_TASK, COX_PER_HOST, COX_PER_RANK, COX_PER_CPU };

struct cox_settings {
    struct cox_spec *spec; /* borrowed */
    /* Set while #SBATCH or #PBS lines are applied. They describe another machine, so their counts
     * of hosts, and of ranks on each, give way where ours differ. */
    bool foreign;

    uint32_t ntasks, ntasks_per_node, nodes; /* 0 if not given */
    bool per_node_foreign;
    enum cox_per mem_per, gpus_per;
    uint32_t max_running;
    enum cox_start start;
    char *export;
    char *sweep_file;
    bool each_line; /* sweep_file is a list of lines */
    char *wrap;
    struct cox_notice_wishes notices;
};

/* Apply one option by its key, such as "cpus_per_task". A flag is on with any `text` but NULL. */
int cox_settings_set(struct cox_settings *settings, const char *key, const char *text,
                     struct cox_error *err);
/* Apply an object of options, as options.h describes it. Accepts NULL. */
int cox_settings_apply(struct cox_settings *settings, const json_t *options, struct cox_error *err);
/* Whether each of those options has a value of the right form. */
int cox_settings_check(const json_t *options, struct cox_error *err);
/* Work out the ranks, hosts, memory and GPUs of the spec, which has its programs. Call it once. */
int cox_settings_resolve(struct cox_settings *settings, struct cox_error *err);
void cox_settings_free(struct cox_settings *settings);

int cox_count_parse(const char *text, uint32_t min, uint32_t max, uint32_t *count,
                    struct cox_error *err);

#endif
