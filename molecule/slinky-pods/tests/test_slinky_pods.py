"""Validation through kubectl, of Slurm as the slinky role configures it."""

import json
import os
import subprocess

from tests.plan.slinky.admin_host import FOLDER

H100, OTHER, AMD = EVERY = ("slurm-worker-h100-0", "slurm-worker-h100-1", "slurm-worker-mi300x-0")
IMAGE = "/sw/image.sif"
TRAINING = ("job.single_gpu", "job.single_node")


def check(pods, *arguments):
    """Return the verdict, (check, host) -> statuses, and the summary."""
    done = pods.lab.run("gpuready", "check", "-i", pods.host.inventory, "--json", "-", *arguments)
    assert done.returncode in (0, 1), done.stderr
    report, statuses = json.loads(done.stdout), {}
    for result in report["results"]:
        statuses.setdefault((result["check"], result["host"]), set()).add(result["status"])
    print(done.stderr)
    return report["verdict"], statuses, done.stderr


def test_the_inventorys_cluster_is_ready(pods):
    verdict, statuses, summary = check(pods)
    assert verdict == "ready", summary
    for pod in EVERY:
        for name in ("slurm.auth", "slurm.node", "slurm.confinement", "job.visibility", *TRAINING):
            assert statuses[name, pod] == {"pass"}, (name, pod)
        assert statuses["node.logind", pod] == {"skip"}
    assert statuses["slurm.gres_conf", AMD] == statuses["job.multi_node", H100] == {"pass"}
    for hosts_own in ("driver.boot", "driver.next_kernel", "driver.version"):
        assert statuses[hosts_own, H100] == {"skip"}


def test_a_restarted_pod_trains_inside_apptainer_under_pytest(pods, tmp_path):
    lab = pods.lab
    pods.host.kubectl(f"delete pod {AMD} -n slurm")
    pods.start("mi300x-0")
    python = lab.sh("amd1", f"/srv/worker/build-image {IMAGE}; ls /sw/gpuready/envs/pytorch-*/bin/python")
    pods.wait("mi300x-0")
    client = tmp_path / "kubectl"
    client.write_text(f'#!/bin/bash\nexec ssh -F {lab.folder}/ssh_config ctl kubectl "$(printf "%q " "$@")"\n')
    client.chmod(0o755)
    options = {"image": IMAGE, "python": python, "job-user": "researcher", "json": tmp_path / "out"}
    argv = ["pytest", "-q", "validation", "--gpuready-simulated", "--gpuready-threshold=memlock_mib=8"]
    argv += [f"--hosts=kubectl://{AMD}?namespace=slurm&context=lab&kubeconfig={FOLDER}/server/kubeconfig"]
    argv += [f"--gpuready-{name}={value}" for name, value in options.items()]
    environment = {**lab.environment, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    root = pods.lab.folder.parent
    done = subprocess.run(argv, cwd=root, env=environment, input="", capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    passed = [r for r in json.loads((tmp_path / "out").read_text())["results"] if r["status"] == "pass"]
    assert {"job.visibility", *TRAINING} <= {result["check"] for result in passed}
    assert ("env.starts", IMAGE) in {(result["check"], result["subject"]) for result in passed}


def test_a_missing_pod_and_a_broken_driver_are_named(pods):
    pods.host.kubectl(f"delete pod {OTHER} -n slurm")
    pods.host.kubectl(f"exec {H100} -n slurm -- mount --bind /dev/null /usr/bin/nvidia-smi")
    verdict, statuses, summary = check(pods, "--level=quick")
    assert verdict == "not-ready"
    assert statuses["node.reachable", OTHER] == {"unknown"}
    assert "the pod does not exist" in summary
    assert statuses["gpu.driver", H100] <= {"fail", "unknown"}
    assert not any(found & {"fail", "unknown"} for (_, host), found in statuses.items() if host == AMD)
