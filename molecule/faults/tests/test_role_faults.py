"""The roles on a cluster that is running, partly down, or misconfigured."""

import shutil

import pytest

CONFIG = "cat /etc/slurm/slurm.conf /etc/slurm/gres.conf /etc/hosts"
NODES = ("ctl", "nv1", "nv2")


def test_lost_state_and_limit_keep_the_key_and_the_other_nodes_lines(lab):
    config, starts = lab.sh("ctl", CONFIG), lab.starts(*NODES)
    key = (lab.state / "secrets/munge.key").read_bytes()
    shutil.rmtree(lab.state)
    assert "Add the controller ctl to --limit" in lab.play("--limit=nv1", succeeds=False).text
    lab.play("--limit=ctl", "--check")
    assert not lab.state.exists()
    lab.play("--limit=ctl")
    assert (lab.state / "secrets/munge.key").read_bytes() == key
    assert lab.play("--limit=nv1").changed == {}
    assert (lab.sh("ctl", CONFIG), lab.starts(*NODES)) == (config, starts)


def test_a_dead_node_keeps_its_lines_and_a_drain_stays(lab):
    config = lab.sh("ctl", CONFIG)
    lab.sh("ctl", "scontrol update nodename=nv1 state=drain reason='fan swap'")
    path = lab.folder / "host_vars/nv2.yml"
    path.parent.mkdir(exist_ok=True)
    path.write_text("ansible_port: 1\n")
    try:
        play = lab.play(succeeds=False)
        assert lab.sh("ctl", "sinfo -h -n nv1 -o '%T %E'") == "drained fan swap"
    finally:
        path.unlink()
        lab.sh("ctl", "scontrol update nodename=nv1 state=resume")
    assert (play.status, play.changed) == (4, {})
    assert "fan swap. That is left as it is" in play.text
    assert lab.sh("ctl", CONFIG) == config


@pytest.mark.parametrize(
    ("reason", "afterwards"),
    [("fan swap, see #12", "drained fan swap, see #12"), ("gpuready maintenance: partition the GPUs", "idle none")],
)
def test_a_drain_keeps_its_owner_when_slurmd_registers_with_an_old_gpu_count(lab, reason, afterwards):
    lab.sh("ctl", f"scontrol update nodename=nv1 state=drain reason='{reason}'")
    try:
        lab.play(playbook="molecule/faults/old_gpu_count.yml", slurm_wait_seconds=20)
        assert lab.sh("ctl", "sinfo -h -n nv1 -o '%T %E'") == afterwards
    finally:
        lab.sh("ctl", "scontrol update nodename=nv1 state=resume reason=none", check=False)


def test_a_drain_that_an_admin_took_over_is_not_lifted_after_slurm_rewords_it(lab):
    lab.sh("ctl", "scontrol update nodename=nv1 state=drain reason='gpuready maintenance: partition the GPUs'")
    try:
        lab.play(playbook="molecule/faults/old_gpu_count.yml", slurm_wait_seconds=20, old_gpu_count_reason="fan swap")
        assert lab.sh("ctl", "sinfo -h -n nv1 -o '%T %E'") == "drained fan swap"
    finally:
        lab.sh("ctl", "scontrol update nodename=nv1 state=resume reason=none", check=False)


@pytest.mark.parametrize(("verdict", "cause"), [("drop", "no answer"), ("reject", "rejected by a firewall")])
def test_a_blocked_port_stops_the_run(lab, verdict, cause):
    lab.sh(
        "nv2",
        f"""command -v nft || apt-get install -qq --no-install-recommends nftables >/dev/null
        nft 'add table ip lab; add chain ip lab in {{ type filter hook input priority 0; }}'
        nft add rule ip lab in tcp dport 6818 {verdict}""",
    )
    try:
        play = lab.play(succeeds=False, slurm_conf={"MaxJobCount": 123})
    finally:
        lab.sh("nv2", "nft delete table ip lab")
    assert f"port 6818 (slurmd) on nv2 is blocked: {cause}" in play.text
    assert play.changed == {}


def test_an_invalid_option_never_lands(lab):
    config = lab.sh("ctl", CONFIG)
    assert (
        "unrecognized key: NoSuchOption"
        in lab.play("--tags=slurm", succeeds=False, slurm_conf={"NoSuchOption": 1}).text
    )
    assert lab.sh("ctl", CONFIG) == config


def test_check_mode_predicts_a_new_partition_and_a_job_survives_it(lab):
    partitions = [
        {"name": "main", "groups": ["slurm_compute"], "default": True},
        {"name": "short", "groups": ["slurm_compute"], "options": {"MaxTime": "00:30:00"}},
    ]
    job = lab.sh("ctl", "sbatch --parsable -o /dev/null --wrap 'sleep 600'", "researcher")
    starts = lab.starts(*NODES)
    try:
        predicted = lab.play("--tags=slurm", "--check", "--diff", slurm_partitions=partitions)
        assert "+PartitionName=short Nodes=nv[1-2]" in predicted.output
        assert lab.sh("ctl", "sinfo -h -o %R") == "main"
        assert set(lab.play("--tags=slurm", slurm_partitions=partitions).changed) == set(predicted.changed) == {"ctl"}
        assert lab.sh("ctl", "sinfo -h -p short -o %l") == "30:00"
        assert lab.sh("ctl", f"squeue -h -j {job} -o %T") == "RUNNING"
        assert lab.starts(*NODES) == starts
    finally:
        lab.sh("ctl", f"scancel {job}")
        lab.play("--tags=slurm")


def test_a_node_that_does_not_become_usable_fails_with_its_log(lab):
    path = lab.folder / "host_vars/nv2.yml"
    path.parent.mkdir(exist_ok=True)
    path.write_text("slurm_node_options: {RealMemory: 9000000}\n")
    try:
        play = lab.play("--tags=slurm", succeeds=False, slurm_wait_seconds=10)
    finally:
        path.unlink()
        lab.play("--tags=slurm", succeeds=False, slurm_wait_seconds=10)  # Slurm's drain is not ours to lift
        lab.sh("ctl", "scontrol update nodename=nv2 state=resume")
    assert "Low RealMemory" in play.text
    assert "The log of munge and slurmd ends:" in play.text
