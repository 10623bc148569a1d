"""One pass of the quick checks over this node."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from gpuready import checks, probe
from gpuready.checks import hardware_registry
from gpuready.checks.driver.modules import next_kernel
from gpuready.checks.gpu import presence
from gpuready.checks.gpu.kernel_log import kernel_log
from gpuready.checks.model import FAIL, UNKNOWN, UNTIL_MENDED, WARN, Declared, Node, Result
from gpuready.checks.node.reachable import reachable
from gpuready.checks.slurm import gres_files
from gpuready.common import serde
from gpuready.common.records import Record
from gpuready.common.snapshot import Snapshot
from gpuready.common.snapshot.condition import Condition
from gpuready.probe import pci
from gpuready.probe.gpus import kernel_log as kernel_log_probe
from gpuready.probe.machine import Machine, Unreadable
from gpuready.services.gpu_use import samples
from gpuready.services.health import deadline
from gpuready.services.health.controller import Controller
from gpuready.services.health.model import RECORD, HealthFault, HealthObservation, Limits

PARTS = ("declared", "gpus", "rdma_ports", "system", "slurm", "software", "condition", "storage")
CHECKS = (
    *hardware_registry.PRESENCE_CHECKS,
    *hardware_registry.CONDITION_CHECKS,
    *hardware_registry.STORAGE_CHECKS,
    gres_files.gres_conf,
)
_WITHOUT_TOOLS = (presence.pci, kernel_log)
_NO_ANSWER = re.compile(r"gave no answer|is still stuck")


def take(root: str, name: str, limits: Limits, seconds: float, patient: bool) -> tuple[list[Result], HealthObservation]:
    """Unless `patient`, tools get less than their usual time, and their silence means nothing."""
    try:
        answer = deadline.within(seconds + 1, lambda: _judge(deadline.DeadlineMachine(root, limits, seconds), name))
    except Unreadable as error:
        fix = "Look for a stuck process with `ps -eo stat,wchan,cmd | grep ^D`, and for a mount that hangs."
        result = Result(reachable.id, name, None, [], UNKNOWN, False, f"no snapshot: {error}", [], fix)
        return [result], HealthObservation(inconclusive=[check.id for check in CHECKS])
    results = [Result(**result) for result in answer["results"]]
    return results, from_results(results, patient, answer["completing"], answer["times"])


def _judge(machine: deadline.DeadlineMachine, name: str) -> dict[str, Any]:
    if not deadline.take(machine, "probe"):
        raise Unreadable("an earlier probe is still stuck")
    snapshot = probe.collect({"parts": PARTS, "local_disks_only": True, "slurm_name": name}, machine)
    node = _node(machine, name, snapshot)
    node_condition = snapshot.condition or Condition()
    if snapshot.slurm and snapshot.slurm.running_steps:
        samples.note(machine, node_condition)
    results = [result for check in CHECKS for result in checks.judge(check, node)]
    return {
        "times": _times(node_condition),
        "results": [serde.dump(result) for result in results],
        "completing": bool(snapshot.slurm and snapshot.slurm.node and _job_is_completing(machine, name, results)),
    }


def _job_is_completing(machine: Machine, name: str, results: list[Result]) -> bool:
    """Asking about one node fetches them all, so ask only if there is a fault that the answer could excuse."""
    if any(not fault.beyond_doubt for fault in from_results(results).faults):
        with contextlib.suppress(Unreadable):
            return Controller(machine, name).view().completing
    return False


class _MachineWithoutTools(deadline.DeadlineMachine):
    """It has dmesg alone: the journal is slow to search, and the health check has read its older lines."""

    def which(self, tool: str) -> str | None:
        return super().which(tool) if tool == "dmesg" else None


def take_without_tools(root: str, name: str, limits: Limits, seconds: float) -> HealthObservation:
    """Look only for failed hardware that the PCI bus or the kernel's log shows."""
    answer = deadline.within(seconds + 1, lambda: _judge_quickly(_MachineWithoutTools(root, limits, seconds), name))
    seen = from_results([Result(**result) for result in answer["results"]], times=answer["times"])
    # So little vouches for nothing, and must neither end a count nor resume the node.
    return HealthObservation(seen.faults, seen.failed, inconclusive=[check.id for check in CHECKS])


def _judge_quickly(machine: Machine, name: str) -> dict[str, Any]:
    snapshot = probe.collect({"parts": ("declared",), "whole_node": True}, machine)  # a Prolog has a job's variables
    on_bus, ignored = pci.gpus(machine)
    ignored.update(map(pci.address, snapshot.declared.ignore_gpus if snapshot.declared else []))
    snapshot.gpus = [gpu for gpu in on_bus if gpu.pci_address not in ignored]
    snapshot.ignored_gpus = [gpu for gpu in on_bus if gpu.pci_address in ignored]
    snapshot.ignored_absent = sorted(ignored - {gpu.pci_address for gpu in on_bus})
    snapshot.condition = Condition(uptime=float(machine.read("/proc/uptime").split()[0]))
    with contextlib.suppress(Unreadable):
        kernel_log_probe.read(machine, snapshot, snapshot.condition)
    node = _node(machine, name, snapshot)
    return {
        "times": _times(snapshot.condition),
        "results": [serde.dump(result) for check in _WITHOUT_TOOLS for result in checks.judge(check, node)],
    }


def _node(machine: Machine, name: str, snapshot: Snapshot) -> Node:
    if snapshot.scope != "node":
        raise Unreadable("this is inside a job, which hides GPUs")
    if "declared" in snapshot.unreadable:  # its waivers may be what keeps the node in service
        raise Unreadable(snapshot.unreadable["declared"])
    declared = Declared(groups=["slurm_compute"])
    if machine.path(RECORD).exists():
        declared.record = Record.from_json(json.loads(machine.read(RECORD)), RECORD)
    if snapshot.declared:
        declared.complete(snapshot.declared)
    node = Node(name, declared, snapshot)
    checks.compare([node])
    return node


def _times(condition: Condition) -> dict[str, float]:
    dated = sorted((event for event in condition.events or [] if event.age is not None), key=lambda e: -(e.age or 0))
    return {event.line: (condition.uptime or 0) - (event.age or 0) for event in dated}


def from_results(
    results: list[Result], patient: bool = True, completing: bool = False, times: dict[str, float] | None = None
) -> HealthObservation:
    """While a job is `completing`, its processes still hold the GPUs and the driver is slow to answer.

    `times` says when each line of the kernel's log was last written.
    """
    observation = HealthObservation()
    for result in results:
        if result.waived:
            continue
        if result.check == next_kernel.id and result.status in (WARN, FAIL):
            observation.next_kernel_lacks_driver = True
        if result.status == FAIL:
            observation.failed.append(result.check)
        elif result.status == UNKNOWN or result.see or result.not_checked:
            observation.inconclusive.append(result.check)
        fault = _fault(result, times or {})
        if not fault or (fault.stuck and (completing or not patient)):
            continue
        if completing and fault.until == UNTIL_MENDED:
            observation.inconclusive.append(result.check)
        else:
            observation.faults.append(fault)
    return observation


def _fault(result: Result, times: dict[str, float]) -> HealthFault | None:
    """Return the fault, if the result calls for a drain."""
    silent = result.check == presence.driver.id and bool(_NO_ANSWER.search(result.message))
    stuck = result.status == UNKNOWN and (silent or bool(result.drain))
    until = result.drain or (UNTIL_MENDED if stuck else None)
    if not until or not result.blocks:
        return None
    lines = result.evidence if result.check == kernel_log.id else []
    logged = max((times[line] for line in lines if line in times), default=None)
    return HealthFault(result.check, result.subject, result.message, until, stuck, logged, result.evidence)
