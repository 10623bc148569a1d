"""The last release prepares the lab, and today's playbooks upgrade it under jobs. These tests run in order."""

import json
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from tests.upgrade.release import Release, lost

MOLECULE = Path(__file__).parents[2]
HOSTS = ("ctl", "nv1")
UPDATE = "playbooks/update.yml"
SETTINGS = {
    "accounting_enabled": True,
    "accounting_require": "membership",
    "accounting_accounts": [{"name": "science", "max_gpus": 2}],
    "accounting_users": [{"name": "researcher", "accounts": ["science"]}],
    "environments_pytorch": False,  # each version would build its own. tests/upgrade shows that the old one stays
    "environments_list": [
        {"name": "plain", "version": "1", "kind": "venv"},
        {"name": "boxed", "version": "1", "image": "small"},
    ],
}
MODULES = "runuser -l researcher -c 'module --terse avail 2>&1' </dev/null"
HISTORY = "sacct -naXP -S 2020-01-01 -s CD,F -E now -o JobID,JobName,User,Account,State,AllocTRES"
# The python that comes last wins. `in-image` stays the container's.
LOAD = "module load boxed plain"
USE_THE_SOFTWARE = """
srun python -c 'import sys; print("plain" if "/plain-1-" in sys.prefix else sys.prefix)'
srun in-image cat /etc/os-release
"""
SOFTWARE_SAYS = ["plain", 'PRETTY_NAME="Lab image 1"']
LONG_JOB = f"""{LOAD}
srun sh -c 'until [ -e go ]; do touch alive; sleep 0.5; done'
{USE_THE_SOFTWARE}"""
# What must be the same afterwards, or at least still there: name -> the host, and a command that lists it.
KEPT = {
    "history": ("ctl", HISTORY),
    "associations": ("ctl", "sacctmgr -nP show associations format=Account,User,GrpTRES,QOS"),
    "database's password": ("ctl", "set -o pipefail; grep ^StoragePass= /etc/slurm/slurmdbd.conf | sha256sum"),
    "controller's munge key": ("ctl", "sha256sum /etc/munge/munge.key"),
    "node's munge key": ("nv1", "sha256sum /etc/munge/munge.key"),
    "login node's modules": ("ctl", MODULES),
    "node's modules": ("nv1", MODULES),
    "node's links": ("nv1", "find /opt/gpuready/modules /opt/gpuready/images -type l -printf '%p %l\\n'"),
    # With their inodes and times, so that one which was made anew does not count.
    "builds": ("ctl", "stat -c '%n %i %Y' /sw/gpuready/envs/*/pyvenv.cfg /sw/gpuready/image-store/*.sif"),
}


@dataclass
class Before:
    running_job: str
    waiting_job: str
    listings: dict  # by the names in KEPT
    stored: dict  # the files beside the inventory, by their names
    folder: Path  # with the release's snapshot.json of nv1, and its report.json


def copy(lab, source, target):
    done = lab.run("scp", "-r", "-F", lab.folder / "ssh_config", source, target)
    assert done.returncode == 0, done.stderr


def write_settings(lab):
    password = secrets.token_hex(8)
    copy(lab, MOLECULE / "software/stand-ins/publish.py", "root@ctl:/srv/")
    lab.sh("ctl", f"python3 /srv/publish.py {password} --no-packages")
    registry = yaml.safe_load(lab.inventory.read_text())["all"]["hosts"]["ctl"]["ansible_host"] + ":5000"
    settings = {
        **SETTINGS,
        "images_list": [{"name": "small", "source": f"docker://{registry}/lab/torch:1", "insecure": True}],
        "images_credentials": [{"registry": registry, "username": "puller", "password": password}],
    }
    (lab.folder / "group_vars").mkdir(exist_ok=True)
    (lab.folder / "group_vars/all.yml").write_text(yaml.safe_dump(settings))


def submit(lab, name, script, options=""):
    """The job's standard output is ~/NAME.out."""
    options = f"-J {name} -o {name}.out -e {name}.err --gpus=1 -c1 --mem=500M {options}"
    return lab.sh("ctl", f"sbatch --parsable {options} <<'END'\n#!/bin/bash -e\n{script}\nEND", "researcher")


def listings(lab):
    return {name: set(lab.sh(host, command).splitlines()) for name, (host, command) in KEPT.items()}


def stored(lab):
    paths = [*lab.state.glob("secrets/*"), *lab.state.glob("hardware/*"), lab.state / "images.json"]
    return {str(path.relative_to(lab.state)): path.read_bytes() for path in paths}


def save_evidence(lab, release, folder):
    check = ["check", "-i", lab.inventory, "--level", "quick", "--json", folder / "report.json"]
    release.run(sys.executable, "-m", "gpuready", *check)
    copy(lab, release.folder / "validation/gpuready", "root@nv1:/srv/")
    (folder / "snapshot.json").write_text(lab.sh("nv1", "cd /srv; python3 -m gpuready snapshot"))


@pytest.fixture(scope="module")
def before(lab, tmp_path_factory):
    release, folder = Release(tmp_path_factory.mktemp("release")), tmp_path_factory.mktemp("evidence")
    write_settings(lab)
    release.run("ansible-playbook", "-i", lab.inventory, "site.yml")
    lab.sh("ctl", "test ! -e /usr/local/bin/gpuready")  # today's code would have installed it
    lab.sh("ctl", "systemctl stop docker-registry")  # from here on, the image can only be kept
    save_evidence(lab, release, folder)

    lab.sh("ctl", "srun -J good --gpus=1 true </dev/null; ! srun -J bad false </dev/null", "researcher")
    lab.until("ctl", f"test $({HISTORY} | wc -l) = 2")
    running = submit(lab, "running", LONG_JOB)
    lab.until("ctl", "test -e ~/alive", "researcher")
    waiting = submit(lab, "waiting", LOAD + USE_THE_SOFTWARE, f"--dependency=afterok:{running}")
    listed = listings(lab)
    assert all(listed.values()), listed
    assert {"plain/1", "boxed/1", "mamba", "gpu"} <= listed["node's modules"]
    return Before(running, waiting, listed, stored(lab), folder)


def assert_the_jobs_go_on(lab, before):
    queue = lab.sh("ctl", "squeue -h -S i -O JobID,State,RestartCnt").split()
    assert queue == [before.running_job, "RUNNING", "0", before.waiting_job, "PENDING", "0"]
    lab.sh("ctl", "rm alive", "researcher")
    lab.until("ctl", "test -e ~/alive", "researcher")


def assert_nothing_is_lost(lab, before):
    now = listings(lab)
    assert {name: lines - now[name] for name, lines in before.listings.items() if lines - now[name]} == {}
    files = stored(lab)
    assert {"secrets/munge.key", "secrets/accounting_database_password", "hardware/nv1.json"} < set(before.stored)
    for name, content in before.stored.items():
        if name.startswith("secrets/"):
            is_the_same = files[name] == content  # apart, so that a failure shows no secret
            assert is_the_same, name
        else:
            old = {key: value for key, value in json.loads(content).items() if key != "recorded_at"}
            assert lost(old, json.loads(files[name]), name) == []


def gets_in(lab, user, host):
    """PAM is asked once for each connection, so this makes a new one."""
    return not lab.run(
        "ssh", "-F", lab.folder / "ssh_config", "-oControlPath=none", f"{user}@{host}", "true"
    ).returncode


def drain_reason(lab):
    return lab.sh("ctl", "sinfo -h -n nv1 -t drain,down -o %E")


def test_site_yml_upgrades_the_cluster_under_its_jobs_and_loses_nothing(lab, before):
    assert set(lab.play().changed) == set(HOSTS)
    lab.sh("ctl", "test -x /usr/local/bin/gpuready")
    assert_the_jobs_go_on(lab, before)
    assert_nothing_is_lost(lab, before)
    assert drain_reason(lab) == ""


def test_nobody_is_locked_out_though_ssh_to_the_node_now_needs_a_job(lab, before):
    lab.sh("nv1", "grep -q gpuready-adopt /etc/pam.d/sshd")
    logins = [(user, host) for user in ("root", "admin", "researcher") for host in HOSTS]
    assert [login for login in logins if not gets_in(lab, *login)] == []


def test_a_second_run_changes_nothing_and_restarts_nothing(lab, before):
    starts = lab.starts(*HOSTS)
    play = lab.play()
    assert play.changed == {}, play.changes
    assert lab.starts(*HOSTS) == starts


def test_update_yml_waits_for_the_job_from_before(lab, before):
    publish = (MOLECULE / "common/publish_packages.sh").read_text()
    lab.sh("nv1", publish.replace("VERSION", "1") + "dpkg -i lab-tool.deb")
    lab.sh("nv1", publish.replace("VERSION", "2"))
    with ThreadPoolExecutor() as pool:
        update = pool.submit(lab.play, playbook=UPDATE)
        try:
            while not update.done() and "gpuready update" not in drain_reason(lab):
                time.sleep(1)
            assert not update.done(), update.result().output
            assert_the_jobs_go_on(lab, before)
        finally:
            lab.sh("ctl", "touch go", "researcher")
        update.result()
    assert (lab.sh("nv1", "dpkg-query -W -f '${Version}' lab-tool"), drain_reason(lab)) == ("2", "")
    assert lab.play(playbook=UPDATE).changed == {}


def test_jobs_from_before_and_after_use_the_same_modules_and_image_and_join_the_history(lab, before):
    submit(lab, "new", LOAD + USE_THE_SOFTWARE)
    lab.until("ctl", 'test -z "$(squeue -h)"')
    errors = lab.sh("ctl", "tail ./*.err", "researcher")
    for name in ("running", "waiting", "new"):
        assert lab.sh("ctl", f"cat {name}.out", "researcher").splitlines() == SOFTWARE_SAYS, errors
        lab.until("ctl", f"{HISTORY} | grep -q '|{name}|researcher|science|COMPLETED|.*gres/gpu=1'")
    assert_nothing_is_lost(lab, before)
    assert (gets_in(lab, "admin", "nv1"), gets_in(lab, "researcher", "ctl")) == (True, True)


def test_the_cluster_is_ready_and_the_releases_snapshot_and_report_open(lab, before):
    report = lab.check("--level", "quick")
    assert report.pop("problems") == {}
    folder = before.folder
    judged = lab.check("--snapshot", folder / "snapshot.json", "--hosts", "nv1")
    assert (judged["verdict"], judged["problems"]) == ("ready", {})

    (folder / "new-report.json").write_text(json.dumps(report))
    (folder / "new-snapshot.json").write_text(lab.sh("nv1", "gpuready snapshot"))
    for name in ("report.json", "snapshot.json"):
        done = lab.run("gpuready", "diff", folder / name, folder / f"new-{name}")
        assert (done.returncode, done.stderr) == (1, ""), done.stdout  # today there are more checks and more facts
        assert not done.stdout.startswith("verdict:")
