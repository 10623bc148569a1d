"""Which like nodes hang on the same leaf switches, and which are cabled otherwise than their neighbours."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuready.checks.model import Node
from gpuready.checks.shared.rdma_ports import fabric_ports
from gpuready.common.snapshot.wiring import Cable, by_rail

_Pattern = tuple[tuple[int, str], ...]  # each rail's switch, where it is known


@dataclass
class Placement:
    leaves: frozenset[str]  # the switches of its group, whatever its own stray cables lead to
    company: int  # how many other nodes are cabled as the group is
    strays: list[tuple[Cable, Cable]] = field(default_factory=list)  # its own cable, and the group's on that rail


def fabric_cables(node: Node) -> list[Cable]:
    known = {cable.port: cable for cable in node.seen.wiring.cables} if node.seen.wiring else {}
    return [known.get(port.name) or Cable(port.name) for port in fabric_ports(node)]


def place(like_nodes: Mapping[str, list[Cable]]) -> dict[str, Placement]:
    """Return the placement of each node that knows any of its switches."""
    rails = by_rail(like_nodes)
    patterns = {name: tuple((rail, c.switch) for rail, c in own.items() if c.switch) for name, own in rails.items()}
    votes = Counter(filter(None, patterns.values()))
    # The fullest first, and then the commonest.
    ranked = sorted(votes, key=lambda pattern: (-len(pattern), -votes[pattern], pattern))
    groups = {pattern: _group_of(pattern, ranked, votes) for pattern in votes}
    examples = {pattern: rails[name] for name, pattern in patterns.items()}
    placements = {}
    for name, pattern in patterns.items():
        if pattern:
            group = groups[pattern]
            usual = dict(group)
            strays = [rail for rail, switch in pattern if usual.get(rail, switch) != switch]
            placements[name] = Placement(
                frozenset(usual.values()),
                votes[group] - (pattern == group),
                [(rails[name][rail], examples[group][rail]) for rail in strays],
            )
    return placements


def _group_of(pattern: _Pattern, ranked: list[_Pattern], votes: Counter[_Pattern]) -> _Pattern:
    # A port that is down says nothing, so its node joins those that match on the other rails.
    whole = next(other for other in ranked if set(pattern) <= set(other))
    commoner = [other for other in ranked if votes[other] > votes[whole] and _is_slip(pattern, other, votes[whole])]
    return max(commoner, key=lambda other: len(set(pattern) & set(other)), default=whole)


def _is_slip(pattern: _Pattern, usual: _Pattern, nodes: int) -> bool:
    """Say whether so many nodes with this pattern were more likely meant to have the usual one."""
    if sorted(switch for _, switch in pattern) == sorted(switch for _, switch in usual):
        return True  # cables have changed places
    if set(usual) < set(pattern):
        return False  # it only knows more
    # Groups may share some rails' switches by design, as where one rail has a larger switch.
    shared = len(set(pattern) & set(usual))
    return 2 * shared >= len(pattern) if nodes == 1 else nodes == 2 and 2 * shared > len(pattern)


def _switch(cable: Cable) -> str:
    return f"{cable.switch_name} ({cable.switch})" if cable.switch_name else str(cable.switch)


def described(own: Cable, usual: Cable) -> str:
    where = f"port {own.switch_port} of {_switch(own)}" if own.switch_port else _switch(own)
    return f"its cable leads to {where}, and its neighbours have this rail on {_switch(usual)}"
