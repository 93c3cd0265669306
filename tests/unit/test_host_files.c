#include "unit.h"

#include "base/hostlist.h"
#include "model/checkup.h"
#include "model/host_files.h"
#include "model/labels.h"

#include <string.h>

static void expect_hosts(const char *file, const char *expected)
{
    struct cox_buf text = {0};
    struct cox_buf out = {0};
    struct cox_error err;
    json_t *hosts = json_object();
    cox_buf_add_str(&text, file);
    if (cox_host_file_parse(&text, hosts, &err) < 0)
        cox_buf_add_str(&out, err.message);
    else
        for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at))
            cox_buf_addf(&out, "%s:%lld ", json_object_iter_key(at),
                         json_integer_value(json_object_iter_value(at)));
    assert_string_equal(out.data, expected);
    json_decref(hosts);
    cox_buf_free(&text);
    cox_buf_free(&out);
}

static void host_files_are_read_as_their_tools_write_them(void **state)
{
    (void)state;
    expect_hosts("# lab\n\n n[1-2], m # old\nn1\nn1", "n1:0 n2:0 m:0 ");
    expect_hosts("a slots=4 max_slots=8\nb:2\nc\tSlots = 3\nd e slots=1", "a:4 b:2 c:3 d:0 e:1 ");
    expect_hosts("\xef\xbb\xbfn1\r\nn2\xc2\xa0\rn[3,\\\n4]\\", "n1:0 n2:0 n3:0 n4:0 ");
    expect_hosts("# none\n", "it names no host");
    expect_hosts("a\nb slots=0", "line 2: '0' is not a number of slots");
    expect_hosts("a:\n", "line 1: '' is not a number of slots");
    expect_hosts("a\n\nn[1-", "line 3: 'n[1-' is not a list of hosts");
    expect_hosts("n[1-999999999]", "line 1: 'n[1-999999999]' names more than 100000 hosts");
    expect_hosts("n[1-90000]\nn[1-90000]\nn[1-90000]\nn[1-90000]\nn[1-90000]",
                 "line 5: there are over 400000 names in all");
}

typedef int label_parser(struct cox_buf *text, struct cox_labelling *labelling,
                         struct cox_error *err);

static void expect_labels(label_parser *parse, const char *file, const char *expected)
{
    struct cox_buf text = {0};
    struct cox_buf out = {0};
    struct cox_labelling labelling = {0};
    struct cox_error err;
    cox_buf_add_str(&text, file);
    int result = parse(&text, &labelling, &err);
    for (size_t i = 0; result == 0 && i < labelling.count; i++) {
        json_t *labels = json_object();
        assert_int_equal(cox_labels_change(labels, labelling.rules[i].changes, &err), 0);
        cox_hostlist_fold(&labelling.rules[i].hosts, &out);
        cox_buf_add_char(&out, '(');
        cox_labels_format(labels, &out);
        cox_buf_add_char(&out, ')');
        json_decref(labels);
    }
    assert_string_equal(result < 0 ? err.message : out.data, expected);
    cox_labelling_free(&labelling);
    cox_buf_free(&text);
    cox_buf_free(&out);
}

static void a_topology_gives_each_host_its_switch(void **state)
{
    (void)state;
    label_parser *parse = cox_topology_parse;
    expect_labels(
        parse,
        "SwitchName=s0 Nodes=n[0-5] LinkSpeed=100\n# next\nswitchname=s1 \\\n  NODES=\"n6,n7\"\n"
        "SwitchName=top Switches=s[0-1]\nSwitchName=alone Nodes=m\nSwitchName=empty Nodes=\n",
        "n[0-5](switch=s0,uplink=top)n[6-7](switch=s1,uplink=top)m(switch=alone)");
    expect_labels(parse,
                  "SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n1\nSwitchName=s9 Level=1 LinkSpeed=1 "
                  "Nodes=n1 Switches=s0",
                  "n1(switch=s0,uplink=s9)");
    expect_labels(parse, "BlockName=b1 Nodes=n[1-2]\nBlockSizes=2,4", "n[1-2](block=b1)");
    expect_labels(parse, "SwitchName= Nodes=n1", "line 1: SwitchName has no value");
    expect_labels(parse, "Nodes=n1", "line 1: it has no SwitchName");
    expect_labels(parse, "SwitchName=a,b Nodes=n1", "line 1: 'a,b' is more than one name");
    expect_labels(parse, "\nNodeName=n1 CPUs=4",
                  "line 2: 'NodeName' is not a setting of a topology.conf");
    expect_labels(parse, "SwitchName=a Switches=a", "it has no line with Nodes=");
}

static void a_table_gives_hosts_their_labels(void **state)
{
    (void)state;
    label_parser *parse = cox_label_table_parse;
    expect_labels(parse, "n[1-2] rack = r1, ssd\nn3 (null)\nn4: gpu=a100 x x-",
                  "n[1-2](rack=r1,ssd)n3()n4(gpu=a100)");
    expect_labels(parse, "n1 a=b=c", "line 1: 'a=b=c' is not a label");
    expect_labels(parse, "n1 -", "line 1: '-' is not a label");
    expect_labels(parse, "SwitchName=s0 Nodes=n1",
                  "line 1: it starts with 'SwitchName=s0' and not with hosts");
}

static void labels_are_bounded(void **state)
{
    (void)state;
    struct cox_error err;
    struct cox_buf changes = {0};
    json_t *labels = json_object();
    for (int i = 0; i < COX_MAX_LABELS; i++)
        cox_buf_addf(&changes, "l%d,", i);
    assert_int_equal(cox_labels_change(labels, changes.data, &err), 0);
    assert_int_equal(cox_labels_change(labels, "l0=again", &err), 0);
    assert_int_equal(cox_labels_change(labels, "more", &err), -1);
    cox_buf_truncate(&changes, 0);
    cox_buf_addf(&changes, "l0=%0*d", COX_MAX_LABEL_BYTES + 1, 0);
    assert_int_equal(cox_labels_change(labels, changes.data, &err), -1);
    cox_buf_free(&changes);
    json_decref(labels);
}

static void expect_finding(const json_t *findings, const char *name, const char *hosts,
                           const char *verdict, const char *detail)
{
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        if (strcmp(cox_json_word(finding, "name"), name) != 0 ||
            strcmp(cox_json_word(finding, "hosts"), hosts) != 0)
            continue;
        assert_string_equal(cox_json_word(finding, "verdict"), verdict);
        assert_string_equal(cox_json_word(finding, "detail"), detail);
        return;
    }
    fail_msg("there is no finding on %s for %s", name, hosts);
}

static json_t *survey(json_int_t seconds, const char *arch, const char *mpich)
{
    return json_pack("{s:I, s:I, s:s, s:s?, s:{s:s, s:I}}", "asked_us", seconds * 1000000,
                     "answered_us", seconds * 1000000, "arch", arch, "mpich", mpich, "scratch",
                     "path", "/s", "free_bytes", (json_int_t)1 << 30);
}

static void a_checkup_groups_hosts_and_tells_a_wrong_clock_from_a_slow_answer(void **state)
{
    (void)state;
    struct cox_examined_host hosts[] = {
        {"n1", survey(100, "x86_64", "v2"), NULL, NULL, 100000000, 100001000},
        {"n2", survey(108, "x86_64", "v2"), NULL, NULL, 100000000, 109000000},
        {"n3", survey(160, "aarch64", "v1"), NULL, NULL, 100000000, 100001000},
        {"n4", survey(95, "x86_64", NULL), NULL, NULL, 100000000, 100001000},
        {"n5", NULL, "cannot resolve n5", NULL, 0, 0},
        {"n6", NULL, "cannot resolve n6", NULL, 0, 0},
        {"odd", json_pack("{s:f, s:i, s:[]}", "answered_us", 1e300, "arch", 1, "scratch"), NULL,
         NULL, 0, 0},
    };
    json_t *findings = cox_checkup_judge(hosts, COX_COUNT(hosts), "x86_64");
    expect_finding(findings, "reach", "n[5-6]", "failure", "cannot resolve n5");
    expect_finding(findings, "clock", "n[1-2]", "ok", "within 2s of this machine's");
    expect_finding(findings, "clock", "n3", "warning", "1m00s ahead of this machine's");
    expect_finding(findings, "clock", "n4", "warning", "5s behind this machine's");
    expect_finding(findings, "architecture", "n3", "warning",
                   "aarch64, and this machine is x86_64");
    expect_finding(findings, "scratch", "n[1-4]", "ok", "at least 1 GiB free");
    expect_finding(findings, "scratch", "odd", "failure", "it has no scratch directory");
    expect_finding(findings, "MPICH", "n3", "warning", "v1, where others have v2");
    expect_finding(findings, "MPICH", "n4,odd", "warning", "not found, though others have it");
    expect_finding(findings, "libpmix", "n[1-4],odd", "note",
                   "not found among the system's libraries");
    json_decref(findings);
    for (size_t i = 0; i < COX_COUNT(hosts); i++)
        json_decref(hosts[i].survey);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_files_are_read_as_their_tools_write_them),
        cmocka_unit_test(a_topology_gives_each_host_its_switch),
        cmocka_unit_test(a_table_gives_hosts_their_labels),
        cmocka_unit_test(labels_are_bounded),
        cmocka_unit_test(a_checkup_groups_hosts_and_tells_a_wrong_clock_from_a_slow_answer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
