#include "keeper/pmix_message.h"

#include <string.h>

void cox_pmix_message_encode(const struct cox_pmix_message *message, struct cox_buf *out)
{
    cox_put_u32(out, message->type);
    cox_put_bytes(out, message->group, strlen(message->group));
    cox_put_u32(out, message->rank);
    cox_put_u32(out, (uint32_t)message->code);
    cox_put_strv(out, &message->words);
    cox_put_bytes(out, message->ranks.data, message->ranks.size);
    cox_put_bytes(out, message->data.data, message->data.size);
}

void cox_pmix_message_free(struct cox_pmix_message *message)
{
    cox_strv_free(&message->words);
    cox_buf_free(&message->ranks);
    cox_buf_free(&message->data);
}

bool cox_pmix_message_take(struct cox_buf *input, struct cox_pmix_message *message)
{
    struct cox_reader reader = {.data = input->data, .size = input->size};
    *message = (struct cox_pmix_message){.type = (enum cox_pmix_type)cox_get_u32(&reader)};
    cox_get_text(&reader, message->group, sizeof(message->group));
    message->rank = cox_get_u32(&reader);
    message->code = (int)cox_get_u32(&reader);
    cox_get_strv(&reader, &message->words);
    size_t ranks_size = 0;
    size_t size = 0;
    const char *ranks = cox_get_bytes(&reader, &ranks_size);
    const char *data = cox_get_bytes(&reader, &size);
    if (reader.failed) {
        cox_strv_free(&message->words);
        return false;
    }
    cox_buf_add(&message->ranks, ranks, ranks_size);
    cox_buf_add(&message->data, data, size);
    cox_buf_consume(input, input->size - reader.size);
    return true;
}
