/* Tasks 0 and 1 pass a count to and fro until the attribute `stop` is set, and fail if a message or
 * a change is lost or comes twice. Only the last rank takes part. Task 1 sets `laps` once in each
 * lap, and task 0 prints how many there were. */
#include <cox.h>

#include <stdio.h>
#include <stdlib.h>

enum { PASSES_IN_A_LAP = 4, COUNT_TAG = 1, END_TAG = 2 };

static void require(bool good, const char *what, long count)
{
    if (!good) {
        fprintf(stderr, "%s went wrong at %ld: %s\n", what, count, cox_last_error());
        exit(1);
    }
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

/* Returns the tag. */
static int expect(int from, long count)
{
    long got = -1;
    struct cox_message_info info;
    require(cox_recv(from, COX_ANY, &got, sizeof(got), -1, &info) > 0, "receiving", count);
    require(got == count, "the order", count);
    return info.tag;
}

static void lead(void)
{
    long count = 0;
    long laps = 0;
    for (; cox_attr_test("stop") == 0; laps++) {
        for (int pass = 0; pass < PASSES_IN_A_LAP; pass++, count++) {
            require(cox_send(1, COUNT_TAG, &count, sizeof(count)) == 0, "sending", count);
            expect(1, count);
        }
        long next = laps + 1;
        require(cox_attr_swap("swapped", laps ? &laps : NULL, laps ? sizeof(laps) : 0, &next,
                              sizeof(next)) == 1,
                "swapping", laps);
    }
    require(cox_send(1, END_TAG, &count, sizeof(count)) == 0, "ending", count);
    printf("%ld\n", laps);
}

static void follow(void)
{
    for (long count = 0; expect(0, count) == COUNT_TAG; count++) {
        require(cox_send(0, COUNT_TAG, &count, sizeof(count)) == 0, "sending", count);
        if (count % PASSES_IN_A_LAP == 0)
            require(cox_attr_set("laps", "", 0) == 0, "setting", count);
    }
}

int main(void)
{
    if (number_in("COX_RANK") == number_in("COX_RANKS") - 1)
        (number_in("COX_TASK") ? follow : lead)();
    return 0;
}
