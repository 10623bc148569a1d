"""Judging saved snapshots, with JSON and HTML reports."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.benchmarks import labs
from tests.benchmarks.measure import Row, command, hosts_judged, with_memory

_PARSE = "import json, sys; kept = [json.load(open(name)) for name in sys.argv[1:]]"


def _judge(names: list[str], folder: str) -> tuple[float, float]:
    report, page = (Path(folder, f"{name}-{len(names)}") for name in ("report", "page"))
    # The copies share an address and serial numbers, so the verdict may be either.
    check = ("gpuready", "check", f"--json={report}", f"--html={page}", "--snapshot", *names)
    cost = with_memory(*check, cwd=folder, statuses=(0, 1))
    if len(hosts_judged(report)) != len(names) or names[-1].removesuffix(".json") not in page.read_text():
        raise RuntimeError("The reports lack some nodes.")
    return cost


def run() -> Iterator[Row]:
    text = json.dumps(labs.snapshot())
    with tempfile.TemporaryDirectory() as folder:
        names = [f"gpu{number}.json" for number in range(10_000)]
        for name in names:
            Path(folder, name).write_text(text.replace("nv1", name.removesuffix(".json")))
        (small, memory), (large, more) = _judge(names[:1000], folder), _judge(names, folder)
        floor = command(sys.executable, "-c", _PARSE, *names[:1000], cwd=folder)
    yield Row(
        "Judging 1,000 eight-GPU snapshots, with JSON and HTML",
        f"{small:.1f} s, {small / floor:.1f} times their parsing, {memory:.0f} MB",
        f"parsing them: {floor:.1f} s",
        "5 times, 1 GB",
        small <= 5 * floor and memory <= 1000,
    )
    yield Row(
        "The same for 10,000",
        f"{large / small:.1f} times the time, {more / memory:.1f} times the memory",
        target="12 times",
        met=max(large / small, more / memory) <= 12,
    )
