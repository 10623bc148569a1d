"""The versions of the driver, the container toolkit and Slurm, and the fixes that a distribution has added to them."""

from __future__ import annotations

import contextlib
import gzip
import re
import zlib
from fnmatch import fnmatchcase

from gpuready.common.snapshot import Snapshot
from gpuready.common.snapshot.privileged import DRIVER, SLURM, TOOLKIT, Privileged
from gpuready.probe.machine import Machine, Unreadable

# The daemons come first: theirs is the code that runs as root.
_PACKAGES = {
    DRIVER: ("nvidia-kernel-dkms", "nvidia-open-kernel-dkms", "nvidia-kernel-common-*"),
    TOOLKIT: ("nvidia-container-toolkit*", "libnvidia-container-tools"),
    SLURM: ("slurmd", "slurmctld", "slurm-client", "slurm", "slurm-smd"),
}
_TOOLKIT_PROGRAMS = ("nvidia-ctk", "nvidia-container-cli")
_CVE = re.compile(r"CVE-\d{4}-\d+")
_SECONDS = 10


def installed(machine: Machine, snapshot: Snapshot) -> list[Privileged]:
    """It needs the parts gpus and slurm before it."""
    found = []
    if version := snapshot.driver_of("nvidia").version:
        found.append(Privileged(DRIVER, version))
    if program := next(filter(machine.which, _TOOLKIT_PROGRAMS), None):
        found.append(Privileged(TOOLKIT, _toolkit_version(machine, program)))
    if snapshot.slurm:
        found.append(Privileged(SLURM, snapshot.slurm.version))
    listed = _versions(machine, [name for software in found for name in _PACKAGES[software.name]]) if found else []
    for software in found:
        with contextlib.suppress(Unreadable):
            _read_package(machine, software, listed)
    return found


def _toolkit_version(machine: Machine, program: str) -> str | None:
    try:
        said = machine.run(program, "--version", at_most=_SECONDS).stdout
    except Unreadable:
        return None
    version = re.search(r"version:? (\d+\.\d+\.\d+\S*)", said)
    return version[1] if version else None


def _versions(machine: Machine, patterns: list[str]) -> list[tuple[str, str]]:
    """Return the name and version of those that are installed."""
    if machine.which("dpkg-query"):
        query = ["dpkg-query", "-W", "-f", "${Package} ${Version} ${db:Status-Status}\n"]
    else:
        query = ["rpm", "-q", "--queryformat", "%{NAME} %{VERSION} installed\n"]
    try:
        listing = machine.run(*query, *patterns, at_most=_SECONDS).stdout
    except Unreadable:  # then no added fix is known, and upstream's version counts
        return []
    return re.findall(r"(?m)^(\S+) (\S+) installed$", listing)


def _read_package(machine: Machine, software: Privileged, listed: list[tuple[str, str]]) -> None:
    names = _PACKAGES[software.name]
    own = {
        name: version
        for name, version in listed
        if _upstream(version) == software.version and any(fnmatchcase(name, pattern) for pattern in names)
    }
    name = next((name for name in (*names, *own) if name in own), None)
    if name and not machine.which("dpkg-query"):
        changes = machine.run("rpm", "-q", "--changelog", name, at_most=_SECONDS).stdout
        software.patched = sorted(set(_CVE.findall(changes)))
    elif name:
        software.package_version = own[name]
        software.patched = sorted(set(_CVE.findall(_debian_changes(machine, name, _upstream(own[name])))))


def _upstream(package_version: str) -> str:
    return re.split(r"[-+]", package_version.rpartition(":")[2])[0]


def _debian_changes(machine: Machine, package: str, version: str) -> str:
    """Return the entries for this upstream version. The driver's changelog has those of other branches too."""
    try:
        with gzip.open(machine.path(f"/usr/share/doc/{package}/changelog.Debian.gz"), "rb") as file:
            text = file.read().decode(errors="replace")
    except (OSError, EOFError, zlib.error):  # small images leave the documentation out
        return ""
    _, *parts = re.split(r"(?m)^\S+ \((\S+)\) .*urgency=.*$", text)
    return "\n".join(entry for of, entry in zip(parts[::2], parts[1::2]) if _upstream(of) == version)
