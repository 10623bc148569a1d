"""Let a monitoring host that is outside Slurm through a host's firewall. The base role then keeps it admitted."""

from __future__ import annotations

from dataclasses import dataclass

from gpuready.inventory.variables import LEAVING
from gpuready.plan.base import base_role
from gpuready.plan.model import Cluster, Host
from gpuready.plan.model.address import address_of
from gpuready.plan.monitoring.monitoring_role import is_member


@dataclass
class Admission:
    applies: bool
    scraper: str = ""  # its address, or nothing if none is to be admitted any more
    firewall: base_role.Firewall | None = None


def concerns(host: Host) -> bool:
    return bool(host.snapshot and LEAVING not in host.groups and base_role.managed_firewall(host))


def plan(host: Host, cluster: Cluster, server: Host | None) -> Admission:
    """A server that this run has not probed keeps what it has."""
    scraper = ""
    if server and not is_member(server):
        scraper = address_of(server) if server.snapshot else base_role.admitted_scraper(host)
    if scraper == base_role.admitted_scraper(host):
        return Admission(applies=False)
    return Admission(True, scraper, base_role.firewall(host, cluster, scraper))
