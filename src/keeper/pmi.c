/* Ranks put their addresses in a table that the group shares, meet at a barrier, and get one
 * another's. Every request has one reply, and only the barrier's is ever held back. A rank may
 * start again after `finalize`, as when a wrapper script runs two MPI programs in turn. */
#include "keeper/pmi.h"

#include "base/mem.h"
#include "base/text.h"
#include "keeper/pmi_line.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct client {
    uint32_t rank, program;
    bool joined, at_barrier;
    bool in_spawn;    /* between mcmd=spawn and endcmd */
    int64_t spawns;   /* blocks in this spawn request */
    int64_t spawn_at; /* the number of the current one */
};

struct cox_pmi {
    const struct cox_pmi_ops *ops;
    void *arg;
    char *name;
    uint32_t ranks; /* on all hosts */
    struct cox_mpi_block local;
    struct client *clients; /* the local ones */
    uint32_t at_barrier;
    void *table; /* a tsearch tree of "KEY\0VALUE" */
    size_t key_count;
    struct cox_buf news; /* "KEY\0VALUE\0" for each put that other hosts have yet to see */
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(a, b);
}

static const char *table_get(const struct cox_pmi *pmi, const char *key)
{
    char **found = tfind(key, &pmi->table, compare_keys);
    return found ? *found + strlen(key) + 1 : NULL;
}

static bool table_put(struct cox_pmi *pmi, const char *key, const char *value)
{
    bool known = table_get(pmi, key) != NULL;
    if (!known && pmi->key_count >= (size_t)pmi->ranks * COX_PMI_KEYS_PER_RANK)
        return false;
    struct cox_buf text = {0};
    cox_buf_add(&text, key, strlen(key) + 1);
    cox_buf_add_str(&text, value);
    char *entry = cox_buf_take(&text);
    char **slot = tsearch(entry, &pmi->table, compare_keys);
    if (!slot) {
        free(entry);
        return false;
    }
    if (known)
        free(*slot);
    else
        pmi->key_count++;
    *slot = entry;
    return true;
}

static bool put_for_all(struct cox_pmi *pmi, const char *key, const char *value)
{
    size_t room = (size_t)pmi->local.count * COX_PMI_KEYS_PER_RANK *
                  (COX_PMI_MAX_KEY_BYTES + COX_PMI_MAX_VALUE_BYTES);
    if (pmi->news.size >= room || !table_put(pmi, key, value))
        return false;
    if (pmi->local.count < pmi->ranks) {
        cox_buf_add(&pmi->news, key, strlen(key) + 1);
        cox_buf_add(&pmi->news, value, strlen(value) + 1);
    }
    return true;
}

COX_PRINTF(3, 4)
static void reply(const struct cox_pmi *pmi, const struct client *client, const char *fmt, ...)
{
    char line[COX_PMI_MAX_LINE_BYTES];
    va_list args;
    va_start(args, fmt);
    vsnprintf(line, sizeof(line), fmt, args);
    va_end(args);
    pmi->ops->send(pmi->arg, client->rank, line);
}

static void on_init(struct cox_pmi *pmi, struct client *client, const struct cox_pmi_line *line)
{
    bool spoken = cox_streq(cox_pmi_line_get(line, "pmi_version"), "1");
    reply(pmi, client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d\n",
          spoken ? 0 : -1);
    if (spoken) {
        client->joined = true;
        pmi->ops->event(pmi->arg, client->rank, COX_MPI_JOINED, 0);
    }
}

static void on_put(struct cox_pmi *pmi, const struct client *client,
                   const struct cox_pmi_line *line)
{
    const char *key = cox_pmi_line_get(line, "key");
    const char *value = cox_pmi_line_get(line, "value");
    if (!key || !value || !cox_streq(cox_pmi_line_get(line, "kvsname"), pmi->name))
        reply(pmi, client, "cmd=put_result rc=-1 msg=invalid_request\n");
    else if (strlen(key) > COX_PMI_MAX_KEY_BYTES || strlen(value) > COX_PMI_MAX_VALUE_BYTES)
        reply(pmi, client, "cmd=put_result rc=-1 msg=too_long\n");
    else if (!put_for_all(pmi, key, value))
        reply(pmi, client, "cmd=put_result rc=-1 msg=too_many_keys\n");
    else
        reply(pmi, client, "cmd=put_result rc=0\n");
}

static void on_get(const struct cox_pmi *pmi, const struct client *client,
                   const struct cox_pmi_line *line)
{
    const char *key = cox_pmi_line_get(line, "key");
    bool ours = key && cox_streq(cox_pmi_line_get(line, "kvsname"), pmi->name);
    const char *value = ours ? table_get(pmi, key) : NULL;
    if (value)
        reply(pmi, client, "cmd=get_result rc=0 value=%s\n", value);
    else
        reply(pmi, client, "cmd=get_result rc=-1 msg=key_not_found\n");
}

static void end_barrier(struct cox_pmi *pmi)
{
    pmi->at_barrier = 0;
    for (uint32_t i = 0; i < pmi->local.count; i++) {
        pmi->clients[i].at_barrier = false;
        reply(pmi, &pmi->clients[i], "cmd=barrier_out\n");
    }
}

static void on_barrier(struct cox_pmi *pmi, struct client *client)
{
    client->at_barrier = true;
    if (++pmi->at_barrier == pmi->ranks) {
        end_barrier(pmi);
    } else if (pmi->at_barrier == pmi->local.count) {
        pmi->ops->barrier(pmi->arg, &pmi->news);
        cox_buf_free(&pmi->news);
    }
}

/* The next text of at most `limit` bytes that can stand in a reply, or NULL. */
static const char *take_text(const struct cox_buf *news, size_t *offset, size_t limit)
{
    const char *text = news->data + *offset;
    size_t size = strcspn(text, "\n");
    if (size > limit || *offset + size >= news->size || text[size])
        return NULL;
    *offset += size + 1;
    return text;
}

int cox_pmi_release(struct cox_pmi *pmi, const struct cox_buf *news, struct cox_error *err)
{
    if (pmi->at_barrier < pmi->local.count)
        return cox_fail(err, EPROTO, "a barrier was ended before the ranks had reached it");
    for (size_t offset = 0; offset < news->size;) {
        const char *key = take_text(news, &offset, COX_PMI_MAX_KEY_BYTES);
        const char *value = key ? take_text(news, &offset, COX_PMI_MAX_VALUE_BYTES) : NULL;
        if (!value)
            return cox_fail(err, EPROTO, "a PMI key or value is malformed");
        if (!table_put(pmi, key, value))
            return cox_fail(err, ENOBUFS, "the ranks have put more than %d PMI keys each",
                            COX_PMI_KEYS_PER_RANK);
    }
    end_barrier(pmi);
    return 0;
}

static void on_finalize(const struct cox_pmi *pmi, struct client *client)
{
    client->joined = false;
    pmi->ops->event(pmi->arg, client->rank, COX_MPI_FINALIZED, 0);
    reply(pmi, client, "cmd=finalize_ack\n");
}

static void on_abort(const struct cox_pmi *pmi, const struct client *client,
                     const struct cox_pmi_line *line)
{
    const char *text = cox_pmi_line_get(line, "exitcode");
    int64_t code = 0;
    if (!text || !cox_parse_int(text, INT_MIN, INT_MAX, &code))
        code = 1;
    pmi->ops->event(pmi->arg, client->rank, COX_MPI_ABORTED, (int)code);
}

/* A spawn is a block of lines for each program, and is refused once, after the last block. */
static void on_spawn_line(const struct cox_pmi *pmi, struct client *client, const char *data,
                          size_t size)
{
    struct cox_pmi_line line;
    const char *number = NULL;
    if (size == strlen("endcmd") && memcmp(data, "endcmd", size) == 0) {
        client->in_spawn = false;
        if (client->spawn_at >= client->spawns)
            reply(pmi, client, "cmd=spawn_result rc=-1 msg=spawn_is_not_supported\n");
    } else if (!cox_pmi_line_parse(data, size, &line)) {
        return; /* an argument, which may hold anything */
    } else if ((number = cox_pmi_line_get(&line, "totspawns"))) {
        cox_parse_int(number, 0, INT_MAX, &client->spawns);
    } else if ((number = cox_pmi_line_get(&line, "spawnssofar"))) {
        cox_parse_int(number, 0, INT_MAX, &client->spawn_at);
    }
}

/* The requests that change nothing. False if `command` is not among them. */
static bool answer_question(const struct cox_pmi *pmi, const struct client *client,
                            const char *command)
{
    if (cox_streq(command, "get_maxes"))
        reply(pmi, client, "cmd=maxes kvsname_max=256 keylen_max=%d vallen_max=%d\n",
              COX_PMI_MAX_KEY_BYTES, COX_PMI_MAX_VALUE_BYTES);
    else if (cox_streq(command, "get_appnum"))
        reply(pmi, client, "cmd=appnum appnum=%u\n", client->program);
    else if (cox_streq(command, "get_my_kvsname"))
        reply(pmi, client, "cmd=my_kvsname kvsname=%s\n", pmi->name);
    else if (cox_streq(command, "get_universe_size"))
        reply(pmi, client, "cmd=universe_size size=%u\n", pmi->ranks);
    else if (cox_streq(command, "publish_name") || cox_streq(command, "unpublish_name") ||
             cox_streq(command, "lookup_name"))
        reply(pmi, client, "cmd=%.*s_result info=refused rc=-1 msg=names_are_not_supported\n",
              (int)strcspn(command, "_"), command);
    else
        return false;
    return true;
}

static int handle_line(struct cox_pmi *pmi, struct client *client, const char *data, size_t size,
                       struct cox_error *err)
{
    if (client->in_spawn) {
        on_spawn_line(pmi, client, data, size);
        return 0;
    }
    struct cox_pmi_line line;
    int shown = (int)COX_MIN(size, (size_t)60);
    if (!cox_pmi_line_parse(data, size, &line))
        return cox_fail(err, EPROTO, "'%.*s' is not a PMI request", shown, data);

    const char *command = cox_pmi_line_get(&line, "cmd");
    if (cox_streq(command, "abort")) {
        on_abort(pmi, client, &line);
    } else if (client->at_barrier) {
        return cox_fail(err, EPROTO, "'%.*s' came during a barrier", shown, data);
    } else if (cox_streq(command, "init")) {
        on_init(pmi, client, &line);
    } else if (!client->joined) {
        return cox_fail(err, EPROTO, "'%.*s' came before 'init'", shown, data);
    } else if (cox_streq(command, "put")) {
        on_put(pmi, client, &line);
    } else if (cox_streq(command, "get")) {
        on_get(pmi, client, &line);
    } else if (cox_streq(command, "barrier_in")) {
        on_barrier(pmi, client);
    } else if (cox_streq(command, "finalize")) {
        on_finalize(pmi, client);
    } else if (cox_streq(cox_pmi_line_get(&line, "mcmd"), "spawn")) {
        client->in_spawn = true;
        client->spawns = client->spawn_at = 0;
    } else if (!answer_question(pmi, client, command)) {
        return cox_fail(err, EPROTO, "'%.*s' is not a PMI-1 request", shown, data);
    }
    return 0;
}

int cox_pmi_receive(struct cox_pmi *pmi, uint32_t rank, struct cox_buf *input,
                    struct cox_error *err)
{
    size_t used = 0;
    while (used < input->size) {
        const char *start = input->data + used;
        const char *end = memchr(start, '\n', input->size - used);
        size_t size = end ? (size_t)(end - start) : input->size - used;
        if (size > COX_PMI_MAX_LINE_BYTES)
            return cox_fail(err, EMSGSIZE, "a request is over %d bytes", COX_PMI_MAX_LINE_BYTES);
        if (!end)
            break;
        if (handle_line(pmi, &pmi->clients[rank - pmi->local.first], start, size, err) < 0)
            return -1;
        used += size + 1;
    }
    if (used)
        cox_buf_consume(input, used);
    return 0;
}

/* Blocks of (first host, hosts, ranks on each), which decide who shares memory. A layout too ragged
 * to fit is left out, and MPICH then compares its hosts' names. */
static void put_mapping(struct cox_pmi *pmi, const struct cox_mpi_layout *layout)
{
    struct cox_buf mapping = {0};
    cox_buf_add_str(&mapping, "(vector");
    size_t hosts = 0;
    for (size_t start = 0, end = 0; start < layout->hosts.count; start = end) {
        uint32_t each = layout->parts[start].count;
        while (end < layout->hosts.count && layout->parts[end].count == each)
            end++;
        if (each) {
            cox_buf_addf(&mapping, ",(%zu,%zu,%u)", hosts, end - start, each);
            hosts += end - start;
        }
    }
    cox_buf_add_char(&mapping, ')');
    if (mapping.size < COX_PMI_MAX_VALUE_BYTES)
        table_put(pmi, "PMI_process_mapping", mapping.data);
    cox_buf_free(&mapping);
}

struct cox_pmi *cox_pmi_create(const char *name, const struct cox_mpi_layout *layout,
                               const struct cox_pmi_ops *ops, void *arg)
{
    struct cox_pmi *pmi = cox_alloc(1, sizeof(*pmi));
    *pmi = (struct cox_pmi){.ops = ops,
                            .arg = arg,
                            .name = cox_strdup(name),
                            .ranks = layout->ranks,
                            .local = cox_mpi_layout_local(layout)};
    pmi->clients = cox_alloc(pmi->local.count, sizeof(*pmi->clients));
    for (uint32_t i = 0; i < pmi->local.count; i++) {
        uint32_t rank = pmi->local.first + i;
        pmi->clients[i] = (struct client){
            .rank = rank, .program = (uint32_t)cox_mpi_layout_program_of(layout, rank)};
    }
    put_mapping(pmi, layout);
    return pmi;
}

void cox_pmi_destroy(struct cox_pmi *pmi)
{
    if (!pmi)
        return;
    tdestroy(pmi->table, free);
    cox_buf_free(&pmi->news);
    free(pmi->clients);
    free(pmi->name);
    free(pmi);
}
