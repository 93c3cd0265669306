/* The text is cut into tags and the runs between them, and expat is given each whole, so its
 * handlers have run before the next is looked at. All checking of the XML is expat's. */
#include "timeline/format/xml_feed.h"

#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <expat.h>
#include <string.h>

enum { READ_BYTES = 64 << 10 };

static const char blanks[] = " \t\r\n";

struct feed {
    struct cox_import *import;
    struct cox_xml_handlers handlers;
    struct cox_error *err;
    XML_Parser parser;
    struct cox_buf ahead, text;
    size_t used;
    unsigned long long line;
    struct cox_buf end_tag; /* that the element just begun may lack; or empty */
    struct cox_names attribute_names;
    int64_t since_ms;
    unsigned depth;
    bool childless, root_ended, failed;
};

static void check(struct feed *feed, int result)
{
    if (result < 0) {
        feed->failed = true;
        XML_StopParser(feed->parser, XML_FALSE);
    }
}

/* Empty for an ellipsis, with which a model says that there could be more. */
static const char *take_text(struct feed *feed)
{
    struct cox_buf *text = &feed->text;
    while (text->size && strchr(blanks, text->data[text->size - 1]))
        cox_buf_truncate(text, text->size - 1);
    const char *start = cox_buf_str(text) + strspn(cox_buf_str(text), blanks);
    return strcmp(start, "...") == 0 || strcmp(start, "…") == 0 ? "" : start;
}

static int refuse_text(struct feed *feed)
{
    const char *text = take_text(feed);
    return *text ? cox_fail(feed->err, EINVAL, "the text '%.60s' is among elements", text) : 0;
}

/* expat keeps each name that it has seen. */
static int count_attributes(struct feed *feed, const char **attributes)
{
    for (struct cox_names *names = &feed->attribute_names; *attributes; attributes += 2) {
        size_t size = strlen(*attributes);
        if (cox_names_get(names, 0, *attributes, size))
            continue;
        if (names->count == COX_MOST_XML_ATTRIBUTE_NAMES || size > COX_MOST_NAME_BYTES)
            return cox_fail(feed->err, E2BIG, "attributes may have %d names, of %d bytes each",
                            COX_MOST_XML_ATTRIBUTE_NAMES, COX_MOST_NAME_BYTES);
        cox_names_put(names, 0, *attributes, size, 1);
    }
    return 0;
}

static int start(struct feed *feed, const char *name, const char **attributes)
{
    if (refuse_text(feed) < 0 || count_attributes(feed, attributes) < 0)
        return -1;
    if (++feed->depth > COX_MOST_XML_DEPTH)
        return cox_fail(feed->err, E2BIG, "elements are nested over %d deep, which is the limit",
                        COX_MOST_LEVELS);
    cox_buf_truncate(&feed->text, 0);
    feed->childless = true;
    if (strchr(name, '.')) {
        cox_buf_add(&feed->end_tag, "</", 2);
        cox_buf_add_str(&feed->end_tag, name);
        cox_buf_add_char(&feed->end_tag, '>');
    }
    return feed->handlers.start(feed->handlers.arg, name, attributes, feed->err);
}

static void on_start(void *arg, const char *name, const char **attributes)
{
    check(arg, start(arg, name, attributes));
}

static void on_end(void *arg, const char *name)
{
    (void)name;
    struct feed *feed = arg;
    if (feed->failed)
        return;
    check(feed, !feed->childless && refuse_text(feed) < 0
                    ? -1
                    : feed->handlers.end(feed->handlers.arg, take_text(feed), feed->err));
    cox_buf_truncate(&feed->text, 0);
    cox_buf_truncate(&feed->end_tag, 0);
    feed->childless = false;
    feed->root_ended = --feed->depth == 0;
}

static void on_text(void *arg, const char *text, int size)
{
    struct feed *feed = arg;
    cox_buf_add(&feed->text, text, (size_t)size);
    if (feed->text.size > COX_MOST_LINE_BYTES)
        check(feed, cox_fail(feed->err, E2BIG, "a text is over 1 MiB long, which is the limit"));
}

static void begin_document(struct feed *feed)
{
    XML_ParserReset(feed->parser, NULL);
    XML_SetUserData(feed->parser, feed);
    XML_SetElementHandler(feed->parser, on_start, on_end);
    XML_SetCharacterDataHandler(feed->parser, on_text);
    feed->root_ended = false;
}

static int parse(struct feed *feed, const char *data, size_t size)
{
    if (XML_Parse(feed->parser, data, (int)size, XML_FALSE) != XML_STATUS_OK) {
        if (feed->failed)
            return -1;
        size_t shown = COX_MIN(strcspn(data, "\n"), COX_MIN(size, 60));
        return cox_fail(feed->err, EINVAL, "%s at '%.*s'",
                        XML_ErrorString(XML_GetErrorCode(feed->parser)), (int)shown, data);
    }
    if (feed->root_ended)
        begin_document(feed);
    return 0;
}

static size_t size_through(const char *data, size_t size, size_t from, const char *closing)
{
    const char *end = memmem(data + from, size - from, closing, strlen(closing));
    return end ? (size_t)(end - data) + strlen(closing) : 0;
}

/* Of the tag or the text at `data`, which a NUL follows; 0 if it is not all there. */
static size_t piece_size(const char *data, size_t size)
{
    if (*data != '<') {
        const char *tag = memchr(data, '<', size);
        return tag ? (size_t)(tag - data) : 0;
    }
    if (data[1] == '?')
        return size_through(data, size, 2, "?>");
    if (data[1] == '!' && cox_starts_with(data, "<!--"))
        return size_through(data, size, 4, "-->");
    if (data[1] == '!' && cox_starts_with(data, "<![CDATA["))
        return size_through(data, size, 3, "]]>");
    char quote = 0;
    for (size_t i = 1; i < size; i++) {
        if (quote)
            quote = (char)(data[i] == quote ? 0 : quote);
        else if (data[i] == '"' || data[i] == '\'')
            quote = data[i];
        else if (data[i] == '>')
            return i + 1;
    }
    return 0;
}

static int take_piece(struct feed *feed, const char *piece, size_t size)
{
    bool is_tag = *piece == '<' && piece[1] != '!' && piece[1] != '?';
    if (cox_starts_with(piece, "<!--"))
        return 0;
    if (*piece == '<' && piece[1] == '!' && piece[2] != '[') {
        if (!feed->depth && cox_starts_with(piece, "<!DOCTYPE") && !memchr(piece, '[', size))
            return 0;
        cox_fail(feed->err, EINVAL, "declarations of entities and the like are not read");
        return cox_error_hint(feed->err, "take the DOCTYPE out, and write its entities in full");
    }
    if (!feed->depth && *piece != '<') {
        size_t at = strspn(piece, blanks);
        at +=
            cox_starts_with(piece + at, "\xef\xbb\xbf") ? 3 : 0; /* of a file that was joined on */
        if (at + strspn(piece + at, blanks) >= size)
            return 0;
        return cox_fail(feed->err, EINVAL, "there is text outside every element");
    }
    if (!feed->depth && piece[1] == '?' && !cox_starts_with(piece, "<?xml "))
        return 0;
    const struct cox_buf *end_tag = &feed->end_tag;
    if (is_tag && end_tag->size &&
        (strncmp(piece, end_tag->data, end_tag->size - 1) != 0 ||
         !strchr("> \t\r\n", piece[end_tag->size - 1]))) {
        struct cox_buf missing = *end_tag;
        feed->end_tag = (struct cox_buf){0};
        int result = parse(feed, missing.data, missing.size);
        cox_buf_free(&missing);
        if (result < 0)
            return -1;
    }
    return parse(feed, piece, size);
}

/* Returns 1, or 0 at the end. */
static int read_more(struct feed *feed)
{
    struct cox_source *source = feed->import->source;
    cox_buf_consume(&feed->ahead, feed->used);
    feed->used = 0;
    if (feed->ahead.size > COX_MOST_LINE_BYTES)
        return cox_fail(feed->err, E2BIG, "a tag or a text is over 1 MiB long, which is the limit");
    if (cox_import_pace(feed->import, &feed->since_ms, feed->err) < 0)
        return -1;
    ssize_t count =
        cox_source_read(source, cox_buf_reserve(&feed->ahead, READ_BYTES), READ_BYTES, feed->err);
    cox_buf_commit(&feed->ahead, count > 0 ? (size_t)count : 0);
    return count > 0 ? 1 : (int)count;
}

static int read_pieces(struct feed *feed)
{
    for (;;) {
        const char *piece = cox_buf_str(&feed->ahead) + feed->used;
        size_t size = piece_size(piece, feed->ahead.size - feed->used);
        int more = size ? 1 : read_more(feed);
        if (more <= 0)
            return more;
        if (size && take_piece(feed, piece, size) < 0)
            return -1;
        for (size_t i = 0; i < size; i++)
            feed->line += piece[i] == '\n';
        feed->used += size;
    }
}

int cox_xml_read(struct cox_import *import, struct cox_xml_handlers handlers, struct cox_error *err)
{
    const char *name = cox_source_name(import->source);
    struct feed feed = {.import = import, .handlers = handlers, .err = err, .line = 1};
    if (!(feed.parser = XML_ParserCreate(NULL)))
        return cox_fail(err, ENOMEM, "cannot read '%s': out of memory", name);
    begin_document(&feed);
    int result = read_pieces(&feed);
    if (result < 0 && (err->code == EINVAL || err->code == E2BIG))
        cox_error_prefix(err, "%s:%llu", name, feed.line);
    if (result == 0 && (feed.depth || strspn(cox_buf_str(&feed.ahead), blanks) < feed.ahead.size))
        cox_import_warn(import, "%s:%llu: the XML is cut short; what comes before is used", name,
                        feed.line);
    XML_ParserFree(feed.parser);
    cox_buf_free(&feed.ahead);
    cox_buf_free(&feed.text);
    cox_buf_free(&feed.end_tag);
    cox_names_free(&feed.attribute_names);
    return result;
}
