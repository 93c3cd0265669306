/* Any file is some book, and writing that out and reading it again changes nothing that matters. */
#include "agent/via/book.h"
#include "fuzz.h"
#include "link/via.h"

void fuzz_try(const char *data, size_t size)
{
    struct cox_book books[2];
    struct cox_buf dump = {0};
    cox_book_init(&books[0]);
    cox_book_init(&books[1]);
    cox_book_replay(&books[0], data, size);
    cox_book_dump(&books[0], &dump);
    cox_book_replay(&books[1], dump.data, dump.size);
    assert(books[0].runs.count == books[1].runs.count);
    size_t cursor = 0;
    for (const struct cox_book_run *run; (run = cox_map_next(&books[0].runs, &cursor));) {
        const struct cox_book_run *copy = cox_map_get(&books[1].runs, run->id);
        assert(copy->handed == run->handed && fuzz_same(&copy->result, &run->result));
    }

    cox_buf_truncate(&dump, 0);
    cox_book_reports(&books[0], &dump);
    cox_book_due(&books[0], &dump);
    cox_buf_truncate(&dump, 0);
    cox_book_give_back(&books[0], 0, &dump);
    cox_book_reconcile(&books[0], NULL, false, "gone", 1, &dump);
    cox_book_replay(&books[0], dump.data, dump.size);
    assert(!cox_book_is_busy(&books[0]));
    cox_buf_free(&dump);
    cox_book_free(&books[0]);
    cox_book_free(&books[1]);
}

void fuzz_sow(void)
{
    struct cox_buf run = {0};
    struct cox_buf result = {0};
    struct cox_buf width = {0};
    cox_run_order_encode(&(struct cox_run_order){.job = 7, .cpus = 1}, &run);
    cox_result_encode(&(struct cox_result){.state = COX_DONE, .ended_us = 9}, &result);
    cox_put_i64(&width, 2);
    const struct cox_frame entries[] = {{COX_MSG_FACTS, 0, "{\"version\":1}", 13},
                                        {COX_MSG_JOB, 7, "job", 3},
                                        {COX_MSG_WIDTH, 7, width.data, width.size},
                                        {COX_MSG_RUN, 1, run.data, run.size},
                                        {COX_MSG_RUN, 2, run.data, run.size},
                                        {COX_MSG_LAUNCH, 1, "", 0},
                                        {COX_MSG_STARTED, 1, width.data, width.size},
                                        {COX_MSG_PROGRESS, 1, "{\"cpu_us\":1}", 12},
                                        {COX_MSG_ENDED, 1, result.data, result.size},
                                        {COX_MSG_STORED, 1, "", 0},
                                        {COX_MSG_FORGET, 7, "", 0}};
    for (size_t count = 4; count <= COX_COUNT(entries); count++) {
        struct cox_buf input = {0};
        for (size_t i = 0; i < count; i++)
            cox_book_encode(&entries[i], &input);
        fuzz_seed(&input);
    }
    cox_buf_free(&run);
    cox_buf_free(&result);
    cox_buf_free(&width);
}
