"""What the probe is asked to read on a host, before anything is planned for it."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpuready.common import slurm_text
from gpuready.common.errors import GpureadyError
from gpuready.node.software import pyxis
from gpuready.plan.accounting import accounting_role
from gpuready.plan.backup import backup_role, restore
from gpuready.plan.base import base_role
from gpuready.plan.cluster.scope import CLUSTER_ROLES, Scope
from gpuready.plan.drivers import driver_role
from gpuready.plan.elastic import power_save_role
from gpuready.plan.model import (
    JOINING,
    MUNGE_KEY,
    RECORDS_COPY,
    SLURM_CONF,
    SLURMD_DROP_IN,
    TOPOLOGY_CONF,
    UNFINISHED_START,
    Host,
    catalogue,
    conftext,
    systems,
)
from gpuready.plan.monitoring import monitoring_role
from gpuready.plan.slurm import command, fabric_topology, job_disk, job_hooks, pam_adopt_role, slurm_builds, standby
from gpuready.plan.software import apptainer_role, enroot_role, first_steps, images_role, pyxis_role, removal
from gpuready.plan.storage import shared_storage_role
from gpuready.plan.update import upgrade
from gpuready.plan.users import users_role

# Names by their kind: packages, accounts, texts, digests, modes, ports, units, paths, includes.
Evidence = Mapping[str, list[Any]]


def _of_every_host(host: Host) -> Evidence:
    shared = host.settings["gpuready_software_dir"]
    return {
        "packages": [*systems.all_package_names(), *driver_role.PACKAGES],
        "accounts": [host.settings["gpuready_software_owner"]],
        "texts": [
            "/etc/hosts",
            SLURM_CONF,
            TOPOLOGY_CONF,
            slurm_builds.NOTE,
            *enroot_role.SITES_CONFIGS,
            *driver_role.TEXTS,
        ],
        "digests": [
            MUNGE_KEY,
            SLURMD_DROP_IN,
            JOINING,
            "/etc/cloud/cloud.cfg",
            apptainer_role.RECEIPT,
            enroot_role.RECEIPT,
            pyxis.ENTRY,
            *pyxis_role.LUA_FILTER_PLUGINS,
            images_role.LISTING,
            *driver_role.DIGESTS,
        ],
        "units": list(driver_role.UNITS) if host.compute else [],
        "paths": [shared] if shared and host.runs_software else [],
    }


def _of_the_controller(host: Host) -> Evidence:
    return {"texts": [RECORDS_COPY], "digests": [UNFINISHED_START]} if host.control else {}


def _for_slurm(host: Host) -> Evidence:
    packages: list[str] = []
    ports, includes = [6817, 6818], []
    for names in (host.settings["slurm_packages"] or {}).values():
        packages += names or []
    for option, value in host.settings["slurm_conf"].items():
        if "port" in str(option).lower():
            ports += [int(number) for number in re.findall(r"\d+", str(value))]
    if host.control:
        own_lines = conftext.lines(conftext.merge({}, host.settings["slurm_conf"]))
        includes = slurm_text.include_names("\n".join(own_lines))
    packages += [
        name for build in catalogue.of(host.settings)["slurm"]["builds"].values() for name in build["packages"]
    ]
    return {
        "packages": packages,
        "ports": ports,
        "includes": includes,
        "texts": [job_hooks.LIST],
        **standby.evidence(host),
    }


def _for_enroot(host: Host) -> Evidence:
    return {"accounts": [entry["user"] for entry in host.settings["enroot_credentials"]]}


def _for_environments(host: Host) -> Evidence:
    wanted = removal.evidence(host)
    return {**wanted, "texts": [*wanted["texts"], *first_steps.evidence(host)["texts"]]}


# These read their role's settings, which may be wrong.
_BY_ROLE: dict[str, Callable[[Host], Evidence]] = {
    "base": base_role.evidence,
    "slurm": _for_slurm,
    "enroot": _for_enroot,
    "shared_storage": shared_storage_role.evidence,
    "users": users_role.evidence,
    "accounting": accounting_role.evidence,
    "monitoring": monitoring_role.evidence,
    "pam_adopt": pam_adopt_role.evidence,
    "power_save": power_save_role.evidence,
    "environments": _for_environments,
    "images": images_role.evidence,
    "backup": backup_role.evidence,
    "restore": restore.evidence,
}


def probe_request(host: Host, compute_hosts: Sequence[str] = ()) -> dict[str, Any]:
    """`compute_hosts` are those of this run. The first few of them read the whole fabric."""
    asked = _gather(host)
    parts = ["cpu", "memory_mib", "system", "network", "services", "slurm"]
    if host.compute:
        parts += ["gpus", "platform", "rdma_ports"]
    request: dict[str, Any] = {
        "parts": parts,
        "ignore_gpus": host.settings["gpuready_ignore_gpus"],
        "paths": sorted(set(asked["paths"])),
        "units": asked["units"],
        "setup": {
            **{kind: asked[kind] for kind in ("packages", "accounts", "texts", "digests", "modes", "ports")},
            "tools": ["apptainer", "singularity", "enroot", "nvidia-container-cli", "gpg"],
        },
    }
    if host.compute and not host.elastic and (source := _topology_source(host)) != fabric_topology.INVENTORY:
        parts += ["condition", "wiring"]  # the adapters' models tell the fabric's ports from the others
        request["sweep"] = source == fabric_topology.SWITCHES and host.name in compute_hosts[: fabric_topology.SWEEPERS]
    if host.compute:
        request["setup"]["temporary"] = job_disk.named_folders(host)
    if host.control:
        request["controller"] = {"includes": asked["includes"]}
    return request


def _topology_source(host: Host) -> str:
    try:
        return fabric_topology.source(host)
    except GpureadyError:  # the cluster's plan reports it, to the plays that it concerns
        return fabric_topology.INVENTORY


def problems(host: Host, scope: Scope) -> list[str]:
    """Say which wrong settings have kept the probe from being asked for what a role needs."""
    found = []
    for role, wanted in _BY_ROLE.items():
        found += scope.refusals(CLUSTER_ROLES if role in ("base", "slurm") else [role], wanted, host)
    return found


def _gather(host: Host) -> dict[str, list[Any]]:
    wanted = [_of_every_host(host), _of_the_controller(host), upgrade.evidence(host), command.evidence(host)]
    for of_role in _BY_ROLE.values():
        with contextlib.suppress(GpureadyError):  # `problems` reports it, to the plays that it concerns
            wanted.append(of_role(host))
    asked: dict[str, list[Any]] = defaultdict(list)
    for evidence in wanted:
        for kind, names in evidence.items():
            asked[kind] += names
    return asked
