"""Slurm's config for 1,000 nodes, and the real slurmctld on it."""

from __future__ import annotations

import copy
import re
import shlex
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from gpuready import probe
from gpuready.common import remote
from gpuready.common.snapshot import Setup, Snapshot
from gpuready.inventory import variables
from gpuready.inventory.state import State
from gpuready.plan.cluster import evidence
from gpuready.plan.cluster import planner as cluster
from gpuready.plan.model import Host
from gpuready.plan.slurm import slurm_conf
from gpuready.validate.fleet import transport
from tests.benchmarks import labs
from tests.benchmarks.measure import Row, seconds

NODES = 1000
# A second slurmctld, beside the lab's own.
_SETTINGS = {
    "slurm_conf": {
        "SlurmctldPort": 7817,
        "SlurmctldPidFile": "/run/slurmctld/large.pid",
        "StateSaveLocation": "/var/lib/slurm/large",
    }
}
_AT_THE_LARGE = "export SLURM_CONF=/run/large/slurm.conf\n"
_START = f"""{_AT_THE_LARGE}install -d -o slurm /var/lib/slurm/large; cat /etc/hosts >>/run/large/hosts
systemd-run --quiet --collect --unit=large -E SLURM_CONF -p BindPaths=/run/large/hosts:/etc/hosts slurmctld -D -c
until sinfo -h >/dev/null 2>&1; do
    systemctl --quiet is-active large || {{ journalctl --unit=large; exit 1; }}; sleep 0.2
done
[ "$(sinfo -hN -o %G | grep -c gpu:h100:8)" = {NODES} ]
"""
_STOP = "systemctl stop large; rm -rf /run/large /var/lib/slurm/large"
_HEALTH_CHECK_AT_THE_LARGE = """\
conf=$(ls /etc/slurm/slurm.conf /run/slurm/conf/slurm.conf 2>/dev/null | head -n 1)
{ grep -vi ^SlurmctldPort= "$conf"; echo SlurmctldPort=7817; } >/run/large.conf
unshare --mount sh -ec "mount --bind /run/large.conf $conf; gpuready-health" | grep ^healthy
"""
_GROWING = re.compile("NODE_INFO|JOB_INFO|JOB_STEP_INFO|PARTITION_INFO")


def _hosts() -> list[Host]:
    lab, settings, hosts = labs.prepared(), variables.settings("any", _SETTINGS), []
    for node, group, count in (("ctl", variables.CONTROL, 1), ("nv1", variables.COMPUTE, NODES)):
        way = transport.ssh(f"root@{node}", ["-F", str(lab.folder / "ssh_config")])
        seen = Snapshot.from_json(
            way.call(remote.call(probe.snapshot_json, evidence.probe_request(Host(node, [group], settings))), 60)
        )
        seen.setup, seen.slurm, seen.controller, seen.services = Setup(), None, None, {}  # as on a new machine
        for number in range(count):
            host = Host(node if count == 1 else f"gpu{number:04}", [group, "all"], settings, copy.deepcopy(seen))
            if count > 1 and (network := host.seen.network):
                network.hostname = host.seen.host = host.name
                network.default_address = f"127.1.{number // 250}.{number % 250 + 1}"
            hosts.append(host)
    return hosts


def run() -> Iterator[Row]:
    hosts = _hosts()
    with tempfile.TemporaryDirectory() as folder:
        plans = []
        whole = seconds(lambda: plans.append(cluster.plan(hosts, State(Path(folder)))))
    records = plans[0].records
    taken = seconds(lambda: slurm_conf.plan(hosts, records), times=3)
    two = seconds(lambda: slurm_conf.plan(hosts[:2], records), times=3)
    files = plans[0].slurm.files
    # The nodes' names resolve to loopback, so that slurmctld asks no name server.
    names = "".join(f"{record.address} {name}\n" for name, record in records.items() if name != "ctl")
    script = "mkdir -p /run/large\n" + "".join(
        f"printf %s {shlex.quote(text)} >/run/large/{name}\n" for name, text in {**files, "hosts": names}.items()
    )
    lab = labs.prepared()
    try:
        started = seconds(lambda: lab.sh("ctl", script + _START))
        checked = _requests(lambda: lab.sh("nv1", _HEALTH_CHECK_AT_THE_LARGE))
        listed = _requests(lambda: lab.sh("ctl", f"{_AT_THE_LARGE}scontrol show nodes >/dev/null"))
    finally:
        lab.sh("ctl", _STOP, check=False)
    lines = {name: text.count("NodeName=") for name, text in files.items()}
    yield Row(
        "slurm.conf and gres.conf for 1,000 nodes",
        f"{taken:.2f} s; {lines['slurm.conf']} and {lines['gres.conf']} node lines",
        f"for one node: {two * 1000:.1f} ms",
        "2 s",
        taken <= 2,
    )
    yield Row("The real slurmctld starts on them, and lists every node's GPUs", f"{started:.1f} s", "", "starts", True)
    yield Row("Preflight's whole plan for them, with the default settings", f"{whole:.1f} s")
    yield Row(
        "What a healthy node's health check asks of that slurmctld, by `sdiag`",
        _described(checked),
        f"`scontrol show nodes`: {_described(listed)}",
        "nothing that grows with the cluster",
        bool(checked) and not any(map(_GROWING.search, checked)),
    )


def _requests(work: Callable[[], object]) -> dict[str, tuple[int, int]]:
    """Return request -> its number and its microseconds, for those that the large slurmctld gets meanwhile."""
    lab = labs.prepared()
    lab.sh("ctl", f"{_AT_THE_LARGE}sdiag --reset")
    work()
    shown = re.findall(r"(REQUEST_\w+) .*count:(\d+) .*total_time:(\d+)", lab.sh("ctl", f"{_AT_THE_LARGE}sdiag"))
    return {name: (int(count), int(time)) for name, count, time in shown if int(count) and name != "REQUEST_STATS_INFO"}


def _described(requests: dict[str, tuple[int, int]]) -> str:
    counts = ", ".join(f"{count} `{name}`" for name, (count, _) in requests.items())
    return f"{counts}: {sum(time for _, time in requests.values()) / 1000:.1f} ms"
