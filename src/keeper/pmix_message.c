#include "keeper/pmix_message.h"

#include <string.h>

void cox_pmix_message_encode(const struct cox_pmix_message *message, struct cox_buf *out)
{
    cox_put_u32(out, message->type);
    cox_put_bytes(out, message->group, strlen(message->group));
    cox_put_u32(out, message->rank);
    cox_put_u32(out, (uint32_t)message->code);
    cox_put_strv(out, &message->words);
}

bool cox_pmix_message_take(struct cox_buf *input, struct cox_pmix_message *message)
{
    struct cox_reader reader = {.data = input->data, .size = input->size};
    *message = (struct cox_pmix_message){.type = (enum cox_pmix_type)cox_get_u32(&reader)};
    cox_get_text(&reader, message->group, sizeof(message->group));
    message->rank = cox_get_u32(&reader);
    message->code = (int)cox_get_u32(&reader);
    cox_get_strv(&reader, &message->words);
    if (reader.failed) {
        cox_strv_free(&message->words);
        return false;
    }
    cox_buf_consume(input, input->size - reader.size);
    return true;
}
