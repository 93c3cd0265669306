/* order.h - a journal's entry as the CHANGE that ranks are sent. */
#ifndef COX_STEER_ORDER_H
#define COX_STEER_ORDER_H

#include "base/json.h"

void cox_order_encode(const json_t *entry, struct cox_buf *out);
bool cox_order_is_for(const json_t *entry, uint32_t rank);

#endif
