"""What each directory is for, and on which hosts a job depends on it."""

from __future__ import annotations

import stat
from collections.abc import Iterable
from dataclasses import dataclass

from gpuready.checks.model import FAIL, UNKNOWN, WARN, Finding, Node, Status, not_checked
from gpuready.checks.shared.cluster import is_among, is_compute
from gpuready.common.snapshot.hosts import Hosts
from gpuready.common.snapshot.storage import Place, Use


@dataclass(frozen=True)
class Need:
    purpose: str
    hosts: Hosts  # on these a fault stops jobs, and on the others it gets a warning
    written: bool = True
    least_mib: int = 16  # with less left, it is full
    roomy: bool = True  # it should have more to spare than that


NEEDS = {
    Use.SPOOL: Need("slurmd's spool", Hosts.ALL, least_mib=2),
    Use.STATE: Need("slurmctld's state", Hosts.ALL, least_mib=2),
    Use.TMP: Need("temporary files", Hosts.WITH_USERS),
    Use.SHARED_MEMORY: Need("shared memory", Hosts.WITH_JOBS),
    Use.HOMES: Need("home directories", Hosts.WITH_USERS),
    Use.SOFTWARE: Need("the software directory", Hosts.WITH_USERS, written=False, roomy=False),
    Use.SCRATCH: Need("scratch", Hosts.WITH_JOBS),
    Use.TMPFS: Need("Slurm's TmpFS", Hosts.WITH_JOBS),
    Use.SHARED: Need("shared storage", Hosts.WITH_USERS, written=False),
    Use.ROOT: Need("the root file system", Hosts.ALL, written=False),
    Use.RUN: Need("daemons' sockets", Hosts.IN_SLURM, least_mib=1, roomy=False),
    Use.VAR_TMP: Need("temporary files", Hosts.NONE),
    Use.SLURM_LOGS: Need("Slurm's log", Hosts.NONE, roomy=False),
    Use.LOGS: Need("logs", Hosts.NONE, roomy=False),
    Use.OTHER: Need("a mount", Hosts.NONE, written=False, roomy=False),
}


def of(node: Node) -> list[Place]:
    """Return the places that matter on this host, the most telling first."""
    places = node.seen.storage.places if node.seen.storage else []
    if not is_among(node, Hosts.WITH_USERS):
        places = [place for place in places if place.use not in (Use.SOFTWARE, Use.SCRATCH)]
    return sorted(places, key=lambda place: list(NEEDS).index(place.use))


def named(place: Place) -> str:
    return place.path if place.use == Use.OTHER else f"{place.path} ({NEEDS[place.use].purpose})"


def severity(node: Node, place: Place) -> Status:
    needed = is_among(node, NEEDS[place.use].hosts) or (is_compute(node) and _is_for_users_data(node, place))
    return FAIL if needed else WARN


def _is_for_users_data(node: Node, place: Place) -> bool:
    """Nobody has said what the mount is for, but nodes share it, or users may write to it."""
    if place.use != Use.OTHER or place.mount.path != place.real_path:
        return False
    open_to_users = place.look and place.look.mode and place.look.mode & (stat.S_IWGRP | stat.S_IWOTH)
    busy = node.seen.slurm and node.seen.slurm.running_steps  # a job may fill a local disk for as long as it runs
    return bool(place.mount.shared or (open_to_users and not busy))


def without_evidence(node: Node) -> Finding | None:
    if why := node.seen.unreadable.get("storage"):
        fix = "Mend what kept the probe from reading them, and take a new snapshot."
        return Finding(UNKNOWN, f"cannot read the disks and mounts: {why}", fix=fix)
    return None if node.seen.storage else not_checked("the snapshot has no disks and mounts")


def one_for_each_cause(found: Iterable[tuple[object, Finding]]) -> list[Finding]:
    """One full disk is one finding, however many directories are on it. The others go into its evidence."""
    first: dict[object, Finding] = {}
    for cause, finding in sorted(found, key=lambda pair: pair[1].status != FAIL):
        kept = first.setdefault(cause, finding)
        if kept.subject != finding.subject:
            kept.evidence.append(f"also: {finding.message}")
    return list(first.values())
