"""`make demo`, and then site.yml and the smoke check on its lab."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Iterator

from tests.benchmarks import labs, rerun, smoke
from tests.benchmarks.measure import Row, command

FOLDER = labs.ROOT / ".lab"
_MOST_SECONDS, _MOST_LINES, _MOST_MODULE_RUNS = 360, 80, 4


def run() -> Iterator[Row]:
    if FOLDER.exists():
        raise RuntimeError("The demo's lab is up, and this would replace it. Run `gpuready lab down` first.")
    labs.down()
    command("gpuready", "lab", "down")  # for the image, unless another lab uses it
    try:
        yield _demo()
        yield from _rerun()
        yield from smoke.on(FOLDER)
    finally:
        command("gpuready", "lab", "down", "--keep-image")


def _demo() -> Row:
    began = time.perf_counter()
    shown = subprocess.run(["make", "--silent", "demo"], cwd=labs.ROOT, stdout=subprocess.PIPE, text=True, check=True)
    taken, lines = time.perf_counter() - began, len(shown.stdout.splitlines())
    return Row(
        "`make demo`, with no image built",
        f"{taken:.0f} s, {lines} lines",
        target=f"{_MOST_SECONDS} s, {_MOST_LINES} lines",
        met=taken <= _MOST_SECONDS and lines <= _MOST_LINES,
    )


def _rerun() -> Iterator[Row]:
    inventory = FOLDER / "inventory.yml"
    runs = rerun.module_runs(inventory)
    yield Row(
        "`site.yml` on the demo's lab with nothing to change: module runs for each GPU node",
        str(runs),
        target=str(_MOST_MODULE_RUNS),
        met=runs <= _MOST_MODULE_RUNS,
    )
    ours, floor = rerun.wall_time(inventory, times=3)
    yield Row(
        "Its wall time",
        f"{ours:.0f} s, as long as {ours / floor * rerun.PINGS:.0f} pings",
        f"{rerun.PINGS} pings: {floor:.0f} s",
        f"{rerun.PINGS} pings",
        ours <= floor,
    )
