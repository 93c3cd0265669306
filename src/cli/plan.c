#include "cli/command.h"

const struct cox_command cox_plan_commands[] = {{0}};
