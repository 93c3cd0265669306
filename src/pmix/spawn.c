#include "pmix/spawn.h"

#include "base/mem.h"
#include "base/text.h"
#include "keeper/mpi_wish.h"
#include "pmix/calls.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const pmix_value_t *find(const pmix_info_t *info, size_t count, const char *key,
                                pmix_data_type_t type)
{
    for (size_t i = 0; i < count; i++) {
        if (cox_streq(info[i].key, key) && info[i].value.type == type)
            return &info[i].value;
    }
    return NULL;
}

static const char *find_text(const pmix_info_t *info, size_t count, const char *key)
{
    const pmix_value_t *value = find(info, count, key, PMIX_STRING);
    return value && value->data.string ? value->data.string : "";
}

static bool find_flag(const pmix_info_t *info, size_t count, const char *key)
{
    const pmix_value_t *value = find(info, count, key, PMIX_BOOL);
    return value && value->data.flag;
}

/* From "2:n" or "2:node", which is how `npernode` and `pernode` reach us. */
static uint32_t ranks_per_host(const char *pattern)
{
    char *unit = NULL;
    unsigned long count = strtoul(pattern, &unit, 10);
    return cox_streq(unit, ":n") || cox_streq(unit, ":node") ? (uint32_t)count : 0;
}

static void on_spawned(const struct cox_pmix_call *call, const struct cox_pmix_message *answer)
{
    pmix_nspace_t children;
    snprintf(children, sizeof(children), "%s", cox_buf_str(&answer->data));
    call->done.spawned(answer->code ? PMIX_ERROR : PMIX_SUCCESS, children, call->done_arg);
}

static pmix_status_t on_spawn(const pmix_proc_t *proc, const pmix_info_t *info, size_t info_count,
                              const pmix_app_t *apps, size_t app_count, pmix_spawn_cbfunc_t done,
                              void *done_arg)
{
    if (!app_count)
        return PMIX_ERR_BAD_PARAM;
    struct cox_mpi_wish wish = {.programs = cox_alloc(app_count, sizeof(*wish.programs)),
                                .program_count = app_count,
                                .ranks_per_host =
                                    ranks_per_host(find_text(info, info_count, "pmix.ppr")),
                                .without_mpi = find_flag(info, info_count, "pmix.nonpmi")};
    for (size_t i = 0; i < app_count; i++) {
        const pmix_app_t *app = &apps[i];
        struct cox_mpi_wished_program *program = &wish.programs[i];
        const char *dir = find_text(app->info, app->ninfo, PMIX_WDIR);
        cox_strv_add(&program->argv, app->cmd ? app->cmd : "");
        cox_strv_add_all(&program->argv, app->argv && *app->argv ? app->argv + 1 : NULL);
        cox_strv_add_all(&program->env, app->env);
        program->ranks = (uint32_t)COX_MAX(app->maxprocs, 0);
        program->dir = cox_strdup(*dir || !app->cwd ? dir : app->cwd);
        program->hosts = cox_strdup(find_text(app->info, app->ninfo, PMIX_HOST));
    }
    struct cox_pmix_message message = {.type = COX_PMIX_SPAWN};
    cox_mpi_wish_encode(&wish, &message.data);
    cox_mpi_wish_free(&wish);
    cox_pmix_call(proc->nspace, &message,
                  &(struct cox_pmix_call){
                      .answered = on_spawned, .done.spawned = done, .done_arg = done_arg});
    return PMIX_SUCCESS;
}

/* Open MPI publishes a value to be read once, and then looks up the other side's. The two become
 * one swap, so that neither side can leave before the other is served. MPI_Publish_name is refused.
 */
struct offer {
    struct offer *next;
    pmix_proc_t proc;
    struct cox_pmix_message message; /* its data is the value's type, and then its bytes */
};

static struct offer *offers; /* libpmix's thread alone uses them */

static pmix_status_t on_publish(const pmix_proc_t *proc, const pmix_info_t *info, size_t count,
                                pmix_op_cbfunc_t done, void *done_arg)
{
    const pmix_value_t *life = find(info, count, PMIX_PERSISTENCE, PMIX_PERSIST);
    if (!life || life->data.persist != PMIX_PERSIST_FIRST_READ)
        return PMIX_ERR_NOT_SUPPORTED;
    const pmix_value_t *value = &info->value;
    if (value->type != PMIX_STRING && value->type != PMIX_BYTE_OBJECT)
        return PMIX_ERR_NOT_SUPPORTED;
    struct offer *offer = cox_alloc(1, sizeof(*offer));
    *offer = (struct offer){.next = offers, .proc = *proc, .message.type = COX_PMIX_SWAP};
    offers = offer;
    struct cox_buf *data = &offer->message.data;
    cox_strv_add(&offer->message.words, info->key);
    cox_put_u32(data, value->type);
    if (value->type == PMIX_STRING)
        cox_buf_add_str(data, value->data.string ? value->data.string : "");
    else
        cox_buf_add(data, value->data.bo.bytes, value->data.bo.size);
    done(PMIX_SUCCESS, done_arg);
    return PMIX_SUCCESS;
}

/* Both keys begin with the port, which is "PROCESS:NUMBER". Threads may be at different ports. */
static struct offer *take_offer(const pmix_proc_t *proc, const char *wanted)
{
    const char *colon = strchr(wanted, ':');
    size_t port_size = colon ? (size_t)(colon + 1 - wanted) + strcspn(colon + 1, ":") : 0;
    for (struct offer **place = &offers; *place; place = &(*place)->next) {
        struct offer *offer = *place;
        if (offer->proc.rank == proc->rank && cox_streq(offer->proc.nspace, proc->nspace) &&
            strncmp(offer->message.words.items[0], wanted, port_size) == 0) {
            *place = offer->next;
            return offer;
        }
    }
    return NULL;
}

static void on_found(const struct cox_pmix_call *call, const struct cox_pmix_message *answer)
{
    struct cox_reader reader = {.data = answer->data.data, .size = answer->data.size};
    bool is_text = cox_get_u32(&reader) == PMIX_STRING;
    if (answer->code || reader.failed) {
        call->done.found(answer->code == ETIMEDOUT ? PMIX_ERR_TIMEOUT : PMIX_ERR_NOT_FOUND, NULL, 0,
                         call->done_arg);
        return;
    }
    pmix_pdata_t found = {.proc = call->proc,
                          .value.type = is_text ? PMIX_STRING : PMIX_BYTE_OBJECT};
    memcpy(found.key, call->key, sizeof(found.key));
    if (is_text)
        found.value.data.string = (char *)reader.data;
    else
        found.value.data.bo = (pmix_byte_object_t){(char *)reader.data, reader.size};
    call->done.found(PMIX_SUCCESS, &found, 1, call->done_arg);
}

static pmix_status_t on_lookup(const pmix_proc_t *proc, char **keys, const pmix_info_t *info,
                               size_t count, pmix_lookup_cbfunc_t done, void *done_arg)
{
    struct offer *offer = keys && keys[0] && !keys[1] ? take_offer(proc, keys[0]) : NULL;
    if (!offer)
        return PMIX_ERR_NOT_SUPPORTED;
    const pmix_value_t *timeout_s = find(info, count, PMIX_TIMEOUT, PMIX_INT);
    offer->message.code = timeout_s ? timeout_s->data.integer : 0;
    struct cox_pmix_call call = {
        .answered = on_found, .done.found = done, .done_arg = done_arg, .proc = *proc};
    snprintf(call.key, sizeof(call.key), "%s", keys[0]);
    cox_strv_add(&offer->message.words, keys[0]);
    cox_pmix_call(proc->nspace, &offer->message, &call);
    free(offer);
    return PMIX_SUCCESS;
}

void cox_pmix_spawn_start(pmix_server_module_t *module)
{
    module->spawn = on_spawn;
    module->publish = on_publish;
    module->lookup = on_lookup;
}
