"""site.yml with nothing to change."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import yaml

from tests.benchmarks import labs
from tests.benchmarks.measure import Row, command, in_turn

MOST = 8
PINGS = 20


def module_runs(inventory: Path) -> int:
    """Return the most commands that Ansible sends to a GPU node. With pipelining, a module run is one."""
    argv = ("ansible-playbook", "-vvv", "-i", inventory, "site.yml")
    done = subprocess.run(argv, cwd=labs.ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    if changed := re.findall(r"^changed: .*", done.stdout, re.MULTILINE):
        raise RuntimeError(f"The rerun changed something: {changed}")
    hosts = yaml.safe_load(inventory.read_text())["all"]["hosts"]
    sent = re.findall(r"^<(\S+)> SSH: EXEC", done.stdout, re.MULTILINE)
    return max(sent.count(host["ansible_host"]) for name, host in hosts.items() if name != "ctl")


def wall_time(inventory: Path, times: int) -> tuple[float, float]:
    """Return its seconds, and those of a play of PINGS pings on the same hosts."""
    pings = inventory.with_name("pings.yml")
    tasks = [{"ansible.builtin.ping": None} for _ in range(PINGS)]
    pings.write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "become": True, "tasks": tasks}]))

    def play(playbook: Path) -> float:
        return command("ansible-playbook", "-i", str(inventory), str(playbook), cwd=str(labs.ROOT))

    ours, floor = in_turn(lambda: play(labs.ROOT / "site.yml"), lambda: play(pings), times=times)
    return ours, floor


def run() -> Iterator[Row]:
    lab = labs.prepared()
    few = module_runs(lab.folder / "smaller.yml")
    lab.play()
    more = module_runs(lab.inventory)
    yield Row(
        "`site.yml` with all features and nothing to change: module runs for each GPU node",
        f"{more}, with 4 nodes",
        f"{few}, with 2 nodes",
        f"{MOST}, and flat",
        more <= min(few, MOST),
    )
    ours, floor = wall_time(lab.inventory, times=1)
    yield Row("Its wall time, on those and the controller", f"{ours:.0f} s", f"{PINGS} pings: {floor:.0f} s")
