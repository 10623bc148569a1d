"""Whether Slurm may be moved to another version."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from gpuready.common import slurm_text
from gpuready.common.errors import InputError
from gpuready.common.slurm_text import reach, release_number
from gpuready.inventory import hostlist
from gpuready.inventory.variables import UPDATING
from gpuready.node.packages.limited import LimitedRepository
from gpuready.node.packages.versions import fits
from gpuready.node.slurm.upgrade import PROGRESS, UpgradePreview
from gpuready.node.steps import AddRepository
from gpuready.plan.model import Cluster, Host, SlurmConfig, plain_path
from gpuready.plan.slurm import slurm_builds, slurm_packages, slurm_role, slurm_versions
from gpuready.probe.kernel import version_key

_RELEASES = [(21, 8), (22, 5), (23, 2), (23, 11), *((year, month) for year in range(24, 100) for month in (5, 11))]


def asked(host: Host) -> str | None:
    """Return the version that the inventory asks this host to move to."""
    version = host.settings["update_slurm_version"]
    if not version:
        return None
    if not re.fullmatch(r"\d\d\.\d\d(\.\d+)?", version) or slurm_text.release(version) not in _RELEASES:
        raise InputError(f'update_slurm_version should be a release such as "25.11", or "25.11.2", not {version!r}.')
    pinned = (host.settings["slurm_repository"] or {}).get("version", "") or ""
    pinned = pinned.partition("-")[0]
    if pinned and not fits(pinned, version) and not fits(version, pinned):
        raise InputError(f"update_slurm_version is {version}, and slurm_repository has the version {pinned}.")
    return str(max(version, pinned, key=len))


def packages(host: Host) -> list[str]:
    return [name for name in slurm_packages.wanted(host) if "munge" not in name]


def backups(host: Host) -> str | None:
    return plain_path("update_backup_dir", host.settings["update_backup_dir"]) if host.control else None


def repository_to_add(host: Host, cluster: Cluster) -> LimitedRepository | None:
    steps = slurm_role.install_plan(host, cluster).repository.steps
    return next((step.repository for step in steps if isinstance(step, AddRepository)), None)


def distance_problem(old: str, new: str) -> str | None:
    have, want = slurm_text.release(old), slurm_text.release(new)
    if not have or not want:
        return f"Cannot tell Slurm's release from {new if have else old!r}."
    if version_key(new) < version_key(old)[: len(version_key(new))]:
        return f"Slurm {old} is newer than {new}, and Slurm cannot be downgraded."
    if (apart := release_number(want) - release_number(have)) <= reach(want):
        return None
    furthest = max((r for r in _RELEASES if 0 < release_number(r) - release_number(have) <= reach(r)), default=None)
    first = f" Go to {furthest[0]}.{furthest[1]:02} first." if furthest else ""
    why = f"they are {apart} releases apart, and {reach(want)} is the most"
    return f"Slurm {old} cannot go straight to {new}: {why}.{first}"


def problems(hosts: list[Host], previews: dict[str, UpgradePreview], config: SlurmConfig) -> dict[str, list[str]]:
    """Return host -> why nothing may be upgraded. `previews` has the hosts of this run."""
    wanted = {host.name: asked(host) for host in hosts}
    if len(set(wanted.values())) > 1:
        return {
            name: [f"update_slurm_version is {v or 'not set'}. All hosts need the same."] for name, v in wanted.items()
        }
    controller = next(host for host in hosts if host.control)
    found = {}
    for host in hosts:
        if host.name not in previews:
            continue
        preview, version = previews[host.name], wanted[host.name] or ""
        if problem := preview.version and distance_problem(preview.version, version):
            found[host.name] = [problem]
            continue
        found[host.name] = list(preview.problems)
        if not preview.pending:
            continue
        found[host.name] += _host_problems(host, preview, version, config)
        if host.control and (standby := [h.name for h in hosts if h.standby and h.name not in previews]):
            found[host.name].append(f"Both controllers must be upgraded in one run. Add {standby[0]} to --limit.")
        if controller.name not in previews:
            theirs = (host.seen.slurm and host.seen.slurm.config.get("slurm_version")) or "silent"
            if slurm_text.release(theirs) != slurm_text.release(version):
                found[host.name].append(
                    f"The controller goes first, and is {theirs}. Add {controller.name} to --limit."
                )
    return found


def _host_problems(host: Host, preview: UpgradePreview, version: str, config: SlurmConfig) -> Iterator[str]:
    release, target = slurm_text.release(version), preview.target or version
    if preview.under_way and slurm_text.release(preview.under_way) != release:
        yield f"An upgrade to {preview.under_way} is unfinished. Finish that first."
    yield from slurm_versions.problems(host, target, config)
    live = slurm_versions.problems(host, target, replace(config, files=preview.configs))
    yield from (f"{problem} Then run site.yml, before the upgrade." for problem in live)
    if release != slurm_text.release(preview.version or ""):
        yield from _plugin_problems(host, preview, target)
    if preview.jobs_from and distance_problem(preview.jobs_from, version):
        yield f"Jobs that began under Slurm {preview.jobs_from} still run, and {target} would end them. Wait for them."
    yield from _peer_problems(preview, version, target)


def _plugin_problems(host: Host, preview: UpgradePreview, target: str) -> Iterator[str]:
    """A SPANK plugin works only with the release that it was built for."""
    if "spank_pyxis.so" in preview.plugins or (host.seen.slurm and host.seen.slurm.pyxis):
        yield (
            f"Pyxis is built for Slurm {preview.version}, and under {target} it would stop every job. Run site.yml "
            "with pyxis_enabled: false, upgrade, and run site.yml with a Pyxis for the new release."
        )
    if others := [name for name in preview.plugins if name != "spank_pyxis.so"]:
        yield f"plugstack.conf requires {', '.join(others)}, built for this release. Take that out for the upgrade."


def _peer_problems(preview: UpgradePreview, version: str, target: str) -> Iterator[str]:
    """Name the nodes, and a slurmdbd elsewhere, that the new controller could not work with."""
    by_version: dict[str, list[str]] = {}
    for name, theirs in preview.others.items():
        by_version.setdefault(theirs, []).append(name)
    for theirs, names in by_version.items():
        if version_key(theirs) < version_key(version) and distance_problem(theirs, version):
            yield f"{hostlist.fold(names)} has Slurm {theirs}, which a controller with {target} does not serve."
    if preview.foreign_dbd is not None and version_key(preview.foreign_dbd)[:2] < version_key(version)[:2]:
        has = f"is {preview.foreign_dbd}" if preview.foreign_dbd else "does not answer"
        yield f"slurmdbd runs on another host, and {has}. Upgrade it to {version} first."


def evidence(host: Host) -> dict[str, list[str]]:
    return {"texts": [PROGRESS] if host.control else []}


def unasked(host: Host) -> list[str]:
    """For site.yml's preflight: refuse to disturb an upgrade, or to have packages of other names replace Slurm."""
    if '"installed": false' in host.setup.texts.get(PROGRESS, "") and UPDATING not in host.groups:
        return ["an upgrade of Slurm has stopped halfway, and its daemons must not be started. Run update.yml again."]
    version = host.setup.slurm_version or (host.seen.slurm and host.seen.slurm.version)
    if UPDATING in host.groups or not version or not host.in_a_cluster:
        return []
    build, noted = slurm_builds.of(host), slurm_builds.noted(host)
    if noted and not build and not slurm_builds.is_the_sites(host):
        return [f"its Slurm is {noted.split()[0]}'s, and gpuready moves none back to the system's. Unset slurm_source."]
    clients = packages(replace(host, groups=[]))
    has_clients = not clients or any(name in host.setup.packages for name in clients)
    if build:
        # On RHEL all builds have the same names, so the repository alone would move Slurm at the next upgrade.
        if (has_clients and build.choice == noted) or slurm_text.release(build.release) == slurm_text.release(version):
            return []
        return [
            f"{build.name}'s Slurm {build.release} would replace its Slurm {version}, with no backup. Run update.yml "
            "with update_slurm_version."
        ]
    if has_clients:
        return []
    source = host.settings["slurm_repository"] or {}
    if not (source or host.settings["slurm_packages"]):
        if not any(name.startswith("slurm-smd") for name in host.setup.packages):
            return []  # the distribution's client is about to join its daemons
    elif slurm_text.release(source.get("version") or "") == slurm_text.release(version):
        return []
    return [
        f"{', '.join(clients)} would replace its Slurm {version}, with no backup and maybe by another release. "
        "Run update.yml with update_slurm_version set to the release that the repository has."
    ]
