"""Which rank ran on which host, from whatever the log lets slip."""

from __future__ import annotations

import re
from dataclasses import replace

from gpuready.common import slurm_text
from gpuready.services.why.lines import Line, Origin

FRAGMENTS = ("nranks", "global_rank_mapping", "world_size", "GLOBAL_RANK", "peer ranks", "host")
_MOST_RANKS = 1 << 18
_NCCL_RANK = re.compile(r"\brank (\d{1,7}) n[rR]anks (\d{1,7})")
_DEEPSPEED_HOST = re.compile(r"'([\w.-]{1,80})': \[(\d[\d, ]*)\]")
_WORLD = re.compile(r"(?i)(?<![a-z_])(?:dist_|group_)?world_size[=:] ?(\d{1,6})\b|MEMBER: \d+/(\d{1,6})")
_SAID_RANK = re.compile(r"(?i)(?<![a-z_])(?<!local )(?<!node )(?:global_)?rank[ =:]{1,2}(\d{1,6})\b")
_SAID_HOST = re.compile(r"(?i)\b(?:host(?:name)?(?:=|: )|on host )([a-z][\w.-]{0,80}\w)")
_LOOPBACK = re.compile(r"(?:ip6-)?localhost[46]?(?:\..*)?|127(?:\.\d+){3}|(?:\d+\.){3}127\.in-addr\.arpa")


def unless_loopback(host: str | None) -> str | None:
    """Every host has these names. torchrun prints one where /etc/hosts has the host's own name under 127.0.0.1."""
    return None if host and _LOOPBACK.fullmatch(host) else host


def expanded(hostlist: str) -> list[str]:
    try:
        return slurm_text.expand(hostlist)
    except ValueError:
        return []


class Placement:
    def __init__(self) -> None:
        self.world = 0  # the number of ranks, as far as it is known
        self._hosts: dict[int, str] = {}
        self._processes: dict[tuple[str | None, int], tuple[int, int]] = {}  # (host, pid) -> (ranks in all, rank)
        self._task_hosts: dict[int, str] = {}
        self._task_ranks: dict[int, set[int]] = {}
        self._rank_tasks: dict[int, int] = {}
        self._first_ranks: dict[str, int] = {}
        self._all_first_ranks: set[int] = set()  # also of hosts with no name
        self._ranks_per_host = 0
        self._in_order: list[str] = []  # the node of each GPU of the job
        self._has_launcher = False  # then an srun task is a node

    def learn(self, line: Line) -> None:
        origin, body = line.origin, line.body
        self.note(origin)
        if origin.pid and origin.host and (nccl := _NCCL_RANK.search(body)):
            # A rank counts within its communicator, and only the largest of those can be the world.
            key = (origin.host, origin.pid)
            self._processes[key] = max(self._processes.get(key, (0, 0)), (int(nccl[2]), int(nccl[1])))
            self.note_world(int(nccl[2]))
        elif "global_rank_mapping" in body:
            self._has_launcher = True
            for host, ranks in _DEEPSPEED_HOST.findall(body):
                for rank in re.findall(r"\d{1,7}", ranks):
                    self.note(Origin(int(rank), unless_loopback(host)))
                    self.note_world(int(rank) + 1)
        elif world := _WORLD.search(body):
            self.note_world(int(world[1] or world[2]))
        if "host" in body and (said := _SAID_HOST.search(body)) and (number := _SAID_RANK.search(body)):
            self._note_said_host(int(number[1]), said[1])

    def _note_said_host(self, rank: int, host: str) -> None:
        if unless_loopback(host):
            self._hosts.setdefault(rank, host)

    def note(self, origin: Origin) -> None:
        if origin.task is not None and origin.host:
            self._task_hosts[origin.task] = origin.host
        if origin.local_rank is not None:
            self._has_launcher = True
            self._ranks_per_host = max(self._ranks_per_host, origin.local_rank + 1)
        if origin.rank is None or origin.rank >= _MOST_RANKS:
            return
        if origin.task is not None:
            self._task_ranks.setdefault(origin.task, set()).add(origin.rank)
            self._rank_tasks[origin.rank] = origin.task
        if origin.host:
            self._hosts[origin.rank] = origin.host
        if origin.host and origin.local_rank is not None:
            self._first_ranks[origin.host] = origin.rank - origin.local_rank
        if (origin.host or origin.pid) and origin.local_rank is not None:
            self._all_first_ranks.add(origin.rank - origin.local_rank)
            self.note_world(origin.rank + 1)
        if origin.pid:
            self._processes[origin.host, origin.pid] = self._processes[None, origin.pid] = (_MOST_RANKS, origin.rank)

    def note_launcher(self) -> None:
        self._has_launcher = True

    def note_world(self, world: int) -> None:
        if world <= _MOST_RANKS:
            self.world = max(self.world, world)

    @property
    def tasks_are_ranks(self) -> bool:
        """Say whether srun seems to have started one process for each GPU."""
        if self._has_launcher or any(ranks != {task} for task, ranks in self._task_ranks.items()):
            return False
        shared_host = len(set(self._task_hosts.values())) < len(self._task_hosts)
        return shared_host or any(self._task_ranks) or len(self._task_hosts) == self.world > 0

    def completed(self, origin: Origin) -> Origin:
        """Return the origin with its rank and host, where they follow from what it has."""
        host = origin.host or (self._task_hosts.get(origin.task) if origin.task is not None else None)
        rank = origin.rank if origin.rank is not None else self._rank_of(replace(origin, host=host))
        return replace(origin, rank=rank, host=host or (self.host_of(rank) if rank is not None else None))

    def _rank_of(self, origin: Origin) -> int | None:
        if origin.pid:
            size, rank = self._processes.get((origin.host, origin.pid), (0, 0))
            if size and size >= self.world:
                return rank
        if origin.local_rank is not None:
            if origin.host in self._first_ranks:
                return self._first_ranks[origin.host] + origin.local_rank
            if self._all_first_ranks == {0} and self.world <= self._ranks_per_host:
                return origin.local_rank
        return origin.task if origin.task is not None and self.tasks_are_ranks else None

    def host_of(self, rank: int) -> str | None:
        if rank in self._hosts:
            return self._hosts[rank]
        for (host, _), (size, its_rank) in self._processes.items():
            if host and its_rank == rank and size >= self.world:
                return host
        for host, first in self._first_ranks.items():
            if first <= rank < first + self._ranks_per_host:
                return host
        task = self._rank_tasks.get(rank, rank if self.tasks_are_ranks else -1)
        return self._task_hosts.get(task) or self._host_by_order(rank)

    def note_allocation(self, nodes: list[str], gpus_per_node: int) -> None:
        self._in_order = [node for node in nodes for _ in range(min(gpus_per_node, 64))]

    def _host_by_order(self, rank: int) -> str | None:
        """Take ranks to fill the job's nodes in order, if the log bears that out for each rank that it places."""
        order = self._in_order
        if not self._hosts or max(rank, self.world - 1, *self._hosts) >= len(order):
            return None
        return order[rank] if all(order[n] == host.partition(".")[0] for n, host in self._hosts.items()) else None
