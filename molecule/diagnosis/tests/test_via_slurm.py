"""Accept a rented cluster: an ordinary user on the login node, with no sudo, ssh or inventory."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
CHECK = "~/accept/bin/gpuready check --via slurm --json -"


@pytest.fixture(scope="module")
def user(lab, tmp_path_factory):
    """Install the wheel in the user's home, and return a function that gives a command's report."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "uv", "build", "--quiet", "--wheel", "--out-dir", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    assert lab.run("scp", "-F", lab.folder / "ssh_config", wheel, "researcher@ctl:").returncode == 0
    pip = f"~/accept/bin/pip install -q --no-compile {wheel.name}"
    install = f"{pip}; {pip} --force-reinstall --no-deps"  # a lab that is kept has an older build
    lab.sh("ctl", f"(module load pytorch; python -m venv ~/accept); {install}", "researcher")
    assert lab.sh("ctl", "sudo -n true || ssh -oBatchMode=yes nv1 true || echo neither", "researcher") == "neither"

    def report(command):
        *lines, status = lab.sh("ctl", f"{command} 2>said </dev/null && echo 0 || echo $?", "researcher").splitlines()
        said = lab.sh("ctl", "cat said", "researcher")
        assert status in ("0", "1"), said
        found = json.loads("\n".join(lines))
        passed = {(r["check"], r["host"]) for r in found["results"] if r["status"] == "pass"}
        return {**found, "status": int(status), "said": said, "passed": passed}

    return report


def test_a_healthy_cluster_is_ready_and_what_needs_root_is_listed(user):
    report = user(f"{CHECK} --hosts 'nv[1-2],amd[1-2]' --expect gpus=2")
    assert report["status"] == 0, report["said"]
    assert {(check, host) for check in ("gpu.pci", "job.multi_node") for host in report["hosts"]} <= report["passed"]
    assert any(
        "needs root; ask the admin or provider for the output of `" in n["reason"] for n in report["not_checked"]
    )


def test_from_a_one_gpu_allocation(user):
    report = user(f"srun -w nv2 --gres=gpu:1 {CHECK}")
    assert (report["status"], report["hosts"]) == (0, ["nv2"]), report["said"]
    assert ("job.single_gpu", "nv2") in report["passed"]


def test_across_the_nodes_of_an_allocation(user):
    report = user(f"salloc -Q -w 'amd[1-2]' --gres=gpu:1 {CHECK}")
    assert (report["status"], report["hosts"]) == (0, ["amd1", "amd2"]), report["said"]
    assert {("job.multi_node", "amd1"), ("job.multi_node", "amd2")} <= report["passed"]


def test_a_node_that_ran_no_job_and_one_with_the_wrong_gpus_are_named(lab, user):
    lab.sh("ctl", "scontrol update nodename=nv1 state=drain reason=fan")
    job = lab.sh("ctl", "sbatch --parsable -w nv2 --gres=gpu:2 -o /dev/null --wrap 'sleep 100'", "researcher")
    try:
        lab.until("ctl", f"squeue -h -j {shlex.quote(job)} -t running | grep -q .")
        report = user(f"{CHECK} --level quick --queue-timeout 3 --expect gpu_model=h100")
    finally:
        lab.sh("ctl", "scontrol update nodename=nv1 state=resume reason=none")
        lab.cancel(job)
    said = {(r["check"], r["host"]): r["message"] for r in report["results"] if r["status"] in ("fail", "unknown")}
    assert report["status"] == 1
    assert "it ran no job: Slurm has the node as IDLE+DRAIN: fan" in said["node.reachable", "nv1"]
    assert "it ran no job" in said["node.reachable", "nv2"]
    assert "but h100 is declared" in said["gpu.model", "amd1"]
    assert "ctl" not in report["hosts"]
