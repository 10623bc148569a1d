"""Reboot this host if it is in the `wave` whose turn it is, is idle, and the earlier of the `waves` came back well."""

from __future__ import annotations

from typing import Any

from gpuready import hostlist
from gpuready.actions import Result
from gpuready.driver_actions import DriverAction
from gpuready.errors import InputError
from gpuready.plan import drivers


class ActionModule(DriverAction):
    def act(self, **arguments: Any) -> Result:
        host, waves = self.node, arguments["waves"]
        reasons = self.reboot_reasons()
        earlier = {name for wave in waves[: waves.index(arguments["wave"])] for name in wave}
        if failed := earlier - set(self.task_vars["ansible_play_hosts"]):
            obstacle: str | None = f"{hostlist.fold(failed)} did not come back well"
        else:
            obstacle = None if self.checking else self.drain("reboot", for_reboot=True)
        if obstacle:
            self.warn(drivers.not_rebooted(host, reasons, obstacle))
            return {}
        self.warn(f"{host.name} {'would be' if self.checking else 'is being'} rebooted: {reasons}.")
        if self.checking:
            return {"changed": True}
        self.reboot()
        result = {"changed": True, **self.probe_again(host)}
        if left := self.reboot_reasons():
            self.note_futile_reboot(content=left)
            raise InputError(f"The reboot did not help: {left}. Look at the boot loader's settings.")
        return result
