"""Remove a configless node's own copies of Slurm's config, the `paths`, unless it runs a job.

A job from before the node was configless has their place in SLURM_CONF, and its next srun would fail without them.
"""

from __future__ import annotations

from typing import Any

from gpuready.actions import Result
from gpuready.drain_actions import DrainAction
from gpuready.plan import maintenance
from gpuready.plan.model import absent


class ActionModule(DrainAction):
    def act(self, **arguments: Any) -> Result:
        if maintenance.busy(self.slurm_now()):
            return {}
        return self.module("gpuready.cluster.files", files=absent(*arguments["paths"]))
