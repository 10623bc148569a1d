"""site.yml with nothing to change."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from tests.benchmarks import labs
from tests.benchmarks.measure import Row, seconds

MOST = 8


def _commands(lab: Any, inventory: Path) -> dict[str, int]:
    """Count every command that Ansible sends to each GPU node. With pipelining, a module run is one."""
    play = lab.play("-vvv", inventory=inventory)
    if play.changed:
        raise RuntimeError(f"The rerun changed {play.changes}")
    hosts = yaml.safe_load(inventory.read_text())["all"]["hosts"]
    sent = re.findall(r"^<(\S+)> SSH: EXEC", play.output, re.MULTILINE)
    return {name: sent.count(host["ansible_host"]) for name, host in hosts.items() if name != "ctl"}


def run() -> Iterator[Row]:
    lab = labs.prepared()
    few = max(_commands(lab, lab.folder / "smaller.yml").values())
    lab.play()
    more = max(_commands(lab, lab.inventory).values())
    yield Row(
        "`site.yml` with nothing to change: module runs for each GPU node",
        f"{more}, with 4 nodes",
        f"{few}, with 2 nodes",
        f"{MOST}, and flat",
        more <= min(few, MOST),
    )
    pings = lab.folder / "pings.yml"
    tasks = [{"ansible.builtin.ping": None} for _ in range(more)]
    pings.write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "become": True, "tasks": tasks}]))
    ours, floor = seconds(lab.play), seconds(lambda: lab.play(playbook=pings))
    yield Row("Its wall time, on those and the controller", f"{ours:.0f} s", f"{more} pings: {floor:.0f} s")
