#include "cli/command.h"

const struct cox_command cox_live_commands[] = {{0}};
