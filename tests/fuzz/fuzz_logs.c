/* What looks like the output of PBS, sacct, pmrep or otf2-print is refused with a reason, or gives
 * a sound timeline. Quick runs: 2000 */
#include "timelines.h"

/* An anchor file would only start otf2-print, were it named like one; here it is refused. */
void fuzz_try(const char *data, size_t size)
{
    fuzz_check_import(NULL, data, size, false);
}

void fuzz_sow(void)
{
    fuzz_seed_sample("pbs.log");
    fuzz_seed_sample("sacct.txt");
    fuzz_seed_sample("pmrep.csv");
    fuzz_seed_text("JobID  User               Start  Elapsed NodeList \n"
                   "----- ----- ------------------- -------- -------- \n"
                   "7     user+ 2026-03-02T01:00:00 1-00:00:00   n[1-2] \n"
                   "7.0         2026-03-02T01:00:00 00:00:00       n1 \n");
    fuzz_seed_text("Host,Interval,Time;\"a.b-c\"\nh;0;1772409600.5 UTC+1;\nh;1;1772409601 UTC;2\n");
    fuzz_seed_text(
        "=== OTF2-PRINT ===\n=== Global Definitions =\n"
        "CLOCK_PROPERTIES Ticks per Seconds: 10, Global Offset: 5, Date: 1700000000\n"
        "SYSTEM_TREE_NODE 0 Name: \"n\" <1>, Class: \"node\" <2>, Parent: UNDEFINED\n"
        "LOCATION_GROUP 0 Name: \"p\" <3>, Type: PROCESS, Parent: \"n\" <0>\n"
        "LOCATION 0 Name: \"t\" <4>, Type: CPU_THREAD, Group: \"p\" <0>\n"
        "REGION 0 Name: \"f\" <5>\nCALLING_CONTEXT 0 Region: \"f\" <0>\n"
        "METRIC_MEMBER 0 Name: \"m\" <6>, Base: BINARY, Exponent: 1, Unit: \"s\" <7>\n"
        "=== Events =\nENTER 0 5 Region: \"f\" <0>\n"
        "METRIC 0 6 Metric: 0, 1 Value: (\"m\" <0>; DOUBLE; 2.5)\n"
        "MPI_SEND 0 7 Receiver: 0 (\"t\" <0>), Communicator: \"w\" <0>, Tag: 1, Length: 8\n"
        "MPI_RECV 0 8 Sender: 0 (\"t\" <0>), Communicator: \"w\" <0>, Tag: 1, Length: 8\n"
        "CALLING_CONTEXT_SAMPLE 0 8 Calling Context: \"f\" <0>\n"
        "LEAVE 0 9 Region: \"f\" <0>\n");
}
