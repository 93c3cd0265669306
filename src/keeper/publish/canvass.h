/* canvass.h - the lead's rounds of questions to the keepers: for load, and for pictures. */
#ifndef COX_PUBLISH_CANVASS_H
#define COX_PUBLISH_CANVASS_H

#include "keeper/publish/bulletin.h"
#include "keeper/steer/deck.h"

struct cox_canvass;

/* For one launch. `deck` and `bulletin` are borrowed. `drawn` is called after a round of pictures.
 */
struct cox_canvass *cox_canvass_create(struct cox_deck *deck, struct cox_bulletin *bulletin,
                                       void (*drawn)(void *arg), void *arg);
void cox_canvass_destroy(struct cox_canvass *canvass); /* accepts NULL */

void cox_canvass_hear(struct cox_canvass *canvass, size_t part, struct cox_reader items);
/* Go on with whatever is due. Call it often while there are ranks, and after a wish. */
void cox_canvass_review(struct cox_canvass *canvass);

#endif
