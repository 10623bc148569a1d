"""What every prepared lab must show, besides our own suite."""

import base64
import shlex

import pytest
import yaml

TAKE_400_MIB = 'import os; print(os.environ["SLURM_JOB_ID"]); taken = b"x" * (400 << 20); print("allocated")'


@pytest.fixture(scope="module")
def nodes(lab):
    return list(yaml.safe_load(lab.inventory.read_text())["all"]["hosts"])


def test_another_run_changes_nothing_restarts_nothing_and_shows_no_secret(lab, nodes):
    before = lab.starts(*nodes)
    play = lab.play("-vvv", "--diff")
    assert play.changed == {}
    assert "scontrol reconfigure" not in play.output
    assert lab.starts(*nodes) == before
    key = base64.b64encode((lab.state / "secrets/munge.key").read_bytes()).decode()[:40]
    assert key not in play.output
    assert all(key not in lab.sh(node, "journalctl --all") for node in nodes)
    assert lab.state.stat().st_mode & 0o777 == 0o700


def test_two_jobs_share_a_node_and_constraints_find_it(lab, nodes):
    script = """
        for _ in 1 2; do sbatch -Q -w nv1 -C 'H100&GPUMEM80GB' --gres=gpu:h100:1 -o /dev/null --wrap 'sleep 60'; done
    """
    lab.sh(nodes[0], script, "researcher")
    try:
        lab.until(nodes[0], "test $(squeue -h -t running | wc -l) = 2")
    finally:
        lab.sh(nodes[0], "scancel -u researcher")
        lab.until(nodes[0], 'test -z "$(squeue -h)"')


def test_cgroups_confine_cores(lab, nodes):
    assert lab.sh(nodes[0], "srun -w nv1 --cpu-bind=none -c1 nproc", "researcher") == "1"


@pytest.mark.parametrize(
    ("limit", "printed", "state"), [("800M", ["allocated"], "COMPLETED"), ("100M", [], "OUT_OF_MEMORY")]
)
def test_a_job_gets_the_memory_it_asked_for_and_is_killed_beyond_it(lab, nodes, limit, printed, state):
    script = f"srun -w nv1 --mem={limit} python3 -u -c {shlex.quote(TAKE_400_MIB)}"
    job, *rest = lab.sh(nodes[0], script, "researcher", check=False).split()
    assert rest == printed
    lab.until(nodes[0], 'test -z "$(squeue -h)"')
    assert lab.sh(nodes[0], f"squeue -h -t all -j {job} -o %T") == state


def test_a_module_loaded_on_the_login_node_works_in_a_job(lab, nodes):
    script = "module load pytorch; srun -w nv1 python -c 'import torch; print(torch.__file__)'"
    assert lab.sh(nodes[0], script, "researcher").startswith(("/sw/", "/opt/gpuready/modules/pytorch-"))
    assert set(lab.sh(nodes[0], "stat -c %U /sw/gpuready/envs/*").split()) == {"software"}


@pytest.mark.gpuready
def test_base_settings_are_in_force(lab, host, gpuready_snapshot):
    assert host.check_output("hostname") == gpuready_snapshot.host
    assert host.user("slurm").uid == 64030
    assert gpuready_snapshot.network.resolves_to == [gpuready_snapshot.network.default_address]
    # A new login: `host` may share a connection that Ansible opened before the limits were set.
    assert int(lab.sh(gpuready_snapshot.host, "ulimit -n", "admin")) > 1024
    assert "Not synchronised" not in host.check_output("chronyc waitsync 30 0 0 1 >/dev/null; chronyc tracking")
    if gpuready_snapshot.gpus:
        manager = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
        assert host.check_output(f"busctl get-property {manager} RemoveIPC") == "b false"
