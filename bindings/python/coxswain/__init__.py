"""Watch and steer a running program through Coxswain, and let it grow.

Inside a job, where outside Coxswain nothing is published and nothing changes:

    import coxswain as cox

    omega = cox.param("omega", 1.0, 0.1, 1.9)
    while not converged:
        cox.series("residual", relax(omega.value), "max")
        cox.step()

To spawn tasks through the queue:

    cells = [cox.spawn("./cell", number, ntasks=4) for number in range(10)]
    total = sum(float(cell.result()) for cell in cells)

From a notebook:

    job = cox.Client().job("last")
    job.set(omega=1.5)
    job.series("residual").value
"""

from typing import TYPE_CHECKING

from ._actions import Later, Refusal, action, handler
from ._arguments import Particles, Range, Rect, Region
from ._errors import Error, Timeout
from ._messages import Envelope, Letter, attrs, probe, recv, send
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
from ._tasks import (
    Allocation,
    Context,
    Room,
    Task,
    TaskFailed,
    TaskInfo,
    allocate,
    as_completed,
    available,
    context,
    spawn,
    wait_all,
    wait_any,
)

if TYPE_CHECKING:
    from .client import Client, Job

__all__ = [
    "Allocation",
    "Client",
    "Context",
    "Envelope",
    "Error",
    "Job",
    "Later",
    "Letter",
    "Objects",
    "Param",
    "Particles",
    "Range",
    "Rect",
    "Refusal",
    "Region",
    "Room",
    "Task",
    "TaskFailed",
    "TaskInfo",
    "Timeout",
    "action",
    "allocate",
    "as_completed",
    "attrs",
    "available",
    "balance_above",
    "context",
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
    "probe",
    "progress",
    "publish",
    "queue_length",
    "rank",
    "rank_count",
    "recv",
    "send",
    "series",
    "spawn",
    "status",
    "step",
    "step_count",
    "wait_all",
    "wait_any",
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
