/* dirs.h - what an agent keeps on a host where nothing is installed, and how it leaves nothing.
 *
 * A *store* is a private directory that can hold programs. Executables are copied there as
 * exe-HASH, and each agent runs from a hard link of its own, so one with no other link is unused.
 */
#ifndef COX_AGENT_DIRS_H
#define COX_AGENT_DIRS_H

#include "base/json.h"
#include "base/secret.h"

/* For the bridge, which runs from a store: make the directories and the settings of the agent that
 * `order` describes. Returns the settings, and sets `*agent_dir`; the caller releases both. */
json_t *cox_dirs_prepare(const json_t *order, char **agent_dir, struct cox_error *err);
/* For a bridge that got no order: remove the executable that it came with, unless it is used. */
void cox_dirs_release_store(void);

json_t *cox_dirs_read_settings(const char *agent_dir, struct cox_error *err);
void cox_dirs_hash_settings(const json_t *settings, char hash[COX_HASH_SIZE]);

/* Remove all but what lets a later agent be known as the same one. */
void cox_dirs_shed(const json_t *settings);
/* Remove the agent's directory, its executable, and those that `own_dirs` lists. */
void cox_dirs_clear(const char *agent_dir, const json_t *settings);

#endif
