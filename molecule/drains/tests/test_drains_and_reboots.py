"""Other people's drains and sessions, under the real Slurm. Each test puts back what it changed."""

import pytest

UPDATE = {"playbook": "playbooks/update.yml", "update_os_packages": False}
BOOT = "cat /proc/sys/kernel/random/boot_id"
RESUME_ALL = """
for node in $(sinfo -hN -t drain,down -o %N | sort -u); do scontrol update nodename=$node state=resume reason=none; done
"""


@pytest.fixture(autouse=True)
def in_service(lab):
    yield
    lab.sh("ctl", RESUME_ALL)
    lab.until("ctl", 'test "$(sinfo -h -o %T | sort -u)" = idle')


def state(lab, node):
    return lab.sh("ctl", f"sinfo -hN -n {node} -o '%T %E' | head -1")


def test_free_text_does_not_hide_an_admins_drain(lab):
    pasted = "$(printf 'as it was:\\n\\n'; scontrol show node nv2)"
    try:
        lab.sh("ctl", f'scontrol update nodename=nv1,nv2 comment="{pasted}"')
        lab.sh("ctl", "scontrol update nodename=nv2 state=drain reason=$'fan swap\\nState=IDLE\\rNodeName=nv2'")
        assert "fan swap State=IDLE" in lab.check("--level", "quick")["problems"]["slurm.node", "nv2"]["message"]
        lab.sh("nv2", "touch /var/lib/gpuready/update-unfinished")
        lab.play("--limit=nv2", **UPDATE)
        assert state(lab, "nv2") == "drained fan swap"
    finally:
        lab.sh("ctl", "scontrol update nodename=nv1,nv2 comment=")
        lab.sh("nv2", "rm -f /var/lib/gpuready/update-unfinished")


def test_a_login_node_is_not_rebooted_under_an_srun(lab):
    boot = lab.sh("ctl", f"touch /run/reboot-required /var/lib/gpuready/update-unfinished; {BOOT}")
    try:
        lab.sh("ctl", "setsid srun -J session sleep 600 >/dev/null 2>&1 </dev/null &", "researcher")
        lab.until("ctl", "squeue -h -n session -t running | grep -q .")
        play = lab.play("--limit=ctl", gpuready_allow_reboot=True, **UPDATE)
        assert "not rebooted, because users are running srun" in play.text
        assert lab.sh("ctl", f"{BOOT}; squeue -h -n session -o %T").split() == [boot, "RUNNING"]
    finally:
        lab.sh("ctl", "scancel -n session; rm -f /run/reboot-required /var/lib/gpuready/update-unfinished")


def test_a_reboot_that_goes_wrong_stops_the_others(lab):
    """A lab node has no boot loader, so a kernel setting never takes effect."""
    nodes, run = ("amd1", "amd2"), ("--tags=rocm", "--limit=amd1,amd2")
    boots = [lab.sh(node, f"ln -s /bin/true /usr/sbin/update-grub; {BOOT}") for node in nodes]
    try:
        play = lab.play(*run, succeeds=False, rocm_kernel_settings=True, gpuready_allow_reboot=True)
        assert "not rebooted, because amd1 did not come back well" in play.text
        assert [lab.sh(node, BOOT) == boot for node, boot in zip(nodes, boots)] == [False, True]
        assert state(lab, "amd2").startswith("idle")
    finally:
        lab.play(*run)
        for node in nodes:
            lab.sh(node, "rm /usr/sbin/update-grub")


def test_slurm_does_not_write_over_a_drain_when_the_gpu_count_rises(lab):
    one_gpu = "{{ ['Name=gpu Type=h100 File=/dev/nvidia0'] if inventory_hostname is match('nv') else [] }}"
    try:
        lab.play("--tags=slurm", slurm_gres_lines=one_gpu)
        lab.sh("ctl", "scontrol update nodename=nv1 state=drain reason='fan swap'")
        lab.sh("ctl", "scontrol update nodename=nv2 state=drain reason='gpuready maintenance: partition the GPUs'")
        since = lab.sh("ctl", "date +%s")
    finally:
        play = lab.play("--tags=slurm")
    assert {host for task, host in play.changes if "whose GRES change" in task} == {"nv1", "nv2"}
    assert (state(lab, "nv1"), state(lab, "nv2")) == ("drained fan swap", "idle none")
    assert "state to INVAL" not in lab.sh("ctl", f"journalctl -u slurmctld --since @{since}")
