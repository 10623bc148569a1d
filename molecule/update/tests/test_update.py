"""update.yml, with real apt, dpkg, Slurm and reboots. These tests run in order."""

import contextlib
import json
import re
import subprocess
from pathlib import Path

import pytest

NODES = ("nv1", "nv2", "amd1")  # amd2 has nothing to update
HOSTS = ("ctl", *NODES)
PLAYBOOK = "playbooks/update.yml"
PUBLISH = (Path(__file__).parents[2] / "common/publish_packages.sh").read_text()
REMOVE = """
rm -rf /srv/lab /etc/apt/sources.list.d/lab.list /run/reboot-required* /var/lib/gpuready/update-*
dpkg --force-hold --purge lab-tool lab-held slurm-wlm-lab
"""
LISTING = """
find /etc /var/lib/gpuready /var/lib/dpkg /var/lib/apt /var/cache/apt -type f ! -name 'health-*' -printf '%p %T@\\n' |
    sort | md5sum
"""


def publish(lab, version):
    lab.on_each(HOSTS, lambda host: lab.sh(host, PUBLISH.replace("VERSION", version)))


def versions(lab, package="lab-tool"):
    return lab.on_each(HOSTS, lambda host: lab.sh(host, f"dpkg-query -W -f '${{Version}}' {package}"))


def boots(lab):
    return lab.on_each(HOSTS, lambda host: lab.sh(host, "cat /proc/sys/kernel/random/boot_id"))


def drains(lab):
    """Return node -> reason, for those that are out of service."""
    lines = lab.sh("ctl", "sinfo --noheader --Node --states=drain,down --format='%N %E'").splitlines()
    return dict(line.split(" ", 1) for line in lines)


def times_drained(lab):
    log = lab.sh("ctl", "journalctl --unit=slurmctld --output=cat")
    return {node: log.count(f"node {node} reason set to: gpuready update: in progress") for node in NODES}


@contextlib.contextmanager
def running(lab, *arguments, **variables):
    argv = ["ansible-playbook", "-i", lab.inventory, PLAYBOOK, "-e", json.dumps(variables), *arguments]
    log = lab.folder / "update.log"
    with open(log, "w") as file:
        play = subprocess.Popen(
            argv, cwd=lab.folder.parent, env=lab.environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        yield play, lambda: " ".join(log.read_text().split())
    finally:
        play.kill()
        play.wait()


def until(lab, host, condition):
    """The run has other nodes to do first, which takes longer than `lab.until` waits."""
    lab.sh(host, f"until {condition}; do sleep 0.5; done")


@pytest.fixture(scope="module", autouse=True)
def packages(lab):
    assert (lab.sh("ctl", "squeue --noheader"), drains(lab)) == ("", {}), "the lab must be idle and in service"
    try:
        publish(lab, "1")
        lab.on_each(HOSTS, lambda host: lab.sh(host, "dpkg -i /srv/lab/apt/*.deb; apt-mark hold lab-held"))
        publish(lab, "2")
        yield
    finally:
        lab.on_each(HOSTS, lambda host: lab.sh(host, REMOVE, check=False))
        for node in drains(lab):
            lab.sh("ctl", f"scontrol update nodename={node} state=resume reason=none")


@pytest.fixture(scope="module")
def job(lab):
    script = "until [ -e go ]; do sleep 0.5; done; echo survived >result"
    number = lab.sh(
        "ctl", f"rm -f go result; sbatch --parsable -w nv1 --gpus=1 -o /dev/null --wrap '{script}'", "researcher"
    )
    try:
        lab.until("ctl", f"squeue -h -j {number} -t running | grep -q .")
        yield number
    finally:
        lab.sh("ctl", f"scancel {number}; rm -f go result", "researcher", check=False)


def test_check_mode_lists_the_updates_and_changes_nothing(lab):
    before = [lab.sh(host, LISTING) for host in HOSTS]
    play = lab.play("--check", "--diff", playbook=PLAYBOOK)
    assert set(play.changed) == set(HOSTS)
    assert play.output.count("\nlab-tool 1 -> 2\n") == len(HOSTS), play.output
    assert "Not taking the newer lab-held, slurm-wlm-lab" in play.text
    assert ([lab.sh(host, LISTING) for host in HOSTS], drains(lab)) == (before, {})


def test_a_node_that_cannot_be_reached_stops_the_run_before_it_begins(lab, tmp_path):
    (tmp_path / "closed.yml").write_text("all: {hosts: {amd1: {ansible_port: 9}}}")
    play = lab.play("-i", tmp_path / "closed.yml", playbook=PLAYBOOK, succeeds=False)
    assert ("amd1: cannot be reached" in play.text, play.changed) == (True, {}), play.output


def test_the_time_limit_stops_the_run_and_kills_no_job(lab, job):
    play = lab.play("--limit", "nv1,nv2", playbook=PLAYBOOK, succeeds=False, update_wait_seconds=2)
    assert "jobs are running. Nothing was killed" in play.text
    assert list(drains(lab)) == ["nv1"]
    assert lab.sh("ctl", f"squeue -h -j {job} -o %T") == "RUNNING"
    assert set(versions(lab).values()) == {"1"}


def test_it_waits_for_a_job_reboots_and_stops_at_a_broken_node(lab, job):
    lab.sh("nv1", "touch /srv/lab/reboot")
    before = boots(lab)
    with lab.all_broken({"nv2": ["gpu-ecc-errors"]}), running(lab) as (play, output):
        until(lab, "ctl", "sinfo -h -n nv1 -o %E | grep -q 'gpuready update: in progress'")
        with pytest.raises(subprocess.TimeoutExpired):
            play.wait(6)
        assert (versions(lab)["nv1"], lab.sh("ctl", f"squeue -h -j {job} -o %T")) == ("1", "RUNNING")
        lab.sh("ctl", "touch go", "researcher")
        assert play.wait(300) == 2, output()
    assert "nv1: waiting, as jobs are running" in output()
    assert lab.sh("ctl", "cat result", "researcher") == "survived"
    assert versions(lab) == {"ctl": "1", "nv1": "2", "nv2": "2", "amd1": "1"}, output()
    assert [host for host, boot in boots(lab).items() if boot != before[host]] == ["nv1"]
    assert list(drains(lab)) == ["nv2"], output()
    assert re.match(r"gpuready update: failed: .*\(gpu\.ecc", drains(lab)["nv2"])
    lab.sh("nv1", "rm /srv/lab/reboot")


def test_it_finishes_after_it_and_dpkg_were_killed(lab):
    lab.sh("amd1", "touch /srv/lab/hang")
    lab.sh("ctl", "touch /srv/lab/reboot")
    with running(lab) as (play, output):
        until(lab, "amd1", "[ -s /srv/lab/hanging ]")
        play.kill()
    lab.sh("amd1", "sleep 0.3; kill -9 $(cat /srv/lab/hanging); rm /srv/lab/hang /srv/lab/hanging")
    assert drains(lab) == {"amd1": "gpuready update: in progress"}, output()
    assert "half-configured" in lab.sh("amd1", "dpkg-query -W -f '${Status}' lab-tool")
    counted, before = times_drained(lab), boots(lab)

    again = lab.play(playbook=PLAYBOOK)
    assert (set(again.changed), drains(lab)) == ({"amd1", "ctl"}, {})
    assert all(counted.values())
    assert times_drained(lab) == counted
    assert lab.sh("amd1", "dpkg --audit") == ""
    assert set(versions(lab).values()) == {"2"}
    assert {*versions(lab, "lab-held").values(), *versions(lab, "slurm-wlm-lab").values()} == {"1"}
    assert "It is not rebooted, because it is the controller" in again.text
    assert boots(lab) == before


def test_an_admins_drain_stays_whether_it_came_before_or_meanwhile(lab):
    publish(lab, "3")
    lab.sh("ctl", "scontrol update nodename=nv2 state=drain reason='new fan'")
    lab.sh("nv2", "touch /srv/lab/reboot")
    lab.sh("amd1", "touch /srv/lab/hang")
    with running(lab, "--limit", "slurm_compute", update_batch="100%") as (play, output):
        until(lab, "amd1", "[ -s /srv/lab/hanging ]")
        assert set(drains(lab)) == set(NODES)
        lab.sh("ctl", "scontrol update nodename=amd1 state=drain reason='loose cable'")
        lab.sh("amd1", "rm /srv/lab/hang")
        assert play.wait(300) == 0, output()
    assert "nv2 is being rebooted: lab-tool asks for it" in output()
    assert {node: reason.split(" : ")[0] for node, reason in drains(lab).items()} == {
        "nv2": "new fan",
        "amd1": "loose cable",
    }
    assert versions(lab) == {"ctl": "2", "nv1": "3", "nv2": "3", "amd1": "3"}
    assert lab.play("--limit", "slurm_compute", playbook=PLAYBOOK).changed == {}
