#include "cli/show_tree.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/describe.h"
#include "cli/route.h"
#include "cli/table.h"

#include <inttypes.h>

enum { WHOLE_TREE_TASKS = 40, TOP_CHILDREN = 5, TOP_LEVELS = 2, DEEPEST_INDENT = 12 };

int cox_tree_fetch(struct cox_client *client, json_t *job, struct cox_error *err)
{
    const json_t *below = json_object_get(job, "below");
    int64_t size = cox_json_int(below ? below : json_object_get(job, "tasks"), "total", 0);
    if (below ? !size : !cox_json_int(job, "spawned", 0))
        return 0;
    bool whole = size <= WHOLE_TREE_TASKS;
    bool has_one_top = !below && !cox_job_is_sweep(job);
    struct cox_buf path = {0};
    cox_route_job(&path, cox_job_label(job).text, "tree");
    cox_route_param_int(&path, "limit", whole ? WHOLE_TREE_TASKS : TOP_CHILDREN);
    cox_route_param_int(&path, "levels", whole ? WHOLE_TREE_TASKS : TOP_LEVELS + has_one_top);
    return json_object_set_new(job, "tree", cox_route_get(client, &path, err));
}

static const struct cox_column columns[] = {
    {.title = "TASK"},
    {.title = "NAME", .cut = true},
    {.title = "STATE"},
    {.title = "HOST", .optional = true},
    {.title = "TIME", .right = true, .optional = true},
    {.title = "BELOW", .optional = true},
    {.title = "DETAIL", .cut = true, .optional = true},
};

struct drawing {
    struct cox_table *table;
    const json_t *rows;
    size_t next;
    int64_t job;
};

static void add_row(struct drawing *drawing, const json_t *row, int indent)
{
    struct cox_table *table = drawing->table;
    struct cox_buf text = {0};
    cox_table_add(table, COX_PLAIN_TEXT, "%*s%" PRId64 ".%" PRId64, indent, "", drawing->job,
                  cox_json_int(row, "task", 0));
    cox_table_add_field(table, COX_PLAIN_TEXT, row, "name");
    cox_table_add_field(table, cox_state_colour(cox_json_word(row, "state")), row, "state");
    cox_job_hosts(row, &text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&text));
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_seconds_label(row, "elapsed").text);
    cox_buf_truncate(&text, 0);
    cox_state_counts(json_object_get(row, "below"), &text);
    cox_table_add(table, COX_PLAIN_TEXT, "%s", cox_buf_str(&text));
    bool explained = json_string_length(json_object_get(row, "reason")) > 0;
    cox_table_add_field(table, COX_PLAIN_TEXT, row, explained ? "reason" : "status");
    cox_buf_free(&text);
}

/* The rows that follow at `depth`, which are some of one parent's `count` children. */
static void add_level(struct drawing *drawing, int64_t depth, int64_t count, int level)
{
    int indent = 2 * COX_MIN(level, DEEPEST_INDENT);
    int64_t shown = 0;
    for (const json_t *row; (row = json_array_get(drawing->rows, drawing->next)) &&
                            cox_json_int(row, "depth", 0) == depth;
         shown++) {
        drawing->next++;
        add_row(drawing, row, indent);
        add_level(drawing, depth + 1, cox_json_int(row, "children", 0), level + 1);
    }
    if (!shown || shown >= count)
        return;
    cox_table_add(drawing->table, COX_DIM, "%*s%" PRId64 " more", indent, "", count - shown);
    for (size_t i = 1; i < COX_COUNT(columns); i++)
        cox_table_add(drawing->table, COX_PLAIN_TEXT, "%s", "");
}

void cox_tree_print(const json_t *job)
{
    struct drawing drawing = {.rows = json_object_get(job, "tree"),
                              .job = cox_json_int(job, "id", 0)};
    if (!drawing.rows)
        return;
    int64_t all = cox_json_int(json_object_get(job, "tasks"), "total", 0);
    int64_t first_tasks = all - cox_json_int(job, "spawned", 0);
    putchar('\n');
    drawing.table = cox_table_create(columns, COX_COUNT(columns));
    add_level(&drawing, cox_json_int(job, "depth", -1) + 1,
              cox_json_int(job, "children", first_tasks), 0);
    cox_table_finish(drawing.table);
    if ((int64_t)drawing.next < cox_json_int(json_object_get(job, "below"), "total", all))
        printf("`cox show %" PRId64 ".N` shows a branch, and `cox show %" PRId64
               " --tasks` every task\n",
               drawing.job, drawing.job);
}
