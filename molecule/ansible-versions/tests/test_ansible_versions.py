"""The oldest and the newest ansible-core that we support, each with the installed wheel."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
FEATURES = ("-e", '{"accounting_enabled": true, "pam_adopt_enabled": true}')


@pytest.mark.parametrize("version", ["2.22.*", "2.19.0"])
def test_the_playbooks_and_the_check_work_with_no_deprecation(lab, tmp_path, version):
    environment = {name: value for name, value in lab.environment.items() if name != "PYTHONPATH"}

    def run(*argv, status=0):
        done = subprocess.run(argv, cwd=tmp_path, env=environment, input="", capture_output=True, text=True)
        said = done.stdout + done.stderr
        assert done.returncode == status, said
        assert "DEPRECATION" not in said.upper(), said
        return said

    def play(name, *arguments, **more):
        return run(
            "env/bin/ansible-playbook", "-i", lab.inventory, f"gpuready.cluster.{name}", *FEATURES, *arguments, **more
        )

    if version == "2.19.0":
        run(sys.executable, "-m", "venv", "env")
    else:  # it needs a newer Python than the oldest that we support
        run(
            "micromamba",
            "create",
            "-yq",
            "-r",
            ROOT / ".tools/mamba",
            "-p",
            "./env",
            "-c",
            "conda-forge",
            "python=3.13",
        )
    run("env/bin/python", "-m", "pip", "install", "-q", ROOT, f"ansible-core=={version}")
    play("site")
    assert "The new config was refused" in play(
        "slurm", "-e", '{"slurm_conf": {"PriorityType": "priority/no"}}', status=2
    )
    assert "Removing amd1" in play("remove_node", "-e", "gpuready_remove_nodes=amd1")
    assert "Adding amd1" in play("add_node")
    play("update", "--check")
    assert "READY" in run("env/bin/gpuready", "check", "-i", lab.inventory, "--level=quick")
