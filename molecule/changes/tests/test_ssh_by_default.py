"""Who gets into a compute node of a cluster that says nothing about it, with the real sshd, sudo and Slurm."""

import contextlib
import json

TAGS = "--tags=slurm,pam_adopt"
REFUSED = "you have no active jobs on this node"


def ssh(lab, user, node, command="true"):
    fresh = ("-o", "ControlPath=none")  # PAM is asked once for each connection
    return lab.run("ssh", "-F", lab.folder / "ssh_config", *fresh, f"{user}@{node}", command)


def ssh_findings(lab, node):
    hosts = ("--hosts", f"root@{node}", "--ssh-config", lab.folder / "ssh_config", "--simulated")
    done = lab.run("gpuready", "check", "--level", "quick", *hosts, "--json", "-")
    return [(r["status"], r["message"]) for r in json.loads(done.stdout)["results"] if r["check"] == "node.ssh"]


@contextlib.contextmanager
def job(lab, options, script="sleep 600"):
    submit = f"sbatch --parsable {options} --mem=50 -o /dev/null --wrap '{script}'"
    number = lab.sh("ctl", submit, "researcher")
    try:
        lab.until_started(number)
        yield number
    finally:
        lab.sh("ctl", f"scancel {number}")
        lab.until("ctl", f'test -z "$(squeue -h -j {number})"')


def test_a_user_gets_in_only_with_a_job_and_an_admin_by_any_rule_of_sudo(lab):
    assert REFUSED in ssh(lab, "researcher", "amd1").stderr
    assert ssh_findings(lab, "amd1")[0][0] == "pass"
    with job(lab, "-w amd1") as number:
        assert f"job_{number}/step_extern" in ssh(lab, "researcher", "amd1", "cat /proc/self/cgroup").stdout
    try:
        for rule, admin in (("ALL, !/usr/bin/sh, !/usr/bin/bash", True), ("/usr/bin/su -", True), ("/bin/date", False)):
            lab.sh("amd1", f"echo '%researcher ALL=(root) {rule}' >/etc/sudoers.d/test")
            assert ssh(lab, "researcher", "amd1", "echo $XDG_RUNTIME_DIR").stdout.startswith("/run/user/") == admin
    finally:
        lab.sh("amd1", "rm /etc/sudoers.d/test")
    assert REFUSED in ssh(lab, "researcher", "amd1").stderr


def test_a_node_that_cannot_be_closed_stays_open_with_a_warning(lab):
    only = ("--tags=pam_adopt", "--limit=amd1")
    lab.play(*only, pam_adopt_enabled=False)
    lab.sh("amd1", "echo 'UsePAM no' >/etc/ssh/sshd_config.d/00-test.conf")
    try:
        assert "amd1 stays open to ssh from users with no job. sshd does not use PAM" in lab.play(*only).text
        assert ssh_findings(lab, "amd1")[0][0] == "warn"
        assert "Set UsePAM yes" in lab.play(*only, pam_adopt_enabled=True, succeeds=False).text
    finally:
        lab.sh("amd1", "rm /etc/ssh/sshd_config.d/00-test.conf")
        lab.play(*only)
    assert REFUSED in ssh(lab, "researcher", "amd1").stderr


def test_without_the_module_the_run_goes_on_and_nobody_is_shut_out(lab):
    only = ("--tags=pam_adopt", "--limit=amd1")
    lab.play(*only, pam_adopt_enabled=False)
    module = lab.sh("amd1", "find /usr/lib -name pam_slurm_adopt.so")
    lab.sh("amd1", f"mv {module} {module}.away")
    try:
        assert "pam_slurm_adopt is not installed" in lab.play(*only, pam_adopt_package="gpuready-has-none").text
        assert ssh(lab, "researcher", "amd1").returncode == 0
    finally:
        lab.sh("amd1", f"mv {module}.away {module}")
        lab.play(*only)


def test_jobs_from_before_survive_and_their_owners_still_get_in(lab):
    lab.play(TAGS, pam_adopt_enabled=False)
    script = "until test -e go; do sleep 1; done; srun sleep 600"
    try:
        with job(lab, "-N2 -w amd1,amd2", script) as number:
            assert f"would end the jobs {number}," in lab.play(TAGS).text
            lab.sh("amd1", "touch go", "researcher")
            lab.until("ctl", f"squeue -h -s -j {number} | grep -qF {number}.0")
            lab.play(TAGS)
            assert REFUSED in ssh(lab, "researcher", "nv1").stderr
            assert ssh(lab, "researcher", "amd2").returncode == 0
            lab.sh("ctl", f"srun --jobid={number} --overlap -N2 true", "researcher")
            assert lab.sh("ctl", f"squeue -h -j {number} -o %T") == "RUNNING"
        assert REFUSED in ssh(lab, "researcher", "amd2").stderr
    finally:
        lab.sh("amd1", "rm -f ~researcher/go")
        for node in ("amd1", "amd2"):  # the list is written only when a node is closed, so it keeps the ended job
            lab.sh(node, "truncate --size=0 /etc/security/gpuready-earlier-jobs")
