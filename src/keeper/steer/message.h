/* message.h - what libcox, its keeper and the lead say to one another. docs/protocol/steering.md
 * explains it. The numbers never change, and an unknown type is ignored. */
#ifndef COX_STEER_MESSAGE_H
#define COX_STEER_MESSAGE_H

enum { COX_STEER_VERSION = 1 };

enum cox_steer_message {
    COX_STEER_GREETING = 56, /* to the keeper's door, with the shared memory */

    /* From a rank to the lead. Its keeper adds JOIN and LEFT. */
    COX_STEER_JOIN = 200,
    COX_STEER_LEFT = 201,
    COX_STEER_OPT_OUT = 202,
    COX_STEER_DECLARE = 203,
    COX_STEER_DESCRIBE = 204,
    COX_STEER_READY = 205,
    COX_STEER_PARKED = 206,
    COX_STEER_APPLIED = 207,
    COX_STEER_ANSWER = 208,
    COX_STEER_COMPLAINT = 209,

    /* To a rank. */
    COX_STEER_WELCOME = 210,
    COX_STEER_HOLD = 211,
    COX_STEER_OPEN = 212,
    COX_STEER_CHANGE = 213,
    COX_STEER_UNTIL = 214,

    /* Between keepers only. */
    COX_STEER_TO_SEAT = 215,
    COX_STEER_TO_ALL = 216,
    COX_STEER_RAISE = 217,
    COX_STEER_STEPS = 218,

    COX_STEER_READ_ONLY = 219, /* from a rank to the lead */

    /* Each range is a mate's, both between a rank and its keeper and between keepers. */
    COX_STEER_FIRST_OF_PUBLISHING = 220,
    COX_STEER_FIRST_OF_BALANCING = 240,
    COX_STEER_FIRST_OF_PANEL = 260,
    COX_STEER_END = 270
};

/* What a DECLARE declares. */
enum cox_declared {
    COX_DECLARED_DOUBLE = 1,
    COX_DECLARED_INT = 2,
    COX_DECLARED_BOOL = 3,
    COX_DECLARED_CHOICE = 4,
    COX_DECLARED_TEXT = 5,
    COX_DECLARED_ACTION = 6,
    COX_DECLARED_HANDLER = 7
};

enum cox_change_kind {
    COX_CHANGE_SET = 1,
    COX_CHANGE_ACTION = 2,
    COX_CHANGE_HANDLER = 3,
    COX_CHANGE_BALANCE = 4
};

/* The form of a value in a CHANGE. Numbers take 8 bytes each, and text is its bytes. */
enum cox_value_form { COX_FORM_INTS = 1, COX_FORM_DOUBLES = 2, COX_FORM_TEXT = 3 };

/* What an APPLIED says of the change. */
enum cox_applied { COX_APPLIED_DONE = 0, COX_APPLIED_FAILED = 1, COX_APPLIED_ANSWER_LATER = 2 };

enum {
    COX_MAX_NAME_BYTES = 63,
    COX_MAX_HANDLER_NAME_BYTES = 31,
    COX_MAX_DECLARATIONS = 256,
    COX_MAX_VALUES = COX_MAX_DECLARATIONS, /* in one change */
    COX_MAX_DECLARED_TEXT_BYTES = 4096,    /* a signature, choices, help, or the value of a text */
    COX_MAX_REPLY_BYTES = 1 << 20
};

#endif
