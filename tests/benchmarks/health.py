"""The health check and the look before a job, on a node."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterator

from tests.benchmarks import labs
from tests.benchmarks.measure import Row

# The vendor's tools are wrapped, so that their own CPU time can be taken off.
_MEASURE = """\
tools=$(command -v nvidia-smi nv-fabricmanager); real=$(mktemp -d -p /var/tmp)
trap 'for tool in $tools; do mv "$real/${tool##*/}" "$tool"; done; rmdir "$real"' EXIT
for tool in $tools; do
    mv "$tool" "$real"
    printf '#!/bin/bash\\n%s "$@"; status=$?; times >>/run/tool-times; exit $status\\n' "$real/${tool##*/}" >"$tool"
    chmod +x "$tool"
done
python3 - <<'END'
import json, os, re, subprocess
def used(argv):
    open("/run/tool-times", "w").close()
    process = subprocess.Popen(argv, stdout=subprocess.PIPE, text=True)
    said = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and said.startswith("healthy"), said
    tool = sum(60 * int(m) + float(s) for m, s in re.findall(r"(\\d+)m([\\d.]+)s", open("/run/tool-times").read()))
    return usage.ru_utime + usage.ru_stime - tool, tool, usage.ru_maxrss * 1024 / 1e6
print(json.dumps([used(["/usr/local/sbin/gpuready-health"]) for _ in range(9)]))
END
"""
_LOOKS = """\
export SLURM_JOB_ID=1 SLURMD_NODENAME=nv1 TIMEFORMAT=%R
for _ in $(seq 9); do { time python3 -I -S /usr/local/lib/gpuready/gpuready.pyz before-job; } 2>&1; done
"""


def run() -> Iterator[Row]:
    runs = json.loads(labs.prepared().sh("nv1", _MEASURE))
    cpu, tool = (statistics.median(each[i] for each in runs) for i in (0, 1))
    memory = max(each[2] for each in runs)
    yield Row(
        "The health check on an eight-GPU node",
        f"{cpu:.2f} s of CPU, {memory:.0f} MB in its largest process",
        f"the simulated vendor's tools: {tool:.2f} s more",
        "0.23 s, 40 MB",
        cpu <= 0.23 and memory <= 40,
    )
    look = statistics.median(map(float, labs.prepared().sh("nv1", _LOOKS).split()))
    yield Row("The look before a job on that node", f"{look:.2f} s", "", "0.3 s", look <= 0.3)
