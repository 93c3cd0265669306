#include "cli/command.h"

const struct cox_command cox_app_commands[] = {{0}};
