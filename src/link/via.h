/* via.h - the messages between a server and the relay of a --via pool; see docs/protocol/relay.md.
 */
#ifndef COX_LINK_VIA_H
#define COX_LINK_VIA_H

enum cox_via_message {
    COX_MSG_SETUP = 200,
    COX_MSG_ROSTER = 201,
    COX_MSG_HOST_LINK = 202,
    COX_MSG_FACTS = 203, /* only in a book */
    COX_MSG_LAST_OF_VIA = 209
};

/* Each end beats, and gives up a link on which it has heard nothing. */
enum { COX_VIA_BEAT_MS = 5000, COX_VIA_SILENCE_MS = 20000 };

#endif
