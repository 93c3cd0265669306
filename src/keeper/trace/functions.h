/* functions.h - the functions whose calls become states.
 *
 * Their numbers are sent between hosts, so a new one goes at the end of the second list. */
#ifndef COX_TRACE_FUNCTIONS_H
#define COX_TRACE_FUNCTIONS_H

/* clang-format off */
#define COX_TRACE_LOCK_FUNCTIONS(LOCK) \
    LOCK(pthread_mutex_lock) \
    LOCK(pthread_mutex_timedlock) \
    LOCK(pthread_mutex_clocklock) \
    LOCK(pthread_rwlock_rdlock) \
    LOCK(pthread_rwlock_timedrdlock) \
    LOCK(pthread_rwlock_clockrdlock) \
    LOCK(pthread_rwlock_wrlock) \
    LOCK(pthread_rwlock_timedwrlock) \
    LOCK(pthread_rwlock_clockwrlock) \
    LOCK(pthread_spin_lock) \
    LOCK(sem_wait) \
    LOCK(sem_timedwait) \
    LOCK(sem_clockwait)

/* The name after MPI_, its group, what the tracer does about it (src/tracer/call.h), and the index
 * of the argument that this needs: a poll's flag, a new communicator, an exchange's source. A WIDE
 * one has a twin whose name ends in _c and whose counts have 64 bits. */
#define COX_TRACE_MPI_FUNCTIONS(MPI, WIDE) \
    MPI(Init, SETUP, init, 0) \
    MPI(Init_thread, SETUP, init, 0) \
    MPI(Finalize, SETUP, plain, 0) \
    MPI(Abort, SETUP, plain, 0) \
    MPI(Session_init, SETUP, plain, 0) \
    MPI(Session_finalize, SETUP, plain, 0) \
    MPI(Buffer_detach, SETUP, plain, 0) \
    WIDE(Send, SEND, send, 0) \
    WIDE(Bsend, SEND, send, 0) \
    WIDE(Ssend, SEND, send, 0) \
    WIDE(Rsend, SEND, send, 0) \
    WIDE(Isend, REQUEST, send, 0) \
    WIDE(Ibsend, REQUEST, send, 0) \
    WIDE(Issend, REQUEST, send, 0) \
    WIDE(Irsend, REQUEST, send, 0) \
    WIDE(Recv, RECEIVE, receive, 0) \
    WIDE(Irecv, REQUEST, post, 0) \
    WIDE(Sendrecv, RECEIVE, exchange, 8) \
    WIDE(Sendrecv_replace, RECEIVE, exchange, 5) \
    WIDE(Isendrecv, REQUEST, post_exchange, 8) \
    WIDE(Isendrecv_replace, REQUEST, post_exchange, 5) \
    WIDE(Send_init, REQUEST, plan_send, 0) \
    WIDE(Bsend_init, REQUEST, plan_send, 0) \
    WIDE(Ssend_init, REQUEST, plan_send, 0) \
    WIDE(Rsend_init, REQUEST, plan_send, 0) \
    WIDE(Recv_init, REQUEST, plan_receive, 0) \
    MPI(Start, REQUEST, start, 0) \
    MPI(Startall, REQUEST, start, 1) \
    MPI(Request_free, REQUEST, free_request, 0) \
    MPI(Cancel, REQUEST, plain, 0) \
    MPI(Psend_init, REQUEST, plain, 0) \
    MPI(Precv_init, REQUEST, plain, 0) \
    MPI(Pready, REQUEST, plain, 0) \
    MPI(Pready_range, REQUEST, plain, 0) \
    MPI(Pready_list, REQUEST, plain, 0) \
    MPI(Probe, RECEIVE, plain, 0) \
    MPI(Mprobe, RECEIVE, match, 0) \
    MPI(Improbe, POLL, match, 3) \
    WIDE(Mrecv, RECEIVE, receive_matched, 0) \
    WIDE(Imrecv, REQUEST, post_matched, 0) \
    MPI(Wait, WAIT, finish_one, 0) \
    MPI(Waitall, WAIT, finish_all, 0) \
    MPI(Waitany, WAIT, finish_any, 0) \
    MPI(Waitsome, WAIT, finish_some, 0) \
    MPI(Test, POLL, finish_one, 1) \
    MPI(Testall, POLL, finish_all, 2) \
    MPI(Testany, POLL, finish_any, 3) \
    MPI(Testsome, POLL, finish_some, 2) \
    MPI(Iprobe, POLL, plain, 3) \
    MPI(Request_get_status, POLL, plain, 1) \
    MPI(Win_test, POLL, plain, 1) \
    MPI(Parrived, POLL, plain, 2) \
    MPI(Barrier, BARRIER, plain, 0) \
    MPI(Ibarrier, REQUEST, plain, 0) \
    MPI(Barrier_init, REQUEST, plain, 0) \
    WIDE(Bcast, COLLECTIVE, plain, 0) \
    WIDE(Gather, COLLECTIVE, plain, 0) \
    WIDE(Gatherv, COLLECTIVE, plain, 0) \
    WIDE(Scatter, COLLECTIVE, plain, 0) \
    WIDE(Scatterv, COLLECTIVE, plain, 0) \
    WIDE(Allgather, COLLECTIVE, plain, 0) \
    WIDE(Allgatherv, COLLECTIVE, plain, 0) \
    WIDE(Alltoall, COLLECTIVE, plain, 0) \
    WIDE(Alltoallv, COLLECTIVE, plain, 0) \
    WIDE(Alltoallw, COLLECTIVE, plain, 0) \
    WIDE(Reduce, COLLECTIVE, plain, 0) \
    WIDE(Allreduce, COLLECTIVE, plain, 0) \
    WIDE(Reduce_scatter, COLLECTIVE, plain, 0) \
    WIDE(Reduce_scatter_block, COLLECTIVE, plain, 0) \
    WIDE(Scan, COLLECTIVE, plain, 0) \
    WIDE(Exscan, COLLECTIVE, plain, 0) \
    WIDE(Neighbor_allgather, COLLECTIVE, plain, 0) \
    WIDE(Neighbor_allgatherv, COLLECTIVE, plain, 0) \
    WIDE(Neighbor_alltoall, COLLECTIVE, plain, 0) \
    WIDE(Neighbor_alltoallv, COLLECTIVE, plain, 0) \
    WIDE(Neighbor_alltoallw, COLLECTIVE, plain, 0) \
    WIDE(Ibcast, REQUEST, plain, 0) \
    WIDE(Igather, REQUEST, plain, 0) \
    WIDE(Igatherv, REQUEST, plain, 0) \
    WIDE(Iscatter, REQUEST, plain, 0) \
    WIDE(Iscatterv, REQUEST, plain, 0) \
    WIDE(Iallgather, REQUEST, plain, 0) \
    WIDE(Iallgatherv, REQUEST, plain, 0) \
    WIDE(Ialltoall, REQUEST, plain, 0) \
    WIDE(Ialltoallv, REQUEST, plain, 0) \
    WIDE(Ialltoallw, REQUEST, plain, 0) \
    WIDE(Ireduce, REQUEST, plain, 0) \
    WIDE(Iallreduce, REQUEST, plain, 0) \
    WIDE(Ireduce_scatter, REQUEST, plain, 0) \
    WIDE(Ireduce_scatter_block, REQUEST, plain, 0) \
    WIDE(Iscan, REQUEST, plain, 0) \
    WIDE(Iexscan, REQUEST, plain, 0) \
    WIDE(Ineighbor_allgather, REQUEST, plain, 0) \
    WIDE(Ineighbor_allgatherv, REQUEST, plain, 0) \
    WIDE(Ineighbor_alltoall, REQUEST, plain, 0) \
    WIDE(Ineighbor_alltoallv, REQUEST, plain, 0) \
    WIDE(Ineighbor_alltoallw, REQUEST, plain, 0) \
    MPI(Comm_dup, SETUP, copy_comm, 1) \
    MPI(Comm_dup_with_info, SETUP, copy_comm, 2) \
    MPI(Comm_idup, SETUP, copy_comm, 1) \
    MPI(Comm_idup_with_info, SETUP, copy_comm, 2) \
    MPI(Comm_create, SETUP, derive_comm, 2) \
    MPI(Comm_split, SETUP, derive_comm, 3) \
    MPI(Comm_split_type, SETUP, derive_comm, 4) \
    MPI(Intercomm_merge, SETUP, derive_comm, 2) \
    MPI(Cart_create, SETUP, derive_comm, 5) \
    MPI(Cart_sub, SETUP, derive_comm, 2) \
    MPI(Graph_create, SETUP, derive_comm, 5) \
    MPI(Dist_graph_create, SETUP, derive_comm, 8) \
    MPI(Dist_graph_create_adjacent, SETUP, derive_comm, 9) \
    MPI(Comm_create_group, SETUP, make_comm, 3) \
    MPI(Intercomm_create, SETUP, make_comm, 5) \
    MPI(Comm_create_from_group, SETUP, make_comm, 4) \
    MPI(Intercomm_create_from_groups, SETUP, make_comm, 7) \
    MPI(Comm_accept, SETUP, make_comm, 4) \
    MPI(Comm_connect, SETUP, make_comm, 4) \
    MPI(Comm_free, SETUP, free_comm, 0) \
    MPI(Comm_disconnect, SETUP, free_comm, 0) \
    MPI(Comm_spawn, SETUP, plain, 0) \
    MPI(Comm_spawn_multiple, SETUP, plain, 0) \
    MPI(Comm_join, SETUP, plain, 0) \
    MPI(Comm_set_info, SETUP, plain, 0) \
    MPI(Win_create_dynamic, SETUP, plain, 0) \
    MPI(Win_free, SETUP, plain, 0) \
    MPI(Win_set_info, SETUP, plain, 0) \
    WIDE(Win_create, SETUP, plain, 0) \
    WIDE(Win_allocate, SETUP, plain, 0) \
    WIDE(Win_allocate_shared, SETUP, plain, 0) \
    WIDE(Put, ONE_SIDED, plain, 0) \
    WIDE(Get, ONE_SIDED, plain, 0) \
    WIDE(Accumulate, ONE_SIDED, plain, 0) \
    WIDE(Get_accumulate, ONE_SIDED, plain, 0) \
    WIDE(Rput, ONE_SIDED, plain, 0) \
    WIDE(Rget, ONE_SIDED, plain, 0) \
    WIDE(Raccumulate, ONE_SIDED, plain, 0) \
    WIDE(Rget_accumulate, ONE_SIDED, plain, 0) \
    MPI(Fetch_and_op, ONE_SIDED, plain, 0) \
    MPI(Compare_and_swap, ONE_SIDED, plain, 0) \
    MPI(Win_fence, ONE_SIDED, plain, 0) \
    MPI(Win_start, ONE_SIDED, plain, 0) \
    MPI(Win_complete, ONE_SIDED, plain, 0) \
    MPI(Win_post, ONE_SIDED, plain, 0) \
    MPI(Win_wait, ONE_SIDED, plain, 0) \
    MPI(Win_lock, ONE_SIDED, plain, 0) \
    MPI(Win_unlock, ONE_SIDED, plain, 0) \
    MPI(Win_lock_all, ONE_SIDED, plain, 0) \
    MPI(Win_unlock_all, ONE_SIDED, plain, 0) \
    MPI(Win_flush, ONE_SIDED, plain, 0) \
    MPI(Win_flush_all, ONE_SIDED, plain, 0) \
    MPI(Win_flush_local, ONE_SIDED, plain, 0) \
    MPI(Win_flush_local_all, ONE_SIDED, plain, 0) \
    MPI(Win_sync, ONE_SIDED, plain, 0) \
    MPI(File_open, FILE, plain, 0) \
    MPI(File_close, FILE, plain, 0) \
    MPI(File_delete, FILE, plain, 0) \
    MPI(File_sync, FILE, plain, 0) \
    MPI(File_seek, FILE, plain, 0) \
    MPI(File_seek_shared, FILE, plain, 0) \
    MPI(File_preallocate, FILE, plain, 0) \
    MPI(File_set_size, FILE, plain, 0) \
    MPI(File_get_size, FILE, plain, 0) \
    MPI(File_set_view, FILE, plain, 0) \
    MPI(File_set_info, FILE, plain, 0) \
    MPI(File_set_atomicity, FILE, plain, 0) \
    MPI(File_read_all_end, FILE, plain, 0) \
    MPI(File_write_all_end, FILE, plain, 0) \
    MPI(File_read_at_all_end, FILE, plain, 0) \
    MPI(File_write_at_all_end, FILE, plain, 0) \
    MPI(File_read_ordered_end, FILE, plain, 0) \
    MPI(File_write_ordered_end, FILE, plain, 0) \
    WIDE(File_read, FILE, plain, 0) \
    WIDE(File_read_all, FILE, plain, 0) \
    WIDE(File_read_at, FILE, plain, 0) \
    WIDE(File_read_at_all, FILE, plain, 0) \
    WIDE(File_read_shared, FILE, plain, 0) \
    WIDE(File_iread, FILE, plain, 0) \
    WIDE(File_iread_all, FILE, plain, 0) \
    WIDE(File_iread_at, FILE, plain, 0) \
    WIDE(File_iread_at_all, FILE, plain, 0) \
    WIDE(File_iread_shared, FILE, plain, 0) \
    WIDE(File_write, FILE, plain, 0) \
    WIDE(File_write_all, FILE, plain, 0) \
    WIDE(File_write_at, FILE, plain, 0) \
    WIDE(File_write_at_all, FILE, plain, 0) \
    WIDE(File_write_shared, FILE, plain, 0) \
    WIDE(File_iwrite, FILE, plain, 0) \
    WIDE(File_iwrite_all, FILE, plain, 0) \
    WIDE(File_iwrite_at, FILE, plain, 0) \
    WIDE(File_iwrite_at_all, FILE, plain, 0) \
    WIDE(File_iwrite_shared, FILE, plain, 0) \
    WIDE(File_read_ordered, FILE, plain, 0) \
    WIDE(File_read_all_begin, FILE, plain, 0) \
    WIDE(File_read_at_all_begin, FILE, plain, 0) \
    WIDE(File_read_ordered_begin, FILE, plain, 0) \
    WIDE(File_write_ordered, FILE, plain, 0) \
    WIDE(File_write_all_begin, FILE, plain, 0) \
    WIDE(File_write_at_all_begin, FILE, plain, 0) \
    WIDE(File_write_ordered_begin, FILE, plain, 0)

#define COX_TRACE_LOCK_NUMBER(name) COX_CALL_##name,
#define COX_TRACE_MPI_NUMBER(name, group, handler, index) COX_CALL_##name,
enum cox_trace_function {
    COX_CALL_NONE,
    COX_TRACE_LOCK_FUNCTIONS(COX_TRACE_LOCK_NUMBER)
    COX_TRACE_MPI_FUNCTIONS(COX_TRACE_MPI_NUMBER, COX_TRACE_MPI_NUMBER)
    COX_CALL_COUNT
};
/* clang-format on */

enum cox_trace_group {
    COX_CALLS_LOCK,
    COX_CALLS_SETUP,
    COX_CALLS_SEND,
    COX_CALLS_RECEIVE,
    COX_CALLS_REQUEST,
    COX_CALLS_WAIT,
    COX_CALLS_POLL,
    COX_CALLS_BARRIER,
    COX_CALLS_COLLECTIVE,
    COX_CALLS_ONE_SIDED,
    COX_CALLS_FILE
};

#endif
