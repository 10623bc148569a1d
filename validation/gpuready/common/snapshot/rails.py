"""Which of a node's RDMA ports are the fabric's. The others are for storage or management, or just came with it."""

from __future__ import annotations

from typing import Any

from gpuready.common.snapshot import PortPurpose, RdmaPort, fabrics
from gpuready.common.snapshot.condition import PortState

_ROCE_GBPS = 100  # unless it is declared, a slower Ethernet port is taken for the node's ordinary network


def declared(expect: dict[str, Any], fabric: str) -> bool:
    return bool(expect.get("rdma_ports") or expect.get("rdma_gbps")) or fabric in fabrics.RDMA


def choose(ports: list[RdmaPort], states: dict[str, PortState], expect: dict[str, Any], fabric: str) -> list[RdmaPort]:
    """A fabric has one link layer, and is all bonds or has none. Its ports count also when they are down or slow.

    These are the ports that must be healthy. `plan.fabric.ports` gives those that jobs use, and may drop a slow one.
    """
    wanted = expect.get("rdma_ports") or 0
    groups: dict[tuple[bool, bool, str], list[RdmaPort]] = {}  # by Ethernet and bond, which lose a tie, and by fabric
    # Slingshot's first generation has ordinary adapters, so its name alone rules out no port.
    no_cassini = fabric == fabrics.SLINGSHOT.name and all(p.link_layer != fabrics.SLINGSHOT.link_layer for p in ports)
    for port in ports:
        kind = fabrics.with_link_layer(port.link_layer)
        fits = fabric not in fabrics.RDMA or no_cassini or kind.name == fabric or port.link_layer is None
        if fits and port.purpose == PortPurpose.NETWORK:
            groups.setdefault((kind is fabrics.ROCE, "bond" in port.name, kind.name), []).append(port)
    if not declared(expect, fabric):
        groups = {
            (ethernet, bond, name): group
            for (ethernet, bond, name), group in groups.items()
            if not ethernet or (not bond and fabric != "ethernet" and _fastest(group) >= _ROCE_GBPS)
        }

    def capacity(group: list[RdmaPort]) -> float:
        return _fastest(group) * (min(wanted, len(group)) or sum(port.state != "down" for port in group))

    group = max((groups[key] for key in sorted(groups)), key=capacity, default=[])
    # A port that is down shows no true rate, so it takes the adapter's model to tell a rail from a storage port.
    fast = min(_fastest(group), expect.get("rdma_gbps") or _fastest(group))
    boards = {port.name: states[port.name].board if port.name in states else None for port in group}
    models = {boards[port.name] for port in group if _rate(port) >= fast}
    rails = [port for port in group if boards[port.name] in models]
    others = sorted((port for port in group if boards[port.name] not in models), key=_rate, reverse=True)
    return rails + others[: max(0, wanted - len(rails))]


def _rate(port: RdmaPort) -> float:
    return 0 if port.state == "down" else port.gbps or 0


def _fastest(ports: list[RdmaPort]) -> float:
    return max(map(_rate, ports), default=0)
