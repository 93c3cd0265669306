/* `cox plan`. Only the measuring of theta needs a server. */
#include "base/fs.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/plan/picture.h"
#include "cli/plan/report.h"
#include "cli/print.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int read_prices(const struct cox_args *args, struct cox_prices *prices,
                       struct cox_error *err)
{
    const char *pi = cox_args_value(args, "pi");
    const char *theta = cox_args_value(args, "theta");
    if (!pi) {
        cox_fail(err, EINVAL, "--pi is missing: the price of one CPU for one second");
        return cox_error_hint(err, "with --pi 0.1, ten CPU-seconds cost as much as a second of "
                                   "waiting; with --pi 0 only time counts");
    }
    if (cox_prices_parse(pi, cox_args_value(args, "tau"), theta, prices, err) < 0)
        return -1;
    if (theta && cox_args_flag(args, "queue"))
        cox_print_note("-p has no effect, since --theta is given");
    return 0;
}

static struct cox_graph *read_graph(const char *path, struct cox_error *err)
{
    bool piped = cox_streq(path, "-");
    struct cox_buf text = {0};
    struct cox_graph *graph = NULL;
    if (cox_file_read(piped ? "/dev/stdin" : path, COX_MAX_GRAPH_BYTES, &text, err) == 0)
        graph = cox_graph_parse(piped ? "standard input" : path, &text, err);
    cox_buf_free(&text);
    return graph;
}

/* In place, since it may be a pipe or a device. */
static int write_svg(const struct cox_plan *plan, const char *path, struct cox_error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    if (fd < 0)
        return cox_fail_errno(err, "cannot write '%s'", path);
    struct cox_buf svg = {0};
    cox_plan_draw_svg(plan, &svg);
    int result = cox_write_all(fd, svg.data, svg.size);
    if (close(fd) < 0 || result < 0)
        result = cox_fail_errno(err, "cannot write '%s'", path);
    cox_buf_free(&svg);
    return result;
}

static int present(const struct cox_args *args, const struct cox_plan *plan,
                   const struct cox_theta *theta, struct cox_error *err)
{
    const char *svg = cox_args_value(args, "svg");
    if (svg && write_svg(plan, svg, err) < 0)
        return -1;
    if (cox_args_flag(args, "json"))
        cox_plan_print_json(plan, theta);
    else
        cox_plan_print(plan, theta, !cox_args_flag(args, "no-pictures"));
    return 0;
}

static int plan_graph(struct cox_client *client, const struct cox_args *args, struct cox_error *err)
{
    (void)client;
    struct cox_prices prices = {0};
    if (read_prices(args, &prices, err) < 0)
        return cox_usage_failure(args, err);
    struct cox_graph *graph = read_graph(args->words[0], err);
    if (!graph)
        return -1;
    struct cox_theta theta = {0};
    int result = 0;
    if (!cox_args_flag(args, "theta")) {
        result = cox_theta_measure(cox_args_value(args, "queue"), &theta, err);
        prices.theta_ms = theta.median_ms;
    }
    if (result == 0) {
        struct cox_plan plan = cox_plan_make(graph, &prices);
        result = present(args, &plan, &theta, err);
    }
    free(theta.queue);
    cox_graph_destroy(graph);
    return result;
}

const struct cox_command cox_plan_commands[] = {
    {
        .name = "plan",
        .group = "Running jobs",
        .summary = "compare what five ways to run a graph of subtasks would cost",
        .usage = "GRAPH.ini",
        .description =
            "The file has a section [NAME] for each subtask, with the lines `run = COMMAND`, "
            "`cpus = 4` and `time = 10s`, and `after = NAME, NAME...` if it needs others' results. "
            "Nothing is run; `cox run --graph` does that.\n"
            "A way that takes T seconds and holds X CPU-seconds costs tau(T) + pi * X. The five "
            "are: one job that runs a subtask at a time, or a layer at a time; a job for each "
            "subtask, or for each layer; and taking CPUs only as they are needed, which is given "
            "for an idle queue and for a busy one.",
        .options =
            (const struct cox_option[]){
                {.name = "pi", .value = "PRICE", .help = "the cost of one CPU for one second"},
                {.name = "theta",
                 .value = "TIME",
                 .help = "how long the queue takes to start a job; by default it is measured"},
                {.name = "queue",
                 .letter = 'p',
                 .value = "NAME",
                 .help = "measure theta from this queue's history"},
                {.name = "tau",
                 .value = "SPEC",
                 .help = "the cost of waiting: linear[:RATE] (the default), power:EXPONENT[:RATE], "
                         "deadline:TIME[=COST] or table:TIME=COST,..."},
                {.name = "svg", .value = "FILE", .help = "draw the schedules in this file too"},
                {.name = "no-pictures", .help = "print only the figures and the advice"},
                {0},
            },
        .example = "cox plan graph.ini --theta 2s --pi 0.5\n"
                   "cox plan graph.ini -p hpc --pi 0.01 --tau deadline:8h --svg plan.svg",
        .min_words = 1,
        .max_words = 1,
        .json = true,
        .offline = true,
        .run = plan_graph,
    },
    {0},
};
