"""The part of a snapshot that says whether Slurm would accept, schedule and start a job."""

from __future__ import annotations

from typing import Any

from gpuready.common import slurm_text
from gpuready.common.snapshot import Snapshot
from gpuready.common.snapshot.scheduling import Scheduling
from gpuready.probe import system
from gpuready.probe.machine import Machine, Unreadable
from gpuready.probe.slurm import named_paths, node_view
from gpuready.probe.slurm.processes import in_container


def describe(machine: Machine, snapshot: Snapshot, request: dict[str, Any]) -> Scheduling | None:
    """It needs the part slurm before it, and asks the controller nothing more unless the request has cluster_rules."""
    shown = machine.notes.get(node_view.CONFIG_TEXT_NOTE)
    if not snapshot.slurm or not shown:
        return None
    programs = system.earlier_process_names(machine)
    found = Scheduling(any(name == "slurmctld" and not in_container(machine, pid) for pid, name in programs.items()))
    if snapshot.scope == "node":  # a job may see a container's files, or a /tmp of its own
        values = slurm_text.shown_values(shown)
        if request.get("whole_node"):  # this is a job too
            values.pop("tmpfs", None)
        found.paths = named_paths.inspect(machine, snapshot, values, found.runs_controller)
    if request.get("cluster_rules"):
        from gpuready.probe.slurm import cluster_rules  # few nodes are asked

        job_user = next(iter(request.get("users", [])), None)
        try:
            found.rules = cluster_rules.ask(machine, slurm_text.shown_config(shown), found.runs_controller, job_user)
        except Unreadable as error:
            found.rules_error = str(error)
    return found
