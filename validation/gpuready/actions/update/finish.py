"""Validate a host after its update, and lift our drain."""

from __future__ import annotations

from typing import Any

from gpuready.actions.base import PROBE_SECONDS, Result
from gpuready.actions.update.base import UpdateAction
from gpuready.common import remote
from gpuready.common.errors import HostError
from gpuready.node.packages import update
from gpuready.node.slurm import daemons, upgrade
from gpuready.plan.update import maintenance, update_role
from gpuready.services.health.model import PAUSE


class FinishUpdate(UpdateAction):
    def act(self, **arguments: Any) -> Result:
        host, after_system = self.node, arguments["stage"] == "system"
        if host.runs_slurmctld and len(host.controllers) > 1 and not self.checking:
            self._require_own_slurmctld()
        problems = self.failed_checks(was_down=True)
        if after_system and not problems:
            self.probe_again(host)
            problems = update_role.driver_problems(host)
        if problems:
            raise HostError("; ".join(problems))
        # Before the resume: a run that is cut off between the two is then known by its drain, and drains nothing anew.
        if after_system:
            self.run_update(remote.call(update.end, self.context, also_remove=[PAUSE]))
        else:
            self.run_upgrade(remote.call(upgrade.end, self.context))
        stays_drained = not after_system and self.survey(packages=False).unfinished
        resumed = host.compute and not stays_drained and self.resume_if_ours(update_role.REASON)
        result = {"changed": resumed, **self.probe_again(host)}
        if not stays_drained and maintenance.drained_by_us(host.seen, update_role.REASON):
            raise HostError("slurmd has not registered with the controller.")
        return result

    def _require_own_slurmctld(self) -> None:
        """The checks pass while either controller answers, and the run is about to take the other."""
        seconds = self.node.settings["slurm_wait_seconds"]
        if not self.on_host(remote.call(daemons.controller_answers, seconds), "The check", seconds + PROBE_SECONDS):
            raise HostError("slurmctld does not answer on this controller. See `journalctl -u slurmctld`.")
