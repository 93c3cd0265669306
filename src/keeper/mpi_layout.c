#include "keeper/mpi_layout.h"

#include "base/mem.h"

#include <stdlib.h>

static struct cox_mpi_block *append(struct cox_mpi_block *blocks, size_t count, uint32_t ranks)
{
    uint32_t first = count ? blocks[count - 1].first + blocks[count - 1].count : 0;
    blocks = cox_realloc(blocks, count + 1, sizeof(*blocks));
    blocks[count] = (struct cox_mpi_block){first, ranks};
    return blocks;
}

void cox_mpi_layout_add_program(struct cox_mpi_layout *layout, uint32_t ranks)
{
    layout->programs = append(layout->programs, layout->program_count++, ranks);
    layout->ranks += ranks;
}

void cox_mpi_layout_add_part(struct cox_mpi_layout *layout, const char *host, uint32_t ranks)
{
    layout->parts = append(layout->parts, layout->hosts.count, ranks);
    cox_strv_add(&layout->hosts, host);
}

void cox_mpi_layout_free(struct cox_mpi_layout *layout)
{
    free(layout->programs);
    free(layout->parts);
    cox_strv_free(&layout->hosts);
    *layout = (struct cox_mpi_layout){0};
}

/* The first block that ends after `rank`, which is never an empty one. */
static size_t find_block(const struct cox_mpi_block *blocks, size_t count, uint32_t rank)
{
    size_t low = 0;
    for (size_t high = count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (blocks[middle].first + blocks[middle].count > rank)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

size_t cox_mpi_layout_program_of(const struct cox_mpi_layout *layout, uint32_t rank)
{
    return find_block(layout->programs, layout->program_count, rank);
}

size_t cox_mpi_layout_part_of(const struct cox_mpi_layout *layout, uint32_t rank)
{
    return find_block(layout->parts, layout->hosts.count, rank);
}

bool cox_mpi_layout_holds(const struct cox_mpi_layout *layout, size_t part, uint32_t rank)
{
    struct cox_mpi_block block = layout->parts[part];
    return rank >= block.first && rank - block.first < block.count;
}

struct cox_mpi_block cox_mpi_layout_local(const struct cox_mpi_layout *layout)
{
    return layout->parts[layout->own];
}

bool cox_mpi_layout_spans(const struct cox_mpi_layout *layout)
{
    return cox_mpi_layout_local(layout).count < layout->ranks;
}

void cox_mpi_layout_encode(const struct cox_mpi_layout *layout, struct cox_buf *out)
{
    cox_put_u32(out, (uint32_t)layout->own);
    cox_put_u32(out, (uint32_t)layout->program_count);
    for (size_t i = 0; i < layout->program_count; i++)
        cox_put_u32(out, layout->programs[i].count);
    cox_put_strv(out, &layout->hosts);
    for (size_t i = 0; i < layout->hosts.count; i++)
        cox_put_u32(out, layout->parts[i].count);
}

void cox_mpi_layout_decode(const struct cox_buf *data, struct cox_mpi_layout *layout)
{
    struct cox_reader reader = {.data = data->data, .size = data->size};
    layout->own = cox_get_u32(&reader);
    for (uint32_t left = cox_get_u32(&reader); left; left--)
        cox_mpi_layout_add_program(layout, cox_get_u32(&reader));
    struct cox_strv hosts = {0};
    cox_get_strv(&reader, &hosts);
    for (size_t i = 0; i < hosts.count; i++)
        cox_mpi_layout_add_part(layout, hosts.items[i], cox_get_u32(&reader));
    cox_strv_free(&hosts);
}
