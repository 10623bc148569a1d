"""The zipapp on the oldest Python with an empty environment, against a simulated machine and a stand-in scontrol."""

import fcntl
import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import pytest

from gpuready.checks import registry
from gpuready.common import bundle
from gpuready.common.snapshot import declaration
from gpuready.probe.machine import Unreadable
from gpuready.services.health import deadline, model, observation
from tests import builders
from tests.services.health import slurm_stand_in
from tests.services.health.slurm_stand_in import node

pytestmark = pytest.mark.slow
RUN = """\
import json, sys
sys.path.insert(0, sys.argv[1])
from gpuready.services.health import model, program
sys.exit(program.main(sys.argv[2], model.Limits(second_observation_after=0, **json.loads(sys.argv[3]))))
"""


@pytest.fixture(scope="module")
def zipapp(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "gpuready.pyz"
    path.write_bytes(bundle.zipapp())
    return path


class Node:
    def __init__(self, folder, python, zipapp):
        self.folder, self.argv = folder, [python, "-I", "-S", "-c", RUN, zipapp, folder.root]
        self.write(model.RECORD, asdict(builders.record()))
        self.write("nodes.json", {"n1": node(), "n2": node()})
        self.configure()
        self.boot("first")
        self.path("bin/scontrol").write_text(f"#!{sys.executable} -IS\n{Path(slurm_stand_in.__file__).read_text()}")
        self.path("bin/scontrol").chmod(0o755)

    def path(self, name):
        path = self.folder.root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, name, data):
        self.path(name).write_text(json.dumps(data))

    def read(self, name):
        return json.loads(self.path(name).read_text())

    def configure(self, drain=True):
        self.write(model.CONFIG, asdict(model.HealthConfig("n1", drain, 0, 0, 20)))

    def boot(self, name):
        self.path("proc/sys/kernel/random/boot_id").write_text(name)
        self.write("nodes.json", {**self.read("nodes.json"), "n1": {**self.slurm, "start": name}})

    def lose_gpu(self):
        """Neither the bus nor the driver has it. Return what mends that."""
        described = self.read("hardware.json")
        entry = self.path(f"sys/bus/pci/devices/{described['cards'][1]['address']}")
        entry.rename(self.path("away"))
        self.write("hardware.json", {**described, "cards": described["cards"][:1]})
        return lambda: (self.path("away").rename(entry), self.write("hardware.json", described))

    @property
    def slurm(self):
        return self.read("nodes.json")["n1"]

    def run(self, status=0, **limits):
        limits = {"other_tool": 20, **limits}  # a busy test machine is no slow tool
        done = subprocess.run([*self.argv, json.dumps(limits)], env={}, capture_output=True, text=True, timeout=100)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def n1(simulate, python39, zipapp):
    return Node(simulate(), python39, zipapp)


def test_a_lost_gpu_drains_with_nothing_declared_and_returns_after_a_reboot(n1):
    assert n1.run().endswith("healthy; nothing calls for a drain\n")
    mend = n1.lose_gpu()
    n1.run()
    assert n1.slurm["state"] == "IDLE+DRAIN"
    assert n1.slurm["reason"].startswith("gpuready health: 1 GPU on the PCI bus, 2 recorded (gpu.pci")
    result = n1.read(model.RESULT)
    assert (result["verdict"], result["mode"], result["drained"]) == ("faulty", "drain", True)
    assert {r["check"] for r in result["results"]} == {check.id for check in observation.CHECKS}
    mend()
    assert "until a reboot" in n1.run()
    n1.boot("second")
    n1.run()
    assert (n1.slurm["state"], n1.slurm["comment"], n1.read(model.RESULT)["drained"]) == ("IDLE", "", False)


def test_report_only_logs_each_change_once_and_leaves_slurm_alone(n1, monkeypatch):
    n1.configure(drain=False)
    n1.folder.tool("scontrol", f": >{n1.path('asked')}")
    monkeypatch.chdir(n1.path("dev/log").parent)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as journal:
        journal.bind("log")
        n1.lose_gpu()
        n1.run()
        lines = []
        while not lines or "would drain" not in lines[-1]:
            lines.append(journal.recv(4096).decode())
        assert lines[0] == "<28>gpuready-health: fail gpu.pci: 1 GPU on the PCI bus, 2 recorded"
        n1.run()
        with pytest.raises(BlockingIOError):
            journal.recv(4096)
    assert not n1.path("asked").exists()


def test_the_inventorys_waivers_count_and_damaged_ones_stop_a_drain(n1):
    n1.lose_gpu()
    waivers = [declaration.Waiver(check.id, "on order") for check in observation.CHECKS]
    n1.write(declaration.PATH, asdict(declaration.Declaration(waivers=waivers)))
    assert "healthy" in n1.run()
    n1.path(declaration.PATH).write_text("{")
    assert "unknown node.reachable" in n1.run()
    assert n1.slurm["state"] == "IDLE"


def test_an_admins_resume_settles_an_xid_until_the_next(n1):
    def xid(seconds):
        address = n1.read("hardware.json")["cards"][0]["address"][:-2]
        with n1.path("kernel.log").open("a") as log:
            log.write(f"[{seconds}.000000] NVRM: Xid (PCI:{address}): 48, pid=1, An uncorrectable double bit error\n")

    xid(86000)
    n1.run()
    assert "Xid 48" in n1.slurm["reason"]
    n1.write("nodes.json", {"n1": node()})
    n1.path("proc/uptime").write_text("90000.37 1")
    assert "faulty; nothing calls for a drain" in n1.run()
    xid(86100)
    n1.run()
    assert n1.slurm["state"] == "IDLE+DRAIN"


def test_a_tool_that_outlives_its_kill_is_started_once_and_drains_on_the_third_run(n1):
    release = n1.path("release")
    stuck = f"echo >>{n1.path('calls')}; until [ -e {release} ]; do /bin/sleep 0.2; done"
    n1.folder.tool("nvidia-smi", f"/usr/bin/setsid --wait --fork /bin/sh -c '{stuck}'")
    try:
        states = [(n1.run(vendor_tool=1), n1.slurm["state"])[1] for _ in range(3)]
    finally:
        release.touch()
    assert states == ["IDLE", "IDLE", "IDLE+DRAIN"]
    assert "nvidia-smi" in n1.slurm["reason"]
    assert n1.path("calls").read_text() == "\n"


def test_a_users_lock_on_the_tool_does_not_blind_it(n1):
    with n1.path("bin/nvidia-smi").open() as tool:
        fcntl.flock(tool, fcntl.LOCK_EX)
        assert "healthy" in n1.run()
    assert n1.path(deadline.LOCKS).stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("script", ["exec /bin/sleep 600", "echo no controller >&2; exit 1", "echo nonsense"])
def test_a_controller_that_does_not_answer_changes_nothing(n1, script):
    n1.lose_gpu()
    n1.folder.tool("scontrol", script)
    assert "Slurm's state cannot be read" in n1.run(other_tool=1)
    assert n1.read(model.RESULT)["drained"] is False


@pytest.mark.parametrize(
    ("name", "limits", "status", "said"),
    [
        (declaration.PATH, {"observation": 1}, 0, "unknown node.reachable: no snapshot: no end after"),
        (model.MEMORY, {"run": 1}, 1, "did not finish: no end after"),
    ],
)
def test_a_file_that_hangs_does_not_hang_the_program(n1, name, limits, status, said):
    os.mkfifo(n1.path(name))
    assert said in n1.run(status, **limits)
    n1.path(name).unlink()
    assert "healthy" in n1.run()


@pytest.mark.parametrize(("name", "said"), [("run", "another run is under way"), ("probe", "probe is still stuck")])
def test_runs_do_not_pile_up(n1, name, said):
    with n1.path(f"{deadline.LOCKS}/{name}").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert said in n1.run()


def test_a_disk_that_takes_no_file_does_not_stop_a_drain(n1):
    n1.path("var/lib/gpuready").write_text("")
    n1.lose_gpu()
    n1.run()
    assert n1.slurm["state"] == "IDLE+DRAIN"


def test_a_slurmds_first_run_and_a_pause_resume_nothing(n1):
    mend = n1.lose_gpu()
    n1.run()
    mend()
    n1.boot("second")
    n1.path(f"proc/{os.getpid()}/stat").write_text(f"{os.getpid()} (slurmd) S 1")
    assert "until slurmd has registered" in n1.run()
    n1.path(model.PAUSE).touch()
    assert "while a role changes" in n1.run()
    os.utime(n1.path(model.PAUSE), (0, time.time() - 4 * 3600))
    assert "resumed" in n1.run()


def test_a_missing_config_is_named(n1):
    n1.path(model.CONFIG).unlink()
    assert "Run the health role" in n1.run(status=1)


def test_slow_tools_share_one_deadline(simulate):
    machine = deadline.DeadlineMachine(str(simulate().root), model.Limits(), 0)
    with pytest.raises(Unreadable, match="no time was left"):
        machine.run_vendor("nvidia-smi", "-L")


def test_the_checks_are_the_engines_quick_ones_and_do_not_travel_with_a_probe():
    assert all(check in registry.CHECKS and check.level == "quick" for check in observation.CHECKS)
    assert not [path for path in bundle._files(bundle.NODE_CODE) if {"checks", "health"} & set(path.parts)]


def test_the_health_check_loads_all_its_code_at_the_start_and_none_of_the_other_parts(python39, zipapp, simulate):
    """A role may replace the zipapp while a run waits for a tool."""
    program = """
import json, sys
sys.path.insert(0, sys.argv[1])
from gpuready import probe
from gpuready.services.health import observation, program
at_start = set(sys.modules)
probe.collect({"sysroot": sys.argv[2], "parts": observation.PARTS})
print(json.dumps([sorted(at_start), sorted(set(sys.modules) - at_start)]))
"""
    at_start, later = json.loads(subprocess.check_output([python39, "-ISc", program, zipapp, simulate().root]))
    assert [name for name in later if name.startswith("gpuready")] == []
    unused = {"gpuready.probe.configuration", "gpuready.probe.setup", "gpuready.common.snapshot.host_facts", "difflib"}
    assert unused.isdisjoint(at_start)
