/* xml_feed.h - gives expat Ka-admin's XML, which is not quite XML.
 *
 * A file may hold many documents, one after another, and an element with a dot in its name holds
 * no others and needs no end tag. Nothing can declare an entity. */
#ifndef COX_XML_FEED_H
#define COX_XML_FEED_H

#include "timeline/format/formats.h"

enum { COX_MOST_XML_DEPTH = COX_MOST_LEVELS + 3, COX_MOST_XML_ATTRIBUTE_NAMES = 1000 };

/* An error of EINVAL or E2BIG from one of these gets the file and the line. */
struct cox_xml_handlers {
    int (*start)(void *arg, const char *name, const char **attributes, struct cox_error *err);
    /* `text` is all that came since the last tag, without the blanks around it. It is refused
     * where it is neither in an element with no children nor an ellipsis. */
    int (*end)(void *arg, const char *text, struct cox_error *err);
    void *arg;
};

/* A file that breaks off is a warning, and the elements that were open then are not ended. */
int cox_xml_read(struct cox_import *import, struct cox_xml_handlers handlers,
                 struct cox_error *err);

#endif
