"""Tell whether a Slurm daemon has taken a new config, and put the old one back."""

from __future__ import annotations

import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from gpuready.common import files, remote, slurm_text
from gpuready.probe.machine import Machine

_STEADY_SECONDS = 2  # a daemon that systemd calls started may still be reading its plugins
_PUSH_SECONDS = 20
_REFUSAL = re.compile(r"reconfigure failed|fatal: ")


@dataclass
class Rollback:
    paths: list[str]  # that were put back
    touched: list[str]  # the daemons that have stopped or started afresh under the new config
    stopped: list[str]
    at: float


def age(machine: Machine, daemon: str) -> float | None:
    """Return for how many seconds the daemon's process has run, or None if it does not."""
    shown = machine.run("systemctl", "show", "--property=MainPID", "--value", daemon).stdout.strip()
    stat = machine.optional(f"/proc/{shown}/stat") if shown.isdigit() and shown != "0" else None
    if not stat:
        return None
    started = int(stat.rpartition(")")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def renewed(machine: Machine, daemon: str, since: float) -> bool:
    """Say whether the daemon has stopped, or started afresh, since then."""
    seconds = age(machine, daemon)
    return seconds is None or seconds < time.time() - since


def log(machine: Machine, daemon: str, since: float, log_file: str | None) -> list[str]:
    journal = ("--no-pager", "--quiet", "--output=cat", f"--unit={daemon}", f"--since=@{since:.3f}")
    lines = machine.run("journalctl", *journal).stdout.splitlines()
    if log_file:
        start = time.strftime("[%Y-%m-%dT%H:%M:%S", time.localtime(since))
        lines += [line for line in machine.run("tail", "-n", "200", "--", log_file).stdout.splitlines() if line > start]
    return lines


@remote.entry_point
def refusal(daemon: str, since: float, afresh: bool, log_file: Optional[str], seconds: int) -> str:
    """Return nothing if the daemon runs on, and else what it has logged.

    From Slurm 23.11 a reconfigure starts a daemon `afresh`, and if that fails the old process carries on.
    """
    machine, began = Machine(), time.monotonic()
    push_seconds = _PUSH_SECONDS if afresh else 0
    while True:
        waited, running = time.monotonic() - began, age(machine, daemon)
        lines = log(machine, daemon, since, log_file)
        new = renewed(machine, daemon, since)
        stopped = running is None and waited >= _STEADY_SECONDS  # one process may be handing over to the next
        if stopped or (not new and any(map(_REFUSAL.search, lines))):
            causes = [line for line in lines if re.search("error|fatal", line)] or lines
            return "\n".join(list(dict.fromkeys(causes))[-10:]) or f"{daemon} has stopped, and logged nothing."
        # The controller hands no config to a node that it takes for dead.
        steady = running is not None and (running if new else waited - push_seconds) >= _STEADY_SECONDS
        if steady and (daemon != "slurmctld" or _answers_a_ping(machine)):
            return ""
        if waited > seconds + _PUSH_SECONDS:
            return "\n".join([f"{daemon} has not come to work in {seconds} s.", *lines[-10:]])
        time.sleep(0.5)


@remote.entry_point
def controller_answers(seconds: int) -> bool:
    """Wait for this host's own slurmctld."""
    machine, deadline = Machine(), time.monotonic() + seconds
    while not _answers_a_ping(machine):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.5)
    return True


def _answers_a_ping(machine: Machine) -> bool:
    """Of two controllers, the other one's answer says nothing of this one."""
    answers = slurm_text.pinged_controllers(machine.run("scontrol", "ping").stdout)
    return answers.get(os.uname().nodename.partition(".")[0], any(answers.values()))


def put_back(folder: str) -> list[str]:
    """Undo what the `files` module has done since it began this folder, and return the paths."""
    restored = []
    for note in sorted(Path(folder).glob("*.json")):
        was, copy = json.loads(note.read_text()), note.with_suffix("")
        path = Path(was["path"])
        if was.get("folder"):
            os.chown(path, was["uid"], was["gid"])
        elif was["existed"]:
            files.replace(path, copy.read_bytes(), mode=was["mode"], owner=(was["uid"], was["gid"]))
        else:
            path.unlink(missing_ok=True)
        restored.append(str(path))
    return restored


@remote.entry_point
def matching_log_lines(daemon: str, since: float, log_file: Optional[str], pattern: str) -> list[str]:
    return [line for line in log(Machine(), daemon, since, log_file) if re.search(pattern, line)]


@remote.entry_point
def roll_back(folder: str, since: float, daemons: list[str], append: dict[str, str]) -> Rollback:
    """Put the old files back, and add the texts of `append` to them. The new ones were written at `since`."""
    machine = Machine()
    touched = [daemon for daemon in daemons if renewed(machine, daemon, since)]
    stopped = [daemon for daemon in touched if age(machine, daemon) is None]
    machine.run("systemctl", "reset-failed", *daemons)
    paths = put_back(folder)
    for path, text in append.items():
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
    return Rollback(paths, touched, stopped, at=time.time())
