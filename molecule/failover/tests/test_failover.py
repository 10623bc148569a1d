"""The primary's container is killed, with slurmdbd and MariaDB, and started again. These tests run in order."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from gpuready.lab.podman import podman

HISTORY = "sacct -naXP -S 2020-01-01 -s CD -E now -o JobName"
QUEUE = "squeue -h -S i -O JobID,State,RestartCnt"


def submit(lab, options, script):
    return lab.sh("ctl2", f"sbatch --parsable -o /dev/null -c1 --mem=100M {options} --wrap '{script}'", "researcher")


@pytest.fixture(scope="module")
def jobs(lab):
    lab.play("--tags", "base,slurm")
    work = 'srun sh -c "until [ -e go ]; do touch alive; sleep 0.5; done"; srun echo survived >result'
    running = submit(lab, "-J running --gpus=2", work)
    lab.until("ctl2", "test -e ~/alive", "researcher")
    pending = submit(lab, f"-J pending --gpus=1 --dependency=afterok:{running}", "echo ran >waited")
    return SimpleNamespace(queue=[running, "RUNNING", "0", pending, "PENDING", "0"])


def assert_alive(lab, jobs):
    assert lab.sh("ctl2", QUEUE).split() == jobs.queue
    lab.sh("ctl2", "rm alive", "researcher")
    lab.until("ctl2", "test -e ~/alive", "researcher")


def test_a_second_run_changes_nothing_and_both_answer(lab, jobs):
    assert lab.play("--tags", "slurm").changed == {}
    results = lab.check("--level", "quick")["results"]
    assert {result["status"] for result in results if result["check"] == "slurm.controllers"} == {"pass"}


def test_the_standby_takes_over_with_every_job_and_takes_new_ones(lab, jobs):
    podman("stop", "--time=0", lab.containers.container("ctl"))
    lab.until("ctl2", "journalctl -u slurmctld | grep -q 'Running as primary'")
    assert_alive(lab, jobs)
    submit(lab, "-J meanwhile", "touch meanwhile")
    lab.until("ctl2", "test -e ~/meanwhile", "researcher")
    lab.until("ctl2", 'test -z "$(squeue -h -n meanwhile)"')


def test_the_primary_takes_them_back_when_it_boots(lab, jobs):
    podman("start", lab.containers.container("ctl"))
    lab.on_each(("ctl2", "nv1"), lambda peer: lab.sh(peer, "ip neighbour flush all"))  # a new MAC
    lab.until("ctl", "systemctl is-active slurmctld")
    lab.until("ctl2", "test $(journalctl -u slurmctld | grep -c 'running in background mode') = 2")
    lab.until("ctl2", "scontrol ping | grep -q 'ctl is UP'")
    assert_alive(lab, jobs)


def changed_options(lab):
    return {**yaml.safe_load(lab.inventory.read_text())["all"]["vars"]["slurm_conf"], "MinJobAge": 600}


def test_a_change_of_the_config_reaches_the_standby(lab, jobs):
    before = lab.starts("ctl2")
    lab.play("--tags", "slurm", slurm_conf=changed_options(lab))
    lab.sh("ctl2", "grep -x MinJobAge=600 /etc/slurm/slurm.conf; scontrol ping | grep 'ctl2 is UP'")
    assert lab.starts("ctl2") != before
    assert_alive(lab, jobs)


def test_a_standby_with_another_config_than_the_primarys_does_not_start(lab, jobs):
    lab.sh("ctl2", "systemctl stop slurmctld; sed -i s/MinJobAge=600/MinJobAge=300/ /etc/slurm/slurm.conf")
    lab.sh("ctl2", "! systemctl start slurmctld && journalctl -u slurmctld | grep 'HASH_VAL.*Different'")
    lab.play("--tags", "slurm", slurm_conf=changed_options(lab))
    lab.sh("ctl2", "scontrol ping | grep 'ctl2 is UP'")


def test_the_jobs_finish_and_the_history_has_them_all(lab, jobs):
    lab.sh("ctl2", "touch go", "researcher")
    lab.until("ctl2", f"test $({HISTORY} | wc -l) = 3")
    assert set(lab.sh("ctl2", HISTORY).split()) == {"running", "pending", "meanwhile"}
    assert lab.sh("ctl2", "cat result waited", "researcher").split() == ["survived", "ran"]


def test_an_update_takes_the_standby_only_once_the_primary_answers(lab, jobs):
    publish = (Path(__file__).parents[2] / "common/publish_packages.sh").read_text()
    for host in ("ctl", "ctl2"):
        lab.sh(host, publish.replace("VERSION", "1") + "dpkg -i lab-tool.deb")
        lab.sh(host, publish.replace("VERSION", "2"))
    hook = "/etc/apt/apt.conf.d/99-lab-stop"
    lab.sh("ctl", f"""echo 'DPkg::Post-Invoke {{"systemctl stop slurmctld";}};' >{hook}""")
    update = {"playbook": "playbooks/update.yml", "slurm_conf": changed_options(lab), "slurm_wait_seconds": 10}
    version = "dpkg-query -W -f '${Version}' lab-tool"
    assert "slurmctld does not answer on this" in lab.play("--limit=slurm_control", succeeds=False, **update).text
    assert [lab.sh(host, version) for host in ("ctl", "ctl2")] == ["2", "1"]
    lab.sh("ctl", f"rm {hook}; systemctl start slurmctld")
    lab.until("ctl", "scontrol ping | grep -q 'ctl is UP' && squeue")
    lab.play("--limit=slurm_control", **update)
    assert lab.sh("ctl2", version) == "2"
