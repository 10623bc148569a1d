"""On the NFS server, export the cluster's directories to the instances that exist, and to no other address."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from gpuready.node import site_files
from gpuready.node.managed import HEADER
from gpuready.power.model import PATH, run

STATIC = "/etc/exports.d/gpuready.exports"  # the shared_storage role's
ELASTIC = "/etc/exports.d/gpuready-elastic.exports"
PATTERN_CLIENT = "127.0.0.1"  # each instance gets what the role exports to this address
_UNREAD = "/run/gpuready-exports-changed"  # there until exportfs has taken a change
_TO_A_SUBNET = re.compile(r"(?m)^\S+ [\d.]+/\d+\(.*\n")


def for_instances(static: str, addresses: Iterable[str]) -> str:
    patterns = re.findall(rf"(?m)^(\S+) {re.escape(PATTERN_CLIENT)}(\(.*\))$", static)
    clients = sorted(set(addresses))
    return HEADER + "".join(f"{path} {client}{options}\n" for path, options in patterns for client in clients)


def update(addresses: Iterable[str]) -> None:
    """An export to a whole subnet goes in the same step in which its instances get their own, so no job is cut off."""
    static, unread = site_files.read(Path(STATIC)), Path(_UNREAD)
    wanted = {Path(ELASTIC): for_instances(static, addresses)}
    if f" {PATTERN_CLIENT}(" in static:
        wanted[Path(STATIC)] = _TO_A_SUBNET.sub("", static)
    for path, text in wanted.items():
        if site_files.read(path) != text:
            unread.touch()
            site_files.write(path, text)
    if unread.exists():
        run(["exportfs", "-ra"], 60, {"PATH": PATH})
        unread.unlink()
