#include "cli/command.h"

const struct cox_command cox_script_commands[] = {{0}};
