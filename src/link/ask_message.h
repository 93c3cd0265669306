/* ask_message.h - the numbers of asks, which libcox needs too; docs/protocol/asks.md explains them.
 */
#ifndef COX_LINK_ASK_MESSAGE_H
#define COX_LINK_ASK_MESSAGE_H

enum { COX_ASK_VERSION = 1 };

enum cox_ask_message {
    COX_MSG_ASKER = 210,
    COX_MSG_ASK = 211,
    COX_MSG_ASK_ANSWER = 212,
    COX_MSG_ASK_WITHDRAW = 213,
    COX_MSG_ASK_RECEIPT = 214,
    COX_MSG_ASK_AGAIN = 215,
    COX_MSG_LAST_OF_ASKS = 219
};

/* In ASKER: an answer that this process does not confirm by a RECEIPT has not reached it. */
enum { COX_ASKER_CONFIRMS = 1 };

enum {
    COX_MAX_ASK_BYTES = 8 << 20, /* of an ask or an answer, its JSON and its body together */
    COX_MAX_OPEN_ASKS = 4096,    /* of one run, and so too the next */
    COX_MAX_OPEN_ASK_BYTES = 256 << 20
};

#endif
