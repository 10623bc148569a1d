"""The look before a job, the reboot and the history: the zipapp against a simulated machine and stand-ins."""

import fcntl
import json
import shutil
import subprocess
import time
from dataclasses import asdict

import pytest

from gpuready.common import bundle
from gpuready.common.snapshot import declaration
from gpuready.probe.machine import Machine
from gpuready.services.health import deadline, history, model
from gpuready.services.health.before_job import REQUEUE
from tests.services.health import test_program
from tests.services.health.slurm_stand_in import node

pytestmark = pytest.mark.slow
XID = "[86000.000000] NVRM: Xid (PCI:{}): {}, pid=1, an error\n"


class Node(test_program.Node):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.path("bin/env").symlink_to(shutil.which("env"))
        self.folder.tool("systemctl", f'echo "$*" >>{self.path("systemctl-calls")}')
        self.queue()

    def configure(self, drain=None, max_reboots=2):
        self.write(model.CONFIG, asdict(model.HealthConfig("n1", drain, 0, 0, 20, max_reboots)))

    def queue(self, starting="7 7 1 1 0:00", on_the_node=""):
        """A starting job's row has its id and name, whether it is a batch job and may be requeued, and its time."""
        self.folder.tool("squeue", f'case "$*" in *--jobs=7*) echo "{starting}" ;; *) echo "{on_the_node}" ;; esac')

    def job_starts(self):
        code = self.argv[4].replace("model, program", "model, before_job as program")
        argv = [*self.argv[:4], code, *self.argv[5:], json.dumps({"other_tool": 20, "look_before_job": 30})]
        return subprocess.Popen(argv, env={"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1"})

    def before_job(self):
        return self.job_starts().wait(100)

    def xid(self, code):
        with self.path("kernel.log").open("a") as log:
            log.write(XID.format(self.read("hardware.json")["cards"][0]["address"][:-2], code))

    def set_state(self, state):
        self.write("nodes.json", {**self.read("nodes.json"), "n1": {**self.slurm, "state": state}})

    def forbid(self, *tools):
        for tool in tools:
            self.folder.tool(tool, f": >{self.path('called')}")

    @property
    def reboots(self):
        return self.path("systemctl-calls").read_text().count("reboot") if self.path("systemctl-calls").exists() else 0

    @property
    def history(self):
        return [line.partition(" ")[2] for line in self.path(model.HISTORY).read_text().splitlines()]


@pytest.fixture
def n1(simulate, python39, tmp_path):
    (tmp_path / "gpuready.pyz").write_bytes(bundle.zipapp())
    return Node(simulate(), python39, tmp_path / "gpuready.pyz")


def test_on_a_healthy_node_the_look_calls_no_vendors_tool_and_not_slurm(n1):
    n1.forbid("nvidia-smi", "scontrol", "squeue", "journalctl")
    n1.xid(31)  # a program's error
    assert n1.before_job() == 0
    assert not n1.path("called").exists()


def test_a_lost_gpu_requeues_the_job_and_the_node_is_rebooted_when_idle_and_returns(n1):
    mend = n1.lose_gpu()
    n1.set_state("MIXED")
    assert n1.before_job() == REQUEUE
    assert n1.slurm["reason"] == "gpuready health: 1 GPU on the PCI bus, 2 recorded (gpu.pci); needs a reboot"
    assert "not rebooted while it has jobs" in n1.run()
    n1.set_state("IDLE+DRAIN")
    assert n1.run().endswith("rebooting\n")
    mend()
    n1.boot("second")
    assert "resumed: the checks pass after a reboot" in n1.run()
    assert (n1.slurm["state"], n1.reboots) == ("IDLE", 1)
    drained, requeued, *rest = n1.history
    assert (drained.startswith("drained: "), "| gone: 0000:" in drained, requeued) == (True, True, "job 7 is requeued")
    assert [line.partition(":")[0] for line in rest if line.startswith("re")] == ["rebooting", "resumed"]
    assert "fail gpu.pci: 1 GPU on the PCI bus, 2 recorded" in rest
    assert n1.path(model.HISTORY).stat().st_mode & 0o777 == 0o600


def test_a_fatal_xid_requeues_until_an_admin_resumes_the_node(n1):
    n1.xid(48)
    assert n1.before_job() == REQUEUE
    assert "NVRM: Xid" in n1.history[0]
    n1.write("nodes.json", {"n1": node()})
    assert n1.before_job() == 0
    n1.forbid("scontrol")
    assert n1.before_job() == 0
    assert not n1.path("called").exists()


def test_jobs_that_start_together_wait_for_a_running_health_check_and_are_all_requeued(n1):
    n1.lose_gpu()
    with open(deadline.lock_path(Machine(str(n1.folder.root)), "run")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert n1.before_job() == 1  # the holder is no run that has just begun
        n1.path(f"{deadline.LOCKS}/run-began").touch()
        jobs = [n1.job_starts(), n1.job_starts()]
        time.sleep(3)
        assert n1.slurm["state"] == "IDLE"
    assert [job.wait(100) for job in jobs] == [REQUEUE, REQUEUE]


@pytest.mark.parametrize(
    "row",
    ["7 7 0 1 0:00", "7 7 1 0 0:00", "7 7 1 1 2:00:03", "8 7_1 1 1 0:00\n7 7_2 1 0 0:00"],
    ids=["srun", "no-requeue", "has run for hours", "only another task of its array"],
)
def test_a_job_that_slurm_would_end_starts_on_the_drained_node(n1, row):
    n1.lose_gpu()
    n1.queue(starting=row)
    assert (n1.before_job(), n1.slurm["state"], n1.path("requeued").exists()) == (0, "IDLE+DRAIN", False)


@pytest.mark.parametrize(
    ("row", "name"),
    [("7 7 1 1 0:00", "7"), ("8 7_1 1 1 0:00\n7 7_2 1 1 0:00", "7_2"), ("6 6+0 1 1 0:00\n7 6+1 1 1 0:00", "6")],
    ids=["plain", "an array's last task", "heterogeneous"],
)
def test_the_look_itself_requeues_that_job_and_no_other(n1, row, name):
    n1.lose_gpu()
    n1.queue(starting=row)
    assert (n1.before_job(), n1.path("requeued").read_text()) == (REQUEUE, name)


def test_a_job_that_slurm_does_not_requeue_starts(n1):
    n1.lose_gpu()
    n1.path("refuses-requeue").touch()
    assert (n1.before_job(), n1.history[-1]) == (0, "job 7 cannot be requeued, and starts")


def _waived(n1):
    n1.write(declaration.PATH, asdict(declaration.Declaration(waivers=[declaration.Waiver("gpu.pci", "on order")])))


def _ignored(n1):
    lost = n1.read(model.RECORD)["gpus"][1]["pci_address"]
    n1.write(declaration.PATH, asdict(declaration.Declaration(ignore_gpus=[lost])))


NO_DRAIN = {
    "waived": _waived,
    "ignored": _ignored,
    "report only": lambda n1: n1.configure(drain=False),
    "the cap": lambda n1: n1.write("nodes.json", {"n1": node(), "n2": node("IDLE+DRAIN", f"{model.REASON} x")}),
    "a damaged record": lambda n1: n1.path(model.RECORD).write_text("{"),
    "a damaged config": lambda n1: n1.path(model.CONFIG).write_text("[]"),
    "no bus to read": lambda n1: n1.folder.remove("sys/bus/pci/devices"),
}


@pytest.mark.parametrize("case", NO_DRAIN)
def test_the_look_stops_no_job_unless_it_may_drain_the_node(n1, case):
    n1.lose_gpu()
    NO_DRAIN[case](n1)
    assert n1.before_job() in (0, 1)
    assert n1.slurm["state"] == "IDLE"


def test_a_fault_that_outlasts_the_reboot_gets_no_second(n1):
    n1.lose_gpu()
    assert [n1.run().split("; ", 1)[1].split(":")[0].strip() for _ in range(2)] == ["drained", "rebooting"]
    n1.boot("second")
    n1.run()
    assert "a reboot was tried, and did not help" in n1.run()
    assert (n1.slurm["state"], n1.reboots) == ("IDLE+DRAIN", 1)


def test_a_fault_that_keeps_coming_back_gets_so_many_reboots_in_a_week(n1):
    n1.write(model.MEMORY, asdict(model.HealthState(reboots=[time.time() - 3600, time.time() - 6 * 86400])))
    n1.lose_gpu()
    n1.run()
    assert "health_max_reboots (2)" in n1.run()
    n1.write(model.MEMORY, {**n1.read(model.MEMORY), "reboots": [time.time() - 3600, time.time() - 8 * 86400]})
    assert (n1.run().endswith("rebooting\n"), n1.reboots) == (True, 1)


def _srun_runs(n1):
    n1.path("proc/99/comm").write_text("srun")
    n1.path("proc/99/cmdline").write_text("srun\0true")


def _disk_is_read_only(n1):
    n1.path(model.MEMORY).rename(n1.path(model.SPARE_MEMORY))
    n1.path(model.MEMORY).mkdir()


NO_REBOOT = {
    "until a reboot, or an admin's resume": lambda n1: n1.configure(max_reboots=0),
    "while it has jobs": lambda n1: n1.queue(on_the_node="12"),  # one that is suspended
    "while srun or salloc runs": _srun_runs,
    "while it installs packages": lambda n1: n1.path("proc/99/comm").write_text("dpkg\n"),
    "while it serves NFS": lambda n1: n1.path("var/lib/nfs/etab").write_text("/data 10.0.0.2(rw)"),
    "while a role changes": lambda n1: n1.path(model.PAUSE).touch(),
    "while Slurm has it as": lambda n1: n1.set_state("IDLE+DRAIN+REBOOT_REQUESTED"),
    "someone else's reason": lambda n1: n1.write("nodes.json", {"n1": node("IDLE+DRAIN", "fan swap")}),
    "cannot be written": _disk_is_read_only,
    "squeue exited": lambda n1: n1.folder.tool("squeue", "exit 1"),
}


@pytest.mark.parametrize("said", NO_REBOOT)
def test_what_keeps_a_drained_node_from_a_reboot(n1, said):
    n1.lose_gpu()
    n1.run()
    NO_REBOOT[said](n1)
    assert said.replace("squeue exited", "exited with status 1") in n1.run()
    assert n1.reboots == 0


def test_the_history_keeps_the_latest_lines(tmp_path):
    machine = Machine(str(tmp_path))
    history.add(machine, [f"event {number}" for number in range(history.MOST_LINES)])
    history.add(machine, ["the\nlast"])
    lines = machine.read(model.HISTORY).splitlines()
    assert (len(lines), lines[0].split()[1:], lines[-1].split()[1:]) == (
        history.MOST_LINES,
        ["event", "1"],
        ["the", "last"],
    )


def test_a_healthy_node_asks_the_controller_for_no_list_of_nodes(n1):
    n1.path("proc/5/comm").write_text("slurmd")
    files = ",".join(device["device_files"][0] for device in n1.read(model.RECORD)["devices"])
    n1.path("etc/slurm/slurm.conf").write_text("NodeName=n1\n")
    n1.path("etc/slurm/gres.conf").write_text(f"NodeName=n1 Name=gpu File={files}\n")
    answers = "ping) echo 'Slurmctld(primary) at ctl is UP' ;; 'show config') echo 'Configuration data as of 1' ;;"
    n1.folder.tool("scontrol", f'echo "$*" >>{n1.path("asked")}; case "$*" in {answers} esac')
    n1.folder.tool("srun", f"echo srun >>{n1.path('asked')}")
    assert "healthy" in n1.run()
    assert n1.path("asked").read_text().splitlines() == ["ping", "show config"]
    assert [r["status"] for r in n1.read(model.RESULT)["results"] if r["check"] == "slurm.gres_conf"] == ["pass"]

    n1.folder.tool("nvidia-smi", "echo 'Driver/library version mismatch'; exit 18")  # a completing job may excuse it
    n1.configure(drain=False)
    n1.run()
    assert n1.path("asked").read_text().splitlines()[-1] == "--all show node n1"
