/* write-otf2 DIR STEPS: an archive, DIR/traces.otf2, laid out as Score-P does it. Two ranks on two
 * nodes pass a message in each step of 1 ms, and rank 1 receives on a second thread. */
#include <otf2/otf2.h>

#include <stdlib.h>

enum { TICKS_PER_S = 1000000, FIRST_TICK = 5000000, STEP_TICKS = 1000, TAG = 7, BYTES = 64 };
enum region { MAIN, SEND, RECEIVE, AWKWARD, REGIONS };
enum string {
    EMPTY = REGIONS,
    MACHINE,
    NODE,
    NODE_0,
    NODE_1,
    RANK_0,
    RANK_1,
    MASTER,
    WORKER,
    WORLD,
    MEMORY,
    BYTE,
    POWER,
    WATT,
    STRINGS
};

static const char *const strings[STRINGS] = {"main",
                                             "MPI_Send",
                                             "MPI_Recv",
                                             "solve<3>(\"a\",\n b)",
                                             "",
                                             "machine",
                                             "node",
                                             "n0",
                                             "n1",
                                             "MPI Rank 0",
                                             "MPI Rank 1",
                                             "Master thread",
                                             "OMP thread 1",
                                             "MPI_COMM_WORLD",
                                             "memory",
                                             "bytes",
                                             "power",
                                             "W"};
static const OTF2_LocationRef locations[] = {0, 1, ((OTF2_LocationRef)1 << 32) + 1};

static OTF2_FlushType always_flush(void *arg, OTF2_FileType type, OTF2_LocationRef location,
                                   void *caller, bool final)
{
    (void)arg, (void)type, (void)location, (void)caller, (void) final;
    return OTF2_FLUSH;
}

static void write_events(OTF2_Archive *archive, uint64_t steps)
{
    OTF2_Archive_OpenEvtFiles(archive);
    OTF2_EvtWriter *sender = OTF2_Archive_GetEvtWriter(archive, locations[0]);
    OTF2_EvtWriter *master = OTF2_Archive_GetEvtWriter(archive, locations[1]);
    OTF2_EvtWriter *worker = OTF2_Archive_GetEvtWriter(archive, locations[2]);
    OTF2_TimeStamp now = FIRST_TICK;
    OTF2_EvtWriter_Enter(sender, NULL, now, MAIN);
    OTF2_EvtWriter_Enter(master, NULL, now, AWKWARD);
    OTF2_EvtWriter_ThreadFork(master, NULL, now + 1, OTF2_PARADIGM_OPENMP, 2);
    for (uint64_t step = 0; step < steps; step++, now += STEP_TICKS) {
        const OTF2_Type types[] = {OTF2_TYPE_UINT64, OTF2_TYPE_DOUBLE};
        const OTF2_MetricValue values[] = {{.unsigned_int = step + 1}, {.floating_point = 2.5}};
        OTF2_EvtWriter_Metric(sender, NULL, now + 50, 0, 2, types, values);
        OTF2_EvtWriter_Enter(sender, NULL, now + 100, SEND);
        OTF2_EvtWriter_Enter(worker, NULL, now + 50, RECEIVE);
        if (step % 2) {
            OTF2_EvtWriter_MpiIsend(sender, NULL, now + 110, 1, 0, TAG, BYTES, step);
            OTF2_EvtWriter_MpiIrecv(worker, NULL, now + 290, 0, 0, TAG, BYTES, step);
        } else {
            OTF2_EvtWriter_MpiSend(sender, NULL, now + 110, 1, 0, TAG, BYTES);
            OTF2_EvtWriter_MpiRecv(worker, NULL, now + 290, 0, 0, TAG, BYTES);
        }
        OTF2_EvtWriter_Leave(sender, NULL, now + 200, SEND);
        OTF2_EvtWriter_Leave(worker, NULL, now + 300, RECEIVE);
    }
    OTF2_EvtWriter_Leave(sender, NULL, now, MAIN);
    OTF2_EvtWriter_Leave(master, NULL, now, AWKWARD);
    OTF2_Archive_CloseEvtWriter(archive, sender);
    OTF2_Archive_CloseEvtWriter(archive, master);
    OTF2_Archive_CloseEvtWriter(archive, worker);
    OTF2_Archive_CloseEvtFiles(archive);
    OTF2_Archive_OpenDefFiles(archive);
    for (int i = 0; i < 3; i++)
        OTF2_Archive_CloseDefWriter(archive, OTF2_Archive_GetDefWriter(archive, locations[i]));
    OTF2_Archive_CloseDefFiles(archive);
}

static void define_places(OTF2_GlobalDefWriter *out)
{
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out, 0, MACHINE, MACHINE,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (uint32_t rank = 0; rank < 2; rank++) {
        OTF2_GlobalDefWriter_WriteSystemTreeNode(out, rank + 1, NODE_0 + rank, NODE, 0);
        OTF2_GlobalDefWriter_WriteLocationGroup(out, rank, RANK_0 + rank,
                                                OTF2_LOCATION_GROUP_TYPE_PROCESS, rank + 1,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
    }
    for (int i = 0; i < 3; i++)
        OTF2_GlobalDefWriter_WriteLocation(out, locations[i], i < 2 ? MASTER : WORKER,
                                           OTF2_LOCATION_TYPE_CPU_THREAD, 0, i > 0);
    OTF2_GlobalDefWriter_WriteGroup(out, 0, EMPTY, OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, 2, locations);
    OTF2_GlobalDefWriter_WriteGroup(out, 1, EMPTY, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI,
                                    OTF2_GROUP_FLAG_NONE, 2, (const uint64_t[]){0, 1});
    OTF2_GlobalDefWriter_WriteComm(out, 0, WORLD, 1, OTF2_UNDEFINED_COMM, OTF2_COMM_FLAG_NONE);
}

static void write_definitions(OTF2_Archive *archive, uint64_t steps)
{
    OTF2_GlobalDefWriter *out = OTF2_Archive_GetGlobalDefWriter(archive);
    OTF2_GlobalDefWriter_WriteClockProperties(out, TICKS_PER_S, FIRST_TICK, steps * STEP_TICKS,
                                              UINT64_C(1700000000250000000));
    for (uint32_t i = 0; i < STRINGS; i++)
        OTF2_GlobalDefWriter_WriteString(out, i, strings[i]);
    define_places(out);
    for (uint32_t i = 0; i < REGIONS; i++)
        OTF2_GlobalDefWriter_WriteRegion(out, i, i, i, EMPTY, OTF2_REGION_ROLE_FUNCTION,
                                         OTF2_PARADIGM_USER, OTF2_REGION_FLAG_NONE, EMPTY, 0, 0);
    OTF2_GlobalDefWriter_WriteMetricMember(out, 0, MEMORY, EMPTY, OTF2_METRIC_TYPE_OTHER,
                                           OTF2_METRIC_ABSOLUTE_POINT, OTF2_TYPE_UINT64,
                                           OTF2_BASE_BINARY, 10, BYTE);
    OTF2_GlobalDefWriter_WriteMetricMember(out, 1, POWER, EMPTY, OTF2_METRIC_TYPE_OTHER,
                                           OTF2_METRIC_ABSOLUTE_POINT, OTF2_TYPE_DOUBLE,
                                           OTF2_BASE_DECIMAL, 0, WATT);
    OTF2_GlobalDefWriter_WriteMetricClass(out, 0, 2, (const OTF2_MetricMemberRef[]){0, 1},
                                          OTF2_METRIC_ASYNCHRONOUS, OTF2_RECORDER_KIND_CPU);
}

int main(int argc, char **argv)
{
    static const OTF2_FlushCallbacks flushing = {.otf2_pre_flush = always_flush};
    if (argc != 3)
        return 2;
    OTF2_Archive *archive =
        OTF2_Archive_Open(argv[1], "traces", OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                          OTF2_CHUNK_SIZE_MIN, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    if (!archive)
        return 1;
    uint64_t steps = strtoull(argv[2], NULL, 10);
    OTF2_Archive_SetFlushCallbacks(archive, &flushing, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive);
    write_events(archive, steps);
    write_definitions(archive, steps);
    return OTF2_Archive_Close(archive) != OTF2_SUCCESS;
}
