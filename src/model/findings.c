#include "model/findings.h"

#include "base/hostlist.h"

#include <string.h>

const char *cox_verdict_name(enum cox_verdict verdict)
{
    static const char *const names[] = {"ok", "note", "warning", "failure"};
    return names[verdict];
}

void cox_findings_add(json_t *findings, const char *host, const struct cox_finding *finding)
{
    struct cox_buf key = {0};
    cox_buf_addf(&key, "%s %d ", finding->name, finding->verdict);
    const char *rest = finding->detail;
    for (const char *at; *host && (at = strstr(rest, host)); rest = at + strlen(host))
        cox_buf_add(&key, rest, (size_t)(at - rest));
    cox_buf_add_str(&key, rest);

    json_t *group = json_object_get(findings, key.data);
    if (!group) {
        group = json_pack("{s:s, s:s, s:[]}", "name", finding->name, "verdict",
                          cox_verdict_name(finding->verdict), "hosts");
        cox_json_set_str(group, "detail", finding->detail);
        cox_json_set_str(group, "hint", finding->hint);
        json_object_set_new_nocheck(findings, key.data, group);
    }
    json_array_append_new(json_object_get(group, "hosts"), cox_json_str(host));
    cox_buf_free(&key);
}

json_t *cox_findings_finish(json_t *findings)
{
    json_t *list = json_array();
    for (void *at = json_object_iter(findings); at; at = json_object_iter_next(findings, at)) {
        json_t *group = json_object_iter_value(at);
        struct cox_strv names = {0};
        struct cox_buf folded = {0};
        cox_json_to_strv(json_object_get(group, "hosts"), &names);
        cox_hostlist_fold(&names, &folded);
        cox_json_set_str(group, "hosts", cox_buf_str(&folded));
        json_array_append(list, group);
        cox_strv_free(&names);
        cox_buf_free(&folded);
    }
    json_decref(findings);
    return list;
}
