"""Changes of Slurm's config, good and bad, under a running job."""

import pytest

NODES = ("ctl", "nv1", "amd1")
CONFIG = "cd /etc/slurm; md5sum *.conf /var/lib/gpuready/*-settings"
MAIN = {"name": "main", "groups": ["slurm_compute"], "default": True}


def slurm(lab, *arguments, **more):
    return lab.play(*arguments, playbook="playbooks/slurm.yml", **more)


@pytest.fixture(scope="module", autouse=True)
def _default_config_afterwards(lab):
    yield
    slurm(lab)


def test_partitions_and_topology_are_predicted_and_need_no_restart(lab, job):
    change = {
        "slurm_partitions": [MAIN, {"name": "short", "groups": ["slurm_compute"], "options": {"MaxTime": "00:30:00"}}],
        "slurm_switch": "spine/leaf-{{ inventory_hostname }}",
    }
    starts, config = lab.starts(*NODES), lab.sh("ctl", CONFIG)
    predicted = slurm(lab, "--check", "--diff", **change)
    assert "+PartitionName=short" in predicted.output
    assert "scontrol reconfigure" in predicted.output
    assert lab.sh("ctl", CONFIG) == config
    assert slurm(lab, **change).changes == predicted.changes != set()
    assert lab.sh("ctl", "sinfo -h -p short -o %l") == "30:00"
    assert "SwitchName=leaf-nv1 Level=0 LinkSpeed=1 Nodes=nv1" in lab.sh("ctl", "scontrol show topology")
    assert lab.sh("ctl", "srun -p short -w amd1 hostname", "researcher") == "amd1"
    assert lab.starts(*NODES) == starts


def test_a_run_that_would_end_the_job_is_refused(lab, job):
    with lab.inventory_without("nv1") as inventory:
        play = lab.play(inventory=inventory, succeeds=False, slurm_partitions=[{**MAIN, "name": "renamed"}])
    assert f"nv1 would leave slurm.conf, which would end job {job}" in play.text
    assert f"The partition main would leave slurm.conf, which would end job {job}" in play.text
    assert play.changed == {}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"slurm_conf": {"NoSuchOption": 1}}, "unrecognized key: NoSuchOption"),
        ({"slurm_conf": {"PriorityType": "priority/nonsense"}}, "ctl: `scontrol reconfigure` failed"),
        ({"slurm_conf": {"PriorityType": "priority/nonsense", "SlurmctldPort": "6817-6818"}}, "priority/nonsense"),
        ({"slurm_conf": {"TaskPlugin": "task/nonsense"}}, "slurmd has logged"),
    ],
    ids=["the parser", "slurmctld at a reconfigure", "slurmctld at a restart", "slurmd"],
)
def test_a_config_that_is_refused_leaves_the_cluster_on_the_old_one(lab, job, change, cause):
    config = lab.sh("ctl", CONFIG)
    assert cause in slurm(lab, succeeds=False, **change).text
    assert lab.sh("ctl", CONFIG) == config
    assert "nonsense" not in lab.sh("amd1", "scontrol show config; cat /run/slurm/conf/slurm.conf")
    assert lab.sh("ctl", "srun -w amd1 --gres=gpu:1 hostname", "researcher") == "amd1"


def test_the_controller_restarts_and_the_topology_goes(lab, job):
    starts = lab.starts("ctl")
    slurm(lab, slurm_conf={"AuthType": "auth/munge", "SlurmctldPort": "6817-6818"})
    assert lab.starts("ctl") != starts
    assert "topology.conf" not in lab.sh("ctl", "ls /etc/slurm")
    assert lab.sh("ctl", "srun -w nv1 --gres=gpu:1 hostname", "researcher") == "nv1"
