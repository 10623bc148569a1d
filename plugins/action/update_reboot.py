"""Reboot this host if it needs that and may be. Otherwise say why it is not."""

from __future__ import annotations

from typing import Any

from gpuready.actions import Result
from gpuready.errors import InputError
from gpuready.plan import drivers, maintenance, update
from gpuready.update_actions import UpdateAction


class ActionModule(UpdateAction):
    def act(self, **arguments: Any) -> Result:
        host, survey = self.node, self.survey(packages=False)
        if not (reasons := "; ".join(update.reboot_reasons(host, survey))):
            return {}
        obstacle = update.reboot_obstacle(host, survey, self.local)
        if not obstacle:
            if why := update.unbootable(host):
                raise InputError(why)
            if host.compute:  # an admin may have resumed it since
                self.empty(update.REASON, "in progress", host.settings["update_wait_seconds"], gpus=True)
            obstacle = maintenance.sessions(self.slurm_now())
        if obstacle:
            self.warn(drivers.not_rebooted(host, reasons, obstacle))
            return {}
        self.say(f"{host.name} is being rebooted: {reasons}.")
        self.reboot()
        result = {"changed": True, **self.probe_again(host)}
        left = update.reboot_reasons(host, self.survey(packages=False))
        self.update("note_futile", reasons=left)
        if left:
            raise InputError(f"The reboot did not help: {'; '.join(left)}. Look at the boot loader's settings.")
        return result
