/* What a CCS client sends. Its data is then cut in two, as replies to merge. */
#include "fuzz.h"
#include "link/ccs.h"

static void merge(const struct cox_ccs_request *request)
{
    size_t cut = request->size / 2;
    json_t *replies = json_pack("[{s:o}, {s:o}]", "text", cox_json_bytes(request->data, cut),
                                "text", cox_json_bytes(request->data + cut, request->size - cut));
    struct cox_buf out = {0};
    struct cox_error err;
    if (cox_ccs_merge(request->handler, replies, &out, &err) == 0)
        assert(out.size == cut || memcmp(cox_buf_str(&out), request->data, request->size) == 0);
    cox_buf_free(&out);
    json_decref(replies);
}

void fuzz_try(const char *data, size_t size)
{
    struct cox_ccs_request request;
    struct cox_error err;
    if (cox_ccs_decode(data, size, &request, &err) <= 0)
        return;
    assert(*request.handler && memchr(request.handler, '\0', sizeof(request.handler)));
    for (size_t i = 0; i < request.pe_count; i++)
        assert(cox_ccs_request_pe(&request, i) >= 0);
    merge(&request);
    size_t used = (size_t)(request.data - data) + request.size;
    assert(used <= size && cox_ccs_decode(data, used - 1, &request, &err) == 0);
}

void fuzz_sow(void)
{
    static const char names[][COX_CCS_NAME_BYTES] = {"ccs_getinfo", "sum_int", "max_double", "or"};
    for (int32_t i = 0; i < (int32_t)COX_COUNT(names); i++) {
        struct cox_buf seed = {0};
        cox_ccs_put_int(&seed, 16);
        cox_ccs_put_int(&seed, (uint32_t)-i);
        cox_buf_add(&seed, names[i], sizeof(names[i]));
        for (uint32_t word = 0; word < 7; word++)
            cox_ccs_put_int(&seed, word);
        fuzz_seed(&seed);
    }
}
