"""A node's part in a Slurm cluster."""

from __future__ import annotations

from gpuready.checks.model import SKIP, Finding, Node, see
from gpuready.common.snapshot import Slurm
from gpuready.common.snapshot.hosts import Hosts

NOT_COMPUTE = Finding(SKIP, "not a Slurm compute node")
NO_VIEW = see("slurm.node", "Slurm has no view of this node")
NO_SLURM = Finding(SKIP, "not part of a Slurm cluster")


def is_compute(node: Node) -> bool:
    slurm = node.seen.slurm
    known = bool(slurm and (slurm.slurmd_running or slurm.node))
    return "slurm_compute" in node.declared.groups or known or node.seen.unit("slurmd").enabled


def slurm_of_member(node: Node) -> Slurm | None:
    """Return Slurm's state, unless this is a workstation that merely has Slurm's commands."""
    state = node.seen.slurm
    belongs = node.declared.groups or is_compute(node) or node.seen.unit("slurmctld").enabled
    return state if state and (belongs or state.refused or not state.controller_error) else None


def controller(nodes: list[Node]) -> Node | None:
    running = (node for node in nodes if "slurm_control" in node.declared.groups or node.seen.unit("slurmctld").active)
    return next(running, None)


def runs_slurm(node: Node) -> bool:
    slurm = node.seen.slurm
    return "slurm_compute" in node.declared.groups or bool(slurm and (slurm.slurmd_running or slurm.node))


def is_among(node: Node, hosts: Hosts) -> bool:
    """With no inventory to say otherwise, any machine but a compute node may be one that users log in to."""
    groups, compute = node.declared.groups, is_compute(node)
    jobs = compute or (not groups and bool(node.seen.gpus))
    logins = "slurm_login" in groups or (not groups and not compute)
    return {
        Hosts.ALL: True,
        Hosts.IN_SLURM: bool(groups or compute or slurm_of_member(node)),
        Hosts.WITH_USERS: jobs or logins,
        Hosts.WITH_JOBS: jobs,
        Hosts.WITH_LOGINS: logins,
        Hosts.NONE: False,
    }[hosts]
