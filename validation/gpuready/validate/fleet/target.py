"""A host to check."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import Any

from gpuready import probe
from gpuready.checks.model import SKIP, Check, Declared, Node, Result
from gpuready.checks.node.reachable import reachable
from gpuready.common import remote
from gpuready.common.errors import GpureadyError
from gpuready.common.snapshot import Snapshot
from gpuready.validate.fleet import sudo
from gpuready.validate.fleet.transport import Transport

_ASK_FOR_THE_CLUSTER = 3  # more than one, as a host may be out of reach


@dataclass
class Target:
    name: str
    transport: Transport
    address: str  # its testinfra host specification
    declared: Declared = field(default_factory=Declared)
    job_user: str | None = None
    request: dict[str, Any] = field(default_factory=dict)  # for the probe
    in_inventory: bool = False
    ansible_host: str | None = None
    site_checks: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # the first target says which nodes were not chosen, and why

    def amend(self, check: Check, node: Node, results: list[Result]) -> list[Result]:
        """Return a check's results, with what follows from the way in which this host was chosen and reached."""
        return [*results, *self.remarks(node)] if check is reachable else results

    def remarks(self, node: Node) -> list[Result]:
        """These are reported under node.reachable. They are not that check's findings, so no waiver hides them."""
        return [
            Result(reachable.id, None, None, [], SKIP, False, f"left out {line}", [], None, not_checked=True)
            for line in self.left_out
        ]

    def gather(self, seconds: float) -> Node:
        """Take the host's snapshot in one command."""
        node = Node(self.name, self.declared)
        users = [self.job_user] if self.job_user else []
        request = {**self.request, "tool_seconds": seconds * 0.4, "users": users}
        before = time.time()
        try:
            call = remote.call(probe.snapshot_json, request)
            node.snapshot = Snapshot.from_json(self.transport.call(call, seconds, as_root=True))
        except GpureadyError as error:
            node.error = str(error)
            if node.error.startswith(sudo.REFUSED):
                node.error_fix = "Give the right password, for a user whom sudo allows to run any command as root."
            return node
        node.asked = before, time.time()
        if node.snapshot.declared and not self.in_inventory:
            self.declared.complete(node.snapshot.declared)
        return node


def choose_who_asks_for_the_cluster(targets: list[Target]) -> None:
    """Have only a few hosts ask slurmctld for what is the same from all: the controller and login nodes first."""

    def rank(target: Target) -> tuple[bool, bool]:
        return "slurm_control" not in target.declared.groups, "slurm_login" not in target.declared.groups

    for target in sorted(targets, key=rank)[:_ASK_FOR_THE_CLUSTER]:
        target.request["cluster_rules"] = True
