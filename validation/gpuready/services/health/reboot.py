"""Reboot a node that the health check has drained for failed hardware."""

from __future__ import annotations

import time
from dataclasses import replace

from gpuready.probe import system
from gpuready.probe.machine import Machine, Unreadable
from gpuready.probe.slurm import allocations, processes
from gpuready.services.health import history, store
from gpuready.services.health.model import HealthConfig, HealthState

_WEEK_SECONDS = 7 * 86400
_INSTALLERS = {"apt", "apt-get", "dpkg", "dnf", "dnf-automatic", "yum", "rpm", "dkms"}


def if_safe(machine: Machine, config: HealthConfig, state: HealthState) -> tuple[str, HealthState]:
    """Return what was done, in words, and the new state."""
    assert state.drain
    recent = [moment for moment in state.reboots if moment > time.time() - _WEEK_SECONDS]
    if len(recent) >= config.max_reboots:
        return f"stays drained: health_max_reboots ({config.max_reboots}) allows no more reboots this week", state
    if obstacle := _work_in_the_way(machine, config.node):
        return f"stays drained, and is not rebooted while {obstacle}", state
    counted = replace(state, reboots=[*recent, time.time()], drain=replace(state.drain, reboot_tried=True))
    # A reboot that the next boot does not know of would be repeated for ever.
    if not store.save_state(machine, counted):
        return "stays drained, and is not rebooted while its disk cannot be written to", state
    history.add(machine, ["rebooting"])
    try:
        machine.run("systemctl", "--no-block", "reboot").checked()
    except (Unreadable, OSError) as error:
        history.add(machine, [f"the reboot failed: {error}"])
        return f"stays drained: the reboot failed: {error}", counted
    return "rebooting", counted


def _work_in_the_way(machine: Machine, node: str) -> str | None:
    if machine.optional("/var/lib/nfs/etab"):
        return "it serves NFS"
    programs = system.process_names(machine)
    if processes.sessions(machine, programs):
        return "srun or salloc runs on it"
    if not _INSTALLERS.isdisjoint(programs.values()):  # an update begins just as this does, when the last job has ended
        return "it installs packages"
    # A node whose jobs are all suspended counts as idle.
    states = "--states=RUNNING,SUSPENDED,STOPPED,CONFIGURING,COMPLETING"
    return "it has jobs" if allocations.squeue(machine, f"--nodelist={node}", states, "--format=%i") else None
