"""Stop slurmd on an empty node that is out of service, before the controller learns that its GPUs have changed.

A slurmd that registered with its old GPUs would have Slurm write over the drain's reason, which alone says whose the
drain is. The slurm role starts it again, with the new config.
"""

from __future__ import annotations

from typing import Any

from gpuready.actions import Result
from gpuready.drain_actions import DrainAction
from gpuready.plan import maintenance


class ActionModule(DrainAction):
    def act(self, **arguments: Any) -> Result:
        host, cluster = self.node, self.cluster()
        if not host.seen.unit("slurmd").active or cluster.controller not in cluster.active:
            return {}
        if not maintenance.gpus_change(host.seen, cluster.slurm.files["slurm.conf"]):
            return {}
        now = self.slurm_now()
        if not now.node_state.out_of_service or maintenance.busy(now):
            return {}
        if not self.checking:
            self.must("systemctl", "stop", "slurmd")
        return {"changed": True, "diff": {"prepared": "stop slurmd until the controller has the new GPUs"}}
