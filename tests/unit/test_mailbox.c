#include "unit.h"

#include "model/mailbox.h"

#include <errno.h>
#include <string.h>

enum { LETTERS = 200 };

/* Letters are taken and given back at random, and the oldest that matches is always the next. */
static void test_order_survives_giving_back(void **state)
{
    (void)state;
    uint64_t seed = 1;
    struct cox_mail_load context = {0};
    struct cox_mailbox box;
    struct cox_letter letters[LETTERS];
    bool inside[LETTERS] = {0};
    size_t bytes = 0;
    cox_mailbox_init(&box, &context);
    for (size_t i = 0; i < LETTERS; i++)
        letters[i] = (struct cox_letter){.id = (int64_t)i + 1,
                                         .from = (uint32_t)random_below(&seed, 3),
                                         .tag = (uint32_t)random_below(&seed, 3),
                                         .size = i};
    for (int round = 0; round < 5000; round++) {
        size_t i = random_below(&seed, LETTERS);
        (inside[i] ? cox_mailbox_remove : cox_mailbox_add)(&box, &letters[i]);
        bytes = inside[i] ? bytes - i : bytes + i;
        inside[i] = !inside[i];
        int64_t from = (int64_t)random_below(&seed, 4) - 1;
        int64_t tag = (int64_t)random_below(&seed, 4) - 1;
        const struct cox_letter *oldest = NULL;
        for (i = LETTERS; i--;) {
            if (inside[i] && (from < 0 || letters[i].from == from) &&
                (tag < 0 || letters[i].tag == tag))
                oldest = &letters[i];
        }
        assert_ptr_equal(cox_mailbox_find(&box, from, tag), oldest);
        assert_int_equal(context.bytes, bytes);
    }
}

static void test_limits(void **state)
{
    (void)state;
    struct cox_mail_load context = {0};
    struct cox_mailbox box;
    struct cox_error err;
    cox_mailbox_init(&box, &context);
    cox_mailbox_add(&box, &(struct cox_letter){.size = COX_MAX_MAILBOX_BYTES - 1});
    assert_int_equal(cox_mailbox_check_room(&box, 3, 1, &err), 0);
    assert_int_equal(cox_mailbox_check_room(&box, 3, 2, &err), -1);
    assert_int_equal(err.code, EDQUOT);
    assert_non_null(strstr(err.message, "the mailbox of task 3 is full"));
    box.load.count = COX_MAX_MAILBOX_MESSAGES;
    assert_int_equal(cox_mailbox_check_room(&box, 3, 0, &err), -1);

    cox_mailbox_init(&box, &context);
    context = (struct cox_mail_load){COX_MAX_CONTEXT_MESSAGES - 1, COX_MAX_CONTEXT_MESSAGE_BYTES};
    assert_int_equal(cox_mailbox_check_room(&box, 3, 0, &err), 0);
    assert_int_equal(cox_mailbox_check_room(&box, 3, 1, &err), -1);
    context.count++;
    assert_int_equal(cox_mailbox_check_room(&box, 3, 0, &err), -1);
    assert_non_null(strstr(err.message, "this job's mailboxes are full"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_order_survives_giving_back),
                                       cmocka_unit_test(test_limits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
