/* gang_message.h - the messages between the keepers of one task; docs/protocol/gang.md explains
 * them. */
#ifndef COX_LINK_GANG_MESSAGE_H
#define COX_LINK_GANG_MESSAGE_H

enum { COX_GANG_VERSION = 1 };

enum cox_gang_message {
    /* About one connection. All that follow are numbered, and outlast it. */
    COX_GANG_JOIN = 100,
    COX_GANG_ACK = 101,

    /* About the task. Their id is 0. */
    COX_GANG_GONE = 102,
    COX_GANG_READY = 103,
    COX_GANG_START = 104,
    COX_GANG_VERDICT = 105,
    COX_GANG_WARN = 106,
    COX_GANG_STEP = 107,
    COX_GANG_PROBE = 108,

    /* About the group of ranks that their id names. */
    COX_GANG_MPI = 110,
    COX_GANG_OUTPUT = 111,
    COX_GANG_CREDIT = 112,
    COX_GANG_SHUT = 113,
    COX_GANG_SIGNAL = 114,
    COX_GANG_FAILED = 115,
    COX_GANG_EXITED = 116,
    COX_GANG_LINGER = 117,
    COX_GANG_END = 118,
    COX_GANG_FINISHED = 119,
    COX_GANG_HURRY = 120,
    COX_GANG_INPUT = 121,
    COX_GANG_TAKEN = 122,

    /* About the task's trace. Their id is -1. */
    COX_GANG_RECORDS = 123,
    COX_GANG_RECORDS_TAKEN = 124,
    COX_GANG_ASK_TIME = 125,
    COX_GANG_TIME = 126
};

#endif
