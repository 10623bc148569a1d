"""The real slurmdbd and MariaDB. The tests run in order, and two jobs run through all of them."""

import base64
import copy
import re
import shlex

import pytest

CONF = "/etc/slurm/slurmdbd.conf"
SITE = {
    "accounting_enabled": True,
    "accounting_require": "account",
    "accounting_qos": [
        {"name": "short", "description": 'It\'s "Short" | #1; Été $(id)', "priority": 5, "max_gpus_per_account": 2048},
        {"name": "single", "max_gpus_per_user": 1},
    ],
    "accounting_accounts": [
        {"name": "vision", "parent": "science", "qos": ["normal", "single"], "default_qos": "normal"},
        {"name": "science", "description": 'Bob\'s "Lab" | #1 where set=x'},
        {"name": "small", "max_gpus": {"total": 2, "h100": 1}},
    ],
    "accounting_users": [
        {"name": "researcher", "accounts": ["vision"]},
        {"name": "researcher", "accounts": ["small"], "max_gpus_per_job": {"mi300x": 1}},
        {"name": "Ada.L", "accounts": ["science", "small"], "qos": ["short"], "default_qos": "short", "max_gpus": 0},
        {"name": "bob", "accounts": ["science"]},
    ],
}
RESET = f"""
if command -v mariadb; then
    systemctl stop slurmdbd mariadb
    DEBIAN_FRONTEND=noninteractive apt-get purge -qy slurmdbd mariadb-server mariadb-client mariadb-client-core
    rm -rf {CONF}* /var/lib/mysql /var/lib/mariadb /etc/mysql/*/60-gpuready.cnf /etc/systemd/system/slurmdbd.service.d
    rm -f /var/lib/gpuready/accounting-logins
    systemctl daemon-reload
fi
"""


def play(lab, *arguments, **variables):
    return lab.play("--limit=ctl", "--diff", *arguments, playbook="playbooks/slurm.yml", **variables)


def site(**more):
    return {**copy.deepcopy(SITE), **more}


def submit(lab, options, command="sleep 900", user="researcher"):
    """Return the job's id, or why it was refused."""
    script = f"sbatch --parsable -D /tmp -o /dev/null --mem=100 {options} --wrap {shlex.quote(command)} 2>&1"
    return lab.sh("ctl", script, user, check=False)


def reaches(lab, job, state):
    assert job.isdigit(), job
    lab.until("ctl", f"squeue -h -t all -j {job} -o '%T %r' | grep -q '{state}'")


def cancel(lab, *jobs):
    lab.sh("ctl", f"scancel {' '.join(jobs)}")
    lab.until("ctl", f'[ -z "$(squeue -h -j {",".join(jobs)})" ]')


def shown(lab, what):
    return lab.sh("ctl", f"sacctmgr -nP show {what}").splitlines()


def records_changed(output):
    return re.findall(r"(?m)^(?:add|delete|qos|account|user|drop|set up|write|start|restart) .*", output)


def password(lab):
    return (lab.state / "secrets" / "accounting_database_password").read_text().strip()


def assert_secret(lab, secret, output):
    assert secret not in output
    assert base64.b64encode(secret.encode()).decode()[:-4] not in output
    assert secret not in lab.sh("ctl", "journalctl --no-pager -o export | tr -cd '[:print:]\\n'; ps -eww e -o args")
    folders = "/etc /run /tmp /var/tmp /var/log /var/lib/gpuready /var/lib/slurm /home /root"
    search = f"find {folders} -xdev -type f -print0 | xargs -0 grep -lsF -e {shlex.quote(secret)}"
    assert lab.sh("ctl", search, check=False) == CONF
    assert lab.sh("ctl", f"stat -c '%U %a' {CONF}") == "slurm 600"


def running(lab):
    return lab.sh("ctl", "squeue -h -n old -t running -o %u | sort").split()


@pytest.fixture(scope="module", autouse=True)
def old_jobs(lab):
    """The second one's user is never put in an account."""
    if "slurmdbd" in lab.sh("ctl", "scontrol show config"):  # a lab that is kept
        play(lab)
    lab.sh("ctl", RESET)
    jobs = [submit(lab, "-J old -w nv1 --gpus=1"), submit(lab, "-J old -w amd1", user="admin")]
    for job in jobs:
        reaches(lab, job, "RUNNING")
    yield jobs
    lab.sh("ctl", "scancel -u researcher; scancel -u admin")
    play(lab)
    lab.sh("ctl", RESET)


def test_it_is_turned_on_as_predicted_with_no_secret_shown(lab):
    waiting = submit(lab, "--begin=now+1hour", user="admin")
    refused = play(lab, "--check", succeeds=False, **site())
    assert f"would never start, as their users are not in their accounts: {waiting} (admin)" in refused.text
    cancel(lab, waiting)
    predicted = play(lab, "--check", **site())
    assert lab.sh("ctl", f"ls {CONF}; grep AccountingStorage /etc/slurm/slurm.conf", check=False) == ""
    watch = "while sleep 0.02; do cat /proc/[0-9]*/cmdline; done 2>/dev/null | tr '\\0' '\\n' | cut -c-500 >/root/seen"
    lab.sh("ctl", f"systemd-run --collect --unit=watch-processes -p UMask=077 sh -c {shlex.quote(watch)}")
    try:
        done = play(lab, "-vvv", **site())
    finally:
        lab.sh("ctl", "systemctl stop watch-processes")
    seen = lab.sh("ctl", "sort -u /root/seen | tr -cd '[:print:]\\n'; rm /root/seen")
    assert "sacctmgr" in seen
    assert_secret(lab, password(lab), done.output + seen)
    assert "account small: GrpTRES gres/gpu:h100 none -> 1" in records_changed(done.output)
    assert records_changed(predicted.output) == records_changed(done.output)
    assert running(lab) == ["admin", "researcher"]
    assert shown(lab, "account science format=description") == ["bob`s `lab` | #1 where set=x"]
    assert lab.sh("ctl", "mariadb -Ne 'SELECT @@bind_address, @@innodb_lock_wait_timeout'") == "127.0.0.1\t900"


def test_a_second_run_changes_nothing(lab):
    starts = "systemctl show -p InvocationID mariadb slurmdbd slurmctld"
    before = lab.sh("ctl", starts)
    assert play(lab, **site()).changed == {}
    assert play(lab, "--check", **site()).changed == {}
    assert lab.sh("ctl", starts) == before


def test_a_job_needs_an_account_of_its_user(lab, old_jobs):
    assert "must name its account" in submit(lab, "")
    assert "Invalid account" in submit(lab, "-A science")
    assert "Invalid account" in submit(lab, "-A vision", user="admin")
    assert lab.sh("ctl", f"srun --jobid={old_jobs[1]} --overlap hostname", "admin") == "amd1"


def test_sacct_shows_a_jobs_gpus_by_type(lab):
    for options, gpus in (("--gpus=mi300x:2", "gres/gpu:mi300x=2"), ("-w nv1 --gres=gpu:1", "gres/gpu:h100=1")):
        job = submit(lab, f"-A vision {options}", "srun true")
        reaches(lab, job, "COMPLETED")
        lab.until("ctl", f"sacct -nPX -j {job} -o state | grep -q COMPLETED")
        account, resources = lab.sh("ctl", f"sacct -nPX -j {job} -o account,alloctres", "researcher").split("|")
        assert account == "vision"
        assert {gpus, f"gres/gpu={gpus[-1]}"} <= set(resources.split(","))


def test_gpu_limits_hold(lab):
    first = submit(lab, "-A vision -q single --gpus=mi300x:1")
    reaches(lab, first, "RUNNING")
    second = submit(lab, "-A vision -q single --gpus=h100:1")
    reaches(lab, second, "PENDING QOSMaxGRESPerUser")
    cancel(lab, first)
    reaches(lab, second, "RUNNING")
    cancel(lab, second)


@pytest.mark.parametrize("request_", ["--gpus=mi300x:2", "--gpus=2", "--gres=gpu:2", "--gpus-per-task=2 -n1"])
def test_a_limit_on_a_type_holds_for_a_job_that_names_none(lab, request_):
    job = submit(lab, f"-A small -N1 -w 'amd[1]' {request_}")
    reaches(lab, job, "PENDING AssocMaxGRESPerJob")
    assert "The types are: h100, mi300x" in lab.sh(
        "ctl", f"scontrol update job={job} gres=gpu:2 2>&1", "researcher", False
    )
    cancel(lab, job)


def test_where_there_are_several_types_a_job_must_name_one(lab):
    for options in ("--gpus=2", "--gres=gpu", "-n2 --ntasks-per-gpu=1", "-w nv1,amd1 --gpus-per-node=1"):
        assert "The types are" in submit(lab, f"-A small {options}")


def test_changes_leave_the_rest_alone_and_deletion_waits_for_jobs(lab):
    lab.sh(
        "ctl",
        "sacctmgr -i add account byhand; sacctmgr -i modify account small set GrpTRES=cpu=7 MaxJobs=9;"
        "sacctmgr -i add user researcher account=small partition=main MaxTRESPerJob=gres/gpu=5",
    )
    changed = site()
    changed["accounting_accounts"] = [
        {"name": "vision", "parent": "root", "qos": []},
        {"name": "small", "max_gpus": {"h100": -1}},
        {"name": "science", "state": "absent"},
    ]
    changed["accounting_users"][1].update(max_gpus_per_job=2, default_account="small")
    changed["accounting_users"][2:] = [
        {"name": "Ada.L", "accounts": ["small"], "default_account": "small"},
        {"name": "Ada.L", "accounts": ["science"], "state": "absent"},
        {"name": "bob", "state": "absent"},
    ]
    changed["accounting_qos"] = [{"name": "single", "state": "absent"}]
    job = submit(lab, "-A vision -q single --hold")
    assert f"Not deleting qos single: it has the job {job}" in play(lab, succeeds=False, **changed).text
    assert shown(lab, "association account=vision user= format=parentname") == ["science"]
    cancel(lab, job)
    predicted, done = play(lab, "--check", **changed), play(lab, **changed)
    assert records_changed(predicted.output) == records_changed(done.output) != []
    assert predicted.changed == done.changed
    assert shown(lab, "qos format=name") == ["normal", "short"]
    assert sorted(shown(lab, "association format=account,user,partition,grptres,maxtres,maxjobs woplimits")) == [
        "byhand|||||",
        "root|root||||",
        "root|||||",
        "small|Ada.L||gres/gpu=0||",
        "small|researcher|main||gres/gpu=5|",
        "small|researcher|||gres/gpu:mi300x=1,gres/gpu=2|",
        "small|||cpu=7,gres/gpu=2||9",
        "vision|researcher||||",
        "vision|||||",
    ]
    assert shown(lab, "user researcher format=defaultaccount") == ["small"]


def test_a_rejected_config_is_put_back_with_its_password(lab):
    files = f"cat {CONF} /etc/slurm/job_submit.lua; test ! -e /var/lib/gpuready/pending/slurm"
    before = lab.sh("ctl", files)
    bad = site(accounting_slurmdbd_conf={"PurgeJobsAfter": "1month"}, accounting_database_password="another-one")
    bad["accounting_require"] = "membership"  # which changes job_submit.lua
    failed = play(lab, succeeds=False, **bad)
    assert "It runs with the old one again" in failed.text
    assert "PurgeJobsAfter" in failed.text.partition("Its log")[2]
    assert lab.sh("ctl", files) == before
    assert shown(lab, "cluster format=cluster") == ["cluster"]


def test_a_lost_password_is_replaced_and_a_type_may_leave(lab):
    old = password(lab)
    (lab.state / "secrets" / "accounting_database_password").unlink()
    lab.sh("ctl", "sed -i 's/^AccountingStorageTRES=.*/&,gres\\/gpu:a100_1g.10gb/' /etc/slurm/slurm.conf")  # as it was
    changed = site()
    changed["accounting_accounts"][2]["max_gpus"]["a100_1g.10gb"] = 7
    assert "No node has a100_1g.10gb" in play(lab, **changed).text
    assert password(lab) != old
    assert "gres/gpu:a100_1g.10gb=7" in shown(lab, "association account=small user= format=grptres")[0]
    assert "gres/gpu:mi300x=2" in lab.sh("ctl", "sacct -anPX -o alloctres")


def test_a_move_to_a_sites_database_with_an_awkward_password_from_the_vault(lab, tmp_path):
    secret = "it's #1 a\\b $HOME;x=y"
    literal = secret.replace("\\", "\\\\").replace("'", "\\'")
    sql = f"CREATE DATABASE theirs; GRANT ALL ON theirs.* TO theirs@'127.0.0.1' IDENTIFIED BY '{literal}';"
    lab.sh("ctl", f"mariadb <<'END'\n{sql}\nEND\nmariadb-dump slurm_acct_db | mariadb theirs")
    (tmp_path / "key").write_text("key")
    vault = ["--vault-password-file", tmp_path / "key"]
    encrypted = lab.run("ansible-vault", "encrypt_string", *vault, "--name=accounting_database_password", secret)
    (tmp_path / "vault.yml").write_text(encrypted.stdout)
    theirs = site(accounting_database_host="127.0.0.1", accounting_database_name="theirs")
    theirs["accounting_database_user"] = "theirs"
    arguments = [*vault, "-e", f"@{tmp_path}/vault.yml"]
    assert "To move, stop slurmctld" in play(lab, *arguments, succeeds=False, **theirs).text
    lab.sh("ctl", "systemctl stop slurmctld")
    assert_secret(lab, "$HOME;x=y", play(lab, "-vvv", *arguments, **theirs).output)
    assert "gres/gpu:mi300x=2" in lab.sh("ctl", "sacct -anPX -o alloctres")
    wrong = play(lab, succeeds=False, accounting_database_password="wrong", **theirs)
    assert "Access denied" in wrong.text
    assert "It runs with the old one again" in wrong.text


def test_the_old_jobs_outlive_it(lab, old_jobs):
    play(lab)
    assert "slurmdbd" not in lab.sh("ctl", "scontrol show config")
    assert running(lab) == ["admin", "researcher"]
    assert lab.sh("ctl", f"squeue -h -j {','.join(old_jobs)} -O restartcnt").split() == ["0", "0"]
    reaches(lab, submit(lab, "--gpus=1", "true", "admin"), "COMPLETED")


def test_a_foreign_config_needs_consent_and_validation_runs_under_the_rules(lab):
    lab.sh("ctl", f"rm /etc/systemd/system/slurmdbd.service.d/gpuready.conf; sed -i 1d {CONF}; systemctl stop slurmdbd")
    assert "is not ours" in play(lab, succeeds=False, **site()).text
    lab.sh("ctl", "scancel -n old")
    play(lab, slurm_take_over=True, **site())
    assert lab.sh("ctl", f"stat -c '%U %a' {CONF}.before-gpuready") == "root 600"
    refused = lab.check("--hosts=ansible://nv1")
    assert "must name its account" in str(refused["problems"])
    report = lab.check("--hosts=ansible://nv1", "--account=vision")
    assert report["verdict"] == "ready", report["summary"]
