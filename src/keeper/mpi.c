/* We cannot know what a script will run, so each rank is offered both protocols and uses the one
 * that its MPI speaks. Both report to one roster. Whatever they cause, our owner hears of it in a
 * later turn of the loop, where it is free to destroy the group.
 *
 * On several hosts, the parts first compare their networks, and only then get ready. */
#include "keeper/mpi.h"

#include "base/channel.h"
#include "base/embed.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/timer.h"
#include "keeper/asks.h"
#include "keeper/mpi_elf.h"
#include "keeper/mpi_env.h"
#include "keeper/mpi_exchange.h"
#include "keeper/mpi_host.h"
#include "keeper/mpi_kin.h"
#include "keeper/mpi_roster.h"
#include "keeper/pmix_tripwire.h"
#include "model/launch_env.h"
#include "model/state.h"

#include <errno.h>
#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_UNREAD_REPLY_BYTES = 64 << 10, LAST_WORDS_BYTES = 4096, UNIVERSE_WAIT_MS = 10000 };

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
    struct cox_mpi_layout layout;
    struct cox_mpi_roster roster;
    struct cox_strv env; /* for every rank */

    struct cox_mpi_exchange *exchange; /* NULL on one host */
    struct cox_mpi_network *network;   /* until the lead's verdict on it has come */
    struct cox_mpi_network_choices network_choices;

    struct cox_pmi *pmi;
    struct link *links; /* of the local ranks */
    bool is_mpich;
    struct cox_strv preloads; /* the user's, for each program, if we may have to add ours */
    char *own_preload;        /* NULL if it is not needed */

    struct cox_pmix_group *pmix;
    struct cox_pmix_tripwire *tripwire;
    struct cox_strv dir_settings; /* those of Open MPI that are ours to make */
    char *libpmix, *library_path;
    bool libpmix_is_chosen;
    bool may_need_pmix, needs_pmix;
    char *why_no_pmix;

    struct cox_site *site;
    const struct cox_group_plan *origin;
    const struct cox_mpi_birth *birth;
    struct cox_mpi_kin *kin; /* from the first call about another group until MPI_Finalize */
    char *last_refusal;      /* of a spawn, unless the rank has gone on to another */
    uint32_t universe;       /* 0 until it is known */
    struct cox_inquirer *universe_ask;
    struct cox_timer *universe_timer;
    /* A lone rank that is served only in case it spawns, and has not yet. It may do whatever a
     * process without a launcher may. */
    bool by_courtesy;

    struct event *news;
    bool ready;
    bool told_ready;
    bool settled; /* the owner knows of a failure, and needs no word of what follows from it */
};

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

static void note(struct cox_mpi *mpi, uint32_t rank, enum cox_mpi_protocol protocol,
                 enum cox_mpi_event event, int abort_code)
{
    cox_mpi_roster_note(&mpi->roster, rank, protocol, event, abort_code);
    if (mpi->exchange)
        cox_mpi_exchange_note(mpi->exchange, rank, protocol, event);
    announce(mpi);
}

/* PMI-1 */

static struct link *link_of(const struct cox_mpi *mpi, uint32_t rank)
{
    return &mpi->links[rank - cox_mpi_layout_local(&mpi->layout).first];
}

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
    const struct link *link = link_of(arg, rank);
    if (link->channel)
        cox_channel_write(link->channel, line, strlen(line));
}

static void on_pmi_event(void *arg, uint32_t rank, enum cox_mpi_event event, int abort_code)
{
    note(arg, rank, COX_PMI1, event, abort_code);
}

static void on_pmi_barrier(void *arg, const struct cox_buf *news)
{
    struct cox_mpi *mpi = arg;
    cox_mpi_exchange_fence(mpi->exchange, COX_MPI_PMI1_BARRIER, 0, NULL, news);
    announce(mpi);
}

/* Other groups */

static void on_kin_answer(void *arg, uint32_t ticket, int code, const struct cox_buf *data)
{
    const struct cox_mpi *mpi = arg;
    cox_pmix_group_tell(mpi->pmix, COX_PMIX_ANSWER, ticket, (uint32_t)code, data);
}

static void on_kin_describe(void *arg, struct cox_mpi_birth *birth)
{
    const struct cox_mpi *mpi = arg;
    struct cox_mpi_network network;
    cox_mpi_network_survey(&network);
    cox_mpi_network_describe(&network, &birth->network);
    birth->on_loopback = cox_mpi_network_chose_loopback(&mpi->env);
    birth->universe = mpi->universe;
}

static void on_kin_warn(void *arg, const char *why)
{
    const struct cox_mpi *mpi = arg;
    mpi->ops->warn(mpi->arg, why);
}

static void on_kin_bereaved(void *arg, int exit_code, const char *why)
{
    struct cox_mpi *mpi = arg;
    cox_mpi_roster_fail(&mpi->roster, exit_code, "%s", why);
    announce(mpi);
}

/* Open MPI tells only the root of the error, and leaves the other ranks waiting for it. */
static void on_kin_refused(void *arg, uint32_t ticket, const char *why)
{
    struct cox_mpi *mpi = arg;
    if (mpi->layout.ranks > 1) {
        on_kin_bereaved(mpi, 1, why);
        return;
    }
    on_kin_warn(mpi, why);
    cox_str_replace(&mpi->last_refusal, why);
    on_kin_answer(mpi, ticket, ECHILD, NULL);
}

static void on_pmix_call(void *arg, const struct cox_pmix_message *message)
{
    static const struct cox_mpi_kin_ops ops = {on_kin_answer, on_kin_describe, on_kin_refused,
                                               on_kin_warn, on_kin_bereaved};
    struct cox_mpi *mpi = arg;
    mpi->by_courtesy = false;
    cox_str_replace(&mpi->last_refusal, NULL);
    if (!mpi->kin)
        mpi->kin = cox_mpi_kin_create(mpi->site, mpi->origin, mpi->name, &ops, mpi);
    cox_mpi_kin_handle(mpi->kin, message);
}

/* PMIx */

static void on_pmix_opened(void *arg, const struct cox_strv *env)
{
    struct cox_mpi *mpi = arg;
    cox_strv_add_all(&mpi->env, env->items);
    cox_env_unset(&mpi->env, "PMIX_RANK");
    for (size_t i = 0; i < mpi->dir_settings.count; i++)
        cox_env_set(&mpi->env, mpi->dir_settings.items[i], cox_pmix_group_memory_dir(mpi->pmix));
    cox_env_set(&mpi->env, "OMPI_MCA_orte_tmpdir_base", cox_pmix_group_session_dir(mpi->pmix));
    mpi->ready = true;
    announce(mpi);
}

static void on_pmix_event(void *arg, uint32_t rank, enum cox_mpi_event event, int abort_code)
{
    struct cox_mpi *mpi = arg;
    if (event == COX_MPI_FINALIZED) {
        cox_mpi_kin_destroy(mpi->kin, true);
        mpi->kin = NULL;
    } else if (event == COX_MPI_ABORTED && mpi->last_refusal) {
        cox_mpi_roster_fail(&mpi->roster, 1, "%s", mpi->last_refusal);
    }
    note(mpi, rank, COX_PMIX, event, abort_code);
}

static void on_pmix_relay(void *arg, const struct cox_pmix_message *message)
{
    struct cox_mpi *mpi = arg;
    if (message->type == COX_PMIX_FENCE)
        cox_mpi_exchange_fence(mpi->exchange, COX_MPI_PMIX_FENCE, message->rank, &message->ranks,
                               &message->data);
    else if (message->type == COX_PMIX_SUPPLY)
        cox_mpi_exchange_supply(mpi->exchange, message->rank, (uint32_t)message->code,
                                &message->data);
    else if (cox_mpi_layout_holds(&mpi->layout, mpi->layout.own, message->rank))
        cox_pmix_group_tell(mpi->pmix, COX_PMIX_SUPPLY, message->rank, 0, NULL); /* it has gone */
    else
        cox_mpi_exchange_want(mpi->exchange, message->rank);
    announce(mpi);
}

static void fail_without_pmix(void *arg)
{
    struct cox_mpi *mpi = arg;
    cox_mpi_roster_fail(&mpi->roster, COX_EXIT_REFUSED, "Open MPI needs PMIx to start, but %s",
                        mpi->why_no_pmix);
    announce(mpi);
}

static void on_pmix_lost(void *arg, const char *why)
{
    struct cox_mpi *mpi = arg;
    cox_str_replace(&mpi->why_no_pmix, why);
    if (mpi->ready) {
        if (mpi->roster.inside_count && mpi->roster.round_protocol == COX_PMIX)
            cox_mpi_roster_fail(&mpi->roster, COX_EXIT_REFUSED, "the ranks cannot go on: %s", why);
    } else if (mpi->by_courtesy) {
        mpi->ready = true;
    } else if (mpi->needs_pmix) {
        fail_without_pmix(mpi);
    } else {
        mpi->tripwire = cox_pmix_tripwire_create(cox_mpi_host_base(mpi->host), mpi->name, &mpi->env,
                                                 fail_without_pmix, mpi);
        mpi->ready = true;
    }
    announce(mpi);
}

static void examine_programs(struct cox_mpi *mpi, const struct cox_mpi_plan *plan)
{
    const char *chosen = cox_env_get(plan->env, "COX_LIBPMIX");
    mpi->libpmix_is_chosen = chosen && *chosen;
    mpi->libpmix = mpi->libpmix_is_chosen ? cox_strdup(chosen) : NULL;
    mpi->library_path = cox_strdup(cox_env_get(plan->env, "LD_LIBRARY_PATH"));
    cox_mpi_env_open_dir_settings(plan, &mpi->dir_settings);
    struct cox_mpi_block local = cox_mpi_layout_local(&mpi->layout);
    size_t last = cox_mpi_layout_program_of(&mpi->layout, local.first + local.count - 1);
    for (size_t i = cox_mpi_layout_program_of(&mpi->layout, local.first); i <= last; i++) {
        enum cox_mpi_need need = cox_mpi_examine(plan->programs[i].path, plan->env, &mpi->libpmix);
        mpi->may_need_pmix |= need != COX_MPI_NEEDS_PMI1;
        mpi->needs_pmix |= need == COX_MPI_NEEDS_PMIX;
        mpi->is_mpich |= need == COX_MPI_NEEDS_PMI1;
    }
}

static void get_ready(struct cox_mpi *mpi)
{
    static const struct cox_pmix_ops ops = {on_pmix_opened, on_pmix_event, on_pmix_relay,
                                            on_pmix_call, on_pmix_lost};
    mpi->universe = COX_MAX(mpi->universe, mpi->layout.ranks);
    cox_strv_take(&mpi->env, cox_strdupf("OMPI_UNIVERSE_SIZE=%u", mpi->universe));
    if (mpi->may_need_pmix) {
        struct cox_pmix_request request = {.name = mpi->name,
                                           .layout = &mpi->layout,
                                           .universe = mpi->universe,
                                           .libpmix = mpi->libpmix,
                                           .library_path = mpi->library_path,
                                           .only_that = mpi->libpmix_is_chosen};
        mpi->pmix = cox_pmix_group_open(mpi->host, &request, &ops, mpi);
    } else {
        mpi->ready = true;
        announce(mpi);
    }
}

/* The universe is the ranks and whatever is free beside them. */

static void settle_universe(void *arg)
{
    struct cox_mpi *mpi = arg;
    cox_inquirer_destroy(mpi->universe_ask);
    mpi->universe_ask = NULL;
    cox_timer_stop(mpi->universe_timer);
    get_ready(mpi);
}

static void on_free(void *arg, const json_t *answer, struct cox_ask_bytes body)
{
    (void)body;
    struct cox_mpi *mpi = arg;
    int64_t free_cpus = COX_MAX(cox_json_int(answer, "cpus", 0), 0);
    mpi->universe = mpi->layout.ranks + (uint32_t)COX_MIN(free_cpus, (int64_t)COX_MAX_RANKS);
    settle_universe(mpi);
}

static void measure_universe(struct cox_mpi *mpi)
{
    struct cox_error ignored;
    mpi->universe_ask = cox_keeper_ask(mpi->site->asks, json_pack("{ss}", "op", "free"),
                                       (struct cox_ask_bytes){0}, on_free, mpi, &ignored);
    mpi->universe_timer = cox_timer_create(mpi->site->base, settle_universe, mpi);
    cox_timer_set(mpi->universe_timer, mpi->universe_ask ? UNIVERSE_WAIT_MS : 0);
}

static uint32_t given_universe(const struct cox_mpi_plan *plan)
{
    const char *wish = cox_env_get(plan->env, "COX_UNIVERSE_SIZE");
    int64_t size = 0;
    return wish && cox_parse_int(wish, 1, COX_MAX_RANKS, &size) ? (uint32_t)size
                                                                : plan->birth->universe;
}

/* Other hosts */

static void on_send(void *arg, size_t part, const void *data, size_t size)
{
    const struct cox_mpi *mpi = arg;
    mpi->ops->send(mpi->arg, part, data, size);
}

/* See src/preload/mpich_finalize.c. Without it a job may still end well, so it is not refused. */
static void unpack_preload(struct cox_mpi *mpi)
{
    struct cox_error err;
    char *path = cox_embedded_unpack(COX_MPICH_PRELOAD, cox_mpi_host_cache_dir(mpi->host), &err);
    if (path && !strpbrk(path, ": ")) {
        mpi->own_preload = path;
        return;
    }
    cox_log("MPICH may hang in MPI_Finalize: %s",
            path ? "the cache's path has a blank or a colon" : err.message);
    free(path);
}

static void apply_verdict(struct cox_mpi *mpi, const struct cox_buf *verdict)
{
    if (mpi->birth->on_loopback && !cox_mpi_network_is_one(verdict)) {
        cox_mpi_roster_fail(&mpi->roster, COX_EXIT_REFUSED,
                            "the ranks cannot reach their parent, which uses the loopback of "
                            "another machine; submit it with OMPI_MCA_btl_tcp_if_include set to a "
                            "network that both have");
        announce(mpi);
    }
    cox_mpi_network_apply(mpi->network, verdict, mpi->network_choices, &mpi->env);
    free(mpi->network);
    mpi->network = NULL;
}

static int on_released(void *arg, enum cox_mpi_fence_kind kind, uint32_t ticket,
                       const struct cox_buf *data, struct cox_error *err)
{
    struct cox_mpi *mpi = arg;
    if (kind == COX_MPI_PMI1_BARRIER)
        return cox_pmi_release(mpi->pmi, data, err);
    if (kind == COX_MPI_PMIX_FENCE) {
        cox_pmix_group_tell(mpi->pmix, COX_PMIX_RELEASE, ticket, 0, data);
        return 0;
    }
    if (!mpi->network)
        return cox_fail(err, EPROTO, "the networks were compared twice");
    apply_verdict(mpi, data);
    if (mpi->preloads.count &&
        (!cox_mpi_network_is_one(data) || mpi->network_choices.ucx_transports))
        unpack_preload(mpi);
    get_ready(mpi);
    return 0;
}

static void on_wanted(void *arg, uint32_t rank, uint32_t asker)
{
    const struct cox_mpi *mpi = arg;
    if (!cox_pmix_group_tell(mpi->pmix, COX_PMIX_WANT, rank, asker, NULL))
        cox_mpi_exchange_supply(mpi->exchange, rank, asker, &(struct cox_buf){0});
}

static void on_supplied(void *arg, uint32_t rank, const struct cox_buf *data)
{
    const struct cox_mpi *mpi = arg;
    cox_pmix_group_tell(mpi->pmix, COX_PMIX_SUPPLY, rank, 0, data);
}

static void consider_preload(struct cox_mpi *mpi, const struct cox_mpi_plan *plan)
{
    if (cox_streq(cox_env_get(plan->env, "COX_MPICH_PRELOAD"), "0") || mpi->needs_pmix ||
        !(mpi->is_mpich || cox_mpi_mpich_is_installed(plan->env)))
        return;
    for (size_t i = 0; i < plan->program_count; i++)
        cox_strv_add(&mpi->preloads, cox_mpi_env_preloads(plan, i));
}

/* Children count their parent's host among their own. */
static void survey_network(struct cox_mpi *mpi, const struct cox_mpi_plan *plan,
                           struct cox_buf *description)
{
    const struct cox_mpi_birth *birth = mpi->birth;
    mpi->network_choices = cox_mpi_env_network_choices(plan);
    mpi->network_choices.not_loopback = birth->port && !birth->on_loopback;
    mpi->network = cox_alloc(1, sizeof(*mpi->network));
    cox_mpi_network_survey(mpi->network);
    cox_mpi_network_describe(mpi->network, description);
    if (birth->port && !mpi->layout.own)
        cox_buf_add(description, birth->network.data, birth->network.size);
}

static void offer_network(struct cox_mpi *mpi, const struct cox_mpi_plan *plan)
{
    consider_preload(mpi, plan);
    struct cox_buf description = {0};
    survey_network(mpi, plan, &description);
    cox_mpi_exchange_fence(mpi->exchange, COX_MPI_SURVEY, 0, NULL, &description);
    cox_buf_free(&description);
}

/* Parents and children talk by TCP even on one host, and Open MPI shuns loopback. A parent is put
 * there if its children can be nowhere else. */
static void choose_network(struct cox_mpi *mpi, const struct cox_mpi_plan *plan)
{
    struct cox_buf description = {0};
    struct cox_buf verdict = {0};
    survey_network(mpi, plan, &description);
    if (!mpi->birth->port)
        mpi->network_choices.not_loopback = mpi->origin->spec->pools && mpi->network->count;
    cox_mpi_network_judge(&description, &verdict);
    apply_verdict(mpi, &verdict);
    cox_buf_free(&description);
    cox_buf_free(&verdict);
}

void cox_mpi_receive(struct cox_mpi *mpi, size_t from_part, const void *data, size_t size)
{
    if (!mpi->exchange)
        return;
    cox_mpi_exchange_receive(mpi->exchange, from_part, data, size);
    announce(mpi);
}

const char *cox_mpi_failed_host(const struct cox_mpi *mpi)
{
    const struct cox_mpi_layout *layout = &mpi->layout;
    int64_t rank = mpi->roster.culprit;
    return layout->hosts
        .items[rank < 0 ? layout->own : cox_mpi_layout_part_of(layout, (uint32_t)rank)];
}

/* The ranks */

int cox_mpi_rank_setup(struct cox_mpi *mpi, uint32_t rank, struct cox_strv *env,
                       struct cox_error *err)
{
    static const struct cox_channel_ops ops = {.readable = on_pmi_request, .closed = close_link};
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds) < 0)
        return cox_fail_errno(err, "cannot make the PMI socket of rank %u", rank);
    struct link *link = link_of(mpi, rank);
    *link = (struct link){.mpi = mpi, .rank = rank, .fd = fds[0]};
    link->channel = cox_channel_create(cox_mpi_host_base(mpi->host), link->fd, &ops, link);
    if (mpi->by_courtesy && mpi->why_no_pmix)
        return fds[1];
    cox_strv_add_all(env, mpi->env.items);
    cox_mpi_env_of_rank(&mpi->layout, rank, env);
    if (mpi->own_preload) {
        const char *others = mpi->preloads.items[cox_mpi_layout_program_of(&mpi->layout, rank)];
        cox_strv_take(
            env, cox_strdupf("LD_PRELOAD=%s%s%s", others, *others ? ":" : "", mpi->own_preload));
    }
    return fds[1];
}

const char *cox_mpi_rank_exited(struct cox_mpi *mpi, uint32_t rank, int wait_status, int *exit_code)
{
    if (mpi->settled)
        return NULL;
    /* The news of an exit can overtake what the rank said just before it. */
    read_last_words(link_of(mpi, rank));
    cox_mpi_host_catch_up(mpi->host);
    if (WIFEXITED(wait_status) && WEXITSTATUS(wait_status) == 0 && !mpi->by_courtesy) {
        cox_mpi_roster_leave(&mpi->roster, rank);
        if (mpi->exchange)
            cox_mpi_exchange_leave(mpi->exchange, rank);
    } else {
        mpi->settled = true;
    }
    if (!mpi->roster.failed)
        return NULL;
    mpi->settled = true;
    *exit_code = mpi->roster.exit_code;
    return mpi->roster.reason;
}

static void lay_out(struct cox_mpi *mpi, const struct cox_mpi_plan *plan)
{
    struct cox_mpi_layout *layout = &mpi->layout;
    for (size_t i = 0; i < plan->program_count; i++)
        cox_mpi_layout_add_program(layout, plan->programs[i].ranks);
    for (size_t i = 0; i < plan->part_count; i++)
        cox_mpi_layout_add_part(layout, plan->parts[i].host, plan->parts[i].ranks);
    if (!plan->part_count)
        cox_mpi_layout_add_part(layout, cox_mpi_host_name(mpi->host), layout->ranks);
    layout->own = plan->own;
}

struct cox_mpi *cox_mpi_create(struct cox_mpi_host *host, const struct cox_mpi_plan *plan,
                               const struct cox_mpi_ops *ops, void *arg)
{
    static const struct cox_pmi_ops pmi_ops = {on_pmi_send, on_pmi_event, on_pmi_barrier};
    static const struct cox_mpi_exchange_ops exchange_ops = {on_send, on_released, on_wanted,
                                                             on_supplied};
    struct cox_mpi *mpi = cox_alloc(1, sizeof(*mpi));
    *mpi = (struct cox_mpi){.host = host,
                            .ops = ops,
                            .arg = arg,
                            .site = plan->site,
                            .origin = plan->origin,
                            .birth = plan->birth,
                            .universe = given_universe(plan)};
    char key[COX_KEY_SIZE];
    if (plan->key)
        snprintf(key, sizeof(key), "%s", plan->key);
    else
        cox_key_generate(key);
    snprintf(mpi->name, sizeof(mpi->name), "cox-%s", key);
    mpi->news = event_new(cox_mpi_host_base(host), -1, 0, on_news, mpi);

    lay_out(mpi, plan);
    uint32_t local_ranks = cox_mpi_layout_local(&mpi->layout).count;
    cox_mpi_roster_init(&mpi->roster, mpi->layout.ranks);
    mpi->links = cox_alloc(local_ranks, sizeof(*mpi->links));
    mpi->pmi = cox_pmi_create(mpi->name, &mpi->layout, &pmi_ops, mpi);
    cox_mpi_env_of_group(&mpi->layout, plan, key, &mpi->env);
    if (local_ranks)
        examine_programs(mpi, plan);
    if (cox_mpi_layout_spans(&mpi->layout))
        mpi->exchange = cox_mpi_exchange_create(&mpi->layout, &mpi->roster, &exchange_ops, mpi);
    mpi->by_courtesy = mpi->layout.ranks == 1 && !plan->birth->port;
    if (!mpi->exchange && (plan->may_spawn || plan->birth->port))
        choose_network(mpi, plan);
    if (mpi->exchange && local_ranks)
        offer_network(mpi, plan);
    else if (!mpi->exchange && plan->spawns && !mpi->universe)
        measure_universe(mpi);
    else
        get_ready(mpi);
    return mpi;
}

void cox_mpi_destroy(struct cox_mpi *mpi)
{
    if (!mpi)
        return;
    for (uint32_t i = 0; i < cox_mpi_layout_local(&mpi->layout).count; i++)
        close_link(&mpi->links[i], 0);
    cox_mpi_kin_destroy(mpi->kin, false);
    cox_inquirer_destroy(mpi->universe_ask);
    cox_timer_destroy(mpi->universe_timer);
    free(mpi->last_refusal);
    cox_mpi_exchange_destroy(mpi->exchange);
    cox_pmix_group_close(mpi->pmix);
    cox_pmix_tripwire_destroy(mpi->tripwire);
    cox_pmi_destroy(mpi->pmi);
    cox_mpi_roster_free(&mpi->roster);
    cox_strv_free(&mpi->env);
    cox_strv_free(&mpi->dir_settings);
    cox_mpi_layout_free(&mpi->layout);
    event_free(mpi->news);
    free(mpi->network);
    cox_strv_free(&mpi->preloads);
    free(mpi->own_preload);
    free(mpi->libpmix);
    free(mpi->library_path);
    free(mpi->why_no_pmix);
    free(mpi->links);
    free(mpi);
}
