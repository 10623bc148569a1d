"""python -m tests.benchmarks [NAME...]: print a table of measurements, each beside its baseline and its target."""

from __future__ import annotations

import compileall
import os
import sys
from collections.abc import Callable, Iterator

from tests.benchmarks import config, demo, health, judging, labs, quick_check, rerun, startup, why
from tests.benchmarks.measure import Row
from tests.benchmarks.replay import plays

# Those that share a lab are neighbours.
BENCHMARKS: dict[str, Callable[[], Iterator[Row]]] = {
    "help": startup.run,
    "replay": plays.run_all_hosts,
    "limit": plays.run_one_host,
    "demo": demo.run,
    "rerun": rerun.run,
    "health": health.run,
    "config": config.run,
    "judging": judging.run,
    "why": why.run,
    "quick-check": quick_check.run,
}


def main(names: list[str]) -> int:
    if unknown := set(names) - BENCHMARKS.keys():
        print(f"There is no benchmark {', '.join(unknown)}. These are: {', '.join(BENCHMARKS)}.", file=sys.stderr)
        return 2
    compileall.compile_dir(labs.ROOT / "validation/gpuready", quiet=1)  # as pip does, for an installed wheel
    print("| Work | Measured | Baseline | Target | Met |\n|---|---|---|---|---|")
    try:
        for name in names or BENCHMARKS:
            for row in BENCHMARKS[name]():
                met = {True: "yes", False: "**no**", None: ""}[row.met]
                print(f"| {row.work} | {row.measured} | {row.baseline} | {row.target} | {met} |", flush=True)
    finally:
        if not os.environ.get("KEEP_LAB"):
            labs.down()
    return 0


raise SystemExit(main(sys.argv[1:]))
