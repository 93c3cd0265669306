/* inherited.h - the state that we were started with, which a job is to start with too. */
#ifndef COX_INHERITED_H
#define COX_INHERITED_H

#include "model/spec.h"

/* The first call reads the state and later ones repeat it, so call it before changing any. */
void cox_inherited_capture(struct cox_inherited *inherited);

/* Whether `signal` was ignored at our start, as under nohup. We then leave it ignored. */
bool cox_inherited_ignores(int signal);

#endif
