#include "cli/command.h"

const struct cox_command cox_pilot_commands[] = {{0}};
