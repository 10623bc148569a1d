"""The node whose host facts differ from those of its like."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from gpuready.checks.model import PASS, SKIP, WARN, Finding, Node, check
from gpuready.checks.node import settings
from gpuready.checks.peers.odd_one_out import Tally
from gpuready.checks.shared import cluster, configuration, host_facts
from gpuready.checks.shared.like_nodes import gpu_names, majority
from gpuready.common.snapshot.host_facts import ABSENT, BY_NAME, Among
from gpuready.common.snapshot.hosts import Hosts
from gpuready.common.snapshot.storage import Use

_MEMORY = "memory in MiB"
_SLACK = {_MEMORY: 0.02, **{name: fact.slack for name, fact in BY_NAME.items() if fact.slack}}
_COMPARED = {name for name, fact in BY_NAME.items() if fact.among != Among.NONE}
_FOR_ALL_COMPUTE_NODES = {name for name, fact in BY_NAME.items() if fact.among == Among.COMPUTE_NODES}
_MOST_ITEMS = 6


def _likeness(node: Node) -> tuple[object, ...]:
    """What a mistake can change, such as memory and the CPUs that are online, is no part of it."""
    seen = node.seen
    roles = cluster.is_compute(node), "slurm_login" in node.declared.groups, seen.unit("slurmctld").enabled
    size = len(seen.gpus or []) or (seen.cpu and seen.cpu.threads)
    return roles, seen.scope, node.in_pod, gpu_names(seen.gpus), size, configuration.of(node).cpu_model


def _settings(node: Node) -> dict[str, str]:
    """node.settings compares these where there are three like nodes."""
    memory = node.seen.memory_mib
    return {**settings.settings_of(node), **({_MEMORY: str(memory)} if memory else {})}


def _mounts(node: Node) -> Iterator[tuple[str, str]]:
    """A server's address is left out, as clients are often spread over several."""
    for place in node.seen.storage.places if node.seen.storage else []:
        mount = place.mount
        if mount.shared and mount.path == place.real_path != "/":
            judged_elsewhere = ("ro", "noexec") if place.use in (Use.HOMES, Use.SOFTWARE) else ()
            export = mount.source.rpartition(":")[2] if mount.type.startswith("nfs") else ""
            items = [mount.type, export, *(option for option in mount.options if option not in judged_elsewhere)]
            yield f"the mount on {mount.path}", ", ".join(filter(None, items))


def _values(node: Node) -> dict[str, str]:
    """A value that node.host reports has no vote, so that a healthy node is not said to differ from it."""
    if not node.seen.host_facts or not (node.seen.gpus or cluster.is_among(node, Hosts.IN_SLURM)):
        return {}
    facts = {name: value for name, value in node.seen.host_facts.items() if name in _COMPARED}
    found, broken = {**facts, **_settings(node), **dict(_mounts(node))}, host_facts.broken_rules(node)
    return {name: value for name, value in found.items() if name not in broken}


class _Census:
    def __init__(self, nodes: list[Node]) -> None:
        self.values = {node.name: _values(node) for node in nodes}
        for name, slack in _SLACK.items():
            self._level(name, slack)
        self._tallies: dict[object, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))  # by group and fact
        for node in nodes:
            for _, value, like, every in self.facts_of(node):
                like.add(node, [value])
                every.add(node, [value])

    def facts_of(self, node: Node) -> Iterator[tuple[str, str, Tally, Tally]]:
        """Yield each name and value, with its tally among the nodes that should match, and among all of this role."""
        compute = cluster.is_compute(node)
        alike, same_role = self._tallies[_likeness(node)], self._tallies["compute" if compute else "other"]
        for_all = self._tallies["any compute node"] if compute else alike
        for name, value in self.values.get(node.name, {}).items():
            yield name, value, (for_all if name in _FOR_ALL_COMPUTE_NODES else alike)[name], same_role[name]

    def _level(self, name: str, slack: float) -> None:
        """Give numbers that are near each other the value of the lowest."""
        having = [values for values in self.values.values() if values.get(name, "").isdigit()]
        lowest, last = "", -1
        for values in sorted(having, key=lambda each: int(each[name])):
            number = int(values[name])
            lowest, last = values[name] if number > last * (1 + slack) else lowest, number
            values[name] = lowest


def _items(name: str, value: str) -> set[str] | None:
    """Return None for a value that is not a list."""
    if name in ("the kernel command line", "cgroup.conf"):
        return set(value.split())
    is_set = BY_NAME[name].is_set if name in BY_NAME else name.startswith("the mount on")
    return set(value.split(", ")) - {ABSENT} if is_set else None


def _settled_by_others(name: str, like: Tally, every: Tally) -> str | None:
    """Return the value that nodes of other kinds side with. In a list, they need agree only on the items in dispute."""
    lists = [items for value in like.votes if (items := _items(name, value)) is not None]
    disputed = set.union(*lists) - set.intersection(*lists) if lists else set()

    def side(value: str) -> object:
        items = _items(name, value)
        return value if items is None else frozenset(items & disputed)

    votes: Counter[object] = Counter()
    for value, number in (every.votes - like.votes).items():
        votes[side(value)] += number
    usual = majority(votes)
    return next((value for value in like.votes if side(value) == usual), None)


def _difference(name: str, own: str, other: str) -> str:
    ours, theirs = _items(name, own), _items(name, other)
    if ours is None or theirs is None:
        return f"{name} is {own}, not {other}"
    parts = []
    for verb, items in (("has", sorted(ours - theirs)), ("lacks", sorted(theirs - ours))):
        if items:
            parts.append(f"{verb} {', '.join(items[:_MOST_ITEMS])}{' and more' if items[_MOST_ITEMS:] else ''}")
    return f"{name} {' and '.join(parts)}"


def _odd(name: str, value: str, like: Tally, every: Tally) -> Finding | None:
    """Where like nodes have no majority, as two cannot, the rest of the cluster may settle it."""
    usual, among = like.usual, "like"
    if usual is None:
        usual, among = _settled_by_others(name, like, every), "other"
    if usual == value:
        return None
    other = like.other_than(value) if usual is None else usual
    example, difference = like.examples[other], _difference(name, value, other)
    if usual is not None:
        return Finding(WARN, f"unlike on most {among} nodes, {difference}", name, [f"compared with {example}"])
    evidence = [f"compared with {example}, {difference}"]
    fix = "Find out which is right, and make the other like it. If the difference is meant, waive it."
    return Finding(WARN, f"like nodes differ in {name}, with no majority", name, evidence, fix, [example])


@check("peers.host", fix="Make the node like the others. If the difference is meant, waive it by its subject.")
def host(node: Node) -> Iterator[Finding]:
    """When a job fails on only one node, the cause is usually a setting, file or package in which that node differs."""
    if missing := host_facts.without_evidence(node):
        yield missing
        return
    judged_elsewhere = _settings(node) if settings.has_enough_like_nodes(node) else {}
    compared, problems = 0, []
    for name, value, like, every in node.fleet.once(_Census).facts_of(node):
        if like.nodes > 1 and name not in judged_elsewhere:
            compared += 1
            if finding := _odd(name, value, like, every):
                problems.append(finding)
    same = Finding(PASS, "no host fact stands out")
    yield from problems or [same if compared else Finding(SKIP, "nothing like it was checked to compare it with")]
