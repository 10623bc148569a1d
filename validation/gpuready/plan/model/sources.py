"""Where software comes from: a repository, a URL, or a file on the control machine."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuready.common.errors import InputError
from gpuready.node.packages.limited import LimitedRepository
from gpuready.node.packages.repository import Repository
from gpuready.node.steps import AddRepository, InstallPackages, Step
from gpuready.node.work import Download
from gpuready.plan.model import Cluster, Host, Upload, catalogue, systems

_REPOSITORIES = ("slurm", "enroot", "pyxis")
_SLURM_PACKAGES = ("*slurm*", "*munge*", "*pmix*", "libpmi*", "libjwt*")
_CONTAINER_PACKAGES = ("enroot*", "*pyxis*")
_NAME = re.compile(r"\w[\w.+-]*(=[\w.+:~-]+)?")


def is_url(source: str) -> bool:
    return "://" in source


def is_file(package: str) -> bool:
    return not is_url(package) and ("/" in package or package.endswith((".deb", ".rpm")))


def find(given: str, folder: Path | None, sha256: str | None = None) -> Upload:
    """A relative path starts from the inventory's folder. A declared checksum is verified on the node."""
    path = (folder or Path.cwd()) / Path(given).expanduser()
    if not path.is_file() or not os.access(path, os.R_OK):
        raise InputError(f"The control machine has no readable file {path}.")
    if not sha256:
        with open(path, "rb") as opened:
            sha256 = hashlib.file_digest(opened, "sha256").hexdigest()
    return Upload(str(path), sha256)


def refuse_credentials(what: str, url: str) -> None:
    if re.search(r"//[^/]*@|/t/", url):  # conda puts a token after /t/
        raise InputError(f"{what} must hold no password or token, as every user could read it.")


def download(variable: str, source: str, cluster: Cluster, sha256: str | None = None) -> Download:
    """A URL may end in #sha256=CHECKSUM."""
    if not is_url(source):
        return Download(os.path.basename(source), None, cluster.uploads[source].sha256)
    url, _, fragment = source.partition("#")
    sha256 = (sha256 or fragment).removeprefix("sha256=").lower() or None
    if not re.fullmatch(r"https?://[\w.:\[\]-]+/[\w.~%+/:=-]+", url):
        shown = re.sub(r"//.*@", "//...@", url.partition("?")[0])
        raise InputError(f"{variable}: {shown!r} must be a plain http or https URL, with no credentials or query.")
    if not re.fullmatch(r"[0-9a-f]{64}", sha256 or "") and (sha256 or url.startswith("http:")):
        raise InputError(f"{variable}: end {url} with #sha256= and the file's checksum, 64 hex digits.")
    return Download(url.rpartition("/")[2], url, sha256)


def packages(host: Host, cluster: Cluster, role: str, wanted: list[str]) -> list[Step]:
    distribution, variable = systems.of(host.system), f"{role}_packages"
    names = [entry for entry in wanted if not is_url(entry) and not is_file(entry)]
    for name in names:
        if not _NAME.fullmatch(name):
            raise InputError(f"{variable}: {name!r} is not NAME, NAME=VERSION, a URL or a file.")
    files = [download(variable, entry, cluster) for entry in wanted if entry not in names]
    manager = distribution.family.manager
    if wrong := [entry.name for entry in files if entry.name.endswith(".rpm" if manager == "apt" else ".deb")]:
        raise InputError(f"{variable}: {manager} cannot install {', '.join(wrong)}.")
    files_variable = variable if host.settings.get(variable) else f"gpuready_catalogue.{role}.url"
    return [InstallPackages(role, manager, names, files, files_variable, distribution.needs_epel)] if wanted else []


def released(host: Host, program: str) -> list[str]:
    """Return the URLs of the packages that the program's makers release for this system, if there are any."""
    known, manager = catalogue.of(host.settings)[program], systems.of(host.system).family.manager
    names = known["systems"].get(systems.name_of(host.system)) or known[manager]
    arch = known["architectures"][manager].get(host.system.arch)
    files = [catalogue.fill(name, version=known["version"], arch=arch) for name in names if arch]
    folder = catalogue.fill(known["url"], version=known["version"]).rstrip("/")
    return [f"{folder}/{name}#{known['sha256'].get(name, '')}" for name in files]


@dataclass
class SiteRepository:
    """What adds a repository: the steps, and then files that go with it."""

    steps: list[Step] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)


def gpg(host: Host) -> list[Step]:
    """Return what installs gpg, which checks a key that is fetched."""
    manager = systems.of(host.system).family.manager
    return (
        []
        if "gpg" in host.setup.tools
        else [InstallPackages("gpg", manager, ["gpg" if manager == "apt" else "gnupg2"])]
    )


def limited(host: Host, of: Repository, supplies: list[str], series: dict[str, str]) -> LimitedRepository:
    """Describe one of the catalogue's repositories."""
    for release in series.values():
        if not re.fullmatch(r"\d+(\.\d+)*", release):
            raise InputError(f"gpuready_catalogue: the release {release!r} of {of.name} should be numbers and dots.")
    manager = systems.of(host.system).family.manager
    return LimitedRepository(
        of.name, manager, of.url, of.suite, ["main"], supplies, series, key_url=of.key_url, fingerprint=of.fingerprint
    )


def repository(host: Host, role: str) -> SiteRepository:
    variable = f"{role}_repository"
    given = host.settings[variable]
    if not given:
        return SiteRepository()
    roles = [other for other in _REPOSITORIES if _same_place(host.settings[f"{other}_repository"], given)]
    if role != roles[0]:  # apt stops working if two entries for one place name different keys
        return SiteRepository()
    url, suite, components = given["url"], given["suite"], given["components"]
    if any(re.search(r"\s", word) for word in (url, suite, *components)):
        raise InputError(f"{variable}: url, suite and each component must be one word.")
    manager = systems.of(host.system).family.manager
    added = LimitedRepository(role, manager, url, suite, components, _supplies(host, roles))
    for later in _REPOSITORIES[_REPOSITORIES.index(role) + 1 :]:
        if (theirs := host.settings[f"{later}_repository"]) and "*" not in theirs["supplies"]:
            added.limited_next.append(later)
    if given["key_url"] and not given["key"]:
        added.key_url = given["key_url"]
        added.fingerprint = catalogue.repository(role, added.key_url, added.key_url, given["fingerprint"]).fingerprint
        return SiteRepository([*gpg(host), AddRepository(added)])
    if "BEGIN PGP PUBLIC KEY BLOCK" not in (given["key"] or ""):
        raise InputError(f"{variable}: give key_url, or as key the text of an ASCII-armoured public key.")
    added.key = given["key"].strip() + "\n"
    return SiteRepository([AddRepository(added)])


def _same_place(one: dict[str, Any] | None, other: dict[str, Any]) -> bool:
    return bool(one and (one["url"], one["suite"]) == (other["url"], other["suite"]))


def _supplies(host: Host, roles: list[str]) -> list[str]:
    """`roles` are those that name the repository. What the inventory asks for by name may be in any of the site's."""
    settings, patterns, named = host.settings, list(_CONTAINER_PACKAGES), []
    for role in ("apptainer", "enroot", "pyxis"):
        with contextlib.suppress(InputError):  # a wrong setting of a role that is not in this play
            named += settings[f"{role}_packages"]
    if "slurm" in roles:
        patterns += _SLURM_PACKAGES
        for names in (*(settings["slurm_packages"] or {}).values(), settings["accounting_packages"]):
            named += names or []
    patterns += [name.partition("=")[0] for name in named if _NAME.fullmatch(name) and not is_file(name)]
    for role in roles:
        for pattern in settings[f"{role}_repository"]["supplies"]:
            if not re.fullmatch(r"[\w*][\w.+*-]*", pattern):
                raise InputError(
                    f"{role}_repository: {pattern!r} in supplies is not a package's name, with or without *."
                )
            patterns.append(pattern)
    return list(dict.fromkeys(patterns))
