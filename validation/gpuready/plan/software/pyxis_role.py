"""What the pyxis role puts on one host."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from gpuready.common import slurm_text
from gpuready.common.errors import InputError
from gpuready.inventory.variables import Settings
from gpuready.node.software import pyxis
from gpuready.node.steps import InstallOnePackage, Step
from gpuready.plan.model import Cluster, Host, catalogue, sources, systems
from gpuready.plan.slurm import slurm_builds, slurm_packages
from gpuready.probe.kernel import version_key

NO_TASK_PROLOG = (
    "slurm.conf has no TaskProlog, so outside containers only login shells and modules apply profiles. Slurm 24.11 "
    "before 24.11.7 and 25.05 before 25.05.2 fail every Pyxis task if it has one, so it is left out there."
)
LUA_FILTER_PLUGINS = [
    "/usr/lib64/slurm/cli_filter_lua.so",
    *(
        f"/usr/lib/{arch}-linux-gnu/{folder}/cli_filter_lua.so"
        for arch in systems.ARCHITECTURES
        for folder in ("slurm", "slurm-wlm")
    ),
]


def has_source(host: Host) -> bool:
    return bool(host.settings["pyxis_packages"] or host.settings["pyxis_repository"])


def wanted(host: Host) -> bool:
    given = host.settings["pyxis_enabled"]
    return has_source(host) if given is None else bool(given)


def breaks_under_task_prolog(hosts: list[Host]) -> bool:
    """Some releases start a TaskProlog through slurmstepd, whose libraries are not in a task's container."""
    seen = [host for host in hosts if host.snapshot and host.seen.setup]
    sites_own = any(
        host.seen.slurm and host.seen.slurm.pyxis and pyxis.ENTRY not in host.setup.digests for host in seen
    )
    if not sites_own and not any(wanted(host) for host in hosts if host.runs_software):
        return False
    for host in (host for host in seen if host.compute or host.control):
        version = slurm_packages.expected_version(host) or (host.settings["slurm_repository"] or {}).get("version")
        numbers = version_key(version or "24.11")[:3]  # until it is known, be safe
        if [24, 11] <= numbers < [24, 11, 7] or [25, 5] <= numbers < [25, 5, 2]:
            return True
    return False


def can_filter_in_lua(hosts: list[Host]) -> bool:
    """A site may have built Slurm without Lua, and every sbatch and srun fails over a filter that cannot load."""
    for host in hosts:
        if host.snapshot and host.seen.setup and slurm_builds.is_the_sites(host):
            is_deb = systems.of(host.system).family.manager == "apt"
            will_have_it = is_deb and not slurm_builds.has_slurm(host)  # Slurm's packaging for Debian requires Lua
            if not will_have_it and host.setup.digests.keys().isdisjoint(LUA_FILTER_PLUGINS):
                return False
    return True


def notes(hosts: list[Host]) -> list[str]:
    undecided = all(host.settings["pyxis_enabled"] is None and not has_source(host) for host in hosts)
    seen = [host for host in hosts if host.snapshot and host.runs_software]
    if not (undecided and seen):
        return []
    lacking = next((host for host in seen if not _released_for(host)), None)
    how = _what_to_bring(lacking) if lacking else "To give srun --container-image, set pyxis_enabled: true."
    return [f"Pyxis is off. {how} pyxis_enabled: false hides this note."]


def _slurm_release(host: Host) -> str | None:
    """A login node has no daemon to tell it, and a client's package does."""
    clients = (host.setup.packages.get(name) for name in slurm_packages.wanted(host) if "slurm" in name)
    pinned = (host.settings["slurm_repository"] or {}).get("version")
    known = (host.setup.slurm_version and slurm_packages.expected_version(host), *clients)
    release = slurm_text.release(
        next(filter(None, known), None) or slurm_packages.expected_version(host) or pinned or ""
    )
    return f"{release[0]}.{release[1]:02}" if release else None


def _released_for(host: Host) -> str | None:
    """Return the host's Slurm release, if the catalogue has a Pyxis for that and for its system."""
    known, release = catalogue.of(host.settings)["pyxis"], _slurm_release(host)
    return release if systems.name_of(host.system) in known["runs_on"] and release in known["releases"] else None


def _what_to_bring(host: Host) -> str:
    system, release = systems.name_of(host.system), _slurm_release(host)
    slurm, kind = (
        f"Slurm {release}" if release else "your Slurm",
        "deb" if systems.of(host.system).family.manager == "apt" else "rpm",
    )
    return (
        f"No released Pyxis fits {slurm} on {system}. Build its {kind} on {system}, with the headers of "
        f"{slurm} (https://github.com/NVIDIA/pyxis#installation). Set pyxis_packages to that file."
    )


def _released(host: Host) -> list[Step]:
    if not (release := _released_for(host)):
        raise InputError(f"pyxis_enabled is set. {_what_to_bring(host)}")
    known = catalogue.of(host.settings)["pyxis"]
    places = [
        catalogue.repository("pyxis", known["url"], known["key"], known["fingerprint"], s) for s in known["suites"]
    ]
    if not places:
        raise InputError("gpuready_catalogue.pyxis.suites is empty.")
    (name,) = catalogue.package_names([known["package"]])
    return [*sources.gpg(host), InstallOnePackage(places[0], [place.suite for place in places], name, release)]


@dataclass
class PyxisSettings:
    packages: list[str]
    options: list[str]  # each NAME=VALUE
    runtime_path: str

    @classmethod
    def parse(cls, settings: Settings) -> PyxisSettings:
        given = {"container_scope": "job", **settings["pyxis_options"]}
        return cls(
            packages=settings["pyxis_packages"] or ["nvslurm-plugin-pyxis"],
            options=[_option(name, value) for name, value in given.items() if value is not None],
            runtime_path=str(given.get("runtime_path") or "/run/pyxis"),
        )


def _option(name: str, value: object) -> str:
    option = f"{name}={int(value) if isinstance(value, bool) else value}"
    if not re.fullmatch(r"\w+=[^\s#]+", option):
        raise InputError(f"pyxis_options: {option!r} must be one word.")
    return option


@dataclass
class PyxisPlan:
    applies: bool
    enable: bool
    disable: bool
    include_folder: bool
    control: bool
    compute: bool
    repository: sources.SiteRepository = field(default_factory=sources.SiteRepository)
    install: list[Step] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    runtime_path: str = ""


def plan(host: Host, cluster: Cluster) -> PyxisPlan:
    enable = wanted(host) and host.runs_software
    disable = not wanted(host) and pyxis.ENTRY in host.setup.digests
    include_folder = _includes_folder(host, cluster)
    planned = PyxisPlan(
        applies=enable or disable or include_folder,
        enable=enable,
        disable=disable,
        include_folder=include_folder,
        control=host.control,
        compute=host.compute,
    )
    if enable:
        _require_that_it_can_work(host, cluster)
        settings = PyxisSettings.parse(host.settings)
        own = has_source(host)
        planned.install = sources.packages(host, cluster, "pyxis", settings.packages) if own else _released(host)
        planned.repository = sources.repository(host, "pyxis")
        planned.options, planned.runtime_path = settings.options, settings.runtime_path
    return planned


def _includes_folder(host: Host, cluster: Cluster) -> bool:
    """With configless Slurm, the controller's plugstack.conf serves the compute nodes."""
    if host.runs_slurmctld:
        return cluster.pyxis
    return wanted(host) and not (host.compute and cluster.slurm.configless)


def _require_that_it_can_work(host: Host, cluster: Cluster) -> None:
    if host.settings["enroot_enabled"] is False and "enroot" not in host.setup.tools:
        raise InputError("Pyxis needs Enroot, and enroot_enabled is off.")
    if "plugstackconfig" in cluster.slurm.options:
        raise InputError(f"Pyxis is added to {pyxis.PLUGSTACK}, so slurm_conf must not set PlugStackConfig.")
