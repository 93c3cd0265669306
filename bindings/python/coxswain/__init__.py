"""Watch and steer a running program through Coxswain.

Inside a job, where outside Coxswain nothing is published and nothing changes:

    import coxswain as cox

    omega = cox.param("omega", 1.0, 0.1, 1.9)
    while not converged:
        cox.series("residual", relax(omega.value), "max")
        cox.step()

From a notebook:

    job = cox.Client().job("last")
    job.set(omega=1.5)
    job.series("residual").value
"""

from typing import TYPE_CHECKING

from ._actions import Later, Refusal, action, handler
from ._arguments import Particles, Range, Rect, Region
from ._errors import Error
from ._objects import Objects, balance_above
from ._params import Param, param
from ._publishing import (
    field,
    on_redraw,
    panel,
    particles,
    progress,
    publish,
    queue_length,
    series,
    status,
    waiting,
    watched,
)
from ._session import finish, init, last_error, opt_out, rank, rank_count, step, step_count

if TYPE_CHECKING:
    from .client import Client, Job

__all__ = [
    "Client",
    "Error",
    "Job",
    "Later",
    "Objects",
    "Param",
    "Particles",
    "Range",
    "Rect",
    "Refusal",
    "Region",
    "action",
    "balance_above",
    "field",
    "finish",
    "handler",
    "init",
    "last_error",
    "on_redraw",
    "opt_out",
    "panel",
    "param",
    "particles",
    "progress",
    "publish",
    "queue_length",
    "rank",
    "rank_count",
    "series",
    "status",
    "step",
    "step_count",
    "waiting",
    "watched",
]

if not TYPE_CHECKING:
    # Ranks should not pay for importing an HTTP client.
    def __getattr__(name):
        if name not in ("Client", "Job"):
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        from . import client

        return getattr(client, name)
