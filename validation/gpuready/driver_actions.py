"""What the action plugins that change a GPU node share: its goal, the installer, and our drain."""

from __future__ import annotations

from typing import Any

from gpuready.actions import Result
from gpuready.drain_actions import DrainAction
from gpuready.errors import InputError
from gpuready.node import install
from gpuready.plan import drivers, maintenance
from gpuready.plan.driver_model import Goal


class DriverAction(DrainAction):
    @property
    def goal(self) -> Goal:
        goal = drivers.goal_of(self.node)
        if not goal:
            raise InputError("The GPUs have left the PCI bus during this run.")
        return goal

    def installer(self, step: str, **arguments: Any) -> Any:
        request = drivers.request(self.goal, step, **arguments)
        answer = self.serve("gpuready.node.install", request, 2 * install.SECONDS, "The installer")
        if "error" in answer:
            raise InputError(answer["error"])
        return answer["said"]

    def drain(self, purpose: str, for_reboot: bool = False) -> str | None:
        """Keep jobs off the node from now on. If it is not idle, leave it as it was and say why."""
        request = {"parts": ["slurm", "gpus", "platform"], "ignore_gpus": self.node.settings["gpuready_ignore_gpus"]}
        in_use = maintenance.reboot_would_end_work if for_reboot else maintenance.busy
        seen = self.probe(request)
        if maintenance.drained_by_health(seen):
            self.must(*maintenance.pause_command())
        if (why := in_use(seen)) or not (maintenance.needs_drain(seen) or maintenance.returns_by_itself(seen)):
            return why
        self.must(*maintenance.drain_command(seen, purpose))
        seen = self.probe(request)  # a job may have started just before
        if (why := in_use(seen)) and maintenance.drained_by_us(seen):
            self.command(*maintenance.resume_command(seen))
        return why

    def reboot_reasons(self) -> str:
        foreseen = drivers.foreseen_reboot(self.node, self.goal) if self.checking else []
        return "; ".join(drivers.reboot_reasons(self.node, self.goal) or foreseen)

    def note_futile_reboot(self, **entry: str) -> Result:
        return self.module("gpuready.cluster.files", files=[{"path": drivers.FUTILE_REBOOT, "backup": False, **entry}])
