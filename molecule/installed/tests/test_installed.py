"""Use gpuready as someone without a checkout would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[3]
NAME = "gpuready-installed"


def leftovers():
    sudo = ["sudo"] if os.geteuid() else []
    listings = (["ps", "--all"], ["network", "ls"], ["volume", "ls"])
    shown = "".join(subprocess.check_output([*sudo, "podman", *listing], text=True) for listing in listings)
    return [line for line in shown.splitlines() if NAME in line]


def starter(run, folder, lab_inventory):
    """Return what `gpuready init` writes, with only the lab's own settings beside it."""
    answers = {"ansible_user": "--user", "gpuready_software_dir": "--software-dir"}
    variables = yaml.safe_load((folder / lab_inventory).read_text())["all"]["vars"]
    flags = [f"{flag}={variables.pop(name)}" for name, flag in answers.items()]
    run("gpuready", "init", "site/hosts.yml", "--compute=nv1", "--gpus=2", "--gpu-model=H100", *flags)
    (folder / "site/group_vars").mkdir()
    (folder / "site/group_vars/all.yml").write_text(yaml.safe_dump(variables))
    return "site/hosts.yml"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_lab_playbook_and_check_work(lab, tmp_path, source):
    path = [folder for folder in os.environ["PATH"].split(":") if ".venv" not in folder]
    environment = {**lab.environment, "PATH": ":".join([str(tmp_path / "venv/bin"), *path])}
    environment.pop("PYTHONPATH", None)  # it may name the checkout

    def run(*argv):
        done = subprocess.run(
            argv, cwd=tmp_path, env=environment, input="", capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        run("pip", "wheel", "--no-deps", "--wheel-dir=dist", ROOT)
    run("pip", "install", *(tmp_path.glob("dist/*.whl") if source == "wheel" else [f"git+{ROOT.as_uri()}"]))
    inventory = own = f".lab-{NAME}/inventory.yml"
    try:
        run("gpuready", "lab", "up", "--single", f"--name={NAME}")
        if source == "wheel":
            inventory = starter(run, tmp_path, own)
        run("ansible-playbook", "-i", inventory, "gpuready.cluster.site")
        report = json.loads(run("gpuready", "check", "-i", inventory, "--json", "-"))
        assert {r["status"] for r in report["results"] if r["check"] == "job.single_node"} == {"pass"}
        assert "passed" in run(
            "pytest", "--pyargs", "gpuready.suite", f"--ansible-inventory={inventory}", "--gpuready-level=quick"
        )

        assert "passed" in run(
            "pytest", ROOT / "validation", f"--ansible-inventory={inventory}", "--gpuready-level=quick"
        )
    finally:
        run("gpuready", "lab", "down", f"--name={NAME}", "--keep-image")
    assert leftovers() == []
    assert not (tmp_path / own).parent.exists()


def test_down_removes_what_a_killed_up_left(lab, tmp_path):
    process = subprocess.Popen(["gpuready", "lab", "up", f"--name={NAME}"], cwd=tmp_path)
    while process.poll() is None and not any(f"{NAME}-nv1" in line for line in leftovers()):
        pass
    process.kill()
    assert process.wait() == -9
    subprocess.run(["gpuready", "lab", "down", f"--name={NAME}", "--keep-image"], cwd=tmp_path, check=True)
    assert leftovers() == []
    assert list(tmp_path.iterdir()) == []
