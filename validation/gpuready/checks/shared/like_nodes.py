"""Which nodes are alike, and what most of them have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from gpuready.checks.model import Node
from gpuready.common import gpu_models
from gpuready.common.snapshot import Gpu

T = TypeVar("T")


def majority(values: Iterable[T] | Counter[T], at_least: int = 1) -> T | None:
    """Return the value that more than half have, if it has `at_least` so many votes."""
    votes = values if isinstance(values, Counter) else Counter(values)
    needed = max(at_least, sum(votes.values()) // 2 + 1)
    for value, number in votes.items():
        if number >= needed:
            return value
    return None


def gpu_names(gpus: list[Gpu] | None) -> frozenset[str]:
    return frozenset(gpu_models.short_name(gpu.model) for gpu in gpus or [])


def node_kind(node: Node) -> tuple[frozenset[str], str]:
    """Like nodes are of one kind: they share their GPU models and their CPU layout."""
    return gpu_names(node.seen.gpus), str(node.seen.cpu)


def compare_gpu_counts(nodes: list[Node]) -> None:
    """Tell each node how many GPUs its like nodes have."""
    counts: dict[tuple[frozenset[str], str], list[int]] = {}
    with_gpus = [node for node in nodes if node.snapshot and node.snapshot.gpus]
    for node in with_gpus:
        counts.setdefault(node_kind(node), []).append(len(node.seen.gpus or []))
    usual = {kind: majority(numbers, at_least=2) for kind, numbers in counts.items()}
    most = {kind: max(numbers) for kind, numbers in counts.items()}
    for node in with_gpus:
        node.peer_gpus = usual[node_kind(node)]
    for node in nodes:
        node.alone = not with_gpus
        if node.snapshot and node.snapshot.cpu:
            node.peer_most = _most_gpus_among_like(node, most)


def _most_gpus_among_like(node: Node, most: dict[tuple[frozenset[str], str], int]) -> int:
    """A node that shows no GPU may have lost them all, so it is compared with every node that has its CPUs."""
    names, cpu = node_kind(node)
    if names:
        return most[names, cpu]
    return max((number for (_, other_cpu), number in most.items() if other_cpu == cpu), default=0)
