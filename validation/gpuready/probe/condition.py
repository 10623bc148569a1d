"""The condition of a node's GPUs, their drivers and its RDMA ports, gathered from several subjects."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from gpuready.common.snapshot import Enclosure, Snapshot
from gpuready.common.snapshot.condition import Condition
from gpuready.probe import kernel, pcie
from gpuready.probe.amd import condition as amd_condition
from gpuready.probe.gpus import drivers, kernel_log, processes
from gpuready.probe.machine import Denied, Machine, Unreadable
from gpuready.probe.nvidia import condition as nvidia_condition
from gpuready.probe.nvidia import nvlink
from gpuready.probe.rdma import port_state


def read(machine: Machine, snapshot: Snapshot) -> Condition:
    """It needs the parts gpus and rdma_ports before it."""
    uptime = machine.optional("/proc/uptime")
    condition = Condition(
        uptime=float(uptime.split()[0]) if uptime else None,
        virtual=Enclosure.VM in snapshot.taken_in,
        kernel=machine.kernel_release(),
    )

    @contextlib.contextmanager
    def reading(name: str) -> Iterator[None]:
        try:
            yield
        except (Unreadable, OSError, ValueError) as error:
            condition.unreadable[name] = str(error)
            if isinstance(error, (Denied, PermissionError)):
                condition.denied.append(name)

    with reading("ports"):
        condition.ports = {port.name: port_state(machine, port.name) for port in snapshot.rdma_ports or []}
    if not snapshot.gpus:
        return condition
    with reading("nvidia"):
        nvidia_condition.read(machine, snapshot, condition)
    with reading("amd"):
        amd_condition.read(machine, snapshot, condition)
    with reading("nvlinks"):
        nvlink.read_links(machine, snapshot, condition)
    with reading("switches"):
        nvlink.read_switches(machine, condition)
    with reading("next_kernel"):
        condition.next_kernel = kernel.upcoming(machine)
    with reading("drivers"):
        drivers.read(machine, snapshot, condition)
    with reading("events"):
        kernel_log.read(machine, snapshot, condition)
    with reading("acs"):
        condition.acs = {} if condition.virtual else pcie.acs(machine, snapshot, condition.ports)
    with reading("leftovers"):
        condition.leftovers = processes.leftovers(machine, snapshot)
    return condition
