#include "keeper/mpi_wish.h"

#include "base/mem.h"

#include <stdlib.h>
#include <string.h>

void cox_mpi_wish_encode(const struct cox_mpi_wish *wish, struct cox_buf *out)
{
    cox_put_u32(out, wish->ranks_per_host);
    cox_put_u32(out, wish->without_mpi);
    cox_put_u32(out, (uint32_t)wish->program_count);
    for (size_t i = 0; i < wish->program_count; i++) {
        const struct cox_mpi_wished_program *program = &wish->programs[i];
        cox_put_strv(out, &program->argv);
        cox_put_strv(out, &program->env);
        cox_put_u32(out, program->ranks);
        cox_put_bytes(out, program->dir, strlen(program->dir));
        cox_put_bytes(out, program->hosts, strlen(program->hosts));
    }
}

static char *get_string(struct cox_reader *reader)
{
    size_t size = 0;
    const char *text = cox_get_bytes(reader, &size);
    return cox_memdup(size ? text : "", size);
}

void cox_mpi_wish_decode(const struct cox_buf *data, struct cox_mpi_wish *wish)
{
    struct cox_reader reader = {.data = data->data, .size = data->size};
    wish->ranks_per_host = cox_get_u32(&reader);
    wish->without_mpi = cox_get_u32(&reader);
    wish->program_count = cox_get_u32(&reader);
    wish->programs = cox_alloc(wish->program_count, sizeof(*wish->programs));
    for (size_t i = 0; i < wish->program_count; i++) {
        struct cox_mpi_wished_program *program = &wish->programs[i];
        cox_get_strv(&reader, &program->argv);
        cox_get_strv(&reader, &program->env);
        program->ranks = cox_get_u32(&reader);
        program->dir = get_string(&reader);
        program->hosts = get_string(&reader);
    }
}

void cox_mpi_wish_free(struct cox_mpi_wish *wish)
{
    for (size_t i = 0; i < wish->program_count; i++) {
        cox_strv_free(&wish->programs[i].argv);
        cox_strv_free(&wish->programs[i].env);
        free(wish->programs[i].dir);
        free(wish->programs[i].hosts);
    }
    free(wish->programs);
}
