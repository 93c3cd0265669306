/* The short texts that name and choose hosts, and what ssh says of them. Each parser gets every
 * input. What can be written out again must then read the same. */
#include "base/address.h"
#include "fuzz.h"
#include "link/join.h"
#include "model/choice.h"
#include "model/labels.h"
#include "pool/ssh/complaint.h"
#include "sched/shape.h"

static void try_endpoint(const char *text)
{
    struct cox_endpoint endpoint;
    struct cox_endpoint again;
    struct cox_error err;
    if (cox_endpoint_parse(text, &endpoint, &err) < 0)
        return;
    assert(endpoint.host[0] && endpoint.host[0] != '-' && !strpbrk(endpoint.host, " \n;$`'\""));
    char *written = cox_endpoint_format(&endpoint);
    int result = cox_endpoint_parse(written, &again, &err);
    assert(result == 0 && again.port == endpoint.port && strcmp(again.host, endpoint.host) == 0);
    free(written);
}

static void try_join(const char *text)
{
    struct cox_error err;
    struct cox_join_key key;
    if (cox_join_key_parse(text, &key, &err) == 0)
        assert(strlen(key.secret) == COX_KEY_SIZE - 1);
    enum cox_join_purpose purpose = COX_TO_JOIN;
    const char *fingerprint = NULL;
    if (cox_join_identity_parse(text, &purpose, &fingerprint))
        assert(purpose <= COX_TO_LINK && strlen(fingerprint) < strlen(text));
    struct cox_strv addresses = {0};
    if (cox_join_addresses_parse(text, true, &addresses, &err) == 0)
        assert(addresses.count > 0 && addresses.count <= COX_MAX_ADDRESSES);
    cox_strv_free(&addresses);
}

static void try_labels(const char *text)
{
    struct cox_error err;
    struct cox_buf written = {0};
    json_t *labels = json_object();
    json_t *again = json_object();
    cox_labels_change(labels, text, &err);
    assert(json_object_size(labels) <= COX_MAX_LABELS);
    cox_labels_format(labels, &written);
    if (written.size)
        cox_labels_change(again, written.data, &err);
    assert(json_equal(labels, again));
    json_decref(labels);
    json_decref(again);
    cox_buf_free(&written);
}

static const char *label_of(const void *host, const char *name)
{
    (void)host;
    return strcmp(name, "switch") == 0 ? "s1" : NULL;
}

static void try_shape(const char *text)
{
    struct cox_error err;
    struct cox_shape shape;
    if (cox_shape_parse(text, &shape, &err) < 0)
        return;
    struct cox_tree_node nodes[] = {{.may_relay = true}, {.may_relay = true}, {.may_relay = true}};
    cox_shape_plan(shape, COX_TREE_GATHER, nodes, COX_COUNT(nodes));
    for (int32_t i = 0; i < (int32_t)COX_COUNT(nodes); i++)
        assert(nodes[i].parent >= COX_TREE_SERVER && nodes[i].parent < i);
}

void fuzz_try(const char *data, size_t size)
{
    char *text = cox_memdup(data, size);
    struct cox_error err = {0};
    cox_ssh_explain(text, "ssh node1", "ssh -M node1", &err);
    assert(*err.message && !strchr(err.message, '\n'));
    if (cox_constraint_check(text, &err) == 0)
        cox_constraint_holds(text, label_of, NULL);
    try_endpoint(text);
    try_join(text);
    try_labels(text);
    try_shape(text);
    free(text);
}

void fuzz_sow(void)
{
    fuzz_seed_text("desk.lab:7070,[fe80::1]:1,10.0.0.1:65535");
    fuzz_seed_text("[::1]:80");
    fuzz_seed_text("0123abcd-0123456789abcdef0123456789abcdef");
    fuzz_seed_text("switch=s1,ssd gpu-");
    fuzz_seed_text("switch!=s2&!ssd|gpu=a100");
    fuzz_seed_text("a-= b-=c");
    fuzz_seed_text("4-ary");
    fuzz_seed_text("Welcome\r\nme@node1: Permission denied (publickey,password).\r\n");
    fuzz_seed_text("@@@@\nHost key verification failed.\n");
    char *identity = cox_join_identity(COX_TO_LINK, "key");
    fuzz_seed_text(identity);
    free(identity);
}
