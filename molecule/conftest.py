"""Drive the scenario's lab as an admin would: through the real commands."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from gpuready.lab import cluster, faults
from gpuready.services.health.deadline import LOCKS as HEALTH_LOCKS

ROOT = Path(__file__).parent.parent
NAME = os.environ.get("LAB_NAME", "gpuready-test")  # to run a scenario's tests on a lab that is kept
FOLDER = ROOT / f".lab-{NAME}"
# Without molecule's own Ansible settings.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}


@dataclass
class Play:
    status: int
    output: str

    @property
    def text(self):
        return " ".join(self.output.split())

    @property
    def changed(self):
        return {
            host: int(n) for host, n in re.findall(r"^(\S+) +: ok=\d+ +changed=(\d+)", self.output, re.M) if n != "0"
        }

    @property
    def changes(self):
        """Return (task, host) for each change."""
        tasks = re.findall(r"^TASK \[(.*?)\] \*+$(.*?)(?=^TASK |^PLAY )", self.output, re.M | re.S)
        return {(task, host) for task, text in tasks for host in re.findall(r"^changed: \[([\w.-]+)", text, re.M)}


class Containers(cluster.Lab):
    def container(self, node):
        """Asking podman for the name, as `gpuready lab break` does, takes longer than most faults."""
        return f"{self.name}-{node}"


class Lab:
    containers = Containers(NAME)
    folder = FOLDER
    inventory = FOLDER / "inventory.yml"
    state = FOLDER / ".gpuready"
    environment = ENVIRONMENT

    def run(self, *argv, stdin=""):
        argv = [str(word) for word in argv]
        return subprocess.run(argv, input=stdin, cwd=ROOT, env=ENVIRONMENT, capture_output=True, text=True, timeout=900)

    def sh(self, node, script, user="root", check=True):
        done = self.run("ssh", "-F", FOLDER / "ssh_config", f"{user}@{node}", "timeout 240 bash -le", stdin=script)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def as_researcher(self, node, script):
        """Run as the ordinary user without sshd, which lets no user onto a compute node without a job."""
        return self.sh(node, f"runuser -l researcher -c {shlex.quote(f'set -e; {script}')}")

    def on_each(self, nodes, action):
        """Return node -> action(node), done on all of them at once."""
        with ThreadPoolExecutor() as pool:
            return dict(zip(nodes, pool.map(action, nodes)))

    @contextlib.contextmanager
    def inventory_without(self, *nodes):
        """Yield an inventory that lacks these compute nodes, and has the same state directory."""
        inventory, path = yaml.safe_load(self.inventory.read_text()), FOLDER / "fewer-nodes.yml"
        for node in nodes:
            del inventory["all"]["hosts"][node], inventory["all"]["children"]["slurm_compute"]["hosts"][node]
        path.write_text(yaml.safe_dump(inventory))
        try:
            yield path
        finally:
            path.unlink()

    def play(self, *arguments, playbook="site.yml", succeeds=True, inventory=None, **variables):
        inventory = inventory or self.inventory
        done = self.run("ansible-playbook", "-i", inventory, playbook, "-e", json.dumps(variables), *arguments)
        (FOLDER / "last-play.log").write_text(done.stdout + done.stderr)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return Play(done.returncode, done.stdout + done.stderr)

    def check_argv(self, *arguments):
        return ["gpuready", "check", "-i", str(self.inventory), "--json", "-", *map(str, arguments)]

    def check(self, *arguments):
        """Return the report, with `problems`: (check, host) -> result, for those that block."""
        done = self.run(*self.check_argv(*arguments))
        assert done.returncode in (0, 1), done.stderr
        report = json.loads(done.stdout)
        assert (report["verdict"] == "ready") == (done.returncode == 0)
        blocking = [result for result in report["results"] if result["status"] in ("fail", "unknown")]
        return {**report, "summary": done.stderr, "problems": {(r["check"], r["host"]): r for r in blocking}}

    def command(self, verb, fault, node):
        done = self.run("gpuready", "lab", verb, fault, node, "--name", NAME)
        assert done.returncode == 0, done.stderr

    @contextlib.contextmanager
    def broken(self, fault, node):
        try:
            faults.stage(self.containers, faults.named(fault), node)
            yield
        finally:
            faults.mend(self.containers, faults.named(fault), node)

    @contextlib.contextmanager
    def all_broken(self, faults_by_node):
        """Stage each node's faults in order, on all nodes at once, out of the health check's sight."""
        stacks = {node: contextlib.ExitStack() for node in faults_by_node}

        def stage(node):
            stacks[node].enter_context(self.health_check_held(node))
            for fault in faults_by_node[node]:
                stacks[node].enter_context(self.broken(fault, node))

        try:
            self.on_each(stacks, stage)
            yield
        finally:
            self.on_each(stacks, lambda node: stacks[node].close())

    @contextlib.contextmanager
    def health_check_held(self, node):
        """Hold the health check's lock, until a reboot at most. Its periodic run may drain a node for a fault."""
        holder = f"flock {HEALTH_LOCKS}/run sh -c 'systemd-notify --ready; exec sleep infinity'"
        unit = "--collect --unit=lab-hold-health -p Type=notify -p NotifyAccess=all"
        self.sh(node, f"install -d -m 700 {HEALTH_LOCKS}; systemd-run --quiet {unit} {holder}")
        try:
            yield
        finally:
            self.sh(node, "! systemctl --quiet is-active lab-hold-health || systemctl stop lab-hold-health")

    def starts(self, *nodes):
        """Return what tells one start of the nodes' daemons from another."""
        script = "systemctl show -p Id,InvocationID munge slurmd slurmctld chrony systemd-logind"
        return self.on_each(nodes, lambda node: self.sh(node, script))

    def until(self, node, condition, user="root"):
        for _ in range(120):
            if self.sh(node, f"{condition} && echo yes", user, check=False).endswith("yes"):
                return
            time.sleep(0.5)
        pytest.fail(f"{condition} did not come true on {node}")

    def until_started(self, job):
        """A job and its batch step are listed while the Prolog still runs, when ssh has no step to join yet."""
        self.until("ctl", f"squeue -h -j {job} -o '%T %r' | grep -qx 'RUNNING None'")

    def cancel(self, *jobs):
        """Return when the jobs have left the queue."""
        self.sh("ctl", f"scancel {' '.join(jobs)}")
        self.until("ctl", f'test -z "$(squeue -h -j {",".join(jobs)})"')


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture(scope="module")
def long_job(lab):
    script = "srun sh -c 'while sleep 0.5; do date +%s >~/long-job; done'"
    job = lab.sh("ctl", f'sbatch --parsable -w nv1 --gres=gpu:1 -o /dev/null --wrap "{script}"', "researcher")
    lab.until("ctl", f"squeue -h -s -j {job} | grep -qF {job}.0")
    yield job
    lab.cancel(job)


@pytest.fixture
def job(lab, long_job):
    """A job on nv1. After the test it is still in its first run, and its task still works."""
    yield long_job
    shown = lab.sh("ctl", f"scontrol show job {long_job}")
    assert "JobState=RUNNING" in shown
    assert "Restarts=0" in shown
    lab.sh("ctl", "rm -f ~/long-job", "researcher")
    lab.until("ctl", "test -e ~/long-job", "researcher")
