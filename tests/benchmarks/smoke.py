"""The smoke check, beside its own jobs submitted by hand."""

from __future__ import annotations

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tests.benchmarks.measure import Row, command

_MOST_TIMES = 1.5
_KEPT = "/var/tmp/kept-jobs"
_KEEP_JOBS = f"""\
install -d -m 1777 {_KEPT}
cat >/usr/local/bin/sbatch <<'END'
#!/bin/sh
job={_KEPT}/$(date +%s%N)
printf '%s\\n' "$@" >$job.options
tee $job.script | /usr/bin/sbatch "$@"
END
chmod 755 /usr/local/bin/sbatch
"""
# A job starts when the one before it on each of its nodes has ended. With a node's name, only that node's jobs run.
_BY_HAND = f"""\
import glob, json, re, subprocess, sys, time
def output(*argv):
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
waiting, running, began = [], {{}}, time.monotonic()
for path in sorted(glob.glob("{_KEPT}/*.options")):
    options = open(path).read().splitlines()
    nodes = set(re.search("--nodelist=(.*)", "\\n".join(options))[1].split(","))
    if nodes >= set(sys.argv[1:]):
        waiting.append((nodes, [*options, path.replace(".options", ".script")]))
count = len(waiting)
while waiting or running:
    busy = set().union(*running.values())
    for job in list(waiting):
        if not busy & job[0]:
            running[output("sbatch", *job[1])] = job[0]
            waiting.remove(job)
        busy |= job[0]
    time.sleep(0.1)
    for line in output("squeue", "-h", "-t", "all", "-j", ",".join(running), "-o", "%i %T").splitlines():
        job, state = line.split()
        assert state in ("PENDING", "RUNNING", "COMPLETING", "COMPLETED"), line
        if state == "COMPLETED":
            del running[job]
print(json.dumps([time.monotonic() - began, count]))
"""


def on(folder: Path) -> Iterator[Row]:
    """`folder` is that of a prepared lab."""

    def on_the_controller(user: str, program: str, text: str = "") -> str:
        argv = ("ssh", "-F", str(folder / "ssh_config"), f"{user}@ctl", program)
        return subprocess.run(argv, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout

    def by_hand(node: str = "") -> tuple[float, int]:
        taken, count = json.loads(on_the_controller("researcher", f"bash -lc 'python3 - {node}'", _BY_HAND))
        return taken, count

    on_the_controller("root", "sh -e", _KEEP_JOBS)
    try:
        ours = command("gpuready", "check", "-i", str(folder / "inventory.yml"), "--job-user=researcher")
    finally:
        on_the_controller("root", "rm /usr/local/bin/sbatch")
    (chain, length), (every, count) = max(by_hand("nv1"), by_hand("amd1")), by_hand()
    yield Row(
        "The smoke check of the demo's lab",
        f"{ours:.0f} s, {ours / chain:.1f} times the baseline",
        f"its longest chain, of {length} jobs, by hand: {chain:.0f} s",
        f"{_MOST_TIMES} times",
        ours <= _MOST_TIMES * chain,
    )
    yield Row("The same, against all its jobs", f"{ours / every:.1f} times", f"all {count} by hand: {every:.0f} s")
