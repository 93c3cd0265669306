/* cox-pmix HOST DIR LIBPMIX... - serves PMIx to the ranks of the keeper on descriptor 3.
 *
 * `cox` is static and cannot load the host's libpmix, so this small program does. It lives until
 * the keeper closes the socket or dies, and then removes every directory that it has made. */
#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "pmix/calls.h"
#include "pmix/dirs.h"
#include "pmix/relay.h"
#include "pmix/server.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { READ_BYTES = 64 << 10 };

struct group {
    struct cox_pmix_message order;
    int dirs_fd;
};

struct helper {
    struct cox_pmix_server server;
    struct group *groups;
    size_t group_count;
};

/* A failure means that the keeper has gone, which the main thread learns by reading. */
static void tell_keeper(const struct cox_pmix_message *message)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct cox_buf encoded = {0};
    cox_pmix_message_encode(message, &encoded);
    pthread_mutex_lock(&lock);
    cox_write_all(COX_PMIX_HELPER_FD, encoded.data, encoded.size);
    pthread_mutex_unlock(&lock);
    cox_buf_free(&encoded);
}

/* Takes what `order` holds. */
static void open_group(struct helper *helper, const struct cox_pmix_message *order)
{
    struct cox_error err;
    int dirs_fd = cox_pmix_dirs_make(order, &err);
    helper->groups = cox_realloc(helper->groups, helper->group_count + 1, sizeof(struct group));
    helper->groups[helper->group_count++] = (struct group){*order, dirs_fd};

    struct cox_pmix_message reply = {.type = COX_PMIX_OPENED};
    memcpy(reply.group, order->group, sizeof(reply.group));
    if (dirs_fd < 0 || cox_pmix_server_add(&helper->server, order, &reply.words, &err) < 0) {
        reply.type = COX_PMIX_REFUSED;
        cox_strv_free(&reply.words);
        cox_strv_add(&reply.words, err.message);
    }
    tell_keeper(&reply);
    cox_strv_free(&reply.words);
}

static void close_group(struct helper *helper, const char *name)
{
    for (size_t i = 0; i < helper->group_count; i++) {
        struct group *group = &helper->groups[i];
        if (cox_streq(group->order.group, name)) {
            cox_pmix_dirs_remove(&group->order, group->dirs_fd);
            cox_pmix_server_remove(&helper->server, &group->order);
            cox_pmix_message_free(&group->order);
            *group = helper->groups[--helper->group_count];
            return;
        }
    }
}

static void serve(struct helper *helper)
{
    struct cox_buf input = {0};
    ssize_t count = 0;
    while ((count = TEMP_FAILURE_RETRY(
                read(COX_PMIX_HELPER_FD, cox_buf_reserve(&input, READ_BYTES), READ_BYTES))) > 0) {
        cox_buf_commit(&input, (size_t)count);
        struct cox_pmix_message message;
        while (cox_pmix_message_take(&input, &message)) {
            if (message.type == COX_PMIX_OPEN) {
                open_group(helper, &message);
                continue;
            }
            if (message.type == COX_PMIX_CLOSE)
                close_group(helper, message.group);
            else if (message.type == COX_PMIX_ANSWER)
                cox_pmix_calls_answer(&message);
            else
                cox_pmix_relay_handle(&message);
            cox_pmix_message_free(&message);
        }
    }
    cox_buf_free(&input);
}

/* Each rank takes a descriptor. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("cox-pmix is started by cox, and is of no use by itself\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    allow_many_files();
    cox_pmix_dirs_sweep();

    struct helper helper = {.server = {.host = argv[1], .dir = argv[2], .report = tell_keeper}};
    struct cox_error err;
    bool usable = cox_libpmix_open(&helper.server.library, argv + 3, &err) == 0 &&
                  cox_pmix_server_start(&helper.server, &err) == 0;
    if (usable) {
        serve(&helper);
    } else {
        struct cox_pmix_message farewell = {.type = COX_PMIX_UNUSABLE};
        cox_strv_add(&farewell.words, err.message);
        tell_keeper(&farewell);
    }
    for (size_t i = 0; i < helper.group_count; i++)
        cox_pmix_dirs_remove(&helper.groups[i].order, helper.groups[i].dirs_fd);
    cox_tree_remove(helper.server.dir, &err);
    /* PMIx_server_finalize can hang on ranks that were killed, and has nothing left to do. */
    _exit(usable ? 0 : 1);
}
