"""How a node is configured, gathered from several subjects."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from gpuready.common.snapshot import Snapshot
from gpuready.common.snapshot.configuration import Configuration
from gpuready.probe import accounts, backups, container_runtimes, cpu, kernel, listeners, logind, network, ssh
from gpuready.probe.machine import Machine
from gpuready.probe.slurm import daemons


def read(machine: Machine, snapshot: Snapshot, request: dict[str, Any]) -> Configuration:
    """A field that cannot be read does not cost the others. The request's `users` are more accounts to look up."""
    found = Configuration()
    readers: dict[str, Callable[[], object]] = {
        "settings": lambda: kernel.settings(machine),
        "cpu_model": lambda: cpu.model(machine),
        "interfaces": lambda: network.interfaces(machine) if machine.live else None,
        "backups": lambda: backups.describe(machine),
        "containers": lambda: container_runtimes.describe(machine, snapshot),
    }
    if slurm := snapshot.slurm:

        def errors_if(troubled: object, unit: str) -> list[str] | None:
            return daemons.last_errors(machine, unit) if troubled and snapshot.unit(unit).enabled else None

        readers.update(
            uids=lambda: accounts.uids(machine, slurm, request.get("users", [])),
            peers=lambda: network.resolve(slurm.neighbours) if machine.live else None,
            remove_ipc=lambda: logind.remove_ipc(machine, snapshot),
            munge_error=lambda: daemons.munge_error(machine) if slurm.controller_error else None,
            slurmd_errors=lambda: errors_if(not slurm.slurmd_running or slurm.node_state.obstacle, "slurmd"),
            slurmctld_errors=lambda: errors_if(slurm.controller_error, "slurmctld"),
            munged_errors=lambda: errors_if(not snapshot.unit("munge").active, "munge"),
            stray_listeners=lambda: listeners.strays(machine) if slurm.slurmd_running else {},
            ssh=lambda: ssh.describe(machine),
            detection=lambda: daemons.detection(machine, slurm),
        )
    for name, read in readers.items():
        try:
            setattr(found, name, read())
        except Exception as error:  # a tool's output may be anything
            snapshot.unreadable[f"configuration.{name}"] = str(error) or type(error).__name__
    found.time = round(time.time(), 2)
    return found
