"""pam_slurm_adopt, with the real sshd."""

import pytest

TAGS = "--tags=slurm,pam_adopt"
OPEN = "python3 -c 'import os, sys; os.open(sys.argv[1], os.O_RDONLY)' /dev/nvidia{} 2>&1 | tail -1"


def ssh(lab, user, node, command="true"):
    return lab.run("ssh", "-F", lab.folder / "ssh_config", f"{user}@{node}", command)


@pytest.fixture
def turned_off(lab):
    lab.play(TAGS, pam_adopt_enabled=False)
    yield
    lab.play(TAGS)


@pytest.mark.usefixtures("turned_off")
def test_users_get_into_their_jobs_alone_and_admins_anywhere(lab, job):
    before = lab.sh("amd1", "cat /etc/pam.d/sshd")
    predicted = lab.play(TAGS, "--check", pam_adopt_enabled=True, pam_adopt_admin_groups=[])
    assert lab.play(TAGS, pam_adopt_enabled=True, pam_adopt_admin_groups=[]).changes == predicted.changes
    assert "you have no active jobs on this node" in ssh(lab, "researcher", "amd1").stderr
    assert ssh(lab, "researcher", "ctl").returncode == 0

    own = lab.sh("ctl", "sbatch --parsable -w nv1 --gres=gpu:1 -o /dev/null --wrap 'sleep 300'", "researcher")
    try:
        lab.until_started(own)
        cgroups = ssh(lab, "researcher", "nv1", "cat /proc/self/cgroup").stdout
        assert any(f"job_{number}/step_extern" in cgroups for number in (own, job))  # either has one GPU
        opened = [ssh(lab, "researcher", "nv1", OPEN.format(i)).stdout for i in (0, 1)]
        assert sorted("not permitted" in said for said in opened) == [False, True]
    finally:
        lab.cancel(own)

    lab.sh("amd1", "systemctl stop slurmd munge")
    try:
        assert ssh(lab, "admin", "amd1", "echo $XDG_RUNTIME_DIR").stdout.startswith("/run/user/")
    finally:
        lab.sh("amd1", "systemctl start munge slurmd")

    lab.play("--tags=pam_adopt", "--limit=amd1", pam_adopt_enabled=False)
    assert lab.sh("amd1", "cat /etc/pam.d/sshd") == before
    assert ssh(lab, "researcher", "amd1").returncode == 0
