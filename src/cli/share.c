#include "cli/command.h"

const struct cox_command cox_share_commands[] = {{0}};
