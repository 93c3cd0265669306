/* saved_script.h - running a script as it was when its job was submitted. */
#ifndef COX_SAVED_SCRIPT_H
#define COX_SAVED_SCRIPT_H

#include "model/task.h"

/* Append the words that run the task's saved script: its interpreter, and then the original file
 * if that is safe to use, or else a copy under `temp_dir`. */
int cox_saved_script_command(const struct cox_task *task, const char *temp_dir,
                             struct cox_strv *argv, struct cox_error *err);
void cox_saved_script_forget(const char *temp_dir); /* remove the copy */

#endif
