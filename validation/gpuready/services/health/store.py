"""The health check's files: its config, its state and its result."""

from __future__ import annotations

import contextlib
import datetime
import json
from typing import Any

from gpuready.checks.model import FAIL, UNKNOWN, WARN, Result
from gpuready.common import files, serde
from gpuready.common.errors import GpureadyError, InputError
from gpuready.probe.machine import Machine
from gpuready.services.health import history
from gpuready.services.health.journal import log
from gpuready.services.health.model import CONFIG, MEMORY, RESULT, SCHEMA, SPARE_MEMORY, HealthConfig, HealthState


def config(machine: Machine) -> HealthConfig:
    try:
        data = json.loads(machine.read(CONFIG))
    except (OSError, ValueError) as error:
        raise InputError(f"{CONFIG} cannot be read ({error}). Run the health role.") from None
    serde.check_schema(data, SCHEMA, CONFIG)
    return serde.load(HealthConfig, data, CONFIG)


def load_state(machine: Machine) -> HealthState:
    """With no saved state, no drain is ours, and so none is lifted."""
    try:
        data = json.loads(machine.optional(SPARE_MEMORY) or machine.read(MEMORY))
        serde.check_schema(data, SCHEMA, MEMORY)
        return serde.load(HealthState, data, MEMORY)
    except (OSError, ValueError, GpureadyError):
        return HealthState()


def save_state(machine: Machine, state: HealthState) -> bool:
    """Say whether it will outlast a reboot.

    A fault is confirmed over several runs, so that of a full disk must be counted somewhere else.
    """
    if not _write(machine, MEMORY, serde.dump(state)):
        _write(machine, SPARE_MEMORY, serde.dump(state))
        return False
    with contextlib.suppress(OSError):
        machine.path(SPARE_MEMORY).unlink()
    return True


def _write(machine: Machine, path: str, data: dict[str, Any]) -> bool:
    """A full disk must not keep a broken node in service, so a failure is only logged."""
    target = machine.path(path)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # A drain must outlast the power cycle that it asks for, and the count of reboots any power cut.
        durable = bool(data.get("drain") or data.get("reboots"))
        files.replace(target, json.dumps(data, indent=1).encode(), mode=0o644, durable=durable)
    except OSError as error:
        log(machine, f"cannot write {path}: {error}", problem=True)
        return False
    return True


def publish(machine: Machine, settings: HealthConfig, results: list[Result], note: str, drained: bool) -> list[str]:
    """Leave the result for others, log what has changed, and return a summary."""
    blocking = {result.status for result in results if result.blocks}
    data = {
        "schema": SCHEMA,
        "host": settings.node,
        "taken_at": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        "mode": "report" if settings.only_reports else "drain",
        "verdict": "faulty" if FAIL in blocking else "unknown" if blocking else "healthy",
        "drained": drained,
        "decision": note,
        # All may read this file, and not all may read the kernel's log.
        "results": [{**serde.dump(result), "evidence": []} for result in results],
    }
    try:
        last = json.loads(machine.read(RESULT))
        before, said = _problems(last), last["decision"]
    except (OSError, ValueError, KeyError, TypeError):
        before, said = {}, None
    now = _problems(data)
    for key, line in now.items():
        if key not in before:
            log(machine, line, problem=True)
    for key, line in before.items():
        if key not in now:
            log(machine, f"no longer reported: {line}")
    began = [line for key, line in now.items() if key not in before and key.startswith(FAIL)]
    ended = [f"no longer reported: {line}" for key, line in before.items() if key not in now and key.startswith(FAIL)]
    history.add(machine, began + ended)
    if note != said:
        log(machine, note, problem=drained or bool(blocking))
    _write(machine, RESULT, data)
    return [*now.values(), f"{data['verdict']}; {note}"]


def _problems(data: dict[str, Any]) -> dict[str, str]:
    """The keys leave out the message, whose figures may move with every run."""
    problems = {}
    for result in data["results"]:
        if result["status"] in (WARN, FAIL, UNKNOWN) and not result["waived"]:
            key = " ".join(filter(None, [result["status"], result["check"], result["subject"]]))
            problems[key] = f"{key}: {result['message']}"
    return problems
