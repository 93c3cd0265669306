/* tools.h - other software on this host. */
#ifndef COX_TOOLS_H
#define COX_TOOLS_H

/* Each gives a path that the caller frees, or NULL. */
char *cox_tool_find(const char *program); /* on PATH */
/* On LD_LIBRARY_PATH, or where distributions put libraries. `name` may be a pattern. */
char *cox_library_find(const char *name);

#endif
