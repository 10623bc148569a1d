"""The probe: read-only, standard library only, one snapshot per run."""

from __future__ import annotations

import contextlib
import datetime
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from gpuready.common import remote, serde
from gpuready.common.snapshot import Snapshot, declaration
from gpuready.probe import condition, cpu, rdma, software, storage, surroundings, system
from gpuready.probe.gpus import listing
from gpuready.probe.machine import TOOL_SECONDS, Machine, Unreadable
from gpuready.probe.slurm import node_view

# In this order: a later part may use an earlier one.
PARTS = (
    "declared",
    "gpus",
    "cpu",
    "memory_mib",
    "rdma_ports",
    "system",
    "network",
    "services",
    "slurm",
    "scheduling",
    "software",
    "condition",
    "storage",
    "host_facts",
    "configuration",
    "wiring",
    "privileged",
)
# The parts that a key of the request asks for.
_IF_ASKED = {"setup": "setup", "controller": "controller", "signals": "signals", "blocked": "connect"}


def collect(request: dict[str, Any], machine: Machine | None = None) -> Snapshot:
    """Take a snapshot. Every key of the request is optional.

    parts: which of PARTS, or platform, to read. sysroot, tool_seconds: see Machine. ignore_gpus: PCI addresses.
    units: more services to look at. setup, controller: see `describe` in those modules.
    paths: paths to inspect. connect: `address:port` targets to try.
    cluster_rules: ask Slurm for its partitions, reservations and queue too.
    folders: the inventory's, in place of the node's own copy. local_disks_only: touch no network mount.
    slurm_name: this node's name in Slurm, if only its config files and the controller's settings are wanted.
    whole_node: this is a job that has every GPU of the node.
    sweep: ask all InfiniBand switches for their links. signals: the ports whose bit errors to read.
    """
    machine = machine or Machine(request.get("sysroot", "/"), request.get("tool_seconds", TOOL_SECONDS))
    snapshot = Snapshot(
        host=system.hostname(machine).partition(".")[0],
        taken_at=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
    )
    if not request.get("whole_node"):
        snapshot.scope, snapshot.allocated_gpus = _scope(machine)
    snapshot.taken_in = surroundings.enclosures(machine, snapshot.scope == "job" or bool(request.get("whole_node")))

    @contextlib.contextmanager
    def reading(part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever goes wrong with one part, the others are still wanted
            plain = isinstance(error, (Unreadable, OSError))
            snapshot.unreadable[part] = str(error) if plain else f"{type(error).__name__}: {error}"

    readers: dict[str, Callable[[], object]] = {
        "declared": lambda: _declared(machine),
        "condition": lambda: condition.read(machine, snapshot),
        "cpu": lambda: cpu.topology(machine),
        "memory_mib": lambda: cpu.memory_mib(machine),
        "system": lambda: system.describe(machine),
        "services": lambda: system.services(machine, request.get("units", [])),
        "slurm": lambda: node_view.describe(machine, snapshot.host, request.get("slurm_name")),
        "software": lambda: software.installed(machine),
        "storage": lambda: storage.describe(machine, snapshot, request) if machine.live else None,
    }
    for part in request.get("parts", PARTS):
        with reading(part):
            if part == "gpus":
                ignored = snapshot.declared.ignore_gpus if snapshot.declared else []
                listing.read(machine, snapshot, request.get("ignore_gpus", ignored))
            elif part == "rdma_ports":
                rdma.read(machine, snapshot)
            elif part in readers:
                setattr(snapshot, part, readers[part]())
            else:
                setattr(snapshot, part, _import_and_read(part, machine, snapshot, request))
    for part, key in _IF_ASKED.items():
        if key in request:
            with reading(part):
                setattr(snapshot, part, _import_and_read(part, machine, snapshot, request))
    for path in request.get("paths", []):
        from gpuready.probe import setup

        with reading(path):
            snapshot.paths[path] = setup.inspect_path(machine, path)
    return snapshot


def _import_and_read(part: str, machine: Machine, snapshot: Snapshot, request: dict[str, Any]) -> object:
    """Loading code costs a probe more than running it, and the health check needs none of these parts."""
    if part == "network":
        from gpuready.probe import network

        return network.describe(machine) if machine.live else None
    if part == "scheduling":
        from gpuready.probe.slurm import scheduling

        return scheduling.describe(machine, snapshot, request)
    if part == "host_facts":
        from gpuready.probe import host_facts

        return host_facts.read(machine) if machine.live else None
    if part == "configuration":
        from gpuready.probe import configuration

        return configuration.read(machine, snapshot, request)
    if part == "wiring":
        from gpuready.probe import wiring

        return wiring.describe(machine, snapshot, request.get("sweep", False))
    if part == "privileged":
        from gpuready.probe import privileged

        return privileged.installed(machine, snapshot)
    if part == "platform":
        from gpuready.probe import platform

        return platform.describe(machine)
    if part == "setup":
        from gpuready.probe import setup

        return setup.describe(machine, request["setup"])
    if part == "controller":
        from gpuready.probe.slurm import controller

        return controller.describe(machine, request["controller"]["includes"])
    if part == "signals":
        from gpuready.probe import signals

        return signals.read(machine, request["signals"])
    if part == "blocked":
        from gpuready.probe import network

        return network.blocked(request["connect"])
    raise KeyError(part)


def _scope(machine: Machine) -> tuple[str, int | None]:
    # salloc's shell on a login node has a job id too, but runs in no job's cgroup.
    if "SLURM_JOB_ID" in os.environ and "SLURMD_NODENAME" in os.environ:
        return "job", int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    adopted = re.search(r"slurm.*/step_", machine.optional("/proc/self/cgroup") or "")  # a login, by a job
    return "job" if adopted else "node", None


def _declared(machine: Machine) -> declaration.Declaration | None:
    if not machine.path(declaration.PATH).exists():
        return None
    data = json.loads(machine.read(declaration.PATH))
    serde.check_schema(data, declaration.SCHEMA, declaration.PATH)
    return serde.load(declaration.Declaration, data, declaration.PATH)


@remote.entry_point
def snapshot_json(request: dict[str, Any]) -> dict[str, Any]:
    return collect(request).to_json()
