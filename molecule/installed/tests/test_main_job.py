"""The main job, as the README gives it: install, prepare bare nodes, and train across two of them."""

import json
import os
import subprocess
import sys

import pytest

from tests.install.checkouts import Shell, copy_checkout

NAME = "gpuready-main-job"
INVENTORY = f".lab-{NAME}/inventory.yml"


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """A shell in a fresh checkout, after `pip install .`, with a lab of bare nodes."""
    folder = tmp_path_factory.mktemp("main-job")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    without_ours = [entry for entry in os.get_exec_path() if ".venv" not in entry]  # the lab needs micromamba
    shell = Shell(copy_checkout(folder / "checkout"), folder / "venv/bin", *without_ours)
    shell.run("pip", "install", ".")
    try:
        shell.run("gpuready", "lab", "up", f"--name={NAME}", "--nvidia-nodes=2", "--amd-nodes=0")
        yield shell
    finally:
        shell.run("gpuready", "lab", "down", f"--name={NAME}", "--keep-image")


def test_from_bare_nodes_to_a_two_node_torchrun(shell):
    shell.run("ssh", "-F", f".lab-{NAME}/ssh_config", "root@nv1", "! command -v slurmd")

    prepared = shell.run("ansible-playbook", "-i", INVENTORY, "site.yml")
    assert "DeprecationWarning" not in prepared

    options = (f"--ansible-inventory={INVENTORY}", "--gpuready-json=report.json")
    shell.run("pytest", "validation/", "--hosts=ansible://slurm_compute", *options)
    report = json.loads((shell.folder / "report.json").read_text())
    across = {r["host"]: r for r in report["results"] if r["check"] == "job.multi_node" and r["status"] == "pass"}
    assert (report["verdict"], sorted(across)) == ("ready", ["nv1", "nv2"])
    assert all("ranks on 2 nodes trained" in result["message"] for result in across.values())

    limited = shell.run("ansible-playbook", "-i", INVENTORY, "gpuready.cluster.site", "--limit=nv1", "--check")
    warnings = [line for line in limited.splitlines() if line.startswith("[WARNING]")]
    assert warnings
    assert len(warnings) == len(set(warnings))
    assert "WarningSummary" not in limited
