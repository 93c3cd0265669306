/* Handlers for tests/test_ccs.py. It runs until `quit` is called. */
#include <cox.h>
#include <stdio.h>
#include <time.h>

enum { MOST_OWED = 16 };

struct state {
    bool quit;
    int64_t owed[MOST_OWED];
    int owed_count, counted;
};

static void echo(void *user, const void *data, size_t size)
{
    (void)user;
    cox_reply_data(data, size);
}

static void who(void *user, const void *data, size_t size)
{
    (void)user;
    char text[64];
    snprintf(text, sizeof(text), "%d%.*s", cox_rank(), (int)size, (const char *)data);
    if (size && *(const char *)data == '!' && cox_rank() == 1)
        cox_refuse("not today");
    else
        cox_reply(text);
}

static void count(void *user, const void *data, size_t size)
{
    (void)data;
    struct state *state = user;
    int numbers[] = {cox_rank(), state->counted += (int)size};
    cox_reply_data(numbers, sizeof(numbers));
}

static void later(void *user, const void *data, size_t size)
{
    (void)data;
    (void)size;
    struct state *state = user;
    if (state->owed_count < MOST_OWED)
        state->owed[state->owed_count++] = cox_reply_later();
}

/* Replies with how many it has paid. */
static void pay(void *user, const void *data, size_t size)
{
    struct state *state = user;
    cox_reply_data(&state->owed_count, sizeof(state->owed_count));
    while (state->owed_count)
        cox_reply_to(state->owed[--state->owed_count], data, size);
}

static void quit(void *user, const void *data, size_t size)
{
    ((struct state *)user)->quit = true;
    cox_reply_data(data, size);
}

int main(void)
{
    struct state state = {0};
    cox_init();
    cox_ccs_handler("echo", echo, &state, COX_MERGE_OR);
    cox_ccs_handler("who are you", who, &state, COX_MERGE_CONCAT);
    cox_ccs_handler("count", count, &state, COX_MERGE_SUM_INT);
    cox_ccs_handler("later", later, &state, COX_MERGE_CONCAT);
    cox_ccs_handler("pay", pay, &state, COX_MERGE_SUM_INT);
    cox_ccs_handler("quit", quit, &state, COX_MERGE_CONCAT);
    while (!state.quit) {
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
        cox_step();
    }
    cox_finish();
    return 0;
}
