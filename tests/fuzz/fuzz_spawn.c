/* A spawn's request from an untrusted host. Whatever it says, the submission must name no program
 * for the server to read but the parent's own, and no other directory. */
#include "base/text.h"
#include "fuzz.h"
#include "model/spawn.h"

static void check_program(const json_t *argv)
{
    char *word = cox_json_to_str(json_array_get(argv, 0));
    assert(!word || cox_streq(word, "/usr/bin/env") || cox_streq(word, "./solve") ||
           cox_streq(word, "/work/solve"));
    free(word);
}

void fuzz_try(const char *data, size_t size)
{
    char *words[] = {"./solve", NULL};
    struct cox_program program = {.argv = {.items = words, .count = 1}, .ranks = 1};
    struct cox_spec spec = {
        .programs = &program, .program_count = 1, .submit_dir = "/work", .workdir = "/work"};
    struct cox_parent parent = {{.spec = &spec, .job = 7, .run = 12}, "home"};
    struct cox_error err;
    json_t *request = cox_json_parse(data, size, &err);
    json_t *submission = request ? cox_spawn_read(request, &err) : NULL;
    if (submission)
        json_decref(cox_spawn_app_request(submission, &err));
    if (submission && cox_spawn_complete(submission, request, &parent, &err) == 0) {
        const json_t *programs = json_object_get(submission, "programs");
        assert(cox_streq(cox_json_word(submission, "cwd"), "/work"));
        check_program(json_object_get(submission, "argv"));
        for (size_t i = 0; i < json_array_size(programs); i++)
            check_program(json_object_get(json_array_get(programs, i), "argv"));
    }
    json_decref(submission);
    json_decref(request);
}

void fuzz_sow(void)
{
    fuzz_seed_text("{\"argv\": [\"/s/7.0-12/solve\", \"/s/7.0-12/a\"], \"options\": \"-n 2\"}");
    fuzz_seed_text("{\"argv\": [\"/s/inputs/a.d/solve\"], \"options\": [\"-J\", \"x\"], "
                   "\"cwd\": \"/s/7.0-12/b\"}");
    fuzz_seed_text("{\"programs\": [{\"argv\": [\"a=1\"]}], \"options\": {\"mem\": \"1G\"}}");
    fuzz_seed_text("{\"argv\": [\"size=4\", \"b=\"]}");
}
