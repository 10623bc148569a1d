"""Checks of what an admin sets: across the cluster, in Slurm, on the host, and as a job sees it."""

from __future__ import annotations

from gpuready.checks.configuration import access, clocks, cluster, containers, host, in_jobs, resources
from gpuready.checks.model import Check

CHECKS: tuple[Check, ...] = (
    clocks.clock,
    cluster.peer_names,
    cluster.accounts,
    cluster.auth,
    cluster.version,
    cluster.config,
    resources.resources,
    resources.autodetect,
    resources.gres_types,
    resources.gres_cores,
    resources.gres_flags,
    resources.proctrack,
    host.logind,
    access.ssh,
    host.settings,
    containers.namespaces,
    containers.enroot_hook,
    containers.rocm,
)
IN_JOBS: tuple[Check, ...] = (in_jobs.limits, in_jobs.masks, in_jobs.modules, in_jobs.conda, in_jobs.interface)
