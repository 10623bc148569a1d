"""Read the table of host facts."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import stat
import zlib
from collections.abc import Callable

from gpuready.common.snapshot.host_facts import ABSENT, FACTS, Fact, Source
from gpuready.probe import packages, system
from gpuready.probe.machine import Machine, Unreadable
from gpuready.probe.slurm.processes import in_container

_TOOL_SECONDS = 5


def read(machine: Machine) -> dict[str, str]:
    """A fact that cannot be read here is left out, and so is neither compared nor judged."""
    readers, found = _Host(machine).readers(), {}
    for fact in FACTS:
        with contextlib.suppress(OSError, Unreadable):
            if (text := readers[fact.source](fact.where)) is not None:
                found[fact.name] = _value(fact, text)
    return found


def _value(fact: Fact, text: str) -> str:
    items = re.findall(fact.pick, text, re.MULTILINE) if fact.pick else text.splitlines()
    items = [" ".join(item.split()) for item in items if item.strip()]
    return (", ".join(sorted(set(items))) if fact.is_set else " ".join(items)) or ABSENT


class _Host:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def readers(self) -> dict[Source, Callable[[str], str | None]]:
        return {
            Source.KERNEL: self.machine.read,
            Source.FILES: self.files,
            Source.NAMES: self.names,
            Source.MODE: self.mode,
            Source.PRESENCE: self.presence,
            Source.LINK: self.link,
            Source.PACKAGES: self.packages,
            Source.SLURMD_LIMIT: self.slurmd_limit,
            Source.UNITS: self.units,
            Source.INTERFACE: self.interface,
            Source.COMMAND: self.command,
        }

    def _is_system_file(self, path: str) -> bool:
        """A link may lead to a network mount, which may hang."""
        if not os.path.islink(path):
            return os.path.isfile(path)
        target = os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path)))
        return bool(re.match(r"(etc|run|lib|usr/(lib|share))/", os.path.relpath(target, self.machine.root)))

    def files(self, patterns: str) -> str:
        lines = []
        for pattern in patterns.split():
            folder, name = os.path.split(pattern)
            names = [each for each in self.machine.names(folder) if each.endswith(name[1:])] if "*" in name else [name]
            for path in (f"{folder}/{each}" for each in names):
                if self._is_system_file(str(self.machine.path(path))):
                    with contextlib.suppress(FileNotFoundError):
                        lines += self.machine.read(path).splitlines()
        return "\n".join(line.partition("#")[0].strip() for line in lines)

    def names(self, folder: str) -> str:
        lines = []
        for name in self.machine.names(folder):
            path = self.machine.path(f"{folder}/{name}")
            if path.is_symlink():
                lines.append(f"{name} -> {os.readlink(path)}")
            elif name.endswith(".sh") and path.is_file():
                lines.append(f"{name} (sum {zlib.crc32(path.read_bytes()) & 0xFFFF:04x})")
        return "\n".join(lines)

    def presence(self, path: str) -> str | None:
        """In a container with no systemd and no sshd, what is in /run was left there by the image's build."""
        if not self.machine.path(path).exists():
            return ABSENT
        counts = not path.startswith("/run/") or system.has_systemd(self.machine)
        return "present" if counts or "sshd" in system.earlier_process_names(self.machine).values() else None

    def mode(self, path: str) -> str:
        try:
            return stat.filemode(self.machine.path(path).stat().st_mode)
        except FileNotFoundError:
            return ABSENT

    def link(self, path: str) -> str:
        """Follow Debian's alternatives, and nothing that could be on a mount."""
        found = self.machine.path(path)
        if not found.is_symlink():
            return "itself" if os.path.lexists(found) else ABSENT
        target = os.readlink(found)
        return self.link(target) if target.startswith("/etc/alternatives/") and target != path else target

    @functools.cached_property
    def _installed(self) -> dict[str, str]:
        with contextlib.suppress(Unreadable):
            return packages.installed(self.machine)
        return {}

    def packages(self, pattern: str) -> str | None:
        found = filter(re.compile(pattern).fullmatch, self._installed)
        return "\n".join(f"{name} {self._installed[name]}" for name in found) if self._installed else None

    @functools.cached_property
    def _slurmd_limits(self) -> str:
        programs = system.earlier_process_names(self.machine)
        pids = (pid for pid, name in programs.items() if name == "slurmd" and not in_container(self.machine, pid))
        pid = min(pids, key=int, default=None)
        return (pid and self.machine.optional(f"/proc/{pid}/limits")) or ""

    def slurmd_limit(self, name: str) -> str | None:
        found = re.search(rf"(?m)^{name} +\S+ +(\S+)", self._slurmd_limits)
        return found[1] if found else None

    @functools.cached_property
    def _services(self) -> list[list[str]]:
        with contextlib.suppress(Unreadable):
            listing = self.command("systemctl list-units --type=service --plain --no-legend --full") or ""
            return [line.split() for line in listing.splitlines()]
        return []

    def units(self, state: str) -> str | None:
        return "\n".join(row[0] for row in self._services if row[2:3] == [state]) if self._services else None

    def interface(self, name: str) -> str | None:
        routes = map(str.split, self.machine.read("/proc/net/route").splitlines()[1:])
        defaults = sorted((int(route[6]), route[0]) for route in routes if route[1] == route[7] == "00000000")
        return self.machine.read(f"/sys/class/net/{defaults[0][1]}/{name}") if defaults else None

    def command(self, line: str) -> str | None:
        if line.startswith("systemctl") and not system.has_systemd(self.machine):
            return None
        return self.machine.run(*line.split(), at_most=_TOOL_SECONDS).checked()
