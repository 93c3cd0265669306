/* libpmix holds back for ever a question about a group that it has heard of but that nobody has
 * registered. So a neighbour is registered, with no ranks here and no word of its hosts, before the
 * first answer about it. Its ranks then count as far away, which is as well: Open MPI shares memory
 * only within one MPI_COMM_WORLD.
 *
 * A card is the first rank, the count, and then libpmix's data for each rank as bytes. */
#include "pmix/neighbours.h"

#include "base/mem.h"
#include "base/text.h"
#include "pmix/calls.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One of ours. */
struct group {
    struct group *next;
    char *name;
    struct cox_mpi_block local;
};

struct want {
    struct want *next;
    uint32_t rank;
    pmix_modex_cbfunc_t done;
    void *done_arg;
};

struct neighbour {
    struct neighbour *next;
    pmix_nspace_t name;
    const struct group *host; /* whose keeper's calls are made for it, and with which it goes */
    bool registered;
    struct cox_buf card; /* the latest, which is likely to hold the next rank too */
    struct want *wants;
};

static struct {
    const struct cox_libpmix *library;
    pthread_mutex_t lock;
    struct group *groups; /* the one that connected last is first */
    struct neighbour *neighbours;
} all = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct group **find_group(const char *name)
{
    struct group **place = &all.groups;
    while (*place && !cox_streq((*place)->name, name))
        place = &(*place)->next;
    return place;
}

static bool holds(struct cox_mpi_block block, uint32_t rank)
{
    return rank - block.first < block.count;
}

static struct neighbour *find_neighbour(const char *name)
{
    struct neighbour *neighbour = all.neighbours;
    while (neighbour && !cox_streq(neighbour->name, name))
        neighbour = neighbour->next;
    return neighbour;
}

static struct neighbour *befriend(const char *name, const struct group *host)
{
    struct neighbour *neighbour = find_neighbour(name);
    if (!neighbour) {
        neighbour = cox_alloc(1, sizeof(*neighbour));
        *neighbour = (struct neighbour){.next = all.neighbours, .host = host};
        snprintf(neighbour->name, sizeof(neighbour->name), "%s", name);
        all.neighbours = neighbour;
    }
    return neighbour;
}

/* Our cards */

struct card {
    char *group;
    struct cox_mpi_block block;
    uint32_t filled;
    struct cox_buf data;
};

static void fill_card(struct card *card);

static void on_rank_found(pmix_status_t status, char *data, size_t size, void *arg)
{
    struct card *card = arg;
    cox_put_bytes(&card->data, data, status == PMIX_SUCCESS ? size : 0);
    card->filled++;
    fill_card(card);
}

static void fill_card(struct card *card)
{
    for (; card->filled < card->block.count; card->filled++) {
        pmix_proc_t proc = {.rank = card->block.first + card->filled};
        snprintf(proc.nspace, sizeof(proc.nspace), "%s", card->group);
        if (all.library->dmodex_request(&proc, on_rank_found, card) == PMIX_SUCCESS)
            return;
        cox_put_bytes(&card->data, NULL, 0);
    }
    cox_pmix_call(card->group,
                  &(struct cox_pmix_message){.type = COX_PMIX_CARD, .data = card->data}, NULL);
    free(card->group);
    free(card);
}

static void hand_out_card(const struct group *group)
{
    struct card *card = cox_alloc(1, sizeof(*card));
    *card = (struct card){.group = cox_strdup(group->name), .block = group->local};
    cox_put_u32(&card->data, card->block.first);
    cox_put_u32(&card->data, card->block.count);
    fill_card(card);
}

/* Nobody is waited for: whoever needs our card waits for that. */
static pmix_status_t on_connect(const pmix_proc_t *procs, size_t count, const pmix_info_t *info,
                                size_t info_count, pmix_op_cbfunc_t done, void *done_arg)
{
    (void)info;
    (void)info_count;
    pthread_mutex_lock(&all.lock);
    struct group *last = NULL;
    for (size_t i = 0; i < count; i++) {
        struct group **place = find_group(procs[i].nspace);
        if (!*place || *place == last)
            continue;
        last = *place;
        *place = last->next;
        last->next = all.groups;
        all.groups = last;
        hand_out_card(last);
    }
    for (size_t i = 0; last && i < count; i++) {
        if (!*find_group(procs[i].nspace))
            befriend(procs[i].nspace, last);
    }
    pthread_mutex_unlock(&all.lock);
    done(PMIX_SUCCESS, done_arg);
    return PMIX_SUCCESS;
}

/* Theirs */

/* False if the card is not that rank's. A NULL card is everyone's, and empty. */
static bool serve(const struct want *want, const struct cox_buf *card)
{
    const char *data = NULL;
    size_t size = 0;
    if (card) {
        struct cox_reader reader = {.data = card->data, .size = card->size};
        struct cox_mpi_block block = {.first = cox_get_u32(&reader)};
        block.count = cox_get_u32(&reader);
        if (!holds(block, want->rank))
            return false;
        for (uint32_t i = 0; i <= want->rank - block.first && !reader.failed; i++)
            data = cox_get_bytes(&reader, &size);
    }
    char *copy = size ? cox_memdup(data, size) : NULL;
    want->done(size ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND, copy, size, want->done_arg, free, copy);
    return true;
}

static void on_settled(pmix_status_t status, void *arg)
{
    (void)status;
    (void)arg;
}

/* Registering makes libpmix ask again for what it is waiting for, which must find the wants there.
 */
static void on_card(const struct cox_pmix_call *call, const struct cox_pmix_message *answer)
{
    struct neighbour *neighbour = NULL;
    pthread_mutex_lock(&all.lock);
    neighbour = find_neighbour(call->proc.nspace);
    pthread_mutex_unlock(&all.lock);
    if (!neighbour)
        return;
    if (!neighbour->registered)
        cox_libpmix_register(all.library, neighbour->name, 0, NULL, 0);
    neighbour->registered = true;

    pthread_mutex_lock(&all.lock);
    cox_buf_free(&neighbour->card);
    cox_buf_add(&neighbour->card, answer->data.data, answer->data.size);
    for (struct want **place = &neighbour->wants; *place;) {
        struct want *want = *place;
        if (serve(want, &neighbour->card) || (want->rank == call->proc.rank && serve(want, NULL))) {
            *place = want->next;
            free(want);
        } else {
            place = &want->next;
        }
    }
    pthread_mutex_unlock(&all.lock);
}

static bool is_awaited(const struct neighbour *neighbour, const void *done_arg)
{
    const struct want *want = neighbour->wants;
    while (want && want->done_arg != done_arg)
        want = want->next;
    return want != NULL;
}

pmix_status_t cox_pmix_neighbours_want(const pmix_proc_t *proc, pmix_modex_cbfunc_t done,
                                       void *done_arg)
{
    pthread_mutex_lock(&all.lock);
    bool known =
        all.neighbours && all.groups && !*find_group(proc->nspace) && proc->rank < INT32_MAX;
    struct neighbour *neighbour = known ? befriend(proc->nspace, all.groups) : NULL;
    struct want want = {.rank = proc->rank, .done = done, .done_arg = done_arg};
    if (neighbour && !is_awaited(neighbour, done_arg) && !serve(&want, &neighbour->card)) {
        want.next = neighbour->wants;
        neighbour->wants = memcpy(cox_alloc(1, sizeof(want)), &want, sizeof(want));
        struct cox_pmix_message message = {.type = COX_PMIX_INQUIRE, .code = (int)proc->rank};
        cox_strv_add(&message.words, proc->nspace);
        cox_pmix_call(neighbour->host->name, &message,
                      &(struct cox_pmix_call){.answered = on_card, .proc = *proc});
    }
    pthread_mutex_unlock(&all.lock);
    return known ? PMIX_SUCCESS : PMIX_ERR_NOT_FOUND;
}

/* Fences */

static void on_met(const struct cox_pmix_call *call, const struct cox_pmix_message *answer)
{
    call->done.met(answer->code ? PMIX_ERR_UNREACH : PMIX_SUCCESS, NULL, 0, call->done_arg, NULL,
                   NULL);
}

static int compare_procs(const void *a, const void *b)
{
    const pmix_proc_t *left = a;
    const pmix_proc_t *right = b;
    int order = strcmp(left->nspace, right->nspace);
    return order ? order : (left->rank > right->rank) - (left->rank < right->rank);
}

pmix_status_t cox_pmix_neighbours_meet(const pmix_proc_t *procs, size_t count,
                                       pmix_modex_cbfunc_t done, void *done_arg)
{
    pmix_proc_t *sorted = memcpy(cox_alloc(count, sizeof(*procs)), procs, count * sizeof(*procs));
    qsort(sorted, count, sizeof(*sorted), compare_procs);
    struct cox_pmix_message message = {.type = COX_PMIX_MEET};
    const struct group *ours = NULL;
    uint32_t here = 0;
    bool listed = true; /* we cannot count the ranks of a whole neighbour */
    pthread_mutex_lock(&all.lock);
    for (size_t i = 0; i < count; i++) {
        const struct group *group = *find_group(sorted[i].nspace);
        if (group && holds(group->local, sorted[i].rank)) {
            ours = group;
            here++;
        }
        if (!i || !cox_streq(sorted[i].nspace, sorted[i - 1].nspace))
            cox_strv_add(&message.words, sorted[i].nspace);
        cox_buf_addf(&message.data, "%s %u\n", sorted[i].nspace, sorted[i].rank);
        listed &= sorted[i].rank != PMIX_RANK_WILDCARD;
    }
    cox_put_u32(&message.ranks, here);
    cox_put_u32(&message.ranks, (uint32_t)count);
    if (ours && listed)
        cox_pmix_call(
            ours->name, &message,
            &(struct cox_pmix_call){.answered = on_met, .done.met = done, .done_arg = done_arg});
    else
        done(PMIX_ERR_NOT_SUPPORTED, NULL, 0, done_arg, NULL, NULL);
    pthread_mutex_unlock(&all.lock);
    cox_pmix_message_free(&message);
    free(sorted);
    return PMIX_SUCCESS;
}

void cox_pmix_neighbours_add(const char *group, struct cox_mpi_block local)
{
    struct group *added = cox_alloc(1, sizeof(*added));
    *added = (struct group){.name = cox_strdup(group), .local = local};
    pthread_mutex_lock(&all.lock);
    *find_group(group) = added;
    pthread_mutex_unlock(&all.lock);
}

static void free_neighbour(struct neighbour *neighbour)
{
    if (neighbour->registered)
        all.library->deregister_nspace(neighbour->name, on_settled, NULL);
    for (struct want *want = neighbour->wants, *next; want; want = next) {
        next = want->next;
        free(want);
    }
    cox_buf_free(&neighbour->card);
    free(neighbour);
}

void cox_pmix_neighbours_remove(const char *group)
{
    pthread_mutex_lock(&all.lock);
    struct group **link = find_group(group);
    struct group *removed = *link;
    if (removed)
        *link = removed->next;
    for (struct neighbour **place = &all.neighbours; *place;) {
        struct neighbour *neighbour = *place;
        if (neighbour->host == removed) {
            *place = neighbour->next;
            free_neighbour(neighbour);
        } else {
            place = &neighbour->next;
        }
    }
    pthread_mutex_unlock(&all.lock);
    if (removed)
        free(removed->name);
    free(removed);
}

void cox_pmix_neighbours_start(const struct cox_libpmix *library, pmix_server_module_t *module)
{
    all.library = library;
    module->connect = on_connect;
}
