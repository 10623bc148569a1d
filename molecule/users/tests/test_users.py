"""A department's cluster, from bare nodes. These tests run in order."""

import csv
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

NODES = ("ctl", "nv1")
DIRECTORY = """
printf '#!/bin/sh\\nexit 101\\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends slapd openssl >/dev/null </dev/null
rm /usr/sbin/policy-rc.d
mkdir -p /srv/ldap; cd /srv/ldap
bash -c {script} directory.sh {address} {key} </dev/null
systemd-run --quiet --unit=lab-directory /usr/sbin/slapd -d0 -f /srv/ldap/slapd.conf -h ldap://{address}
"""
YIELDS = """srun sh -c 'trap "echo saved; exit 1" TERM; echo started; sleep 600 & wait'"""


@dataclass
class Site:
    lab: object
    key: Path
    addresses: dict
    variables: dict

    def play(self, *arguments, succeeds=True, **more):
        return self.lab.play(*arguments, succeeds=succeeds, **{**self.variables, **more})

    def ssh(self, user, script, node="ctl"):
        """Log in with the user's own key, and not with the lab's, which opens every account."""
        options = ("IdentitiesOnly=yes", "BatchMode=yes", f"UserKnownHostsFile={self.lab.folder}/keys/known_hosts")
        argv = ("ssh", "-F", "/dev/null", "-i", self.key, *(f"-o{option}" for option in options))
        return self.lab.run(*argv, f"{user}@{self.addresses[node]}", "timeout 240 bash -le", stdin=script)

    def sh(self, user, script, node="ctl"):
        done = self.ssh(user, script, node)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def accuracy_of_training(self, user):
        job = self.sh(user, "sbatch --parsable /opt/gpuready/examples/pytorch.slurm --epochs 2").split()[-1]
        output = self.sh(user, f'while [ -n "$(squeue -h -j {job})" ]; do sleep 1; done; cat slurm-{job}.out')
        found = re.search(r"epoch 2: accuracy (\S+)", output)
        assert found, output
        return float(found[1])


@pytest.fixture(scope="module")
def site(lab, tmp_path_factory):
    key = tmp_path_factory.mktemp("user") / "key"
    assert lab.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "own", "-f", key).returncode == 0
    # The login node reads keys from homes, as most do. nv1 keeps the lab's sshd, which does not.
    lab.sh("ctl", "sed -i 's|$| .ssh/authorized_keys|' /etc/ssh/sshd_config.d/lab.conf; systemctl reload ssh")
    hosts = yaml.safe_load(lab.inventory.read_text())["all"]["hosts"]
    variables = {
        "users_groups": [{"name": "vision"}],
        "users_accounts": [{"name": "ada", "groups": ["vision"], "ssh_keys": [key.with_suffix(".pub").read_text()]}],
        "profiles_scratch": "/scratch/{user}",
        "accounting_enabled": True,
        "accounting_accounts": [{"name": "users", "shares": 7}],
        "slurm_partitions": [
            {"name": "main", "groups": ["slurm_compute"], "default": True},
            {"name": "low", "groups": ["slurm_compute"], "preemptible": True},
        ],
    }
    made = Site(lab, key, {name: host["ansible_host"] for name, host in hosts.items()}, variables)
    made.play("--skip-tags=apptainer")
    return made


def test_a_new_user_logs_in_by_key_and_trains(lab, site):
    (everywhere,) = set(lab.on_each(NODES, lambda node: lab.sh(node, "id ada; stat -c %U /scratch/ada")).values())
    assert everywhere.endswith("(vision)\nada")
    assert site.accuracy_of_training("ada") > 0.95
    assert lab.sh("ctl", "sacctmgr -nP show association user=ada format=account") == "users"


def test_a_low_job_yields_to_a_high_one_and_is_billed_by_gpu(lab, site):
    low = site.sh("ada", f"sbatch --parsable -p low --gres=gpu:2 -o low.out --wrap {shlex.quote(YIELDS)}").split()[-1]
    try:
        lab.until("ctl", "grep -q started /home/ada/low.out")
        assert "billing=2" in lab.sh("ctl", f"scontrol show job {low}")
        assert site.sh("ada", "uname -n", "nv1") == "nv1"
        sampled = "find /run/gpuready-health/gpu-use -mmin -0.03 | grep -q ."
        lab.until("nv1", f"{{ sleep 2; gpuready-health >/dev/null; {sampled}; }}")
        assert lab.sh("ctl", "srun --gres=gpu:1 printenv SLURM_JOB_PARTITION </dev/null", "researcher") == "main"
        assert "saved" in lab.sh("ctl", "cat /home/ada/low.out")
        assert "Restarts=1" in lab.sh("ctl", f"scontrol show job {low}")
    finally:
        lab.cancel(low)
    assert "users||7" in lab.sh("ctl", "sshare -nP -o Account,User,RawShares").split()
    assert re.search(r"(?i)PriorityWeightFairshare += 10000", lab.sh("ctl", "scontrol show config"))


def test_usage_has_the_hours_and_the_idle_share(lab, site):
    rows = {row["user"]: row for row in csv.DictReader(lab.sh("ctl", "gpuready usage --csv -").splitlines())}
    assert (rows["ada"]["account"], rows["ada"]["idle_percent"]) == ("users", "100.0")
    assert float(rows["ada"]["gpu_hours"]) >= float(rows["ada"]["sampled_gpu_hours"]) > 0


def test_a_user_whose_keys_cannot_be_read_holds_up_no_other_role(lab, site):
    lab.sh("ctl", "chmod 0 /home/ada/.ssh/authorized_keys; rm /etc/systemd/system/gpuready-backup.timer")
    try:
        play = site.play("--tags=users,backup", succeeds=False)
    finally:
        lab.sh("ctl", "chmod 600 /home/ada/.ssh/authorized_keys")
    assert "/home/ada/.ssh/authorized_keys are not up to date" in play.text
    assert lab.sh("ctl", "ls /etc/systemd/system/gpuready-backup.timer")


def test_a_clash_changes_nothing(lab, site):
    users = [{"name": "bob"}, {"name": "eve", "uid": 1001}]
    play = site.play("--tags=users", succeeds=False, users_accounts=users)
    assert ("the user researcher has UID 1001" in play.text, play.changed) == (True, {})


def test_an_ldap_user_logs_in_by_key_and_trains_but_only_over_verified_tls(lab, site):
    script, address = (Path(__file__).parents[1] / "directory.sh").read_text(), site.addresses["ctl"]
    key = site.key.with_suffix(".pub").read_text().strip()
    lab.sh("ctl", DIRECTORY.format(script=shlex.quote(script), address=address, key=shlex.quote(key)))
    site.variables.update(
        users_ldap_uris=[f"ldap://{address}"],
        users_ldap_base="dc=lab",
        users_ldap_ca=lab.sh("ctl", "cat /srv/ldap/ca.pem"),
        users_ldap_bind_dn="cn=reader,dc=lab",
        users_ldap_bind_password='a "secret" #1; $x',
        users_ldap_allow_groups=["ml"],
    )
    other_ca = lab.sh("ctl", "cat /srv/ldap/other-ca.pem")
    assert "sssd.conf is not valid" in site.play("--tags=users", succeeds=False, users_ldap_ca=other_ca).text
    assert lab.sh("ctl", "grep -rl pam_sss /etc/pam.d", check=False) == ""

    assert "#1; $x" not in site.play("--tags=users,pam_adopt", "--diff").output
    assert "sssd.conf is not valid" in site.play("--tags=users", succeeds=False, users_ldap_ca=other_ca).text

    assert site.sh("grace", "id -un; stat -c %U .").split()[-2:] == ["grace", "grace"]
    assert site.accuracy_of_training("grace") > 0.95
    assert lab.sh("ctl", "id -u outsider") == "5002"
    assert site.ssh("outsider", "true").returncode == 255
    assert site.play("--tags=users,pam_adopt,slurm").changed == {}


def test_a_removed_user_is_locked_out_and_keeps_files_and_job(lab, site):
    job = site.sh("ada", "sbatch --parsable --wrap 'sleep 600'").split()[-1]
    try:
        lab.until("ctl", f"squeue -h -j {job} -o %T | grep -q RUNNING")
        site.play("--tags=users", users_accounts=[{"name": "ada", "state": "absent"}])
        assert [site.ssh("ada", "true", node).returncode for node in NODES] == [255, 255]
        assert lab.sh("ctl", f"squeue -h -j {job} -o %T; stat -c %U /home/ada/low.out").split() == ["RUNNING", "ada"]
    finally:
        lab.cancel(job)
