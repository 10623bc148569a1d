"""Which of the catalogue's released builds a host's Slurm is, if any.

Only a new cluster is given one unasked. A host that has Slurm keeps its source, and a new host follows its cluster.
A choice is written as the build's name and release, such as `microsoft 25.11`. An empty one is no build.
"""

from __future__ import annotations

from dataclasses import dataclass

from gpuready.common import slurm_text
from gpuready.common.errors import InputError, suggestion
from gpuready.common.records import Record
from gpuready.inventory import hostlist
from gpuready.inventory.variables import UPDATING
from gpuready.node.packages.repository import Repository
from gpuready.plan.model import STATE_FOLDER, Host, catalogue, systems

NOTE = f"{STATE_FOLDER}/slurm-build"  # the host's choice
AUTO, DISTRIBUTION = "auto", "distribution"
_CLIENTS = ("slurm-client", "slurm-smd-client")


@dataclass(frozen=True)
class Build:
    name: str
    release: str
    repository: Repository
    packages: list[str]  # its own PMIx, if it has one

    @property
    def choice(self) -> str:
        return f"{self.name} {self.release}"


def is_the_sites(host: Host) -> bool:
    return bool(host.settings["slurm_repository"] or host.settings["slurm_packages"])


def noted(host: Host) -> str:
    return host.setup.texts.get(NOTE, "").strip()


def has_slurm(host: Host) -> bool:
    is_red_hat = systems.of(host.system).family is systems.RED_HAT  # Debian's `slurm` is a network monitor
    packaged = any(name in host.setup.packages for name in (["slurm"] if is_red_hat else _CLIENTS))
    return packaged or bool(host.setup.slurm_version) or host.in_a_cluster


def offered(host: Host) -> list[str]:
    """Return the names of the builds that exist for this host's system."""
    system, builds = systems.name_of(host.system), catalogue.of(host.settings)["slurm"]["builds"]
    return [
        name
        for name, build in builds.items()
        if host.system.arch in build["systems"].get(system, {}).get("architectures", [])
    ]


def of(host: Host) -> Build | None:
    asked = _asked(host)
    if asked == DISTRIBUTION or is_the_sites(host):
        return None
    if asked != AUTO:
        return _build(host, asked)
    name = (noted(host) if noted(host) or has_slurm(host) else host.clusters_slurm).partition(" ")[0]
    return _build(host, name) if name in offered(host) else None


def choose(hosts: list[Host], controller: Host, stored: Record | None) -> str:
    """Return the cluster's choice, for the hosts that have no Slurm yet. `stored` is the controller's record."""
    probed = sorted((host for host in hosts if host.snapshot), key=lambda host: not host.control)
    if stored and not controller.snapshot:
        return stored.kept.slurm_build
    if witness := next((host for host in probed if noted(host) or has_slurm(host)), None):
        return noted(witness)
    if stored and any(not host.snapshot and not host.elastic for host in hosts):
        return stored.kept.slurm_build
    if not probed or is_the_sites(probed[0]):
        return ""
    # The controller's Slurm must be the newest, so a build that it cannot have is of no use.
    defaults = [name for name in dict.fromkeys(map(_default, probed)) if all(_serves(name, host) for host in probed)]
    wanted = [_asked(probed[0]), *defaults]
    name = next((name for name in wanted if name == DISTRIBUTION or name in offered(probed[0])), DISTRIBUTION)
    return "" if name == DISTRIBUTION else f"{name} {_entry(probed[0], name)['release']}"


def _serves(name: str, host: Host) -> bool:
    """Say whether a controller of this build would talk to the host, which may be left with its system's Slurm."""
    if not name or name in offered(host) or is_the_sites(host) or _asked(host) not in (AUTO, DISTRIBUTION):
        return True
    newest = slurm_text.release(str(_entry(host, name)["release"]))
    own = slurm_text.release(systems.of(host.system).slurm_version or "")
    if not (newest and own):
        return True
    return slurm_text.release_number(newest) - slurm_text.release_number(own) <= slurm_text.reach(newest)


def warnings(hosts: list[Host]) -> list[str]:
    """Name the hosts that are about to get a Slurm for which the default would have been another."""
    names = [
        host.name
        for host in hosts
        if _default(host) and _asked(host) == AUTO and not (is_the_sites(host) or has_slurm(host) or of(host))
    ]
    if not names:
        return []
    return [
        f"{hostlist.fold(names)}: Slurm comes from the distribution, whose release is no longer maintained and has "
        "published holes. For another, see slurm_source and slurm_repository."
    ]


def advice(host: Host) -> str:
    """Say where this host can get a newer Slurm."""
    if names := offered(host):
        return f"Set slurm_source to {' or '.join(names)}, or slurm_repository to your own"
    return "Set slurm_repository to one with a newer Slurm"


def _asked(host: Host) -> str:
    asked: str = host.settings["slurm_source"]
    known = [AUTO, DISTRIBUTION, *catalogue.of(host.settings)["slurm"]["builds"]]
    if asked not in known:
        raise InputError(f"slurm_source is {asked!r}, and none of {', '.join(known)}.{suggestion(asked, known)}")
    if asked != AUTO and (host.settings["slurm_repository"] or (asked != DISTRIBUTION and is_the_sites(host))):
        raise InputError(f"slurm_source is {asked}, and slurm_repository or slurm_packages is set. Choose one.")
    return asked


def _default(host: Host) -> str:
    return str(catalogue.of(host.settings)["slurm"]["default"].get(systems.name_of(host.system), ""))


def _entry(host: Host, name: str) -> catalogue.Table:
    entry: catalogue.Table = catalogue.of(host.settings)["slurm"]["builds"][name]
    return entry


def _build(host: Host, name: str) -> Build:
    system, entry = systems.name_of(host.system), _entry(host, name)
    if name not in offered(host):
        raise InputError(f"slurm_source is {name}, which has no Slurm for {system} on {host.system.arch}.")
    place = entry["systems"][system]
    url = f"{entry['url'].rstrip('/')}/{place.get('folder', '')}"
    repository = catalogue.repository("slurm", url, entry["key"], entry["fingerprint"], place.get("suite", "stable"))
    return Build(name, _release(host, name), repository, catalogue.package_names(entry["packages"]))


def _release(host: Host, name: str) -> str:
    if UPDATING in host.groups and (version := host.settings["update_slurm_version"]):
        return ".".join(version.split(".")[:2])
    for choice in (noted(host), host.clusters_slurm):
        if choice.startswith(f"{name} "):
            return choice.partition(" ")[2]
    return str(_entry(host, name)["release"])
