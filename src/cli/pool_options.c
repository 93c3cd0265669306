#include "cli/pool_options.h"

static const char any[] = "Any pool";
static const char owners[] = "Hosts that have owners";
static const char ssh[] = "ssh pools";
static const char logins[] = "ssh pools, and batch pools with --via";
static const char batch[] = "Slurm, PBS and HTCondor pools";
static const char dialled[] = "Batch and volunteer pools";
static const char volunteer[] = "Volunteer pools";

const struct cox_option cox_pool_options[] = {
    {"cpus", 0, "N", false, any, "CPUs that each host hands out"},
    {"mem", 0, "SIZE", false, any, "memory that each host hands out, such as 24G"},
    {"gpus", 0, "N", false, any, "GPUs that each host hands out"},
    {"labels", 0, "LABELS", false, any, "labels of all its hosts, such as room=b12,ssd"},
    {"scratch", 0, "DIR", false, any, "where on the hosts scratch directories are made"},
    {"cache", 0, "SIZE", false, any, "how much of programs and inputs each host keeps"},
    {"max-return", 0, "SIZE", false, any,
     "output and results that one task may send back, or 0 for any (volunteers: 4G)"},
    {"start-tree", 0, "SHAPE", false, any, "how agents are started: flat, binomial, N-ary or auto"},
    {"gather-tree", 0, "SHAPE", false, any, "how answers are gathered, with the same choices"},
    {"quarantine", 0, "TIME", false, any,
     "how long a host that fails what others can run gets no work, or off (default 10m)"},
    {"unconfined", 0, "allow|refuse", false, any,
     "whether members' jobs run, with all your rights, on hosts that cannot confine (refuse)"},

    {"when-idle", 0, NULL, false, owners,
     "run at the lowest priority, and make way for a host's owner"},
    {"no-when-idle", 0, NULL, false, owners, "stop doing so"},
    {"idle-cpu", 0, "PERCENT", false, owners,
     "others' use, in percent of one CPU, that counts as the owner; or off (default 50)"},
    {"idle-after", 0, "TIME", false, owners, "quiet before tasks go on (default 1m)"},
    {"leave-after", 0, "TIME", false, owners, "suspension before they leave (default 5m)"},

    {"hosts", 0, "LIST", false, ssh, "hosts to add, such as 'lab[01-12]'"},
    {"hostfile", 0, "FILE", false, ssh, "a file of hosts to add, as for pdsh or mpirun"},
    {"no-wait", 0, NULL, false, ssh, "return at once, and not when the hosts have joined"},

    {"ssh-config", 0, "FILE", false, logins, "ssh's configuration, in place of ~/.ssh/config"},
    {"user", 0, "NAME", false, logins, "who logs in, in place of ssh's choice"},
    {"connect-timeout", 0, "TIME", false, logins, "how long a login may be silent (30s)"},
    {"linger", 0, "TIME", false, logins, "how long an agent with no work waits for a server (10m)"},

    {"via", 0, "LOGIN", false, batch, "reach the engine over ssh, by a relay on this login node"},
    {"max-hosts", 0, "N", false, batch, "nodes that its pilots may hold or wait for at once (8)"},
    {"idle", 0, "TIME", false, batch, "how long a pilot with no work is kept (5m)"},
    {"poll", 0, "TIME", false, batch, "the longest pause between status queries (30s)"},
    {"dir", 0, "DIR", false, batch, "where pilots' files go, if the nodes do not share COX_HOME"},
    {"dry-run", 0, NULL, false, batch, "show what would be submitted, and add nothing"},

    {"listen", 0, "ADDRESS:PORT", false, dialled, "where the server waits (all addresses, 8751)"},
    {"advertise", 0, "ADDRESSES", false, dialled, "what agents dial, if not those; or auto"},
    {"expires", 0, "TIME", false, volunteer,
     "how long the new join key can be used, or never (7d)"},
    {0},
};
