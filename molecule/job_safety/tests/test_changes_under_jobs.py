"""What an admin does to a cluster that we set up, while it is in use."""

import subprocess

import pytest

STATE = "/var/lib/slurm/slurmctld"
URGENT = "scontrol create PartitionName=urgent Nodes=nv2 MaxTime=2:00:00 DefMemPerCPU=200 PriorityTier=3"


def test_a_partition_made_with_scontrol_outlives_a_refused_config_and_a_good_one(lab, slurm):
    lab.sh("ctl", URGENT)
    shown = lab.sh("ctl", "scontrol show partition urgent")
    slurm.run_job("-p urgent --gres=gpu:1")
    slurm.hold_job("-p urgent,main")
    refused = slurm.attempt(slurm_conf={"PriorityType": "priority/nonsense", "SlurmctldPort": "6817-6818"})
    slurm.assert_alive()
    assert "The new config was refused" in refused.text
    changed = slurm.attempt(slurm_conf={"MaxJobCount": 20000})
    slurm.assert_alive()
    assert changed.succeeded, changed.text
    assert "= 20000" in lab.sh("ctl", "scontrol show config | grep MaxJobCount")
    assert lab.sh("ctl", "scontrol show partition urgent") == shown
    assert slurm.play("--check", slurm_conf={"MaxJobCount": 20000}).changed == {}


@pytest.mark.parametrize(
    ("request_", "lines", "cause"),
    [
        ("gpu:h100:1", ["Name=gpu Type=hopper File=/dev/nvidia[1,0]"], "from gpu:h100:2 to gpu:hopper:2"),
        ("gpu:1", ["Name=gpu Type=h100 File=/dev/nvidia[0-1]"], "list them in another order"),
    ],
    ids=["type", "order"],
)
def test_other_gres_lines_are_refused_under_a_job(slurm, request_, lines, cause):
    job, files = slurm.run_job(f"-w nv1 --gres={request_}"), slurm.files()
    outcome = slurm.attempt(slurm_gres_lines=f"{{{{ {lines} if inventory_hostname == 'nv1' else [] }}}}")
    slurm.assert_alive()
    assert not outcome.succeeded
    assert cause in outcome.text
    assert f"job {job}." in outcome.text
    assert slurm.files() == files


def test_a_controller_that_has_lost_its_state_is_not_started(lab, slurm):
    job = slurm.run_job("-w nv1")
    lab.sh("ctl", f"systemctl stop slurmctld; mkdir /root/state; mv {STATE}/* /root/state")
    try:
        outcome = slurm.attempt()
        started = lab.sh("ctl", "systemctl is-active slurmctld", check=False)
    finally:
        lab.sh("ctl", f"systemctl stop slurmctld; rm -rf {STATE}/*; mv /root/state/* {STATE}; rmdir /root/state")
        lab.sh("ctl", "systemctl start slurmctld")
    lab.until("ctl", "sinfo")
    slurm.assert_alive()
    assert (outcome.succeeded, started) == (False, "inactive")
    assert f"lacks job {job}, running on nv1" in outcome.text


def test_a_running_controller_that_has_lost_a_script_is_not_reconfigured(lab, slurm):
    slurm.run_job("-w nv1")
    held = slurm.hold_job("")
    lab.sh("ctl", f"rm -r {STATE}/hash.*")
    outcome = slurm.attempt(slurm_conf={"MaxJobCount": 30000})
    slurm.assert_alive()
    assert f"has lost the script of job {held}" in outcome.text


def test_a_prolog_that_is_not_there_is_refused(lab, slurm):
    files = slurm.files()
    outcome = slurm.attempt(slurm_conf={"Prolog": "/no/such/file"})
    assert not outcome.succeeded
    assert "Prolog=/no/such/file does not exist" in outcome.text
    assert slurm.files() == files
    assert lab.sh("ctl", "srun -w nv1 hostname", "researcher") == "nv1"


def test_a_job_that_is_lost_all_the_same_fails_the_run(lab, slurm):
    """A node fails in the very moment of the change."""
    job = slurm.run_job("-w amd1 --no-requeue")
    fail = (
        "scontrol update nodename=amd1 state=down reason=test; scontrol update nodename=amd1 state=resume reason=none"
    )
    wait = "until grep -q MaxJobCount=40000 /etc/slurm/slurm.conf; do sleep 0.1; done"
    lab.sh("ctl", f"systemd-run -q --collect -p RuntimeMaxSec=200 sh -c '{wait}; {fail}'")
    outcome = slurm.attempt(slurm_conf={"MaxJobCount": 40000})
    assert not outcome.succeeded
    assert f"job {job}: ended as NODE_FAIL" in outcome.text


# After the other tests with jobs: Slurm remembers the job's list of partitions for five minutes.
def test_a_partition_stays_that_a_running_job_named_and_does_not_run_in(lab, slurm):
    main = {"name": "main", "groups": ["slurm_compute"], "default": True}
    slurm.play(slurm_partitions=[main, {"name": "spare", "groups": ["slurm_compute"], "options": {"State": "DOWN"}}])
    job = slurm.run_job("-p main,spare")
    lab.until("ctl", f"grep -qa main,spare {STATE}/job_state")
    outcome = slurm.attempt()
    slurm.assert_alive()
    assert f"The partition spare would leave slurm.conf, which would put at risk job {job}." in outcome.text


def start(lab, slurm, **variables):
    return subprocess.Popen(
        slurm.argv(**variables),
        cwd=lab.folder.parent,
        env={**lab.environment, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_of_two_runs_at_once_one_is_refused(lab, slurm):
    counts = (50000, 60000)
    runs = [start(lab, slurm, slurm_conf={"MaxJobCount": count}) for count in counts]
    outputs = [" ".join(run.communicate(timeout=600)[0].split()) for run in runs]
    statuses = [run.returncode for run in runs]
    assert statuses.count(0) == 1, outputs
    winner = statuses.index(0)
    assert f"= {counts[winner]}" in lab.sh("ctl", "scontrol show config | grep MaxJobCount")
    assert f"process {runs[winner].pid}. Run again when it has ended" in outputs[1 - winner]


def test_a_killed_run_leaves_no_lock(lab, slurm):
    with start(lab, slurm) as run:
        next(line for line in run.stdout if line.startswith("TASK") and ": Probe]" in line)
        assert f"process {run.pid}" in lab.sh("ctl", "cat /run/gpuready-lock/*")
        run.kill()
        lab.until("ctl", 'test -z "$(ls /run/gpuready-lock)"')
