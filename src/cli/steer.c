#include "cli/command.h"

const struct cox_command cox_steer_commands[] = {{0}};
