"""Add a repository that may supply only what it is added for."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from typing import Optional

from gpuready.node.managed import HEADER
from gpuready.node.packages import apt_apart, apt_pins, apt_sources, keys
from gpuready.node.packages.apt import Apt
from gpuready.node.packages.apt_sources import Source
from gpuready.node.work import Work
from gpuready.probe.machine import Machine


@dataclass
class LimitedRepository:
    name: str  # in the names of its files
    manager: str
    url: str
    suite: str
    components: list[str]
    supplies: list[str]  # patterns for the names of packages
    series: dict[str, str] = field(default_factory=dict)  # more patterns, each with the one release to take: 25.11
    key: Optional[str] = None  # its text, if it is not to be fetched
    key_url: str = ""
    fingerprint: Optional[str] = None
    priority: int = 10  # dnf's. The lowest wins, and the system's repositories have 99
    limited_next: list[str] = field(default_factory=list)  # the names of ours that get their own limits after this one


def key_path(name: str, manager: str) -> str:
    if manager == "apt":
        return f"{keys.APT_FOLDER}/gpuready-{name}.asc"
    return f"/etc/pki/rpm-gpg/RPM-GPG-KEY-gpuready-{name}"


def source_path(name: str, manager: str) -> str:
    if manager == "apt":
        return f"{apt_sources.FOLDER}/gpuready-{name}.sources"
    return f"/etc/yum.repos.d/gpuready-{name}.repo"


def add(work: Work, repository: LimitedRepository) -> None:
    """The source is written last, so that it is never there without its key and its limits."""
    path, key = source_path(repository.name, repository.manager), key_path(repository.name, repository.manager)
    text = _source_text(work.machine, repository)
    if text and repository.key:
        work.remove(f"{key}.origin")
        work.write(key, repository.key)
    elif text:
        keys.keep(work, key, repository.key_url, repository.fingerprint)
    if repository.manager == "apt":
        _write_pins(work, repository, ours=bool(text))
    if text:
        work.write(path, text)
    else:
        work.remove(path)


def trial_files(machine: Machine, repository: LimitedRepository) -> dict[str, str]:
    """Return path -> text of the source and its key, for `PackageManager.trial`."""
    if not (text := _source_text(machine, repository)):
        return {}
    return {
        source_path(repository.name, repository.manager): text,
        key_path(repository.name, repository.manager): repository.key
        or keys.fetch(machine, repository.key_url, repository.fingerprint),
    }


def _source_text(machine: Machine, repository: LimitedRepository) -> str:
    """Return nothing if the host has the repository already: apt stops if two entries name different keys."""
    if repository.manager == "dnf":
        return _dnf_section(repository)
    source = _apt_source(machine, repository)
    if source.place in {other.place for other in _other_sources(machine, repository)}:
        return ""
    return HEADER + source.stanza()


def _dnf_section(repository: LimitedRepository) -> str:
    names = [*repository.supplies, *(f"{pattern}-{release}.*" for pattern, release in repository.series.items())]
    return (
        f"{HEADER}[gpuready-{repository.name}]\nname={repository.name}\nbaseurl={repository.url}\ngpgcheck=1\n"
        f"gpgkey=file://{key_path(repository.name, 'dnf')}\npriority={repository.priority}\n"
        f"includepkgs={','.join(names)}\n"
    )


def _apt_source(machine: Machine, repository: LimitedRepository) -> Source:
    components = () if repository.suite.endswith("/") else tuple(repository.components)  # a flat one has none
    return Source(repository.url, repository.suite, components, str(machine.path(key_path(repository.name, "apt"))))


def _other_sources(machine: Machine, repository: LimitedRepository) -> list[Source]:
    return apt_sources.of_the_site(machine, source_path(repository.name, "apt"))


def _write_pins(work: Work, repository: LimitedRepository, ours: bool) -> None:
    """The file notes what it was made for, so that the repository is asked for its names only after a change."""
    machine, path = work.machine, apt_pins.REPOSITORY_PINS.format(name=repository.name)
    digest = hashlib.sha256(repr((replace(repository, key=None), ours)).encode()).hexdigest()[:16]
    head = f"{HEADER}# For the settings {digest}\n"
    if (machine.optional(path) or "").startswith(head.rstrip()):
        return
    if work.check:
        work.change(f"write {path}")
        return
    stanzas = [apt_pins.only_series(pattern, release) for pattern, release in repository.series.items()]
    if ours:
        source = _apt_source(machine, repository)
        release = apt_apart.verify(machine, source, machine.read(key_path(repository.name, "apt")) + "\n")
        Apt(machine).read_indexes()
        later_keys = [str(machine.path(key_path(name, "apt"))) for name in repository.limited_next]
        others = [other for other in _other_sources(machine, repository) if other.signed_by not in later_keys]
        pin = apt_apart.pin_for(machine, source, release, others)
        stanzas += apt_pins.limits(pin, [*repository.supplies, *repository.series], apt_pins.NEVER)
    work.write(path, head + "\n".join(stanzas))
