/* We cannot know what a script will run, so each rank is offered both protocols and uses the one
 * that its MPI speaks. Both report to one roster. Whatever they cause, our owner hears of it in a
 * later turn of the loop, where it is free to destroy the group. */
#include "keeper/mpi.h"

#include "base/channel.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "keeper/mpi_elf.h"
#include "keeper/mpi_host.h"
#include "keeper/mpi_roster.h"
#include "keeper/pmix_tripwire.h"

#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_UNREAD_REPLY_BYTES = 64 << 10, LAST_WORDS_BYTES = 4096, OUR_FAILURE = 125 };

/* One rank's PMI-1 socket. */
struct link {
    struct cox_mpi *mpi;
    uint32_t rank;
    int fd;
    struct cox_channel *channel; /* NULL while it is closed */
};

struct cox_mpi {
    struct cox_mpi_host *host;
    const struct cox_mpi_ops *ops;
    void *arg;
    char name[COX_KEY_SIZE + sizeof("cox-")];
    struct cox_mpi_roster roster;
    struct cox_strv env;       /* for every rank */
    struct cox_strv user_dirs; /* the directory settings of Open MPI that the user has made */

    struct cox_pmi *pmi;
    struct link *links;
    struct cox_pmix_group *pmix;
    struct cox_pmix_tripwire *tripwire;
    bool needs_pmix;
    char *why_no_pmix;

    struct event *news;
    bool ready;
    bool told_ready;
    bool settled; /* the owner knows of a failure, and needs no word of what follows from it */
};

static const char *const memory_dir_settings[] = {
    "OMPI_MCA_btl_vader_backing_directory", "OMPI_MCA_btl_sm_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory", "OMPI_MCA_osc_rdma_backing_directory"};

static void on_news(evutil_socket_t fd, short what, void *arg)
{
    (void)fd;
    (void)what;
    struct cox_mpi *mpi = arg;
    if (mpi->settled)
        return;
    if (mpi->roster.failed) {
        char reason[sizeof(mpi->roster.reason)]; /* must outlive the group */
        memcpy(reason, mpi->roster.reason, sizeof(reason));
        mpi->settled = true;
        mpi->ops->failed(mpi->arg, mpi->roster.exit_code, reason);
    } else if (mpi->ready && !mpi->told_ready) {
        mpi->told_ready = true;
        mpi->ops->ready(mpi->arg);
    }
}

static void announce(struct cox_mpi *mpi)
{
    event_active(mpi->news, 0, 0);
}

/* PMI-1 */

static void close_link(void *arg, int code)
{
    (void)code;
    struct link *link = arg;
    cox_channel_destroy(link->channel);
    link->channel = NULL;
}

static void on_pmi_request(void *arg)
{
    struct link *link = arg;
    struct cox_mpi *mpi = link->mpi;
    struct cox_error err;
    int result = cox_pmi_receive(mpi->pmi, link->rank, cox_channel_input(link->channel), &err);
    if (result == 0 && cox_channel_unsent(link->channel) > MAX_UNREAD_REPLY_BYTES)
        result = cox_fail(&err, 0, "it does not read the replies");
    if (result == 0)
        return;
    /* A program that is not in MPI has merely written to a descriptor that it did not open. */
    if (mpi->roster.members[link->rank].inside) {
        cox_mpi_roster_fail(&mpi->roster, 1, "rank %u broke the PMI protocol on descriptor %d: %s",
                            link->rank, COX_PMI_FD, err.message);
        announce(mpi);
    }
    close_link(link, 0);
}

static void read_last_words(struct link *link)
{
    if (!link->channel)
        return;
    struct cox_buf *input = cox_channel_input(link->channel);
    ssize_t count = read(link->fd, cox_buf_reserve(input, LAST_WORDS_BYTES), LAST_WORDS_BYTES);
    if (count > 0) {
        cox_buf_commit(input, (size_t)count);
        on_pmi_request(link);
    }
}

static void on_pmi_send(void *arg, uint32_t rank, const char *line)
{
    const struct cox_mpi *mpi = arg;
    if (mpi->links[rank].channel)
        cox_channel_write(mpi->links[rank].channel, line, strlen(line));
}

static void on_pmi_event(void *arg, uint32_t rank, enum cox_mpi_event event, int abort_code)
{
    struct cox_mpi *mpi = arg;
    cox_mpi_roster_note(&mpi->roster, rank, COX_PMI1, event, abort_code);
    announce(mpi);
}

/* PMIx */

static void on_pmix_opened(void *arg, const struct cox_strv *env)
{
    struct cox_mpi *mpi = arg;
    cox_strv_add_all(&mpi->env, env->items);
    cox_env_unset(&mpi->env, "PMIX_RANK");
    for (size_t i = 0; i < COX_COUNT(memory_dir_settings); i++) {
        if (!cox_env_get(&mpi->user_dirs, memory_dir_settings[i]))
            cox_env_set(&mpi->env, memory_dir_settings[i], cox_pmix_group_memory_dir(mpi->pmix));
    }
    cox_env_set(&mpi->env, "OMPI_MCA_orte_tmpdir_base", cox_pmix_group_session_dir(mpi->pmix));
    mpi->ready = true;
    announce(mpi);
}

static void on_pmix_event(void *arg, uint32_t rank, enum cox_mpi_event event, int abort_code)
{
    struct cox_mpi *mpi = arg;
    cox_mpi_roster_note(&mpi->roster, rank, COX_PMIX, event, abort_code);
    announce(mpi);
}

static void fail_without_pmix(void *arg)
{
    struct cox_mpi *mpi = arg;
    cox_mpi_roster_fail(&mpi->roster, OUR_FAILURE, "Open MPI needs PMIx to start, but %s",
                        mpi->why_no_pmix);
    announce(mpi);
}

static void on_pmix_lost(void *arg, const char *why)
{
    struct cox_mpi *mpi = arg;
    cox_str_replace(&mpi->why_no_pmix, why);
    if (mpi->ready) {
        if (mpi->roster.inside_count && mpi->roster.round_protocol == COX_PMIX)
            cox_mpi_roster_fail(&mpi->roster, OUR_FAILURE, "the ranks cannot go on: %s", why);
    } else if (mpi->needs_pmix) {
        fail_without_pmix(mpi);
    } else {
        mpi->tripwire = cox_pmix_tripwire_create(cox_mpi_host_base(mpi->host), mpi->name, &mpi->env,
                                                 fail_without_pmix, mpi);
        mpi->ready = true;
    }
    announce(mpi);
}

static void offer_pmix(struct cox_mpi *mpi, const struct cox_mpi_plan *plan,
                       const uint32_t *program_ranks)
{
    static const struct cox_pmix_ops ops = {on_pmix_opened, on_pmix_event, on_pmix_lost};
    const char *chosen = cox_env_get(plan->env, "COX_LIBPMIX");
    bool is_chosen = chosen && *chosen;
    char *libpmix = is_chosen ? cox_strdup(chosen) : NULL;
    bool wanted = false;
    for (size_t i = 0; i < plan->program_count; i++) {
        enum cox_mpi_need need = cox_mpi_examine(plan->programs[i].path, plan->env, &libpmix);
        wanted |= need != COX_MPI_NEEDS_PMI1;
        mpi->needs_pmix |= need == COX_MPI_NEEDS_PMIX;
    }
    if (wanted) {
        struct cox_pmix_request request = {.name = mpi->name,
                                           .program_ranks = program_ranks,
                                           .program_count = plan->program_count,
                                           .libpmix = libpmix,
                                           .library_path =
                                               cox_env_get(plan->env, "LD_LIBRARY_PATH"),
                                           .only_that = is_chosen};
        mpi->pmix = cox_pmix_group_open(mpi->host, &request, &ops, mpi);
    } else {
        mpi->ready = true;
        announce(mpi);
    }
    free(libpmix);
}

/* The ranks' variables */

static void add_numbers(struct cox_strv *env, const char *const *names, uint32_t value)
{
    for (; *names; names++)
        cox_strv_take(env, cox_strdupf("%s=%u", *names, value));
}

static void add_group_env(struct cox_mpi *mpi, const struct cox_mpi_plan *plan)
{
    static const char *const sizes[] = {"PMI_SIZE",
                                        "MPI_LOCALNRANKS",
                                        "OMPI_UNIVERSE_SIZE",
                                        "OMPI_COMM_WORLD_SIZE",
                                        "OMPI_COMM_WORLD_LOCAL_SIZE",
                                        NULL};
    struct cox_strv *env = &mpi->env;
    add_numbers(env, sizes, mpi->roster.ranks);
    cox_strv_take(env, cox_strdupf("PMI_FD=%d", COX_PMI_FD));

    /* Otherwise Open MPI 4 knows no launcher of ours, and every copy runs as rank 0 of 1. */
    cox_strv_add(env, "OMPI_MCA_schizo=ompi");
    /* The ranks are where the keeper put them. */
    cox_strv_add(env, "OMPI_MCA_orte_bound_at_launch=1");
    /* This makes waiting ranks yield, unless the user has set mpi_yield_when_idle. */
    cox_env_set(env, "OMPI_MCA_mpi_oversubscribe", plan->oversubscribed ? "1" : "0");
    /* PSM networks want a key that all ranks share. */
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    cox_strv_take(env,
                  cox_strdupf("OMPI_MCA_orte_precondition_transports=%.16s-%s", key, key + 16));

    for (size_t i = 0; i < COX_COUNT(memory_dir_settings); i++) {
        const char *value = cox_env_get(plan->env, memory_dir_settings[i]);
        if (value)
            cox_env_set(&mpi->user_dirs, memory_dir_settings[i], value);
    }
}

int cox_mpi_rank_setup(struct cox_mpi *mpi, uint32_t rank, struct cox_strv *env,
                       struct cox_error *err)
{
    static const struct cox_channel_ops ops = {.readable = on_pmi_request, .closed = close_link};
    static const char *const ranks[] = {"PMI_RANK",
                                        "PMIX_RANK",
                                        "MPI_LOCALRANKID",
                                        "OMPI_COMM_WORLD_RANK",
                                        "OMPI_COMM_WORLD_LOCAL_RANK",
                                        "OMPI_COMM_WORLD_NODE_RANK",
                                        NULL};
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return cox_fail_errno(err, "cannot make the PMI socket of rank %u", rank);
    struct link *link = &mpi->links[rank];
    *link = (struct link){.mpi = mpi, .rank = rank, .fd = fds[0]};
    link->channel = cox_channel_create(cox_mpi_host_base(mpi->host), link->fd, &ops, link);
    cox_strv_add_all(env, mpi->env.items);
    add_numbers(env, ranks, rank);
    return fds[1];
}

const char *cox_mpi_rank_exited(struct cox_mpi *mpi, uint32_t rank, int wait_status, int *exit_code)
{
    if (mpi->settled)
        return NULL;
    /* The news of an exit can overtake what the rank said just before it. */
    read_last_words(&mpi->links[rank]);
    cox_mpi_host_catch_up(mpi->host);
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 0)
        cox_mpi_roster_leave(&mpi->roster, rank);
    else
        mpi->settled = true;
    if (!mpi->roster.failed)
        return NULL;
    mpi->settled = true;
    *exit_code = mpi->roster.exit_code;
    return mpi->roster.reason;
}

void cox_mpi_receive(struct cox_mpi *mpi, size_t from_part, const void *data, size_t size)
{
    (void)data;
    cox_mpi_roster_fail(&mpi->roster, OUR_FAILURE, "part %zu sent an unknown message of %zu bytes",
                        from_part, size);
    announce(mpi);
}

const char *cox_mpi_failed_host(const struct cox_mpi *mpi)
{
    return cox_mpi_host_name(mpi->host);
}

struct cox_mpi *cox_mpi_create(struct cox_mpi_host *host, const struct cox_mpi_plan *plan,
                               const struct cox_mpi_ops *ops, void *arg)
{
    static const struct cox_pmi_ops pmi_ops = {on_pmi_send, on_pmi_event};
    struct cox_mpi *mpi = cox_alloc(1, sizeof(*mpi));
    *mpi = (struct cox_mpi){.host = host, .ops = ops, .arg = arg};
    char key[COX_KEY_SIZE];
    cox_key_generate(key);
    snprintf(mpi->name, sizeof(mpi->name), "cox-%s", key);
    mpi->news = event_new(cox_mpi_host_base(host), -1, 0, on_news, mpi);

    uint32_t *program_ranks = cox_alloc(plan->program_count, sizeof(*program_ranks));
    uint32_t ranks = 0;
    for (size_t i = 0; i < plan->program_count; i++)
        ranks += program_ranks[i] = plan->programs[i].ranks;
    cox_mpi_roster_init(&mpi->roster, ranks);
    mpi->links = cox_alloc(ranks, sizeof(*mpi->links));
    mpi->pmi = cox_pmi_create(mpi->name, program_ranks, plan->program_count, &pmi_ops, mpi);
    add_group_env(mpi, plan);
    offer_pmix(mpi, plan, program_ranks);
    free(program_ranks);
    return mpi;
}

void cox_mpi_destroy(struct cox_mpi *mpi)
{
    if (!mpi)
        return;
    for (uint32_t rank = 0; rank < mpi->roster.ranks; rank++)
        close_link(&mpi->links[rank], 0);
    cox_pmix_group_close(mpi->pmix);
    cox_pmix_tripwire_destroy(mpi->tripwire);
    cox_pmi_destroy(mpi->pmi);
    cox_mpi_roster_free(&mpi->roster);
    cox_strv_free(&mpi->env);
    cox_strv_free(&mpi->user_dirs);
    event_free(mpi->news);
    free(mpi->why_no_pmix);
    free(mpi->links);
    free(mpi);
}
