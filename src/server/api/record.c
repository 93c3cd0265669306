#include "server/api/record.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"
#include "model/job_id.h"
#include "server/api/view.h"
#include "store/attributes.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PAGE_BYTES = 256 << 10, MOST_OUTPUT_BYTES = 16 << 20 };

struct filling {
    struct cox_record *record;
    struct cox_job *job;
};

static void add_field(struct cox_buf *row, const char *text)
{
    cox_buf_add_char(row, ',');
    cox_text_csv_field(row, text);
}

static void add_time(struct cox_buf *row, int64_t time_us)
{
    char text[32] = "";
    struct tm parts;
    if (time_us)
        strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%SZ",
                 gmtime_r(&(time_t){time_us / 1000000}, &parts));
    add_field(row, text);
}

static void note_output(struct cox_record *record, const struct cox_task *task,
                        enum cox_output stream)
{
    struct cox_output_plan plan = cox_task_output(task, stream);
    if (plan.path && !plan.lazy && record->output_bytes < MOST_OUTPUT_BYTES) {
        cox_strv_add(&record->outputs, plan.path);
        record->output_bytes += strlen(plan.path);
    }
    cox_output_plan_free(&plan);
}

static bool add_row(void *arg, const struct cox_run_record *run)
{
    const struct filling *filling = arg;
    struct cox_record *record = filling->record;
    const struct cox_result *result = &run->result;
    struct cox_buf *row = &record->page;
    cox_buf_addf(row, "%u,%u,%s,", run->task, run->attempt, cox_state_name(result->state));
    if (cox_state_ended(result->state))
        cox_buf_addf(row, "%d", result->exit_code);
    add_field(row, run->host);
    add_time(row, result->started_us);
    add_time(row, result->ended_us);
    cox_buf_addf(row, ",%.3f,%lld", (double)result->cpu_us / 1e6, (long long)result->peak_bytes);
    add_field(row, cox_state_ended(result->state) ? result->reason : "");
    struct cox_strv values = {0};
    struct cox_task task = cox_job_task(filling->job, run, &values);
    for (size_t i = 0; i < values.count; i++)
        add_field(row, values.items[i]);
    cox_buf_add_char(row, '\n');
    if (result->started_us) {
        note_output(record, &task, COX_STDOUT);
        note_output(record, &task, COX_STDERR);
    }
    cox_strv_free(&values);
    record->after = run->task;
    record->tasks_listed = row->size < PAGE_BYTES;
    return record->tasks_listed;
}

static void add_attribute(void *lines, const struct cox_attribute *attribute)
{
    json_t *json = cox_attribute_to_json(attribute, true);
    cox_json_dump(json, lines);
    cox_buf_add_char(lines, '\n');
    json_decref(json);
}

void cox_record_fill(struct cox_record *record, struct cox_job *job)
{
    cox_buf_truncate(&record->page, 0);
    if (!record->dir) {
        char key[COX_KEY_SIZE];
        cox_key_generate(key);
        record->dir = cox_strdup(job->dir);
        record->draft_path = cox_strdupf("%s/.tasks-%s", job->dir, key);
        record->after = -1;
        json_t *view = cox_view_job_on_file(job);
        cox_json_set_int(view, "version", 1);
        cox_json_dump(view, &record->job_json);
        cox_buf_add_char(&record->job_json, '\n');
        json_decref(view);
        cox_store_scan_attributes(job->server->store, cox_id_context(job->record.id), NULL,
                                  add_attribute, &record->attributes);
        cox_buf_add_str(&record->page,
                        "task,attempt,state,exit_code,host,started,ended,cpu_seconds,"
                        "peak_mem_bytes,reason");
        for (size_t i = 0; i < job->spec->columns.count; i++)
            add_field(&record->page, job->spec->columns.items[i]);
        cox_buf_add_char(&record->page, '\n');
    }
    if (!record->tasks_listed) {
        record->tasks_listed = true;
        cox_tasks_walk(job, record->after, ~0U, add_row, &(struct filling){record, job});
    }
    record->complete = record->tasks_listed && cox_roster_fill(&record->roster, job, -1);
}

static int append_page(struct cox_record *record, struct cox_error *err)
{
    int fd = open(record->draft_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int result = 0;
    if (fd < 0 || cox_write_all(fd, record->page.data, record->page.size) < 0)
        result = cox_fail_errno(err, "cannot write the job's record in '%s'", record->dir);
    if (fd >= 0)
        close(fd);
    return result;
}

static int write_beside(const struct cox_record *record, const char *name,
                        const struct cox_buf *text, struct cox_error *err)
{
    char *path = cox_path_join(record->dir, name);
    int result = cox_file_replace(path, text->data, text->size, 0600, false, err);
    free(path);
    return result;
}

static int publish(struct cox_record *record, struct cox_error *err)
{
    char *tasks_path = cox_path_join(record->dir, "tasks.csv");
    int result = rename(record->draft_path, tasks_path) < 0
                     ? cox_fail_errno(err, "cannot write '%s'", tasks_path)
                     : write_beside(record, "job.json", &record->job_json, err);
    free(tasks_path);
    if (result == 0 && record->attributes.size)
        result = write_beside(record, "attributes.jsonl", &record->attributes, err);
    return result < 0 ? -1 : cox_roster_write(&record->roster, record->dir, "runs.cox", err);
}

void cox_record_write(struct cox_record *record)
{
    struct cox_error *err = &record->err;
    if (cox_dir_make(record->dir, 0700, err) < 0 || append_page(record, err) < 0 ||
        (record->complete && publish(record, err) < 0))
        record->result = -1;
}

void cox_record_free(struct cox_record *record)
{
    if (record->draft_path && (!record->complete || record->result < 0))
        unlink(record->draft_path);
    free(record->dir);
    free(record->draft_path);
    cox_buf_free(&record->job_json);
    cox_buf_free(&record->attributes);
    cox_buf_free(&record->page);
    cox_strv_free(&record->outputs);
    cox_roster_free(&record->roster);
}
