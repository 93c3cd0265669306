/* A host file, a table of labels or a topology.conf, as the first byte says. */
#include "fuzz.h"
#include "model/host_files.h"
#include "model/labels.h"

/* What was accepted must be fit to apply. */
static void check_rules(const struct cox_labelling *labelling)
{
    for (size_t i = 0; i < labelling->count; i++) {
        json_t *labels = json_object();
        struct cox_error err;
        int result = cox_labels_change(labels, labelling->rules[i].changes, &err);
        assert(result == 0);
        json_decref(labels);
    }
}

void fuzz_try(const char *data, size_t size)
{
    if (!size)
        return;
    struct cox_buf text = {0};
    cox_buf_add(&text, data + 1, size - 1);
    struct cox_labelling labelling = {0};
    struct cox_error err = {0};
    json_t *hosts = json_object();
    int result = data[0] == 'H'   ? cox_host_file_parse(&text, hosts, &err)
                 : data[0] == 'L' ? cox_label_table_parse(&text, &labelling, &err)
                                  : cox_topology_parse(&text, &labelling, &err);
    if (result == 0)
        check_rules(&labelling);
    else
        assert(*err.message);
    json_decref(hosts);
    cox_labelling_free(&labelling);
    cox_buf_free(&text);
}

void fuzz_sow(void)
{
    fuzz_seed_text("H# the lab\r\nnode[1-3] slots=4 max_slots=8\nlogin:2 \\\n other\n");
    fuzz_seed_text("H\xef\xbb\xbfnode1\nnode1\n");
    fuzz_seed_text("Lnode[01-02] ssd,gpu=a100\nnode03: rack=2\nnode04 (null)\n");
    fuzz_seed_text("TSwitchName=s1 Nodes=node[1-2] LinkSpeed=1\nSwitchName=top Switches=s[1-2]\n"
                   "BlockName=b1 Nodes=node3\nBlockSizes=2\n");
}
