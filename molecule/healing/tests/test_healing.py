"""One site with hooks, reboots and some software of its own, which is taken off the lab at the end."""

import pytest

NODES = ("ctl", "nv1", "nv2", "amd1", "amd2")
BOOT = "/proc/sys/kernel/random/boot_id"
HOOKS_LOG = "/run/site-hooks"
IMAGES_LISTING = "/etc/gpuready/software/images.json"
HOOKS = {
    "prolog": f'echo "prolog $SLURM_JOB_ID" >>{HOOKS_LOG}',
    "epilog": f'echo "epilog $SLURM_JOB_ID" >>{HOOKS_LOG}',
    "task_prolog": "echo export FROM_THE_SITE=yes",
}
MODULES = [{"name": name, "version": "1", "kind": "venv"} for name in ("used", "unused")]
ABSENT = {
    "environments_list": [{**module, "state": "absent"} for module in MODULES],
    "images_list": [{"name": "unused", "state": "absent"}],
}
# As slurmd runs it. If slurmd has just done so, wait for our turn.
HEALTH_CHECK = """
    for _ in $(seq 60); do
        said=$(timeout 60 env -i /usr/local/sbin/gpuready-health)
        [ "$said" = "another run is under way" ] || break
        sleep 1
    done
    echo "$said"
"""
RESUME_ALL = """
for node in $(sinfo -hN -t drain,down -o %N | sort -u); do scontrol update nodename=$node state=resume reason=none; done
"""


@pytest.fixture(scope="module", autouse=True)
def site(lab, tmp_path_factory):
    folder, tags = tmp_path_factory.mktemp("site"), "--tags=slurm,health,images,environments"
    for stage, line in HOOKS.items():
        (folder / stage).write_text(f"#!/bin/sh\n{line}\n")
    (folder / "unused.sqsh").write_bytes(b"hsqs" + bytes(4096))  # nothing starts it
    had_listing = lab.sh("ctl", f"ls {IMAGES_LISTING}", check=False)
    try:
        lab.play(
            tags,
            slurm_hooks={stage: [str(folder / stage)] for stage in HOOKS},
            gpuready_allow_reboot=True,
            health_settle_seconds=0,
            health_interval_seconds=60000,  # so that the Prolog is the first to see a fault
            environments_list=MODULES,
            images_list=[{"name": "unused", "source": str(folder / "unused.sqsh")}],
        )
        yield
    finally:
        lab.sh("ctl", f"scancel -u researcher\n{RESUME_ALL}")
        lab.until("ctl", 'test "$(sinfo -h -o %T | sort -u)" = idle')
        lab.play(tags, **ABSENT)
        left = [HOOKS_LOG, "/var/lib/gpuready/health-memory.json", "" if had_listing else IMAGES_LISTING]
        lab.on_each(NODES, lambda node: lab.sh(node, f"rm -f {' '.join(left)}"))
        lab.sh("ctl", "rm -f ~/healing-*.out", "researcher")


def submit(lab, options, script):
    return lab.sh(
        "ctl", f"sbatch --parsable -o healing-%j.out {options} <<'END'\n#!/bin/bash\n{script}\nEND", "researcher"
    )


def output(lab, job):
    lab.until("ctl", f'test "$(squeue -h -t all -j {job} -o %T)" = COMPLETED')
    return lab.sh("ctl", f"cat healing-{job}.out", "researcher")


def test_the_sites_hooks_run_beside_ours(lab):
    job = submit(lab, "-w amd1", "srun sh -c 'test -d $TMPDIR && echo $FROM_THE_SITE $TMPDIR'")
    from_the_site, folder = output(lab, job).split()
    assert (from_the_site, f"gpuready-job-{job}" in folder) == ("yes", True)  # the folder is our TaskProlog's
    lab.until("amd1", f"test ! -e {folder}")  # and our Epilog removes it
    assert lab.sh("amd1", f"cat {HOOKS_LOG}").splitlines() == [f"prolog {job}", f"epilog {job}"]


def test_a_job_goes_round_a_lost_gpu_while_the_node_is_rebooted_and_returns(lab):
    boot = lab.sh("nv1", f"cat {BOOT}")
    lab.sh("ctl", "scontrol update nodename=nv2 state=drain reason='so that the job goes to nv1 first'")
    with lab.broken("gpu-lost", "nv1"):  # it would outlast the reboot, so it is mended before
        job = submit(lab, "-C NVIDIA --gres=gpu:2", "echo $SLURMD_NODENAME $SLURM_RESTART_COUNT")
        lab.until("ctl", f"scontrol show job {job} | grep -q Restarts=1")
        lab.until("ctl", f"squeue -h -j {job} -o %T | grep -q PENDING")
        # sinfo may go on saying "draining" until some node's state changes.
        lab.until("ctl", "sinfo -h -n nv1 -t drain -o %E | grep -q '^gpuready health: .*needs a reboot'")
    lab.sh("ctl", "scontrol update nodename=nv2 state=resume reason=none")
    lab.sh("nv1", HEALTH_CHECK, check=False)  # the reboot may end the connection
    lab.sh("ctl", f"scontrol update jobid={job} starttime=now")  # Slurm would wait two minutes. A hold would stay
    assert output(lab, job) == "nv2 1"

    lab.until("nv1", f"test $(cat {BOOT}) != {boot} && grep -q $(cat {BOOT}) /var/lib/gpuready/health-memory.json")
    started = "scontrol show node nv1 | grep -o 'SlurmdStartTime=.*' | cut -d= -f2"
    lab.until("nv1", f"test $(SLURM_TIME_FORMAT=%s {started}) -ge $(stat -c %Y {BOOT})")
    assert "resumed: the checks pass after a reboot" in lab.sh("nv1", HEALTH_CHECK)
    assert lab.sh("ctl", "srun -w nv1 --gres=gpu:2 hostname", "researcher") == "nv1"

    history = lab.sh(
        "nv1",
        "cd $(mktemp -d); gpuready claim --archive claim.tar.gz >/dev/null\n"
        'tar -xOf claim.tar.gz gpuready-claim/health-history.log; rm -r "$PWD"',
    )
    assert all(event in history for event in ("drained: ", f"job {job} is requeued", "rebooting", "resumed: "))


def test_removal_spares_what_a_running_job_uses(lab):
    script = (
        "module load used/1\necho started\nuntil [ -e healing-go.out ]; do sleep 0.5; done\npython -c 'import json'"
    )
    job = submit(lab, "-w amd2", script)
    lab.until("ctl", f"grep -q started healing-{job}.out", "researcher")
    play = lab.play("--tags=images,environments", **ABSENT)
    assert f"The module used/1 is not removed, because job {job} on amd2 uses it" in play.text
    assert "GiB /sw/gpuready/envs/used-1-" in play.text
    stored = "ls /sw/gpuready/envs /sw/gpuready/image-store"
    assert [name for name in lab.sh("ctl", stored, "researcher").split() if "unused" in name or ".sqsh" in name] == []
    names = "ls /etc/gpuready/modulefiles /opt/gpuready/modules /opt/gpuready/images"
    for listed in lab.on_each(NODES, lambda node: lab.sh(node, names).split()).values():
        assert ("used" in listed, [name for name in listed if "unused" in name]) == (True, [])

    lab.sh("ctl", "touch healing-go.out", "researcher")
    assert output(lab, job) == "started"
    lab.play("--tags=environments", **ABSENT)
    assert "used" not in lab.sh("ctl", f"{stored}; {names}", "researcher")
