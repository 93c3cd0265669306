#include "cli/command.h"

const struct cox_command cox_usage_commands[] = {{0}};
