#include "cli/command.h"

const struct cox_command cox_queue_commands[] = {{0}};
