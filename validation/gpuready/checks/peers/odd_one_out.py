"""The odd one out among like nodes: those with the same GPU model and CPU layout."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from gpuready.checks.gpu.links import link_count
from gpuready.checks.model import PASS, SKIP, WARN, Finding, Node, check
from gpuready.checks.shared.gpus import answering_gpus, with_gpu_condition
from gpuready.checks.shared.like_nodes import majority, node_kind
from gpuready.common.snapshot import KERNEL_DRIVERS
from gpuready.common.snapshot.condition import Condition

# What is compared, among which (a GPU's model, an adapter's board), the GPU or port that has it, and its value.
Trait = tuple[str, object, "str | None", "str | None"]


@dataclass
class Tally:
    votes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)  # value -> a node that has it
    nodes: int = 0

    def add(self, node: Node, values: Iterable[str]) -> None:
        for value in values:
            self.votes[value] += 1
            self.examples[value] = node.name
        self.nodes += 1

    @cached_property
    def usual(self) -> str | None:
        """Return the majority's value. Ask only when every node has been added."""
        return majority(self.votes)

    def other_than(self, value: str) -> str:
        return next(other for other, _ in self.votes.most_common(2) if other != value)


@dataclass(frozen=True)
class _Comparison:
    traits: Callable[[Node, Condition], Iterator[Trait]]

    def __call__(self, nodes: list[Node]) -> dict[tuple[object, ...], Tally]:
        tallies: dict[tuple[object, ...], Tally] = defaultdict(Tally)
        for node in nodes:
            like = node_kind(node)
            for (name, among), values in self.of(node).items():
                tallies[like, name, among].add(node, values.values())
        return tallies

    def of(self, node: Node) -> dict[tuple[str, object], dict[str | None, str]]:
        found: dict[tuple[str, object], dict[str | None, str]] = {}
        if node.seen.gpus and node.seen.condition:
            for name, among, subject, value in self.traits(node, node.seen.condition):
                if value is not None:
                    found.setdefault((name, among), {})[subject] = value
        return found

    def judge(self, node: Node, only_fewer: bool = False) -> Iterator[Finding]:
        """With `only_fewer` the values are counts, and to have more than others is no fault."""
        tallies, like = node.fleet.once(self) or self([node]), node_kind(node)
        compared = []
        problems: list[Finding] = []
        for (name, among), values in self.of(node).items():
            tally = tallies.get((like, name, among))
            if not tally or sum(tally.votes.values()) < 2:
                continue
            compared.append(name)
            problems += _odd_values(name, values, tally, only_fewer)
        yield from problems
        if not problems:
            same = Finding(PASS, f"nothing stands out in {', '.join(dict.fromkeys(compared))}")
            yield same if compared else Finding(SKIP, "nothing like it was checked to compare it with")


def _odd_values(name: str, values: dict[str | None, str], tally: Tally, only_fewer: bool) -> Iterator[Finding]:
    """`values` has one trait of a node by GPU or port, and `tally` the same trait on all like nodes."""
    usual = tally.usual
    for value in sorted(set(values.values()) - {usual}):
        other = usual or tally.other_than(value)
        if only_fewer and int(value) > int(other):
            continue
        if not only_fewer and not usual and tally.nodes < 2:
            continue  # two cards of one machine may well be of different makes
        subjects = [subject for subject, own in values.items() if own == value]
        whole = len(subjects) == len(values)
        others = "like nodes" if whole else "like devices"
        against = f"{'most' if usual else 'some'} {others} have {other}"
        evidence = [f"{tally.examples[other]} has {other}"]
        for subject in [None] if whole and len(subjects) > 1 else subjects:
            yield Finding(WARN, f"{name} is {value}, and {against}", subject, evidence)


def _software(node: Node, condition: Condition) -> Iterator[Trait]:
    yield "the kernel", None, None, condition.kernel
    for vendor, state in condition.drivers.items():
        driver = node.seen.driver_of(vendor)
        yield f"the {KERNEL_DRIVERS[vendor]} driver", None, None, state.version or driver.version
        yield "the kind of module", vendor, None, state.flavour
        yield "ROCm", None, None, driver.runtime_version if vendor == "amd" else None


def _firmware(node: Node, condition: Condition) -> Iterator[Trait]:
    for gpu, state in answering_gpus(node, condition):
        yield "the VBIOS", gpu.model, gpu.pci_address, state.vbios
    for name, port in condition.ports.items():
        yield "the adapter's firmware", port.board, name, port.firmware


def _settings(node: Node, condition: Condition) -> Iterator[Trait]:
    for gpu, state in answering_gpus(node, condition):
        for name, value in state.settings.items():
            if name != "MIG mode" or state.mig_declared is None:
                yield f"the {name}", gpu.model, gpu.pci_address, value


def _links(node: Node, condition: Condition) -> Iterator[Trait]:
    gpus = answering_gpus(node, condition)
    for gpu, state in gpus:
        counts = {
            "the number of GPU links": link_count(gpu, state),
            "the PCIe width": state.pcie.width,
            "the highest PCIe generation": state.pcie.possible_generation,
        }
        for name, number in counts.items():
            # Slots differ within a machine, so a GPU is compared with those in the same place, among as many GPUs.
            yield (
                name,
                (gpu.model, gpu.pci_address, len(gpus)),
                gpu.pci_address,
                None if number is None else str(number),
            )
    if node.seen.rdma_ports is not None:
        active = sum(port.state == "active" for port in node.seen.rdma_ports)
        yield "the number of active RDMA ports", None, None, str(active)


@check("peers.software", fix="Bring the node into line with site.yml, and reboot it if it has updates waiting.")
@with_gpu_condition
def software(node: Node, condition: Condition) -> Iterator[Finding]:
    """A node with another driver or kernel than its like is the first suspect when a job fails only sometimes."""
    return _Comparison(_software).judge(node)


@check("peers.firmware", fix="Update the firmware with the server maker's bundle.")
@with_gpu_condition
def firmware(node: Node, condition: Condition) -> Iterator[Finding]:
    """A replaced GPU or adapter often comes with other firmware, and then runs at another speed or fails in its own
    way."""
    return _Comparison(_firmware).judge(node)


@check("peers.settings", fix="Set it as on the others, with nvidia-smi or amd-smi, and make that last over a reboot.")
@with_gpu_condition
def settings(node: Node, condition: Condition) -> Iterator[Finding]:
    """A power limit, an ECC mode or a clock that was changed on one GPU and forgotten makes it the straggler."""
    return _Comparison(_settings).judge(node)


@check("peers.links", fix="Compare the node's cables, bridges, risers and firmware settings with a like node's.")
@with_gpu_condition
def links(node: Node, condition: Condition) -> Iterator[Finding]:
    """A node whose GPUs all lack a link, or all sit in narrow slots, looks healthy until it is put beside its like."""
    return _Comparison(_links).judge(node, only_fewer=True)
