"""Run site.yml through the replaying connection, and take its CPU time, its memory and its commands."""

from __future__ import annotations

import os
import re
import resource
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.benchmarks.measure import Row, with_memory
from tests.benchmarks.replay import cluster

ROOT = Path(__file__).parents[3]
ENVIRONMENT = {"ANSIBLE_CONNECTION_PLUGINS": str(Path(__file__).with_name("connection_plugins"))}
# The first node installs what all of them share, so the second is the ordinary one.
NODE = cluster.node_name(2)


@dataclass
class Cost:
    cpu_seconds: float
    megabytes: float  # of the largest process, whose memory the workers share
    commands: list[str]  # those sent to NODE
    tasks: int  # for NODE, with those that are skipped


def play(inventory: Path, *options: str, playbook: Path = ROOT / "site.yml") -> Cost:
    log, commands = inventory.with_name("log"), inventory.with_name("answers") / NODE / "commands"
    for path in (log, commands):
        path.write_text("")
    settings = [f"{name}={value}" for name, value in {**ENVIRONMENT, "ANSIBLE_LOG_PATH": log}.items()]
    program = Path(sys.executable).with_name("ansible-playbook")
    before = _cpu_seconds()
    _, megabytes = with_memory(
        "env", *settings, str(program), "-i", str(inventory), str(playbook), *options, cwd=str(ROOT)
    )
    taken, output = _cpu_seconds() - before, log.read_text()
    if re.search(r"changed=[1-9]", output):
        raise RuntimeError(f"The answers are no longer those of a prepared cluster:\n{output}")
    recap = re.search(rf"{NODE} +: ok=(\d+).*skipped=(\d+)", output)
    return Cost(taken, megabytes, commands.read_text().splitlines(), sum(map(int, recap.groups())) if recap else 0)


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def prepared(folder: Path, nodes: int) -> Path:
    """Return the inventory of a cluster whose hosts have been through site.yml."""
    inventory = cluster.write(folder, nodes)
    play(inventory, f"--limit={cluster.CONTROLLER},{cluster.node_name(1)}")
    cluster.keep_written_files(inventory)
    return inventory


def _for_each_node(inventory: Path, nodes: int, playbook: Path = ROOT / "site.yml") -> tuple[float, Cost]:
    """Leave out what a run costs once: Ansible's start, the controller, and the first node."""
    once = play(inventory, f"--limit={cluster.CONTROLLER},{cluster.node_name(1)}", playbook=playbook)
    whole = play(inventory, playbook=playbook)
    return (whole.cpu_seconds - once.cpu_seconds) / (nodes - 1), whole


def _skipping_playbook(folder: Path, tasks: int) -> Path:
    skipped = [{"ansible.builtin.debug": None, "when": "inventory_hostname == ''"} for _ in range(tasks)]
    (folder / "skips.yml").write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "tasks": skipped}]))
    return folder / "skips.yml"


def run_all_hosts() -> Iterator[Row]:
    for number, nodes in enumerate(map(int, os.environ.get("REPLAY_NODES", "10,100").split(","))):
        with tempfile.TemporaryDirectory() as folder:
            inventory = prepared(Path(folder), nodes)
            each, cost = _for_each_node(inventory, nodes)
            baseline = ""
            if number == 0:
                floor, _ = _for_each_node(inventory, nodes, _skipping_playbook(Path(folder), cost.tasks))
                baseline = f"as many tasks, {cost.tasks}, that are all skipped: {floor:.1f} s"
        yield Row(
            f"`site.yml` with nothing to change, replayed: the control machine's CPU for each of {nodes:,} nodes",
            f"{each:.1f} s, {cost.megabytes:.0f} MB in all, {len(cost.commands)} commands for each node",
            baseline,
            "1.5 s, 2 GB",
            each <= 1.5 and cost.megabytes <= 2000,
        )


def run_one_host() -> Iterator[Row]:
    taken = []
    for nodes in (10, 1000):
        with tempfile.TemporaryDirectory() as folder:
            taken.append(play(prepared(Path(folder), nodes), f"--limit={NODE}").cpu_seconds)
    few, many = taken
    yield Row(
        "`site.yml --limit` of one node among 1,000, replayed: CPU",
        f"{many:.1f} s, {many / few:.1f} times the baseline",
        f"among 10: {few:.1f} s",
        "2 times",
        many <= 2 * few,
    )
