/* One executable is the CLI, the server, the agent and the keeper; this file alone knows them all.
 */
#include "agent/agent.h"
#include "agent/bridge.h"
#include "agent/pilot.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/graph/driver.h"
#include "keeper/keeper.h"
#include "model/graph_job.h"
#include "server/server.h"

#include <sys/prctl.h>

/* Started through /proc/self/exe, each would otherwise be "exe" in ps and top. */
static int run_as(const char *name, int (*role)(const char *), const char *argument)
{
    prctl(PR_SET_NAME, name);
    return role(argument);
}

int main(int argc, char **argv)
{
    bool as_cox = argc > 0 && cox_streq(cox_path_base(argv[0]), "cox");
    if (as_cox && argc == 4 && cox_streq(argv[1], "server") && cox_streq(argv[2], "--detached"))
        return run_as("cox-server", cox_server_main, argv[3]);
    if (as_cox && argc == 3 && cox_streq(argv[1], "agent") && argv[2][0] == '/')
        return run_as("cox-agent", cox_agent_main, argv[2]);
    if (as_cox && argc == 3 && cox_streq(argv[1], "keeper") && argv[2][0] == '/')
        return run_as("cox-keeper", cox_keeper_main, argv[2]);
    if (argc == 3 && cox_starts_with(cox_path_base(argv[0]), "exe-") &&
        cox_streq(argv[1], "--bridge"))
        return run_as("cox-bridge", cox_bridge_main, argv[2]);
    if (argc > 2 && cox_streq(argv[1], "pilot") &&
        (cox_streq(argv[2], "--errand") || cox_streq(argv[2], "--each") ||
         cox_streq(cox_path_base(argv[2]), "ticket"))) {
        prctl(PR_SET_NAME, "cox-pilot");
        return cox_pilot_main(argv + 2);
    }
    if (as_cox && argc > 2 && cox_streq(argv[1], COX_GRAPH_DRIVER)) {
        prctl(PR_SET_NAME, "cox-graph");
        return cox_graph_drive(argv + 2, (size_t)argc - 2);
    }
    return cox_cli_main(argc, argv);
}
