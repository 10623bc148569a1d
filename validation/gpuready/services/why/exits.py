"""The lines with which launchers and shells say how a process ended."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from gpuready.services.why.lines import Line, Origin, time_in
from gpuready.services.why.placement import Placement, expanded, unless_loopback
from gpuready.services.why.signs import Kind, Sign

FRAGMENTS = (
    *("exitcode", "exit code", "exit status", "return code", "with code", "signal", "local_rank", "Root Cause"),
    *("time      :", "error_file", "Killed", "Aborted", "core dumped", "forcefully exiting", "died with"),
    "died from",
)
KILLED, TERMINATED, ABORTED, INTERRUPTED, HUNG_UP = -9, -15, -6, -2, -1
# As Linux numbers them, wherever the log is read.
SIGNALS = {
    1: ("SIGHUP", "Hangup"),
    2: ("SIGINT", "Interrupt"),
    4: ("SIGILL", "Illegal instruction"),
    6: ("SIGABRT", "Aborted"),
    7: ("SIGBUS", "Bus error"),
    8: ("SIGFPE", "Floating point exception"),
    9: ("SIGKILL", "Killed"),
    11: ("SIGSEGV", "Segmentation fault"),
    15: ("SIGTERM", "Terminated"),
}
_BY_NAME = {name: -number for number, names in SIGNALS.items() for name in names}
_NAMES = "|".join(_BY_NAME)
_STATUS = r"(?P<status>-?\d{1,3})\b"
_FORMS = [
    re.compile(form)
    for form in (
        rf"failed \(exitcode: {_STATUS}\) local_rank: (?P<local>\d{{1,4}}) \(pid: (?P<pid>\d{{1,8}})\)",  # torchrun
        rf"exits with return code = {_STATUS}",  # DeepSpeed, whose line names its last rank and not the failed one
        rf"Child process with PID (?P<pid>\d{{1,8}}) terminated with code {_STATUS}",  # Lightning
        rf"process (?P<local>\d{{1,4}}) terminated with (?:exit code {_STATUS}|signal (?P<name>{_NAMES}))",  # spawn
        rf"died with <Signals\.(?P<name>{_NAMES})",  # accelerate
        r"process rank (?P<rank>\d{1,7}) with PID \d+ on node (?P<host>\S+) exited on signal (?P<signal>\d\d?)",
        rf"pdsh@\S+ (?P<host>[\w.-]+): ssh exited with exit code {_STATUS}",
        rf"line \d+: +(?P<pid>\d{{1,8}}) (?P<name>{_NAMES})",  # bash
        rf"^\[\d+\][+-]? +(?:\d+ )?(?P<name>{_NAMES}|killed)\b",  # a shell's report on a background job
        rf"(?:^|[<,][^\]]{{0,200}}\] ?)(?P<name>{_NAMES})(?: +\(core dumped\))?$",  # alone, or after a progress bar
        rf"TERMINATED WITH THE EXIT STRING: (?P<name>{_NAMES})",  # MPICH
        r"rank (?P<rank>\d{1,7}) died from signal (?P<signal>\d\d?)",  # PALS
        r"(?i)(?:Command .* returned non-zero exit status|(?:failed|exited) with (?:exit |return )?code:?) "
        r"(?P<status>137|139|-9|-11)\b",  # a script passes on a child's death
    )
]
_SRUN = re.compile(
    rf"srun: error: (?P<hosts>\S+): tasks? (?P<tasks>\d[\d,-]*): "
    rf"(?:Exited with exit code {_STATUS}|(?P<name>{_NAMES}|Out Of Memory))"
)
_FIELD = re.compile(r"^\s*(time|host|rank|exitcode|error_file) *: +(\S.*)")
_RANKS = re.compile(r"(\d{1,7}) \(local_rank: (\d{1,4})\)")
_EXIT_CODE = re.compile(rf"{_STATUS} \(pid: (\d{{1,8}})\)")
_ENDED_BY_LAUNCHER = re.compile(r"(?:Sending process|Unable to shutdown process) (\d{1,8}) (?:closing signal|via)")


def _signed(status: int) -> int:
    """Shells give a signal as 128+N, and a launcher that passes -N on gives 256-N."""
    if status - 128 in SIGNALS:
        return 128 - status
    return status - 256 if 256 - status in (7, 9, 11) else status


def _status(found: dict[str, str | None]) -> int:
    if name := found.get("name"):
        return _BY_NAME.get(name, KILLED)
    return _signed(int(found.get("status") or f"-{found['signal']}"))


@dataclass
class _Entry:
    """One failure in torchrun's summary, while its lines arrive."""

    time: float | None = None
    hosts: tuple[str, ...] = ()
    origin: Origin | None = None
    done: bool = False


class ExitReader:
    def __init__(self, placement: Placement) -> None:
        self.error_files: dict[str, Origin] = {}
        self._placement = placement
        self._entries: dict[tuple[str | None, int | None], _Entry] = {}
        self._ended_by_launcher: set[tuple[str | None, int | None, int]] = set()

    def read(self, line: Line) -> Sign | None:
        if found := _FIELD.match(line.body):
            return self._summary(line, found[1], found[2])
        if ended := _ENDED_BY_LAUNCHER.search(line.body):
            self._placement.note_launcher()
            self._ended_by_launcher.add((line.origin.host, line.origin.task, int(ended[1])))
        if srun := _SRUN.search(line.body):
            return self._srun(line, srun)
        for form in _FORMS:
            if found := form.search(line.body):
                fields = found.groupdict()
                numbers = {name: int(fields[name]) for name in ("rank", "local", "pid") if fields.get(name)}
                origin = Origin(
                    numbers.get("rank", line.origin.rank),
                    unless_loopback(fields.get("host")) or line.origin.host,
                    line.origin.task,
                    numbers.get("local"),
                    numbers.get("pid"),
                )
                return self._exit(line, origin, _status(fields))
        return None

    def summarized(self, line: Line) -> tuple[Origin, float | None] | None:
        """Return the worker whose entry in a summary this line is part of, and its time."""
        entry = self._entries.get((line.origin.host, line.origin.task))
        if entry and entry.done and entry.origin and line.origin.rank is None and line.body.startswith("  "):
            return entry.origin, entry.time
        return None

    def _exit(self, line: Line, origin: Origin, status: int) -> Sign:
        self._placement.note(origin)
        ended = (line.origin.host, line.origin.task, origin.pid) in self._ended_by_launcher
        return Sign(Kind.EXIT, line.text, origin, status=status, echo=ended and status in (KILLED, TERMINATED))

    def _srun(self, line: Line, found: re.Match[str]) -> Sign:
        hosts, tasks = expanded(found["hosts"]), [int(task) for task in expanded(f"[{found['tasks']}]")[:1000]]
        host = hosts[0] if len(hosts) == 1 else None
        for task in tasks:
            self._placement.note(Origin(host=host, task=task))
        return self._exit(
            line, Origin(host=host, task=tasks[0] if len(tasks) == 1 else None), _status(found.groupdict())
        )

    def _summary(self, line: Line, field: str, value: str) -> Sign | None:
        key = (line.origin.host, line.origin.task)
        entry = self._entries.setdefault(key, _Entry())
        if entry.done and field != "error_file":
            entry = self._entries[key] = _Entry()
        if field == "time":
            entry.time = time_in(value)
        elif field == "host":
            entry.hosts = (*entry.hosts[-1:], value.split()[0])
        elif field == "rank" and (ranks := _RANKS.match(value)):
            host = entry.hosts[0] if len(set(entry.hosts)) == 1 else None  # or two nodes' summaries are mixed
            host = unless_loopback(host) or line.origin.host
            entry.origin = Origin(int(ranks[1]), host, line.origin.task, int(ranks[2]))
        elif field == "error_file" and entry.origin and value.endswith("/error.json"):
            self.error_files[value] = entry.origin
        elif field == "exitcode" and entry.origin and (code := _EXIT_CODE.match(value)):
            entry.done, entry.origin = True, replace(entry.origin, pid=int(code[2]))
            sign = self._exit(line, entry.origin, _signed(int(code[1])))
            sign.time = entry.time
            sign.text = f"host: {entry.origin.host or '?'}, rank: {entry.origin.rank}, exitcode: {value}"
            return sign
        return None
