"""The quick check of 32 nodes, beside testinfra and beside ssh alone."""

from __future__ import annotations

import base64
import json
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpuready.common import bundle
from gpuready.validate.fleet.transport import in_parallel
from tests.benchmarks import labs
from tests.benchmarks.measure import Row, command, hosts_judged, in_turn

NODES = [f"{vendor}{number}" for vendor in ("nv", "amd") for number in range(1, 17)]
_MOST_TIMES = 2.5  # the floor
_TEST = """\
import json
def test_evidence(host):
    name = host.backend.hostname
    for command in json.load(open("commands.json"))[name.rstrip("0123456789")][::{step}]:
        assert host.run(command).rc != 255
"""
# Every command costs testinfra the same, and it takes the hosts in turn, so a share of the commands gives the whole.
_WAYS = (
    ("plain testinfra", 100, False, ()),
    ("testinfra with connection reuse and xdist", 5, True, ("-n", "8")),
)


def _evidence(lab: Any, node: str) -> list[str]:
    program = Path(__file__).with_name("evidence_trace.py").read_text()
    script = f"echo {base64.b64encode(bundle.zipapp()).decode()} | base64 -d >/run/trace.pyz\n"
    found: list[str] = json.loads(lab.sh(node, f"{script}PYTHONPATH=/run/trace.pyz python3 -c {shlex.quote(program)}"))
    return found


def _count_commands(check: tuple[str, ...], folder: str) -> int:
    Path(folder, "ssh").write_text(f'#!/bin/sh\necho >>{folder}/calls\nexec {shutil.which("ssh")} "$@"\n')
    Path(folder, "ssh").chmod(0o755)
    Path(folder, "calls").write_text("")
    command("env", f"PATH={folder}:{os.environ['PATH']}", *check, f"--json={folder}/report", statuses=(0, 1))
    if hosts_judged(Path(folder, "report")) != set(NODES):
        raise RuntimeError("Some nodes gave no evidence.")
    return len(Path(folder, "calls").read_text())


def run() -> Iterator[Row]:
    lab = labs.up("--nvidia-nodes=16", "--amd-nodes=16")
    config, users = str(lab.folder / "ssh_config"), [f"root@{node}" for node in NODES]
    hosts = ",".join(f"ssh://{user}" for user in users)
    check = ("gpuready", "check", "--level=quick", "--simulated", f"--ssh-config={config}", f"--hosts={hosts}")
    by_inventory = (*check[:3], f"-i{lab.inventory}", "--hosts=ansible://slurm_compute")
    floor, ours, listed = in_turn(
        lambda: in_parallel(lambda user: command("ssh", "-F", config, user, "python3 -c pass"), users),
        lambda: command(*check, statuses=(0, 1)),
        lambda: command(*by_inventory, statuses=(0, 1)),
    )
    with tempfile.TemporaryDirectory() as folder:
        calls = {_count_commands(each, folder) for each in (check, by_inventory)}
        counted = " or ".join(map(str, sorted(calls)))
        yield Row("Quick check of 32 nodes: remote commands", counted, "", "one for each", calls == {len(NODES)})
        yield Row(
            "Its wall time",
            f"{ours:.1f} s, {ours / floor:.1f} times the floor",
            f"parallel `ssh NODE python3 -c pass`: {floor:.1f} s",
            f"{_MOST_TIMES} times",
            ours <= _MOST_TIMES * floor,
        )
        yield Row(
            "The same through an Ansible inventory, with sudo",
            f"{listed:.1f} s, {listed / floor:.1f} times",
            target=f"{_MOST_TIMES} times",
            met=listed <= _MOST_TIMES * floor,
        )
        commands = {vendor: _evidence(lab, f"{vendor}1") for vendor in ("nv", "amd")}
        Path(folder, "commands.json").write_text(json.dumps(commands))
        for name, step, reuse, more in _WAYS:
            # testinfra always asks ssh to reuse connections, which it does once it has a ControlPath.
            shared = f"{folder}/%C" if reuse else "none"
            Path(folder, "config").write_text(f"ControlPath {shared}\n{Path(config).read_text()}")
            pytest = ("pytest", "-q", "-p", "no:gpuready", f"--ssh-config={folder}/config")
            taken = []
            for share in (1_000_000, step, 1_000_000):  # one command opens the connections, or tells the fixed cost
                Path(folder, "test_evidence.py").write_text(_TEST.format(step=share))
                taken.append(command(*pytest, f"--hosts={hosts}", *more, cwd=folder))
            sampled, whole = (sum(len(each[::n]) - 1 for each in commands.values()) for n in (step, 1))
            theirs = taken[0] + (taken[1] - taken[2]) * whole / sampled
            yield Row(
                f"Against {name}",
                f"{theirs / ours:.0f} times as fast",
                f"{theirs:.0f} s for {whole // 2 + 1} reads a node, scaled up from one in {step}",
                *(("20 times", theirs >= 20 * ours) if not reuse else ("", None)),
            )
