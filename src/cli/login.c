#include "cli/command.h"

const struct cox_command cox_login_commands[] = {{0}};
