/* host_files.h - the files in which sites describe their hosts.
 *
 * In all three, # starts a comment, a backslash joins two lines, and any encoding or line end that
 * an editor saves will do. `text` is changed. An error names its line. */
#ifndef COX_HOST_FILES_H
#define COX_HOST_FILES_H

#include "base/json.h"

/* Host lists, as pdsh, mpirun and PBS take them, with the CPUs as in `node1 slots=4` or `node1:4`.
 * `hosts` gains each name, in order, with that count or 0. The names are not checked. */
int cox_host_file_parse(struct cox_buf *text, json_t *hosts, struct cox_error *err);

/* Changes for cox_labels_change, and the hosts that they are for. Zeroed at first. */
struct cox_labelling {
    struct cox_label_rule {
        struct cox_strv hosts;
        char *changes;
    } * rules;
    size_t count, name_count;
};

int cox_labelling_add(struct cox_labelling *labelling, const char *hosts, const char *changes,
                      struct cox_error *err);
void cox_labelling_free(struct cox_labelling *labelling);

/* Lines of a host list and its labels, as in a genders file, or from `sinfo -h -o '%N %f'` or
 * `cox exec`. */
int cox_label_table_parse(struct cox_buf *text, struct cox_labelling *labelling,
                          struct cox_error *err);
/* Slurm's topology.conf. A host gets `switch`, and `uplink` if that switch hangs from another; or
 * `block`. */
int cox_topology_parse(struct cox_buf *text, struct cox_labelling *labelling,
                       struct cox_error *err);

#endif
