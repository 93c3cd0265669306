/* Every table of ops. docs/protocol/asks.md describes them. */
#include "server/context/ask.h"

#include "base/mem.h"
#include "base/text.h"
#include "server/context/allocation.h"
#include "server/context/board.h"
#include "server/context/mail.h"
#include "server/context/mpi.h"
#include "server/context/spawn.h"
#include "server/context/tasks.h"

static void echo(struct cox_ask *ask)
{
    cox_ask_answer_early(ask, NULL, ask->body.data, ask->body.size);
}

static const struct cox_ask_op own_ops[] = {{"echo", echo, .in_memory = true}, {0}};

static const struct cox_ask_op *const tables[] = {
    own_ops,      cox_allocation_ops, cox_message_ops, cox_attribute_ops, cox_spawn_ops,
    cox_task_ops, cox_wait_ops,       cox_result_ops,  cox_mpi_ask_ops,
};

const struct cox_ask_op *cox_ask_op_named(const char *name)
{
    for (size_t i = 0; i < COX_COUNT(tables); i++) {
        for (const struct cox_ask_op *op = tables[i]; op->name; op++) {
            if (cox_streq(op->name, name))
                return op;
        }
    }
    return NULL;
}
