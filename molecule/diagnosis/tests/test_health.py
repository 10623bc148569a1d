"""The health check against a real Slurm. Each test puts the settings back, and the nodes in service."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

CONFIG = "/etc/gpuready/health.json"
RESULT = "/var/lib/gpuready/health-result.json"
# As slurmd runs it. If slurmd has just done so, wait for our turn.
RUN = """
    for _ in $(seq 60); do
        said=$(timeout 60 env -i /usr/local/sbin/gpuready-health)
        [ "$said" = "another run is under way" ] || break
        sleep 1
    done
    echo "$said"
"""


def state(lab, node):
    return lab.sh("ctl", f"sinfo -hN -n {node} -o '%T %E' | head -1")


def result(lab, node):
    return json.loads(lab.as_researcher(node, f"cat {RESULT}"))


@contextlib.contextmanager
def restored(lab, *nodes, **settings):
    before = {node: lab.sh(node, f"cat {CONFIG}") for node in nodes}
    try:
        for node in nodes if settings else ():
            changed = {**json.loads(before[node]), "settle_seconds": 0, "confirm_seconds": 0, **settings}
            lab.sh(node, f"cat >{CONFIG} <<'END'\n{json.dumps(changed)}\nEND")
        yield
    finally:
        for node in nodes:
            lab.sh(node, f"cat >{CONFIG} <<'END'\n{before[node]}\nEND\nrm -f /var/lib/gpuready/health-memory.json")
        names = ",".join(nodes)
        out = f"$(sinfo -hN -n {names} -t drain,down -o %N)"
        lab.sh("ctl", f"for node in {out}; do scontrol update nodename=$node state=resume reason=none; done")
        lab.until("ctl", f'test "$(sinfo -h -n {names} -o %T)" = idle')


@contextlib.contextmanager
def every(lab, seconds):
    change = "sed -i 's/^HealthCheckInterval=.*/HealthCheckInterval={}/' /etc/slurm/slurm.conf; scontrol reconfigure"
    try:
        lab.sh("ctl", change.format(seconds))
        yield
    finally:
        lab.sh("ctl", change.format(300))


def restart(lab, *nodes):
    """Return when slurmd has run the check at its start, and has registered."""
    assert lab.run("podman", "restart", "--time=0", *map(lab.containers.container, nodes)).returncode == 0
    for node in nodes:
        lab.until(node, "grep -q $(cat /proc/sys/kernel/random/boot_id) /var/lib/gpuready/health-memory.json")
        shown = f"scontrol show node {node} | grep -o 'SlurmdStartTime=.*' | cut -d= -f2"
        lab.until(node, f"test $(SLURM_TIME_FORMAT=%s {shown}) -ge $(stat -c %Y /proc/sys/kernel/random/boot_id)")


def test_it_can_be_told_only_to_report(lab):
    with restored(lab, "amd1", drain=False):
        assert lab.sh("amd1", RUN).endswith("healthy; nothing calls for a drain")
        with lab.broken("gpu-lost", "amd1"):
            assert "faulty; report only: would drain for" in lab.sh("amd1", RUN)
            assert state(lab, "amd1").startswith("idle")
            assert (result(lab, "amd1")["verdict"], result(lab, "amd1")["drained"]) == ("faulty", False)
        lab.sh("amd1", RUN)
        journal = lab.sh("amd1", "journalctl -t gpuready-health -o cat -n 30")
        assert "would drain for" in journal
        assert "no longer reported: fail gpu." in journal


def test_a_lost_gpu_drains_until_a_restart_and_an_admins_drain_survives(lab):
    with restored(lab, "nv1", "nv2"):
        settings = {"health_settle_seconds": 0, "health_confirm_seconds": 0}
        lab.play("--limit=nv1,nv2", playbook="playbooks/health.yml", **settings)
        lab.sh("ctl", "scontrol update nodename=nv2 state=drain reason='fan swap'")
        with lab.broken("gpu-lost", "nv1"), lab.broken("gpu-lost", "nv2"):
            with every(lab, 15):  # slurmd's own run
                lab.until("ctl", "sinfo -h -n nv1 -o %T | grep -q drained")
            assert "someone else's reason" in lab.sh("nv2", RUN)
        drained = state(lab, "nv1")
        assert drained.startswith("drained gpuready health: ")
        assert drained.endswith("needs a reboot")
        assert "healthy; stays drained until a reboot" in lab.sh("nv1", RUN)
        restart(lab, "nv1", "nv2")
        assert "resumed: the checks pass after a reboot" in lab.sh("nv1", RUN)
        lab.sh("nv2", RUN)
        assert lab.sh("ctl", "srun -w nv1 --gres=gpu:2 hostname", "researcher") == "nv1"
        assert state(lab, "nv2") == "drained fan swap"


def test_a_hanging_tool_is_named_in_time_and_drains_nothing_at_first(lab):
    with restored(lab, "nv2", drain=True), lab.broken("gpu-tool-hangs", "nv2"):
        assert "unknown gpu.driver: cannot ask the nvidia driver" in lab.sh("nv2", RUN)
        assert state(lab, "nv2").startswith("idle")


def test_a_fault_on_every_node_at_once_drains_one(lab):
    nodes = ("nv1", "nv2", "amd1", "amd2")
    with restored(lab, *nodes, drain=True, max_drained_percent=1), contextlib.ExitStack() as faults:
        for node in nodes:
            faults.enter_context(lab.broken("gpu-lost", node))
        with ThreadPoolExecutor() as pool:
            said = list(pool.map(lambda node: lab.sh(node, RUN), nodes))
        assert sum("health_max_drained_percent (1)" in lines for lines in said) == 3, said
        assert len(lab.sh("ctl", "sinfo -hN -t drain -o %N").split()) == 1
        assert "asking to drain" not in lab.sh("ctl", "scontrol show nodes")
