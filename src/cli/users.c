#include "cli/command.h"

const struct cox_command cox_user_commands[] = {{0}};
