"""The networks that carry collectives between nodes. A fabric's name is also that of its profile."""

from __future__ import annotations

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Fabric:
    name: str
    title: str
    link_layer: str | None  # as its ports show it; None where it has no RDMA port
    nccl_networks: str  # a pattern for NCCL's network, which for Libfabric ends with the provider in parentheses
    floor_share: float  # of its ports' rate, the least that a working all-reduce across nodes reaches
    # With so many ports for each GPU, on so many cards, nobody need declare that it is for jobs. TCP is never sure.
    sure_ports_per_gpu: int | None = None
    sure_cards: int = 1
    needs_plugin: bool = False  # NCCL reaches it only through Libfabric, and not through its own verbs code


_VERBS = r"IB|IBext\w*|gIB|NCCL RDMA Plugin.*|.*\(verbs.*\)"
INFINIBAND = Fabric("infiniband", "InfiniBand", "InfiniBand", _VERBS, 0.5, sure_ports_per_gpu=1)
# Any ConnectX card shows an Ethernet RDMA port, whether or not the switches are set up for RoCE. A few may thus be
# the node's ordinary network.
ROCE = Fabric("roce", "RoCE", "Ethernet", _VERBS, 0.4, sure_ports_per_gpu=1, sure_cards=4)
EFA = Fabric("efa", "EFA", "Unknown", r".*\(efa.*\)", 0.4, sure_ports_per_gpu=0, needs_plugin=True)
SLINGSHOT = Fabric("slingshot", "Slingshot", "Slingshot", r".*\(cxi.*\)", 0.4, sure_ports_per_gpu=0, needs_plugin=True)
# The processor limits TCP long before the link does, so the link's rate gives no floor.
TCP = Fabric("ethernet", "TCP", None, r"(Fast)?Socket|GPUDirectTCPX.*|FasTrak|.*\((tcp|sockets|udp|net)\b.*\)", 0)

RDMA = {fabric.name: fabric for fabric in (INFINIBAND, ROCE, EFA, SLINGSHOT)}
BY_NAME = {**RDMA, TCP.name: TCP}
_BY_LINK_LAYER = {fabric.link_layer: fabric for fabric in RDMA.values()}


def with_link_layer(link_layer: str | None) -> Fabric:
    """A port that does not say is taken for InfiniBand's."""
    return _BY_LINK_LAYER.get(link_layer, INFINIBAND)


def carrying(nccl_network: str) -> list[Fabric]:
    """Return the fabrics that this network of NCCL's may run on, or none if we do not know it."""
    return [fabric for fabric in BY_NAME.values() if re.fullmatch(fabric.nccl_networks, nccl_network)]
