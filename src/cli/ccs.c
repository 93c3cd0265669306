#include "cli/command.h"

const struct cox_command cox_ccs_commands[] = {{0}};
