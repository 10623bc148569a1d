"""A cluster that was made by hand, with jobs in it, is taken over in one run."""

import shutil
from types import SimpleNamespace

import pytest

NODES = ("nv1", "nv2", "amd1", "amd2")
DROP_IN = "/etc/systemd/system/slurmd.service.d/gpuready.conf"
RECORDS = "/var/lib/gpuready/hardware.json"
SITE = """
cat >/etc/slurm/slurm.conf <<EOF
clustername=cluster
SlurmctldHost=ctl
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectTypeParameters=CR_Core
GresTypes=gpu
NodeName=DEFAULT Sockets=1 CoresPerSocket=2 RealMemory=4000
NodeName=nv1 Gres=gpu:nvidia_h100:2 Feature=fast
NodeName=nv2 Gres=gpu:h100:2
NodeName=amd[1-2] Gres=gpu:2
include partitions.site
EOF
cat >/etc/slurm/partitions.site <<EOF
NodeSet=red Nodes=amd[1-2]
PartitionName=DEFAULT MaxTime=2-00:00:00
PartitionName=main Nodes=ALL
PartitionName=research Nodes=red Default=YES  # most users'
EOF
cat >/etc/slurm/gres.conf <<EOF
NodeName=nv1 Name=gpu Type=nvidia_h100 File=/dev/nvidia[1,0]
NodeName=nv2 Name=gpu Type=h100 File=/dev/nvidia[0-1]
NodeName=amd[1-2] Name=gpu File=/dev/dri/renderD[128,136]
EOF
echo ConstrainDevices=yes >/etc/slurm/cgroup.conf
"""
# The simulator's device answers ENXIO where the job may open it.
OWN_GPU = """sh -c 'for gpu in /dev/nvidia[01]; do cat $gpu 2>&1 | grep -q "No such device" && echo $gpu; done; true'"""


@pytest.fixture(scope="module")
def taken_over(lab, cluster):
    lab.on_each(NODES, lambda node: lab.sh(node, f"systemctl stop slurmd; rm -rf {DROP_IN} /run/slurm/conf; {SITE}"))
    lab.sh("ctl", f"mv {RECORDS} /root; {SITE} systemctl restart slurmctld")
    lab.on_each(NODES, lambda node: lab.sh(node, "systemctl daemon-reload; systemctl start slurmd"))
    state = lab.folder / "taken-over"
    settings = {"slurm_take_over": True, "gpuready_state_dir": str(state)}
    try:
        lab.until("ctl", "test $(sinfo -hN -p main -t idle | wc -l) = 4")
        site = SimpleNamespace(
            settings=settings,
            in_research=cluster.run_job("-w amd1 --gres=gpu:1"),
            held=cluster.hold_job("-p research -t 1-0"),
            typed=cluster.run_job("-p main -w nv1 --gres=gpu:nvidia_h100:1"),
            held_for_a_feature=cluster.hold_job("-p main -C fast"),
            one_gpu=cluster.run_job("-p main -w nv2 --gres=gpu:1"),
            later_step=cluster.submit(
                "-w amd2", "until [ -e ~/alive-go ]; do sleep 0.5; done; srun touch ~/alive-step"
            ),
        )
        site.its_gpu = lab.sh("ctl", f"srun --overlap --jobid={site.one_gpu} {OWN_GPU}", "researcher")
        site.outcome = cluster.attempt(**settings)
        yield site
    finally:
        cluster.cancel_all()
        shutil.rmtree(state, ignore_errors=True)
        lab.sh("ctl", f"mv /root/hardware.json {RECORDS}")
        tidy = "grep -q partitions.site /etc/slurm/slurm.conf || rm -f /etc/slurm/{partitions.site,*.before-gpuready*}"
        lab.on_each(("ctl", *NODES), lambda node: lab.sh(node, tidy))


def test_partitions_in_an_included_file_stay_with_their_jobs(lab, cluster, taken_over):
    cluster.assert_alive(taken_over.in_research, taken_over.held)
    listed = lab.sh("ctl", "sinfo -h -o '%P %l %N'").splitlines()
    assert listed == ["main 2-00:00:00 amd[1-2],nv[1-2]", "research* 2-00:00:00 amd[1-2]"]


def test_the_sites_gpu_type_and_features_stay(lab, cluster, taken_over):
    cluster.assert_alive(taken_over.typed)
    assert lab.sh("ctl", "srun -p main -C fast --gres=gpu:nvidia_h100:1 -I30 hostname", "researcher") == "nv1"


def test_the_next_job_gets_the_other_gpu(lab, cluster, taken_over):
    cluster.assert_alive(taken_over.one_gpu)
    other = lab.sh("ctl", f"srun -p main -w nv2 --gres=gpu:1 -I30 {OWN_GPU}", "researcher")
    assert {taken_over.its_gpu, other} == {"/dev/nvidia0", "/dev/nvidia1"}


def test_a_job_from_before_can_start_a_step(lab, taken_over):
    lab.sh("ctl", "touch ~/alive-go", "researcher")
    lab.until("ctl", "test -e ~/alive-step", "researcher")


def test_the_run_succeeds_and_the_next_only_tidies_the_node_that_has_fallen_idle(lab, cluster, taken_over):
    assert taken_over.outcome.succeeded, taken_over.outcome.text
    assert "Managed by gpuready" in lab.sh("ctl", "cat /etc/slurm/slurm.conf")
    assert lab.sh("ctl", "srun -w amd1 --gres=gpu:mi300x:1 -I30 hostname", "researcher") == "amd1"
    again = cluster.play("--check", gpuready_state_dir=taken_over.settings["gpuready_state_dir"])
    assert [(task.split(" : ")[1][:23], host) for task, host in again.changes] == [("Remove the local config", "amd2")]
    cluster.assert_alive()
