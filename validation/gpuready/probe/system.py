"""The operating system and its services."""

from __future__ import annotations

import contextlib
import os
import pwd
import re
from collections.abc import Iterable, Iterator

from gpuready.common.snapshot import System, Unit
from gpuready.probe.machine import Machine

TIME_UNITS = ("chrony", "chronyd", "ntp", "ntpd", "ntpsec", "systemd-timesyncd")
_UNITS = ("munge", "slurmctld", "slurmd", "systemd-logind", *TIME_UNITS)


def has_systemd(machine: Machine) -> bool:
    return machine.path("/run/systemd/system").is_dir()


def hostname(machine: Machine) -> str:
    stored = None if machine.live else machine.optional("/etc/hostname")
    return machine.optional("/proc/sys/kernel/hostname") or stored or os.uname().nodename


def describe(machine: Machine) -> System:
    release = dict(re.findall(r'^(\w+)="?([^"\n]*)', machine.optional("/etc/os-release") or "", re.MULTILINE))
    return System(
        os_id=release.get("ID", "unknown"),
        os_version=release.get("VERSION_ID") or release.get("VERSION_CODENAME", "unknown"),
        arch=machine.architecture(),
        kernel=machine.kernel_release(),
        cgroup_version=2 if machine.path("/sys/fs/cgroup/cgroup.controllers").exists() else 1,
        systemd=has_systemd(machine),
        login_user=_login_user(),
        root=os.getuid() == 0,
    )


def _login_user() -> str:
    if os.getuid() == 0:
        return os.environ.get("SUDO_USER", "root")
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run as a bare number
        return str(os.getuid())


def services(machine: Machine, more: Iterable[str] = ()) -> dict[str, Unit]:
    """Return the state of the installed units that we care about."""
    if not has_systemd(machine):
        return {}
    units = [*_UNITS, *more]
    names = [name if name.endswith(".timer") else f"{name}.service" for name in units]
    shown = machine.run("systemctl", "show", "--property=LoadState,ActiveState,UnitFileState", *names).checked()
    return {
        name: Unit("ActiveState=active" in lines, "UnitFileState=enabled" in lines)
        for name, lines in zip(units, map(str.splitlines, shown.split("\n\n")))
        if "LoadState=not-found" not in lines
    }


def open_files(machine: Machine, pid: str) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for descriptor in machine.names(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):  # it may have been closed since
                yield os.readlink(machine.path(f"/proc/{pid}/fd/{descriptor}"))


def process_names(machine: Machine) -> dict[str, str]:
    """Return pid -> program."""
    names = {pid: machine.optional(f"/proc/{pid}/comm") or "" for pid in machine.names("/proc") if pid.isdigit()}
    machine.notes["processes"] = names
    return names


def earlier_process_names(machine: Machine) -> dict[str, str]:
    """Return them as this probe last saw them, which is recent enough to find a daemon. A node has thousands."""
    return machine.notes.get("processes") or process_names(machine)


def libraries(machine: Machine) -> set[str]:
    """Return the names in the loader's cache."""
    return set(re.findall(r"(?m)^\s+(\S+) \(", machine.run("ldconfig", "-p").checked()))
