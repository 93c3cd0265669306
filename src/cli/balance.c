#include "cli/command.h"

const struct cox_command cox_balance_commands[] = {{0}};
