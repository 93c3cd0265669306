/* message.h - what ranks and keepers say to move objects. docs/protocol/balance.md explains it. */
#ifndef COX_BALANCE_MESSAGE_H
#define COX_BALANCE_MESSAGE_H

#include <stdint.h>

enum cox_balance_message {
    /* From a rank to the lead. */
    COX_BALANCE_ENLIST = 240,
    COX_BALANCE_THRESHOLD = 241,
    COX_BALANCE_STOCK = 242,
    COX_BALANCE_RECEIPT = 243,
    /* From one rank to another. */
    COX_BALANCE_PARCEL = 244,
    COX_BALANCE_CREDIT = 245,
    /* From the lead to a rank. */
    COX_BALANCE_ORDERS = 246,
    COX_BALANCE_STOP = 247,
    COX_BALANCE_RESULT = 248,
    /* From a keeper to the lead. */
    COX_BALANCE_LOADS = 249
};

/* What a STOCK starts with. */
enum { COX_STOCK_IS_LAST = 1, COX_STOCK_TAKES_OBJECTS = 2 };

/* What became of an object, in a piece of a PARCEL and in a RECEIPT. */
enum cox_fate {
    COX_FATE_UNDER_WAY = 0,
    COX_FATE_WHOLE = 1,
    COX_FATE_PACK_FAILED = 2,
    COX_FATE_UNPACK_FAILED = 3,
    COX_FATE_NO_MEMORY = 4
};

enum {
    COX_MAX_OBJECTS = 2000000,
    COX_MAX_MOVES = 100000, /* in one balance, whose entry in the journal lists them */
    COX_PARCEL_BYTES = 128 << 10
};

#define COX_LAST_OBJECT_ID (INT64_C(1) << 53)
#define COX_MAX_OBJECT_NS (INT64_C(1) << 41) /* 36 minutes, so that any sum of them fits */
#define COX_LEAST_THRESHOLD 0.05
#define COX_MOST_THRESHOLD 100.0

#endif
